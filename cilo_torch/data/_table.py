"""The instances that a user's table holds."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import torch
from torch import Tensor

from cilo_torch._checks import one_of
from cilo_torch._names import how_many
from cilo_torch.data._groups import Key
from cilo_torch.data._schema import Schema
from cilo_torch.logs import Logged

_FOR_EACH_INSTANCE = (
    *("features", "costs", "keys", "present", "places", "item_keys", "baseline", "is_short"),
    *("decisions", "paid", "probabilities"),
)


@dataclass(frozen=True)
class Table:
    r"""The instances that `read_table` reads, which training, scoring and deciding all take.

    An *instance* is one decision to make, with a cost for each of its *items*. It comes from one
    row of the file, from a group of rows (with `group_by`), or from a period of a time series
    (with `time`). A *log* is a table of past decisions, in which not every cost was seen.
    Attributes that do not apply to a table are None, empty or zero. `table[rows]` is a table of
    some of the instances, and `len(table)` is their number.

    Attributes:
        features: The features, of shape `(instances, n_features)`. With `group_by` or `time`, each
            item has its own, and the shape is `(instances, items, n_features)`.
        costs: The costs, of shape `(instances, items)`, or `(instances, 0)` if none were asked for.
            They are NaN where a log did not see them, and in the last periods of a time series if
            those costs are not known yet.
        keys: For each instance, a tuple of strings that identifies it.
        key_names: What the parts of a key are: the columns of `group_by` or `keys`, the period of
            a time series, or else `"row"`, for the row's number counted from 1.
        feature_names: The names of the feature columns. A column of categories appears once here,
            but gives a feature of 0 or 1 for each category.
        cost_names: The names of the cost columns.
        item_names: A name for each item: its cost column, its cell in the `item` column, its time
            within a period, or its position in a group.
        item_labels: For a time series, each item's name without its time within the period.
        dropped: How many incomplete instances were left out.
        categories: For each column of categories, the categories in the order of their features.
        given: The problem data that differs between instances, by name, to pass to an oracle or a
            loss as `given=`. Each value has an entry for each instance. It is a float64 tensor, a
            bool tensor for `"available"`, or a list of labels.
        given_names: For each name in `given`, the column or columns that it was read from.
        present: If instances may lack items, a bool tensor of shape `(instances, items)` that is
            True for the items that they have.
        places: Where each instance starts in the file, such as `"line 7"`, for error messages. It
            is filled in only for a log, a time series, or a table that has a `given`.
        item_keys: If `keys` was passed with `group_by`, the key of each row of each instance.
        item_key_names: The columns of `item_keys`.
        filled: For a time series, how many missing values of its instances were filled in.
        undecided: For a time series, the dates of the periods at its end that have no costs yet,
            but could not become instances because their features cannot be built.
        derived_names: For a time series, the name of each feature that was built from the history,
            in the order of the last dimension of `features`.
        baseline: For a time series, your own forecast of the costs, of shape `(instances, items)`.
            It is NaN in the periods that have no forecast.
        baseline_names: The columns of `baseline`.
        decisions: For a log, the decisions that were taken, of shape `(instances, items)`.
        paid: For a log, the total cost or reward of each decision, of shape `(instances,)`.
        probabilities: For a log, the probability with which each decision was chosen, of shape
            `(instances,)`, or with which each item was, of shape `(instances, items)`.
        is_short: For a time series, whether each period has a time that never came, such as the
            hour that the clock skips. That item is not available.
        schema: The description that it was read by, with which later tables can be read.
        source: The file's path, for messages.
        rows: The place of each instance in the table that was read, or None if this is all of it.

    Examples:
        >>> from pathlib import Path
        >>> from tempfile import TemporaryDirectory
        >>> from cilo_torch import data
        >>> with TemporaryDirectory() as folder:
        ...     path = Path(folder, "fuel.csv")
        ...     _ = path.write_text("day,wind,gas,oil\nMon,3,5,7\nTue,4,8,6\n")
        ...     table = data.read_table(path, "wind", ["gas", "oil"], keys="day")
        >>> table.keys, table.item_names
        ([('Mon',), ('Tue',)], ['gas', 'oil'])
        >>> table.features.shape, table.costs.shape
        (torch.Size([2, 1]), torch.Size([2, 2]))
    """

    features: Tensor
    costs: Tensor
    keys: list[Key]
    key_names: list[str]
    feature_names: list[str]
    cost_names: list[str]
    item_names: list[str]
    dropped: int
    categories: dict[str, list[str]] = field(default_factory=dict)
    given: dict[str, Any] = field(default_factory=dict)
    given_names: dict[str, str | list[str]] = field(default_factory=dict)
    present: Tensor | None = None
    places: list[str] = field(default_factory=list)
    item_keys: list[list[Key]] = field(default_factory=list)
    item_key_names: list[str] = field(default_factory=list)
    filled: int = 0
    undecided: list[str] = field(default_factory=list)
    derived_names: list[str] = field(default_factory=list)
    baseline: Tensor | None = None
    item_labels: list[str] = field(default_factory=list)
    baseline_names: list[str] = field(default_factory=list)
    decisions: Tensor | None = None
    paid: Tensor | None = None
    probabilities: Tensor | None = None
    is_short: Tensor | None = None
    schema: Schema | None = None
    source: str = "the table"
    rows: Tensor | None = None

    def __len__(self) -> int:
        return len(self.features)

    def __getitem__(self, rows: Tensor | slice | list[int] | int) -> Self:
        places = torch.arange(len(self))[rows].reshape(-1)

        def chosen(values: Any) -> Any:
            if isinstance(values, Tensor):
                return values[places.to(values.device)]
            return values and [values[place] for place in places.tolist()]

        return replace(
            self,
            **{name: chosen(getattr(self, name)) for name in _FOR_EACH_INSTANCE},
            given={name: chosen(values) for name, values in self.given.items()},
            rows=places if self.rows is None else self.rows[places],
        )

    def to(self, device: torch.device | str) -> Self:
        """Return the table with its features, costs and problem data on a device.

        Args:
            device: The device.
        """
        given = {n: v.to(device) if isinstance(v, Tensor) else v for n, v in self.given.items()}
        return replace(
            self, features=self.features.to(device), costs=self.costs.to(device), given=given
        )

    def conformed_to(self, schema: Schema) -> Self:
        """Return the table under what another schema has settled, once it is checked to agree.

        Args:
            schema: The schema of the table that a model is trained on.

        Raises:
            ValueError: If this table's features, categories or items are not the same.
        """
        if self.schema is None or self.schema.settled is None or schema.settled is None:
            return self
        ours, theirs = self.schema.settled, schema.settled
        for name, own, wanted in (
            ("features", ours.columns.get("features"), theirs.columns.get("features")),
            ("categories", ours.categories, theirs.categories),
            ("items", *[each.items * (not schema.takes_any_size) for each in (ours, theirs)]),
            ("period and delay", *[[each.period, each.delay] for each in (self.schema, schema)]),
        ):
            if own != wanted and (own or name != "items"):
                raise ValueError(
                    f"{self.source} has the {name} {str(own)[:200]}, but the model's are "
                    f"{str(wanted)[:200]}; read it with the first table's or the model's `schema`"
                )
        items = self.item_names or theirs.items
        return replace(self, schema=replace(self.schema, settled=theirs), item_names=items)

    @property
    def period(self) -> str | None:
        """For a time series, the span of an instance. The instances are then in time order."""
        return self.schema.period if self.schema and self.schema.time else None

    @property
    def delay(self) -> int:
        """For a time series, how many periods just before a decision still have unknown costs."""
        return self.schema.delay if self.schema else 0

    @property
    def is_log(self) -> bool:
        """Whether the table is a log. If only totals were seen, `costs` is NaN everywhere."""
        return self.schema is not None and self.schema.is_log

    @property
    def known(self) -> Self:
        """The table without the last periods of a time series, whose costs are still to come."""
        return self[self.costs.isfinite().all(1).cpu()] if self.period else self

    def split(
        self,
        val_fraction: float = 0.15,
        test_fraction: float = 0.15,
        *,
        order: Literal["random", "ordered"] = "random",
        seed: int = 0,
        trained: Tensor | None = None,
    ) -> dict[str, Self]:
        """Split the instances that have costs into parts to train, validate and test on.

        Args:
            val_fraction: The share on which models are chosen.
            test_fraction: The share for the final score. With 0, there is no test part.
            order: "random" shuffles the instances first, and "ordered" trains on the first and
                tests on the last. A time series is always split in time order.
            seed: The seed of that shuffle.
            trained: A bool for each instance with costs, which is True if the model to start from
                was trained on it. Those instances are not held out.

        Returns:
            The parts under "train", "val" and "test", which are also the keywords of
            `training.search` and `training.DecisionData`.
        """
        count = len(table := self.known)
        val, test = round(count * val_fraction), round(count * test_fraction)
        if val < 1 or test < 0 or val + test >= count:
            raise ValueError(
                f"val_fraction={val_fraction} and test_fraction={test_fraction} split "
                f"{how_many(count, 'instance')} into {count - val - test} to train on, {val} to "
                f"validate and {test} to test; training and validation need at least one each"
            )
        rows = torch.arange(count)
        if one_of("order", order, ("random", "ordered")) == "random" and not self.period:
            rows = torch.randperm(count, generator=torch.Generator().manual_seed(seed))
        if trained is not None and trained[rows[-val - test :]].any():
            if not (new := int((~trained).sum())):
                raise ValueError(
                    f"the model to start from was trained on every instance of {self.source}, so "
                    "none is left to validate on; give a table with newer instances"
                )
            rows, test = rows[(~trained[rows]).argsort(stable=True)], min(test, new // 2)
            val = min(val, new - test)
        parts = zip(
            ("train", "val", "test"), rows.split([count - val - test, val, test]), strict=True
        )
        # A log's estimates depend on the order of its rows, which scoring must find again.
        return {n: table[p.sort().values if self.is_log else p] for n, p in parts if len(p)}

    @property
    def log(self) -> Logged:
        """The table as a `Logged`, which the estimators in `logs` take.

        It raises a `ValueError` unless the table was read as a log.
        """
        if not self.is_log:
            raise ValueError("this table was not read as a log; pass `decisions` and `paid`")
        return Logged(
            self.features,
            self.decisions,
            self.paid,
            costs=None if self.paid is not None and self.costs.isnan().all() else self.costs,
            given=self.given or None,
            probabilities=self.probabilities,
            names=self.item_names or None,
        )
