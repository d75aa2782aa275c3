"""From the cells of given columns to each instance's numbers, flags or labels."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from cilo_torch.data import _values
from cilo_torch.data._given_columns import GivenColumns
from cilo_torch.data._groups import PADDING
from cilo_torch.data._log_columns import DECISIONS, LOG_NAMES
from cilo_torch.data._sheets.sheet import Column, Sheet

Texts = NDArray[np.object_]

_NODES = ("source", "target")
_NUMBERS = ("available", "weights", "lower", "upper", "capacity", "k", "b_ub", "b_eq")
_PLAIN_FLAGS = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0}
_FLAGS = _PLAIN_FLAGS | {"t": 1.0, "f": 0.0, "y": 1.0, "n": 0.0}
_INFINITIES = {
    sign + word: -np.inf if sign in ("-", "−") else np.inf
    for sign in ("", "+", "-", "−")
    for word in ("inf", "infinity", "∞")
}
# A whole number that float64 gives back as it was written.
_WHOLE = re.compile(r"(0|-?[1-9]\d{0,14})(\.0)?")
_CODE = re.compile(r"0\d+|\d{16,}")
_TEXTS_AT_ONCE = 5_000_000


def read_given(
    sheet: Sheet, givens: Sequence[GivenColumns], raw: dict[int, Column]
) -> dict[str, NDArray[Any]]:
    """Each name's (rows, columns): numbers with NaN where missing, or labels with ""."""
    pairs = [(given, column) for given in givens for column in given.columns]
    # Numbers that are all finite need no second look, unless they may be labels.
    wanted = [
        column if _may_be_labels(given) or np.isinf(raw[column]).any() else None
        for given, column in pairs
    ]
    parts: dict[str, list[NDArray[Any]]] = {given.name: [] for given in givens}
    for (given, column), cells in zip(pairs, _texts(sheet, wanted, raw), strict=True):
        if cells is not None and _are_labels(sheet, given, column, raw[column], cells):
            marks = ["", *sheet.notation.own_missing]
            marks = marks if given.holds_labels else sheet.notation.missing
            labels = _values.as_labels(sheet, column, cells)
            labels[[label.lower() in marks for label in labels]] = ""
            parts[given.name].append(labels)
        else:
            parts[given.name].append(_numbers(sheet, given, column, raw[column], cells))
    return {name: np.stack(columns, 1) for name, columns in parts.items()}


def names_things(given: GivenColumns) -> bool:
    """Whether its cells are labels, even if they look like numbers."""
    return given.name in _NODES if given.holds_labels is None else given.holds_labels


def gaps(values: NDArray[Any]) -> NDArray[np.bool_]:
    return np.asarray(values == "" if values.dtype == object else np.isnan(values))


def of_instances(
    sheet: Sheet, given: GivenColumns, values: NDArray[Any], members: NDArray[np.int64]
) -> Tensor | list[Any]:
    """The values of the instances whose rows are `members`: (instances,) or (instances, items)."""
    if members.ndim == 1:
        chosen = values[members]
    elif given.is_per_item:
        chosen = values[members]
        chosen[members == PADDING] = "" if values.dtype == object else 0
        chosen = chosen.swapaxes(1, 2)
    else:
        chosen = _shared(sheet, given, values, members)
    is_one = not given.is_vector or (given.name == "available" and members.ndim == 2)
    chosen = chosen[:, 0] if is_one else chosen
    if chosen.dtype == object:
        return list(chosen.tolist())
    tensor = torch.from_numpy(
        np.where(np.isnan(chosen) & (not given.is_state), 0, chosen)
    ).contiguous()
    return tensor.bool() if given.name == "available" else tensor


def for_each_item(given: dict[str, Any], items: Sequence[str]) -> dict[str, Any]:
    """A name with a * becomes one for each item."""
    plain = {name: values for name, values in given.items() if "*" not in name}
    return plain | {
        name.replace("*", item): column
        for name, values in given.items()
        if name not in plain
        for item, column in zip(items, torch.as_tensor(values).unbind(-1), strict=True)
    }


def _shared(
    sheet: Sheet, given: GivenColumns, values: NDArray[Any], members: NDArray[np.int64]
) -> NDArray[Any]:
    first = np.where(members == PADDING, len(values), members).min(1)
    rows = np.where(members == PADDING, first[:, None], members)
    advice = "if each item has its own value, list the name in `given_per_item`"
    if given.name in LOG_NAMES:
        advice = "for the costs of single items, use `costs` with `unseen`"
    for group, item, place in np.argwhere(
        (values[rows] != values[first, None]) & ~gaps(values)[rows]
    )[:1]:
        raise sheet.fault(
            rows[group, item],
            given.columns[place],
            f"the value differs from that on {sheet.place(first[group])}, but a group has one "
            f"{given.name!r}; {advice}",
        )
    return values[first]


def _texts(
    sheet: Sheet, columns: list[int | None], raw: dict[int, Column]
) -> Iterator[Texts | None]:
    """Each column's cells. Every read scans the whole file, so many columns are read at once."""
    step = max(_TEXTS_AT_ONCE // len(next(iter(raw.values()))), 1)
    listed = [column for column in columns if column is not None]
    cells = (
        text
        for start in range(0, len(listed), step)
        for text in sheet.read([], listed[start : start + step])[1]
    )
    return (None if column is None else next(cells) for column in columns)


def _may_be_labels(given: GivenColumns) -> bool:
    if given.holds_labels is not None:
        return given.holds_labels
    return not given.is_vector and given.name not in _NUMBERS and "*" not in given.name


def _are_labels(
    sheet: Sheet, given: GivenColumns, column: int, numbers: Column, cells: Texts
) -> bool:
    if given.holds_labels or not _may_be_labels(given):
        return bool(given.holds_labels)
    distinct = {cell.lower() for cell in set(cells)} - set(sheet.notation.missing)
    if given.name in _NODES:
        return not all(map(_WHOLE.fullmatch, distinct))
    if any(map(_CODE.fullmatch, distinct)):
        return True
    words = distinct - _INFINITIES.keys() - _PLAIN_FLAGS.keys()
    return bool(words) and not np.isfinite(numbers).any() and _values.are_words(distinct)


def _numbers(
    sheet: Sheet, given: GivenColumns, column: int, numbers: Column, cells: Texts | None
) -> Column:
    is_flag = given.name == "available"
    words = _FLAGS if is_flag else _INFINITIES | _PLAIN_FLAGS
    if given.name in LOG_NAMES:
        words = _FLAGS if given.name == DECISIONS else {}
    spelled = np.full(len(numbers), np.nan)
    if cells is not None:
        rows = np.flatnonzero(np.isinf(numbers))
        spelled[rows] = [words.get(cell.lower(), np.nan) for cell in cells[rows]]
    is_word = ~np.isnan(spelled)
    numbers = _values.without_marked(sheet, np.where(is_word, spelled, numbers))
    if is_flag:
        for row in np.flatnonzero(~np.isnan(numbers) & (numbers != 0) & (numbers != 1))[:1]:
            problem = "must be true or false, yes or no, or 1 or 0"
            raise sheet.fault(row, column, f"{sheet.cells(column)[row][:50]!r} {problem}")
        return numbers
    if_labels = f"; if the column holds labels, list {given.name!r} in `given_labels`"
    if_labels *= given.name not in LOG_NAMES
    finite = np.where(is_word, np.nan, numbers)
    _values.checked(sheet, column, finite, np.finfo(float).max, if_labels * _may_be_labels(given))
    return numbers
