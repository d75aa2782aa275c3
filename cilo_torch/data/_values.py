"""From a column's cells to checked numbers, or to indicators of its categories."""

import logging
import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from cilo_torch.data._header import fold
from cilo_torch.data._sheets import MISSING_MARKS, Sheet

MOST_CATEGORIES = 1000
# Such as "$12", "12 kg", "EUR 1,5" and "2024-05-01". As categories they would be misread silently.
_LIKE_A_NUMBER = re.compile(r"^\W*\d|\d[.,]\d|^[+-]?inf(inity)?$|^#", re.IGNORECASE)

Column = NDArray[np.float64]


def is_text(sheet: Sheet, column: int, numbers: Column) -> bool:
    """Whether the column holds words and no number."""
    if np.isfinite(numbers).any() or not np.isinf(numbers).any():
        return False
    return not any(map(_LIKE_A_NUMBER.search, set(_cells(sheet, column))))


def checked(sheet: Sheet, column: int, numbers: Column, largest: float, is_feature: bool) -> Column:
    """The numbers, with NaN where one is missing."""
    for mark in sheet.missing[len(MISSING_MARKS) :]:
        if re.fullmatch(r"-?\d+([.,]\d*)?", mark):
            numbers = np.where(numbers == float(mark.replace(",", ".")), np.nan, numbers)
    for row in np.flatnonzero(np.abs(numbers) > largest)[:1]:
        cell = _cells(sheet, column)[row]
        other_mark = "," if sheet.decimal == "." else "."
        if np.isfinite(numbers[row]):
            advice = "it is too large for the table's precision"
        elif re.search(rf"\d[{other_mark}]\d", cell):
            advice = f"if {other_mark!r} is the decimal mark, set `decimal` to it; "
            advice += "remove thousands marks"
        else:
            advice = "if it marks a missing value, list it in `missing`"
            advice += "; if the column holds labels, list it in `categories`" * is_feature
        raise sheet.fault(row, column, f"{cell[:50]!r} is not a finite number; {advice}")
    return numbers


def indicators(
    sheet: Sheet, column: int, known: Sequence[str] | None, declared: bool, allow_unknown: bool
) -> tuple[list[str], list[Column]]:
    """The column's categories and a column of 0 or 1 for each, with NaN where it is missing.

    In a column that is `declared` to hold categories, case counts and "NA" is a category too.
    """
    cells, name = _cells(sheet, column), sheet.header[column]
    distinct = Counter(cells)
    if known is None:
        marks = ["", *sheet.missing[len(MISSING_MARKS) :]] if declared else sheet.missing
        spellings = {
            cell if declared else fold(cell): cell
            for cell, _ in reversed(distinct.most_common())
            if cell.lower() not in marks
        }
        known = [spellings[key] for key in sorted(spellings)]
        if not 0 < len(known) <= MOST_CATEGORIES:
            raise ValueError(
                f"{sheet.path}, column {name!r}: it has {len(known):,} categories, and a feature "
                f"may have from 1 to {MOST_CATEGORIES:,}; is it a key?"
            )
        logging.getLogger("cilo_torch").warning(
            "Column %r holds %d categories: %s", name, len(known), _some(known)
        )
    sheet.limit(len(cells), len(known))
    code = {fold(cell): index for index, cell in enumerate(known)}
    code = {cell: code[fold(cell)] for cell in distinct if fold(cell) in code}
    code |= {cell: index for index, cell in enumerate(known)}
    unknown = {cell for cell in distinct.keys() - code.keys() if cell.lower() not in sheet.missing}
    if unknown and not allow_unknown:
        row = next(row for row, cell in enumerate(cells) if cell in unknown)
        problem = f"{cells[row][:50]!r} is none of the known categories ({_some(known)})"
        raise sheet.fault(row, column, f"{problem}; set `impute` to treat it as missing")
    codes = np.array([code.get(cell, -1) for cell in cells])
    return list(known), [np.where(codes < 0, np.nan, codes == n) for n in range(len(known))]


def refuse_totals(sheet: Sheet, columns: Sequence[Column]) -> None:
    """A last row may be labelled. Any row may hold sums, where that is too exact to be chance."""
    rows = len(columns[0])
    totals = np.ones(rows, bool)
    # Totals are often rounded, but one column alone must match closely.
    closeness, fewest = (1e-3, 4) if len(columns) > 1 else (1e-6, 20)
    for column in (np.where(np.isfinite(column), column, 0) for column in columns):
        if not totals.any():
            break
        above, filled = np.cumsum(column) - column, np.cumsum(column != 0) - 1
        sums = np.isclose(above, column, closeness, 0) & (filled >= fewest)
        sums[0] = np.isclose(column[1:].sum(), column[0], closeness, 0) and filled[-1] >= fewest
        # In a column of both signs, some row equals the sum above it by chance.
        totals &= sums & (np.abs(column) >= np.abs(column).max() / 2) & (column != 0)
    totals[-1] |= sheet.ends_with_total
    if totals.any():
        raise sheet.fault(int(totals.argmax()), None, "this is a row of totals; remove it")


def _cells(sheet: Sheet, column: int) -> NDArray[np.object_]:
    return sheet.read([], [column])[1][0]


def _some(names: Sequence[str]) -> str:
    return ", ".join(name[:30] for name in names[:8]) + ", ..." * (len(names) > 8)
