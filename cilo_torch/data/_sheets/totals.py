"""Finding rows of totals, which would be trained on as enormous instances.

Neither a label nor a sum is proof alone: "average" is also a rating, and in 1, 1, 2, 4, 8 each
number is the sum of those before it. So a row needs both, or sums too exact to be chance.
"""

import logging
import re
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from cilo_torch._names import some
from cilo_torch.data._sheets.sheet import Column, Sheet

_SUM = r"(grand |sub[- ]?)?total(s|e|es|t)?|totaal|sum|summe|suma|somme|gesamt(summe)?"
_MEAN = r"average|avg\.?|mean|mittelwert|moyenne"
# DuckDB matches this against each row's label, in lower case.
TOTAL_LABEL = rf"({_SUM}|{_MEAN}|all|overall)([ :(].*)?|.* (sub)?total:?"

# In an item's name, a label is followed by another one, or by a time within the period.
_END_OF_LABEL = r"($| / | \d| (Mon|Tue|Wed|Thu|Fri|Sat|Sun)\b)"

_ROUNDING = 1e-3
_FEWEST_ROWS, _MANY_ROWS, _MANY_DIGITS = 4, 20, 5


def leave_out_totals(sheet: Sheet, columns: Sequence[Column], labels_are_features: bool) -> bool:
    """Have the sheet leave out the rows that are labelled as totals. Returns whether it has any.

    Args:
        sheet: The table, whose first column holds any labels.
        columns: The costs, or the features where there are no costs.
        labels_are_features: Whether the first column is a feature. A label may then be one of its
            categories, so such a row is an error.
    """
    if not (rows := sorted(set(_labelled(sheet, columns, labels_are_features)))):
        return False
    if labels_are_features:
        advice = f"remove it, or list {sheet.header[0]!r} in `categories` if it is data"
        raise sheet.fault(rows[0], None, f"this is a row of totals; {advice}")
    labels = sheet.labels()
    assert labels is not None
    # Any constant column agrees with a mean, which is too little proof against "Mean Street".
    for row in (row for row in rows if re.match(rf"({_MEAN})\W+\w", labels[row].lower())):
        raise sheet.fault(row, None, "this is a row of averages; remove it, or else rename it")
    return _leave_out(sheet, rows)


def leave_out_subtotals(
    sheet: Sheet, items: Sequence[NDArray[np.object_]], values: Column, known: Sequence[str] | None
) -> bool:
    """Do the same for an item such as "Total", if its values add up to those of the real items.

    In a later table, such an item is left out unless it is among those `known` from the first.
    """
    marks = [
        labels == label
        for labels in items
        for label in set(labels)
        if re.fullmatch(rf"({_SUM}|all):?", label.lower())
        and not any(re.search(rf"(^| / ){label}{_END_OF_LABEL}", name) for name in known or ())
    ]
    if marks and known is None:
        uses, values = np.sum(marks, 0), _finite(values)
        whole = values[uses == 0].sum() * any(len(set(labels)) > 2 for labels in items)
        marks = [
            m for m in marks if whole and np.isclose(values[m & (uses == 1)].sum(), whole, 0.01, 0)
        ]
    return bool(marks) and _leave_out(sheet, np.flatnonzero(np.any(marks, 0)).tolist())


def _leave_out(sheet: Sheet, rows: list[int]) -> bool:
    places = some(sheet.places(rows[:9]), 8)
    sheet.leave_out(rows)
    logging.getLogger("cilo_torch").warning("Left out the totals of %s, on %s", sheet.path, places)
    return True


def refuse_sums(sheet: Sheet, columns: Sequence[Column]) -> None:
    """Raise an error that names the first row with no such label that holds the others' sums."""
    for row in _unlabelled(sheet, columns):
        raise sheet.fault(row, None, "this is a row of totals; remove it")


