"""The columns of a table that is a log: what was decided, what was paid, and how likely it was."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from cilo_torch._names import fold, how_many
from cilo_torch.data._given_columns import GivenColumns, in_order_of_costs
from cilo_torch.data._groups import ordered
from cilo_torch.data._header import choose
from cilo_torch.data._sheets import Sheet
from cilo_torch.data._values import MOST_CATEGORIES

# A log's columns are read like those of `given`, under names that no oracle can have.
DECISIONS, PAID, PROBABILITIES = "logged decision", "amount paid", "logged probability"
LOG_NAMES = {DECISIONS: "decisions", PAID: "paid", PROBABILITIES: "probabilities"}

_log = logging.getLogger("cilo_torch")


@dataclass(frozen=True)
class LogColumns:
    """The names or patterns that the user gave."""

    decisions: list[str]
    paid: list[str]
    probabilities: list[str]
    unseen: bool

    @property
    def wanted(self) -> list[str]:
        return [*self.decisions, *self.paid, *self.probabilities]

    @property
    def is_log(self) -> bool:
        return bool(self.wanted or self.unseen)

    def check(self, has_costs: bool) -> None:
        if self.is_log and has_costs and not self.unseen:
            raise ValueError(
                "a log with `costs` needs `unseen`, to read empty cells as costs that were not "
                "seen. For a log of totals, leave `costs` out"
            )
        if self.is_log and not has_costs and (self.unseen or not (self.decisions and self.paid)):
            raise ValueError("a log needs `decisions` and `paid`, or else `costs` and `unseen`")

    def find(
        self,
        sheet: Sheet,
        features: list[int],
        costs: list[int],
        is_grouped: bool,
        has_options: bool,
    ) -> list[GivenColumns]:
        found: list[GivenColumns] = []
        items = costs
        roles = {DECISIONS: self.decisions, PAID: self.paid, PROBABILITIES: self.probabilities}
        for name, asked in roles.items():
            if not asked:
                continue
            columns = choose(sheet.path, asked, sheet.header)
            for column in set(columns) & {
                *features,
                *costs,
                *(c for f in found for c in f.columns),
            }:
                raise ValueError(
                    f"column {sheet.header[column]!r} is already used for something else, so it "
                    f"cannot also be the {name}"
                )
            if len(columns) > 1 and (is_grouped or name == PAID):
                raise ValueError(
                    f"the {name} must be one column, but {asked} matches {len(columns)}"
                )
            if name == DECISIONS and not is_grouped and 1 < len(columns) != len(costs) > 0:
                raise ValueError(
                    f"there are {len(columns)} decision columns but "
                    f"{how_many(len(costs), 'cost column')}; each item needs one of each"
                )
            is_many = len(columns) > 1
            is_label: bool | None = False
            if name == DECISIONS and not (is_many or is_grouped):  # It may name an option.
                is_label = has_options or len(costs) > 1 or None
            is_per_item = is_many or (is_grouped and name == DECISIONS)
            own = GivenColumns(name, columns, is_many, is_per_item, is_label)
            if is_many and len(asked) == 1:
                own = in_order_of_costs(sheet, own, {name: asked[0]}, items)
            found.append(own)
            items = items or columns
        return found


def with_one_total_a_group(values: dict[str, Any], keys: list[tuple[str, ...]]) -> dict[str, Any]:
    """A group's total or probability may stand on one of its rows, with the others empty."""
    groups = np.unique(["\0".join(key) + "." for key in keys], return_inverse=True)[1]
    for name in values.keys() & {PAID, PROBABILITIES}:
        column, known = values[name][:, 0], np.full(groups.max() + 1, np.nan)
        known[groups[~np.isnan(column)]] = column[~np.isnan(column)]
        values = values | {name: np.where(np.isnan(column), known[groups], column)[:, None]}
    return values


def log_fields(
    sheet: Sheet,
    found: list[GivenColumns],
    values: dict[str, Any],
    rows: NDArray[np.int64],
    item_names: list[str],
    items: Sequence[str] | None,
) -> tuple[dict[str, Any], list[str]]:
    """Move the log's entries out of `values`, and return them as `Table` fields with the items."""
    fields: dict[str, Any] = {"log_names": {}}
    for each in found:
        name, own = LOG_NAMES[each.name], values.pop(each.name)
        if isinstance(own, list):
            names = item_names if len(item_names) > 1 else list(items or ()) or None
            own, item_names = _chosen_options(sheet, each.columns[0], own, rows.tolist(), names)
        elif name == "probabilities":
            is_valid = (own <= 1) & (own > 0 if own.ndim == 1 else own >= 0)
            for row, *item in (~is_valid).nonzero()[:1].tolist():
                column, first = each.columns[sum(item)], int(np.max(rows[row]))
                raise sheet.fault(first, column, "a probability must be above 0 and at most 1")
        fields[name] = own.reshape(len(own), -1) if name == "decisions" else own
        fields["log_names"][name] = [sheet.header[column] for column in each.columns]
    return fields, item_names


def _chosen_options(
    sheet: Sheet, column: int, labels: list[str], rows: list[int], names: list[str] | None
) -> tuple[Tensor, list[str]]:
    """A 1 for the option that each label names, and the options. `names` fixes those."""
    spellings = {fold(label): label for label in reversed(labels)}
    if names is None:
        names = ordered(spellings[key] for key in sorted(spellings))
        if len(names) > MOST_CATEGORIES:
            raise sheet.fault(
                rows[0], column, f"the column names more than {MOST_CATEGORIES:,} options"
            )
        counts = Counter(map(fold, labels))
        listed = ", ".join(
            f"{name[:30]} ({how_many(counts[fold(name)], 'row')})" for name in names[:12]
        )
        more = ", ..." * (len(names) > 12)
        _log.warning(
            "Column %r names %s: %s%s",
            sheet.header[column],
            how_many(len(names), "option"),
            listed,
            more,
        )
    places = {fold(name): place for place, name in enumerate(names)}
    for key in spellings.keys() - places.keys():  # As "rail" names the column cost_rail.
        ends = [
            place
            for place, name in enumerate(names)
            if fold(name).endswith(key) or fold(name).startswith(key)
        ]
        if len(ends) != 1:
            row = rows[[*map(fold, labels)].index(key)]
            problem = (
                f"{spellings[key][:50]!r} names none of the options ({', '.join(names)[:200]})"
            )
            raise sheet.fault(row, column, problem)
        places[key] = ends[0]
    numbers = torch.tensor([places[fold(label)] for label in labels])
    return torch.nn.functional.one_hot(numbers, len(names)).double(), names
