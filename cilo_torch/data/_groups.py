"""Gathering a table's rows into instances."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from cilo_torch._names import fold, how_many
from cilo_torch.data._sheets.sheet import Sheet

Key = tuple[str, ...]

# In place of a row's number, for an item that a group lacks.
PADDING = -1

DROP_ADVICE = "set `drop_incomplete` to leave such instances out"
_PAD_ADVICE = (
    "or set `pad` to mark the items that a group lacks as unavailable, if the oracle takes "
    "`available`"
)
_MOSTLY_PADDING = 0.8

_log = logging.getLogger("cilo_torch")


def gather(
    sheet: Sheet,
    key_columns: Sequence[int],
    keys: Sequence[Key],
    labels: Sequence[str] | None,
    items: Sequence[str] | None,
    drop_incomplete: bool,
    pad: bool | int,
) -> tuple[NDArray[np.int64], list[Key], list[str], int]:
    """Each whole group's rows in the items' order, its key, the items, and the number of groups.

    Args:
        keys: Each row's cells in `key_columns`.
        labels: Which item each row is. By default, its place in its group.
        items: The labels of a whole group. By default, what most groups have.
        pad: Whether to keep every group and fill it up with `PADDING`, or to which size.
    """

    def describe(key: Key) -> str:
        pairs = zip(key_columns, key, strict=True)
        return "the group " + ", ".join(f"{sheet.header[column]}={cell}" for column, cell in pairs)

    # A file that was pasted together may encode an accented letter or a space in two ways.
    def spaced(cell: str) -> str:
        return cell.replace("\N{NO-BREAK SPACE}", " ")

    spellings = {normalize("NFC", spaced(label)): label for label in items or ()}

    def spelled(cell: str) -> str:
        if cell.isascii():
            return cell
        return spellings.setdefault(normalize("NFC", spaced(cell)), spaced(cell))

    groups: dict[Key, dict[str, int]] = defaultdict(dict)
    for row, key in enumerate(tuple(map(spelled, cells)) for cells in keys):
        if "" in key:
            raise sheet.fault(row, key_columns[key.index("")], "the key is empty")
        label = str(len(groups[key])) if labels is None else spelled(labels[row])
        if (first := groups[key].setdefault(label, row)) != row:
            problem = f"{describe(key)} already has item {label!r}, on {sheet.place(first)}"
            raise sheet.fault(row, None, problem)

    if pad:
        if labels is not None:
            require_one_spelling(sheet, [*map(spelled, labels)], items, lambda row: keys[row])
        items = _all_items(list(groups.values()), items)
        if pad is not True:
            fitting = set(items[:pad])
            for key, group in groups.items():
                for odd in [label for label in group if label not in fitting][:1]:
                    size = how_many(len(group), "row") if labels is None else f"the item {odd!r}"
                    problem = (
                        f"{describe(key)} has {size}, but `pad` leaves room for "
                        f"{how_many(pad, 'item')}"
                    )
                    raise sheet.fault(group[odd], None, problem)
            if labels is not None and len(items) != pad:
                raise ValueError(
                    f"`pad` is {pad}, but the `item` column names {how_many(len(items), 'item')}; "
                    f"list all {pad} in `items`, or set `pad` to true"
                )
            sheet.limit(len(groups), pad)
            items = [*items[:pad], *map(str, range(len(items), pad))]
        members = _padded(sheet, list(groups.values()), items, labels is not None)
        return members, list(groups), items, len(groups)
    if items is None:
        counts = Counter(frozenset(group) for group in groups.values())
        usual = max(counts, key=lambda labels: (counts[labels], len(labels)))
        orders = dict.fromkeys(tuple(group) for group in groups.values() if group.keys() == usual)
        items = _in_natural_order(list(orders))
    wanted = set(items)
    whole = {key: group for key, group in groups.items() if group.keys() == wanted}
    if len(whole) < len(groups) and not drop_incomplete:
        key, group = next((key, group) for key, group in groups.items() if key not in whole)
        odd = min(wanted ^ group.keys())
        detail = f" and {'lacks' if odd in wanted else 'has the unknown'} item {odd!r}"
        raise sheet.fault(
            min(group.values()),
            None,
            f"{describe(key)} has "
            f"{how_many(len(group), 'row')}{'' if labels is None else detail}, but a complete "
            f"group has {len(items)}; {DROP_ADVICE}, {_PAD_ADVICE}",
        )
    members = np.array([[group[label] for label in items] for group in whole.values()], np.int64)
    return members.reshape(-1, len(items)), list(whole), list(items), len(groups)


def require_one_spelling(
    sheet: Sheet, labels: Sequence[str], known: Sequence[str] | None, instance: Callable[[int], Any]
) -> None:
    """Items that differ only in case are one that was mistyped, unless an instance has both."""
    usual: dict[str, str] = {}
    for label in [*(known or ()), *(label for label, _ in Counter(labels).most_common())]:
        if (other := usual.setdefault(fold(label), label)) != label and label not in (known or ()):
            rows = [[row for row, each in enumerate(labels) if each == n] for n in (label, other)]
            if not {*map(instance, rows[0])} & {*map(instance, rows[1])}:
                problem = f"the item {label!r} is written {other!r} elsewhere; use one spelling"
                raise sheet.fault(rows[0][0], None, problem)


def ordered(labels: Iterable[str]) -> list[str]:
    items = list(labels)
    return sorted(items, key=float) if _are_numbers(items) else items


def _are_numbers(labels: Iterable[str]) -> bool:
    return all(label.lstrip("-").replace(".", "", 1).isdecimal() for label in labels)


def _in_natural_order(orders: list[tuple[str, ...]]) -> list[str]:
    """Labels such as h2 and h10 go by number, unless all groups agree on another order."""
    items = ordered(orders[0])
    if _are_numbers(items) or len({re.sub(r"\d+", "0", label) for label in items}) > 1:
        return items
    by_number = sorted(items, key=lambda label: [*map(int, re.findall(r"\d+", label))])
    is_newest_first = items == by_number[::-1] and re.fullmatch(r"\d\d?(:\d\d)+", items[0])
    if len(orders) > 1 or is_newest_first:
        return by_number
    return items


def _all_items(groups: list[dict[str, int]], known: Sequence[str] | None) -> list[str]:
    """The known items, then the others. The largest group shows best which order they have."""
    found = dict.fromkeys(label for group in (max(groups, key=len), *groups) for label in group)
    return list(dict.fromkeys([*(known or ()), *ordered(found)]))


def _padded(
    sheet: Sheet, groups: list[dict[str, int]], items: list[str], are_named: bool
) -> NDArray[np.int64]:
    sheet.limit(len(groups), len(items))
    places = {label: place for place, label in enumerate(items)}
    members = np.full((len(groups), len(items)), PADDING)
    for rows, group in zip(members, groups, strict=True):
        rows[[places[label] for label in group]] = list(group.values())
    if are_named and max(map(len, groups)) < (1 - _MOSTLY_PADDING) * len(items):
        _log.warning(
            "%s names %d items, but no group has more than %d of them, so the groups are mostly "
            "padding. If each group has items of its own, leave `item` out, so that items go by "
            "position",
            *(sheet.path, len(items), max(map(len, groups))),
        )
    return members