def _labelled(sheet: Sheet, columns: Sequence[Column], only_sums: bool) -> Iterator[int]:
    """Rows with a label such as "Total", where the numbers or the other labels bear it out."""
    rows = sheet.rows_labelled_as_totals()
    if not rows or 2 * len(rows) > len(columns[0]) or (labels := sheet.labels()) is None:
        return
    is_data = np.ones(len(labels), bool)
    is_data[rows] = False
    among_digits = _start_with_digits(labels[is_data])
    uses, agreeing = Counter(labels[rows]), Counter[str]()
    start = 0
    for row in rows:
        label = labels[row].lower()
        is_plain = re.fullmatch(rf"({_SUM}|{_MEAN}):?", label)
        if is_plain and (among_digits or label.startswith(("grand", "sub"))):
            yield row
        # A subtotal covers the rows since the last one. A total may also stand above its rows.
        parts = [slice(start, row)]
        parts += [slice(None)] if uses[labels[row]] == 1 and len(rows) < _MANY_ROWS else []
        for part in parts:
            pairs = ((column[row], column[part][is_data[part]]) for column in columns)
            verdicts = [
                _sums_up(label, value, others, only_sums)
                for value, others in pairs
                if np.isfinite(value)
            ]
            if verdicts and 2 * sum(verdicts) >= len(verdicts):
                agreeing[labels[row]] += 1
                break
        start = row + 1
    # A label that recurs is a category, unless its rows are totals every time.
    yield from (row for row in rows if agreeing[labels[row]] == uses[labels[row]])


def _sums_up(label: str, value: float, others: Column, only_sums: bool) -> bool:
    others = others[np.isfinite(others)]
    if len(others) < 2 or (only_sums and re.match(_MEAN, label)):
        return False
    if re.match(_MEAN, label):
        # Averages are shown rounded. A whole number that is near one says nothing.
        places = next((n for n in range(6) if round(value, n) == value), 6)
        error = abs(others.mean() - value)
        return bool(error <= 0.5 * 10.0 ** -max(places, 1) and (places or len(others) > 3))
    is_plain = not only_sums and re.fullmatch(rf"({_SUM}):?", label)
    if is_plain and len(others) >= _FEWEST_ROWS and others.min() >= 0:
        # The total of a table from which rows were later removed is too large.
        return bool(value >= 0.95 * others.sum() > 0)
    return bool(value != 0 and np.isclose(others.sum(), value, 10 * _ROUNDING, 0))


def _unlabelled(sheet: Sheet, columns: Sequence[Column]) -> Iterator[int]:
    """Rows that hold the sums of all those above them, or a first row with those of the rest."""
    sums = np.ones(len(columns[0]), bool)
    for column in map(_finite, columns):
        others, counts = np.cumsum(column) - column, np.cumsum(column != 0) - 1
        others[0], counts[0] = column[1:].sum(), counts[-1]
        sums &= np.isclose(others, column, _ROUNDING, 0) & (counts >= 2) & (column != 0)
        # In a column of both signs, some small number equals the sum above it by chance.
        sums &= np.abs(column) >= np.abs(column).max() / 2
        if not sums.any():
            return
    labels = sheet.labels()
    for row in np.flatnonzero(sums)[-_MANY_ROWS:].tolist():
        covered = slice(row) if row else slice(1, None)
        pairs = [(column[row], _finite(column[covered])) for column in columns]
        if _beyond_chance(pairs) or (labels is not None and _stands_apart(sheet, labels, row)):
            yield row


def _beyond_chance(pairs: list[tuple[float, Column]]) -> bool:
    """Whether these totals, each with the numbers that it adds up, cannot well be data."""
    count = min(np.count_nonzero(others) for _, others in pairs)
    heights = [abs(total) / np.abs(others).max() for total, others in pairs]
    doubles = all(1.8 < height < 2.2 for height in heights)
    if count < _FEWEST_ROWS or doubles or all(np.ptp(others) == 0 for _, others in pairs):
        return False
    exact = {total for total, others in pairs if np.isclose(others.sum(), total, 1e-6, 0)}
    digits = sum(len(f"{abs(total):.5e}"[:7].replace(".", "").rstrip("0")) for total in exact)
    if len(pairs) == 1:
        return bool(exact) and (
            (count >= _MANY_ROWS and heights[0] > 3) or (digits >= _MANY_DIGITS and heights[0] > 1)
        )
    return bool(digits >= _MANY_DIGITS or (min(heights) > 3 and count >= 2 * _FEWEST_ROWS))


def _stands_apart(sheet: Sheet, labels: NDArray[np.object_], row: int) -> bool:
    """Whether this row alone starts with an empty cell, or with a word among numbers or dates."""
    first = sheet.cells(0)
    if not first[row]:
        return bool(np.count_nonzero(first == "") == 1)
    return not re.search(r"\d", labels[row]) and _start_with_digits(np.delete(labels, row))


def _start_with_digits(labels: NDArray[np.object_]) -> bool:
    return all(re.match(r"[-+−]?\d", label) for label in labels[:1000])


def _finite(column: Column) -> Column:
    return np.where(np.isfinite(column), column, 0)
