"""Gathering a table's rows into instances."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from cilo_torch.data._sheets import Sheet

Key = tuple[str, ...]

DROP_ADVICE = "set `drop_incomplete` to leave such instances out"


def gather(
    sheet: Sheet,
    key_columns: Sequence[int],
    keys: Sequence[Key],
    labels: Sequence[str] | None,
    items: Sequence[str] | None,
    drop_incomplete: bool,
) -> tuple[NDArray[np.int64], list[Key], list[str], int]:
    """Each whole group's rows in the items' order, its key, the items, and the number of groups.

    Args:
        keys: Each row's cells in `key_columns`.
        labels: Which item each row is. By default, its place in its group.
        items: The labels of a whole group. By default, what most groups have.
    """

    def describe(key: Key) -> str:
        pairs = zip(key_columns, key, strict=True)
        return "the group " + ", ".join(f"{sheet.header[column]}={cell}" for column, cell in pairs)

    # An accented letter has two encodings, and a file that was pasted together may have both.
    spellings = {normalize("NFC", label): label for label in items or ()}

    def spelled(cell: str) -> str:
        return cell if cell.isascii() else spellings.setdefault(normalize("NFC", cell), cell)

    groups: dict[Key, dict[str, int]] = defaultdict(dict)
    for row, key in enumerate(tuple(map(spelled, cells)) for cells in keys):
        if "" in key:
            raise sheet.fault(row, key_columns[key.index("")], "the key is empty")
        label = str(len(groups[key])) if labels is None else spelled(labels[row])
        if (first := groups[key].setdefault(label, row)) != row:
            problem = f"{describe(key)} already has item {label!r}, on {sheet.place(first)}"
            raise sheet.fault(row, None, problem)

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
        raise sheet.fault(
            min(group.values()),
            None,
            f"{describe(key)} has {len(group)} rows{'' if labels is None else detail}, where a "
            f"whole one has {len(items)}; {DROP_ADVICE}",
        )
    members = np.array([[group[label] for label in items] for group in whole.values()], np.int64)
    return members.reshape(-1, len(items)), list(whole), list(items), len(groups)
