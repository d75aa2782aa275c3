"""What a user's table holds, once it is read."""

from dataclasses import dataclass, field
from typing import Any

from torch import Tensor

from cilo_torch.data._groups import Key
from cilo_torch.logs import Logged


@dataclass(frozen=True)
class Table:
    """The instances of a table.

    Attributes:
        features: (instances, features), or (instances, items, features) with `group_by`.
        costs: (instances, items). It has no columns if none were asked for.
        keys: What identifies each instance, as text.
        key_names: The columns of a key: `group_by`, `keys`, or else the row's number.
        feature_names: The feature columns. A column of categories gives a feature for each.
        cost_names: The cost columns.
        item_names: A name for each item: its cost column, its `item` cell, or its place in a group.
        dropped: How many incomplete instances were left out.
        categories: Each text column's categories, in the order of their features.
        given: Each instance's problem data by name: float64 numbers, bools for `available`, or a
            list of labels.
        given_names: The column or columns of each name in `given`.
        present: Where groups are padded, which (instances, items) have a row in the file.
        places: Where there is a `given`, each instance's start in the file, such as "line 7".
        item_keys: Where `keys` go with `group_by`, each instance's key for each of its rows.
        item_key_names: The columns of those keys.
        period: For a time series, "day" or "week". Each instance is then one period, in time order.
            The costs of its last periods are NaN if they are not known yet.
        delay: For a time series, how many periods' costs are still unknown just before a period.
        filled: For a time series, how many values of its instances were filled in.
        undecided: The dates at its end that have no costs and yet are no instances, since their
            features cannot be built.
        derived_names: For a time series, what each of an item's features is.
        baseline: Your own forecast, as (instances, items), with NaN in the periods that it lacks.
        baseline_names: Its columns.
        is_log: Whether it is a log. `costs` is then NaN where unseen, or everywhere if only totals
            were seen.
        decisions: For a log, the decisions that were taken, (instances, items).
        paid: For a log, the objective of each of them.
        probabilities: For a log, the chance of each decision, or of each item.
        log_names: The columns of those three.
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
        """The table as a `Logged`, which `search` takes in place of (features, costs)."""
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
