"""From a user's table to instances: one for each row, or one for each group of rows."""

import logging
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from cilo_torch.data._csv import Rows, read_rows

Names = str | Sequence[str] | None
Key = tuple[str, ...]

_DROP_ADVICE = "set `drop_incomplete` to leave such instances out"


@dataclass(frozen=True)
class Table:
    """The instances of a table.

    Attributes:
        features: (instances, features), or (instances, items, features) with `group_by`.
        costs: (instances, items). It has no columns if none were asked for.
        keys: What identifies each instance, as text.
        key_names: The columns of a key: `group_by`, `keys`, or else the row's number.
        feature_names: The feature columns.
        cost_names: The cost columns.
        item_names: A name for each item: its cost column, its `item` cell, or its place in a group.
        dropped: How many incomplete instances were left out.
    """

    features: Tensor
    costs: Tensor
    keys: list[Key]
    key_names: list[str]
    feature_names: list[str]
    cost_names: list[str]
    item_names: list[str]
    dropped: int


def read_table(
    path: str | Path,
    features: str | Sequence[str],
    costs: Names = None,
    group_by: Names = None,
    *,
    item: str | None = None,
    items: Sequence[str] | None = None,
    keys: Names = None,
    drop_incomplete: bool = False,
    missing: Names = None,
    decimal: str = ".",
    encoding: str = "utf-8",
    dtype: torch.dtype = torch.float32,
) -> Table:
    """Read a CSV file. Columns are chosen by name or by a pattern such as "cost_*", in any case.

    Args:
        path: A file separated by commas, semicolons, tabs or bars.
        features: The columns known before deciding.
        costs: A column for each item, or the one cost column with `group_by`.
        group_by: Rows that agree on these columns are the items of one instance.
        item: With `group_by`, the column that says which item a row is. Numbers are sorted, and
            names keep their first order. Without it, a group's rows count in the file's order.
        items: The items that every group must have, in order. By default, what most groups have.
        keys: Without `group_by`, the columns that identify a row.
        drop_incomplete: Whether to leave out, rather than refuse, instances that lack a value or
            a row.
        missing: Marks of a missing value, besides an empty cell, ?, NA, N/A, NaN and null.
        decimal: The decimal mark, "." or ",".
        encoding: The file's text encoding.
        dtype: The precision of the tensors.
    """
    path = Path(path)
    if not features:
        raise ValueError("`features` must name at least one column")
    if group_by and keys:
        raise ValueError("`keys` does not go with `group_by`, whose columns are the keys")
    if (item or items) and not group_by:
        raise ValueError("`item` and `items` need `group_by`")
    rows = read_rows(
        path,
        {"features": _listed(features), "costs": _listed(costs)},
        {"keys": _listed(group_by or keys), "item": _listed(item)},
        decimal=decimal,
        encoding=encoding,
        missing=_listed(missing),
    )
    names = rows.names
    for name in set(names["features"]) & set(names["costs"]):
        raise ValueError(f"column {name!r} cannot be both a feature and a cost")
    if group_by and (len(names["costs"]) > 1 or len(names["item"]) > 1):
        raise ValueError("with `group_by` a row is one item, so `costs` and `item` name one column")

    has_gap = np.isnan(rows.numbers.sum(1))
    if has_gap.any() and not drop_incomplete:
        row, column = np.argwhere(np.isnan(rows.numbers))[0]
        raise ValueError(
            f"{path}, line {rows.lines[row]}, column {rows.number_names[column]!r}: "
            f"the value is missing; {_DROP_ADVICE}"
        )
    if group_by:
        members, instance_keys, item_names, total = _groups(path, rows, items, drop_incomplete)
    else:
        total, item_names = len(rows.texts), names["costs"]
        members = np.arange(total)
        instance_keys = rows.texts if keys else [(str(row + 1),) for row in range(total)]
    kept = np.flatnonzero(~has_gap[members].any(tuple(range(1, members.ndim))))
    if not len(kept):
        raise ValueError(f"{path} has no complete instance")
    if dropped := total - len(kept):
        logging.getLogger("cilo_torch").warning(
            "Dropped %d incomplete of the %d instances in %s", dropped, total, path
        )

    numbers = torch.from_numpy(rows.numbers[members[kept]]).to(dtype)
    width = len(names["features"])
    return Table(
        features=numbers[..., :width].contiguous(),
        costs=numbers[..., width:].flatten(1).contiguous(),
        keys=[instance_keys[index] for index in kept],
        key_names=names["keys"] or ["row"],
        feature_names=names["features"],
        cost_names=names["costs"],
        item_names=item_names,
        dropped=dropped,
    )


def _listed(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(names or ())


def _groups(
    path: Path, rows: Rows, items: Sequence[str] | None, drop_incomplete: bool
) -> tuple[NDArray[np.int64], list[Key], list[str], int]:
    """Each whole group's rows in the items' order, its key, the items, and the number of groups."""
    key_names = rows.names["keys"]

    def describe(key: Key) -> str:
        return ", ".join(f"{name}={value}" for name, value in zip(key_names, key, strict=True))

    groups: dict[Key, dict[str, int]] = defaultdict(dict)
    for row, cells in enumerate(rows.texts):
        key = cells[: len(key_names)]
        for name in (name for name, cell in zip(key_names, key, strict=True) if not cell):
            raise ValueError(f"{path}, line {rows.lines[row]}, column {name!r}: the key is empty")
        label = cells[-1] if rows.names["item"] else str(len(groups[key]))
        if groups[key].setdefault(label, row) != row:
            raise ValueError(
                f"{path}, line {rows.lines[row]}: the group {describe(key)} already has item "
                f"{label!r}, on line {rows.lines[groups[key][label]]}"
            )

    if items is None:
        counts = Counter(frozenset(group) for group in groups.values())
        usual = max(counts, key=lambda labels: (counts[labels], len(labels)))
        items = list(next(group for group in groups.values() if group.keys() == usual))
        if all(label.lstrip("-").replace(".", "", 1).isdecimal() for label in items):
            items.sort(key=float)
    wanted = set(items)
    whole = {key: group for key, group in groups.items() if group.keys() == wanted}
    if len(whole) < len(groups) and not drop_incomplete:
        key, group = next((key, group) for key, group in groups.items() if key not in whole)
        odd = min(wanted ^ group.keys())
        detail = f" and {'lacks' if odd in wanted else 'has the unknown'} item {odd!r}"
        raise ValueError(
            f"{path}, line {rows.lines[min(group.values())]}: the group {describe(key)} has "
            f"{len(group)} rows{detail if rows.names['item'] else ''}, where a whole one has "
            f"{len(items)}; {_DROP_ADVICE}"
        )
    members = np.array([[group[label] for label in items] for group in whole.values()], np.int64)
    return members.reshape(-1, len(items)), list(whole), list(items), len(groups)
