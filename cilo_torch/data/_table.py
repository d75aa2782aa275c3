"""What a user's table holds, once it is read."""

from dataclasses import dataclass, field
from typing import Any

from torch import Tensor

from cilo_torch.data._groups import Key
from cilo_torch.logs import Logged


@dataclass(frozen=True)
class Table:
    r"""The tensors and names that `read_table` reads from a file.

    An *instance* is one decision to make, with a cost for each of its *items*. It comes from one
    row of the file, from a group of rows (with `group_by`), or from a day or week of a time series
    (with `time`). A *log* is a table of past decisions, in which not every cost was seen.
    Attributes that do not apply to a table are None, empty or zero.

    Attributes:
        features: The features, of shape `(instances, n_features)`. With `group_by` or `time`, each
            item has its own, and the shape is `(instances, items, n_features)`.
        costs: The costs, of shape `(instances, items)`, or `(instances, 0)` if none were asked for.
            They are NaN where a log did not see them, and in the last periods of a time series if
            those costs are not known yet.
        keys: For each instance, a tuple of strings that identifies it.
        key_names: What the parts of a key are: the columns of `group_by` or `keys`, `"day"` or
            `"week"` for a time series, or else `"row"`, for the row's number counted from 1.
        feature_names: The names of the feature columns. A column of categories appears once here,
            but gives a feature of 0 or 1 for each category.
        cost_names: The names of the cost columns.
        item_names: A name for each item: its cost column, its cell in the `item` column, its time
            within a period, or its position in a group.
        dropped: How many incomplete instances were left out.
        categories: For each column of categories, the categories in the order of their features.
        given: The problem data that differs between instances, by name, to pass to an oracle or a
            loss as `given=`. Each value has an entry for each instance. It is a float64 tensor, a
            bool tensor for `"available"`, or a list of labels.
        given_names: For each name in `given`, the column or columns that it was read from.
        present: If groups are padded to one size, a bool tensor of shape `(instances, items)` that
            is True for the items that have a row in the file.
        places: Where each instance starts in the file, such as `"line 7"`, for error messages. It
            is filled in only for a log, a time series, or a table that has a `given`.
        item_keys: If `keys` was passed with `group_by`, the key of each row of each instance.
        item_key_names: The columns of `item_keys`.
        period: For a time series, `"day"` or `"week"`. Each instance is then one such period, and
            the instances are in time order.
        delay: For a time series, how many of the periods just before a period still have unknown
            costs when it is decided.
        filled: For a time series, how many missing values of its instances were filled in.
        undecided: For a time series, the dates of the periods at its end that have no costs yet,
            but could not become instances because their features cannot be built.
        derived_names: For a time series, the name of each feature that was built from the history,
            in the order of the last dimension of `features`.
        baseline: For a time series, your own forecast of the costs, of shape `(instances, items)`.
            It is NaN in the periods that have no forecast.
        baseline_names: The columns of `baseline`.
        is_log: Whether the table is a log. If only totals were seen, `costs` is NaN everywhere.
        decisions: For a log, the decisions that were taken, of shape `(instances, items)`.
        paid: For a log, the total cost or reward of each decision, of shape `(instances,)`.
        probabilities: For a log, the probability with which each decision was chosen, of shape
            `(instances,)`, or with which each item was, of shape `(instances, items)`.
        log_names: For a log, the columns that `decisions`, `paid` and `probabilities` were read
            from, under those three names.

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
    period: str | None = None
    delay: int = 0
    filled: int = 0
    undecided: list[str] = field(default_factory=list)
    derived_names: list[str] = field(default_factory=list)
    baseline: Tensor | None = None
    baseline_names: list[str] = field(default_factory=list)
    is_log: bool = False
    decisions: Tensor | None = None
    paid: Tensor | None = None
    probabilities: Tensor | None = None
    log_names: dict[str, list[str]] = field(default_factory=dict)

    @property
    def log(self) -> Logged:
        """The table as a `Logged`, which `training.search` takes in place of `(features, costs)`.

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
