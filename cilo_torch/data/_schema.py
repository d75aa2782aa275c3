"""The description of a user's table: what each column is for, and how it is read."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any, Literal, Self, get_args

from cilo_torch._checks import one_of, whole_number

Selection = list[str] | str | None
Period = Literal["hour", "day", "week", "month"]
Weekday = Literal["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]


@dataclass(frozen=True, kw_only=True)
class Columns:
    """What each column is for.

    With `group_by` and no `items`, labels in `item` are sorted if they are numbers. So are labels
    that differ only in a number, such as `13:00`, unless every group has them in the same order, as
    with days that start at `06:00`.

    Args:
        features: The columns to predict from, which must be known before deciding. Give a name, a
            pattern such as "x_*", or a list of these. A column of words becomes a feature of 0 or 1
            for each category. Only a time series can do without features.
        costs: The true costs, or rewards if the oracle maximises: a column for each item, or one
            column if a row is an item. A table that is only to be decided needs none, unless it is
            a time series.
        uncertain: In place of `costs`, the true quantities that a plan such as a Newsvendor is
            made for, such as each day's sales.
        group_by: If a row is an item, the columns, such as a date, whose values are the same in
            all the rows of one instance. Those rows are called a group.
        item: With `group_by` or `time`, the column or columns that say which item a row
            describes. Without it, the rows of a group are taken in the file's order.
        items: The names of the items, in the order in which the oracle takes them. An oracle that
            has its own list of numbers, such as a knapsack's weights, needs this unless the items
            are numbers or times.
        keys: Columns that identify a row, such as an ID, which are copied to the decisions. By
            default the rows are numbered. With `group_by`, keys need `pad` and no `item`.
        pad: With `group_by` or `time`, whether an instance may lack items, which are then
            unavailable. For groups it can also be the number of items to make room for. By default
            it is on only if `given` has the name available and `drop_incomplete` is off.
        given: Columns of problem data that differs between instances and is known before deciding.
            Map each name that the oracle takes to its columns, as in {capacity: truck_kg} or
            {demand_*: load_*}, or list names that are also columns.
        given_per_item: If a row is an item, the names in `given` that have a value for each item,
            and not one for the whole instance. By default they are available, weights, lower,
            upper, short, over, stock and spoils.
        given_labels: The names in `given` whose cells are labels, such as place names. All others
            are then read as numbers. By default, a column of words or of codes such as 007 holds
            labels.
        categories: Feature columns to read as categories even though they hold numbers, such as
            months. A mapping from columns to their categories fixes those too.
        pairs: What a name in the table stands for, where the names alone do not say: a cost's
            variable, the cost column of a baseline or of a given value, or the column that a model
            was trained on. An example is {price_a: gas, price_b: oil}.
        impute: Whether a missing feature, or a category that was not seen in training, is replaced
            by its mean over the training data. It is NaN in the table until then. Costs are never
            imputed.
        drop_incomplete: Whether to leave out instances that lack a value or a row. Otherwise such
            an instance is an error.
    """

    features: Selection = None
    costs: Selection = None
    uncertain: Selection = None
    group_by: Selection = None
    item: Selection = None
    items: list[str | int] | None = None
    keys: Selection = None
    pad: bool | int | None = None
    given: dict[str, list[str] | str] | list[str] | str | None = None
    given_per_item: Selection = None
    given_labels: Selection = None
    categories: dict[str, list[str]] | list[str] | str | None = None
    pairs: dict[Any, Any] | None = None
    impute: bool = False
    drop_incomplete: bool = False


@dataclass(frozen=True, kw_only=True)
class Parsing:
    """How the cells are written.

    A text file may have up to 49 lines of title. A header whose names repeat takes in the rows
    below it, as in `Close AAA`. In an `.npz` file, a matrix `x` gives the columns `x[0]`, `x[1]`
    and so on.

    A code such as `12_3`, or an identifier too long for float64, is an error unless its column is
    in `categories`. A feature with leading zeros is read as a number, with a warning. A column
    that holds any number is never taken for words.

    In text, a row counts as totals if it has a label such as `Total` or `Average`, and either its
    costs agree with that label or the other rows start with numbers or dates. It is left out,
    unless the first column is a feature: the label might then be a category, so it is an error. So
    is a row with no such label whose costs are the sums of the others too exactly to be chance.

    An `item` that is called Total, Sum or All is left out too, if its costs add up to within 1% of
    the other items'. In a Parquet file or a data frame, it is an error.

    Args:
        missing: Cell contents that mean a missing value, such as -999. An empty cell, ?, NA, N/A,
            NaN and null always do.
        decimal: The decimal mark in the table's numbers. A comma needs stating only if all the
            numbers could also be read with a point, as 1,250 can.
        thousands: The mark that groups digits: a comma, a point, an apostrophe, or the word space.
            It needs stating only where the numbers leave the same doubt.
        encoding: A text file's encoding, such as cp1252.
    """

    missing: Selection = None
    decimal: Literal[".", ","] = "."
    thousands: str | None = None
    encoding: str = "utf-8"


@dataclass(frozen=True, kw_only=True)
class Series:
    """What makes a table a time series.

    Any date in a week or month can stand for it. A file may begin or end within a period, which is
    left out. Numbered intervals on days of 23 or 25 hours need `time_zone`, as does converting
    times whose header names an offset, as in `Time (UTC+1)`. Where local ends of intervals show one
    time twice, the rows must be in time order.

    With `fill_gaps`, a gap takes the value before it in its period, or else that item's value in
    the period before, and an item is unavailable before its first row and after its last. An item
    with no costs yet takes its recent mean from the other items.

    Every item sees all the features. But with over eight cost columns, a pattern such as `load_*`
    that has a column for each gives every item only its own, so that memory grows in proportion to
    the items.

    Args:
        time: The column of times. Or list a column of dates, or those of the year, month and day,
            and then any column of clock times or numbered intervals. It makes the table a time
            series: each period is one instance, each time within it is an item, and features are
            built from the past.
        period: The span of a time series that one decision covers.
        week_start: The day on which a week starts.
        stamps: Whether a time marks the start or the end of its interval. By default it is the
            start, unless days run up to 24:00.
        baseline: The column of the cost forecast that you already have, or one for each cost
            column. Models are compared with it, and the winner may be blended with it. Its early
            rows may be empty.
        delay: How many of the latest periods still have unknown costs when you decide the next.
            With 0, you know all of today's costs when you decide tomorrow.
        fill_gaps: Whether to fill in the missing rows and values of a time series from earlier
            ones. Otherwise a gap is an error, unless you set `drop_incomplete`.
        repeats: Whether to use the mean, the first or the last of several rows that have the same
            time. By default a repeated time is an error.
        time_zone: The time zone whose midnight starts a day, such as Europe/Berlin. By default it
            is the zone that the table names, or else times are taken as they are shown.
        time_format: The format of the times, in the codes of Python's strptime. By default, the
            common formats are recognised.
    """

    time: Selection = None
    period: Period = "day"
    week_start: Weekday = "monday"
    stamps: Literal["start", "end"] | None = None
    baseline: Selection = None
    delay: int = 0
    fill_gaps: bool = False
    repeats: Literal["mean", "first", "last"] | None = None
    time_zone: str | None = None
    time_format: str | None = None


@dataclass(frozen=True, kw_only=True)
class Log:
    """What makes a table a log of past decisions, in which not every cost was seen.

    Args:
        decisions: The decisions that were taken: a column for each item, or one column that names
            the chosen option, or with `group_by` the one column of amounts. If the options are
            numbers, list their column in `categories` too. Use it with `paid` or `unseen`.
        paid: The column of the total cost or reward of each decision that was taken.
        probabilities: The column of the probability with which each logged decision was chosen, or
            a column for each item. By default, the probabilities are estimated from the log.
        unseen: Whether an empty cell in `costs` is a cost that was never seen, which makes the
            table a log. Otherwise an empty cost counts as a missing value.
    """

    decisions: Selection = None
    paid: str | None = None
    probabilities: Selection = None
    unseen: bool = False


@dataclass(frozen=True, kw_only=True)
class Settled:
    """What the settings came to in the first table. Every later table is read to agree with it.

    Attributes:
        columns: For each setting that names columns, those columns in the model's order.
        is_ordered: Whether the order of the items was stated or is numeric.
        is_wide: Whether the features need float64.
        own_features: Groups of places among the features, each with a column for every cost.
        calendar: The weekdays, or the hours of the day, on which a time series has periods.
        decimal: The decimal mark that formatted numbers were found to have.
        variables: The problem's variable for each item, once they have been matched.
        means: The features' means over the training data, for `impute`.
        state: The names in `given` that carry over from one period to the next, each with whether
            it has a value for every item. Only a period that is to be decided needs them.
        carry: For each of those, the variable that it takes its next value from, if it has one.
        is_migrated: Whether it comes from a checkpoint of format 1 or 2. That model learnt from
            clocks and names as they were read then, so its tables are still read in that way.
    """

    columns: dict[str, list[str]]
    given: dict[str, str | list[str]]
    items: list[str]
    categories: dict[str, list[str]]
    is_ordered: bool
    is_wide: bool
    own_features: list[list[int]] = field(default_factory=list)
    calendar: list[int] | None = None
    date_form: str | None = None
    decimal: str | None = None
    variables: list[str] | None = None
    means: list[float] | None = None
    state: dict[str, bool] = field(default_factory=dict)
    carry: dict[str, str] = field(default_factory=dict)
    is_migrated: bool = False


@dataclass(frozen=True, kw_only=True)
class Schema(Log, Series, Parsing, Columns):
    r"""The description of a table: the settings of `read_table`, and what they came to.

    Reading a table *settles* its schema: it fixes the columns, the items, their order and the
    categories. A checkpoint stores the settled schema, and every later table is read by it, so the
    order of that table's rows and columns does not matter. The settings are those of `Columns`,
    `Parsing`, `Series` and `Log`.

    Attributes:
        settled: What the first table fixed, as plain data, or None before any table was read.

    Examples:
        >>> from pathlib import Path
        >>> from tempfile import TemporaryDirectory
        >>> from cilo_torch import data
        >>> with TemporaryDirectory() as folder:
        ...     path = Path(folder, "prices.csv")
        ...     _ = path.write_text("wind,cost_gas,cost_oil\n3,5,7\n")
        ...     first = data.read_table(path, "wind", "cost_*")
        ...     _ = path.write_text("cost_oil,cost_gas,wind\n8,6,4\n")
        ...     data.read_table(path, schema=first.schema).costs
        tensor([[6., 8.]])
    """

    settled: Settled | None = None

    def __post_init__(self) -> None:
        for each in fields(self):
            object.__setattr__(self, each.name, _plain(getattr(self, each.name)))
        if self.uncertain and self.costs and self.costs != self.uncertain:
            raise ValueError("give either `costs` or `uncertain`, not both")
        object.__setattr__(self, "costs", self.costs or self.uncertain)  # They are read alike.
        one_of("period", self.period, get_args(Period))
        object.__setattr__(self, "week_start", str(self.week_start).lower())
        one_of("week_start", self.week_start, get_args(Weekday))
        one_of("stamps", self.stamps or "start", ("start", "end"))
        one_of("repeats", self.repeats or "mean", ("mean", "first", "last"))
        whole_number("delay", self.delay, 0)
        if not isinstance(self.pad, bool | None):
            whole_number("pad", self.pad)
        for is_wrong, message in self._conflicts():
            if is_wrong:
                raise ValueError(message)

    @property
    def is_log(self) -> bool:
        """Whether the table is a log of past decisions."""
        return bool(self.decisions or self.paid or self.probabilities or self.unseen)

    @property
    def pads(self) -> bool | int:
        """What `pad` comes to, with its default worked out."""
        if self.pad is not None:
            return self.pad
        has_flags = "available" in listed(self.given) and not self.drop_incomplete
        return bool(self.group_by or self.time) and has_flags

    @property
    def takes_any_size(self) -> bool:
        """Whether an item's place in its group means nothing, so later groups may be larger."""
        return bool(self.group_by and self.pads and not self.item)

    @property
    def is_migrated(self) -> bool:
        """Whether it comes from a checkpoint of format 1 or 2."""
        return self.settled is not None and self.settled.is_migrated

    @property
    def given_columns(self) -> dict[str, str | list[str]]:
        """`given` as a mapping, in which a name that was only listed is also its column."""
        if isinstance(self.given, dict):
            return self.given
        return {name: name for name in listed(self.given)}

    @property
    def stated_pairs(self) -> dict[str, str]:
        """`pairs`, as text."""
        return {str(name): str(partner) for name, partner in (self.pairs or {}).items()}

    @property
    def known_items(self) -> list[str] | None:
        """The items that a table must have, if they were settled or stated."""
        return self.settled.items if self.settled else [*map(str, self.items or ())] or None

    def changed(self, **settings: Any) -> Self:
        """Return a copy with other settings, for a later table that is written differently.

        Args:
            **settings: Any settings, such as another `encoding` or renamed `features`.
        """
        if self.uncertain and settings.keys() & {"costs", "uncertain"}:
            renamed = settings.get("uncertain", settings.get("costs"))
            settings |= {"costs": renamed, "uncertain": renamed}
        if self.settled is not None:
            for name in ("period", "week_start", "delay"):
                if settings.get(name, getattr(self, name)) != getattr(self, name):
                    raise ValueError(
                        f"the model needs {name} {getattr(self, name)}, as in training"
                    )
            # A model that learnt from a log can be scored on a table that has every cost.
            if settings.get("costs") and not (self.costs or settings.get("unseen")):
                settings |= asdict(Log())
        return replace(self, **settings)

    def with_settled(self, **facts: Any) -> Self:
        """Return a copy in which more is settled.

        Args:
            **facts: New values for attributes of `settled`.
        """
        assert self.settled is not None
        return replace(self, settled=replace(self.settled, **facts))

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> Self:
        """Rebuild a schema from the plain data that `dataclasses.asdict` makes of it.

        Args:
            stored: That data.
        """
        return cls(**{**stored, "settled": Settled(**stored["settled"])})

    def _conflicts(self) -> list[tuple[Any, str]]:
        if self.time:
            return [
                (
                    self.is_log,
                    "a log cannot be read with `time`, since the features of a time series need "
                    "all past costs",
                ),
                *(
                    (
                        getattr(self, name),
                        f"`{name}` cannot be used with `time`, whose instances are periods",
                    )
                    for name in ("group_by", "keys")
                ),
                (not isinstance(self.pad, bool | None), "with `time`, `pad` must be true or false"),
                (
                    self.impute,
                    "a time series cannot use `impute` or `keep_missing`; set `fill_gaps` to fill "
                    "in its missing values",
                ),
                (
                    not self.costs,
                    "a time series needs `costs` or `uncertain`, since its features are built from "
                    "their past",
                ),
            ]
        has_totals = self.decisions and self.paid and not self.unseen
        return [
            *(
                (getattr(self, name) != default, f"`{name}` needs `time`, the column of times")
                for name, default in asdict(Series()).items()
                if getattr(self, name)
            ),
            (self.is_log and self.uncertain, "a log cannot be read with `uncertain`"),
            (not self.features, "`features` must name at least one column"),
            (
                self.is_log and self.costs and not self.unseen,
                "a log with `costs` needs `unseen`, to read empty cells as costs that were not "
                "seen. For a log of totals, leave `costs` out",
            ),
            (
                self.is_log and not (self.costs or has_totals),
                "a log needs `decisions` and `paid`, or else `costs` and `unseen`",
            ),
            (
                (self.item or (self.items and not (self.decisions or self.settled)))
                and not self.group_by,
                "`item` and `items` need `group_by`",
            ),
            (self.pad and not self.group_by, "`pad` needs `group_by` or `time`"),
            (
                self.group_by and self.keys and not self.takes_any_size,
                "`keys` cannot be used with `group_by`, whose columns already identify each "
                "instance, unless you set `pad` and leave `item` out",
            ),
        ]


def listed(names: Any) -> list[str]:
    return [names] if isinstance(names, str) else [*map(str, names or ())]


def _plain(value: Any) -> Any:
    """Lists, dicts and strings, which a checkpoint can hold."""
    if isinstance(value, Mapping):
        return {_plain(key): _plain(each) for key, each in value.items()}
    if isinstance(value, str):
        return str(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    return [*map(_plain, value)] if isinstance(value, Sequence) else value
