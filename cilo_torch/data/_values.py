"""From a column's cells to checked numbers, or to indicators of its categories."""

import logging
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from cilo_torch._names import fold, some
from cilo_torch.data._sheets.sheet import Column, Sheet

MOST_CATEGORIES = 1000
# Such as "12%", "12 kg", "EUR 1,5" and "2024-05-01". As categories they would be misread silently.
_LIKE_A_NUMBER = re.compile(r"^\W*\d|\d[.,]\d|^[+-]?inf(inity)?$|^#", re.IGNORECASE)
# Such as an account's number, or 2310009E13. Nanoseconds since 1970 are as long, but are numbers.
_LONG_CODE = re.compile(r"(?!1[4-9]\d{17}$)0*[1-9]\d{15,}[1-9]0*|\d{4,}[eE]\d+")
_PADDED = re.compile(r"0\d{2,}")

_log = logging.getLogger("cilo_torch")


def is_text(sheet: Sheet, column: int, numbers: Column, counted: NDArray[np.bool_]) -> bool:
    """Whether the column holds words and no number, in the rows that are `counted`."""
    numbers = numbers[counted]
    if np.isfinite(numbers).any() or not np.isinf(numbers).any():
        return False
    cells = set(sheet.cells(column)[counted])
    return are_words(cell for cell in cells if cell.lower() not in sheet.notation.missing)


def are_words(cells: Iterable[str]) -> bool:
    """Most must be plain words, though one like 3PL may start with a digit."""
    odd = [bool(_LIKE_A_NUMBER.search(cell)) for cell in cells]
    return 2 * sum(odd) < len(odd)


def as_labels(sheet: Sheet, column: int, cells: NDArray[np.object_]) -> NDArray[np.object_]:
    """Normalise cells, so that labels that look the same compare equal, also across files."""
    if sheet.holds_text(column):
        return np.array(
            [normalize("NFC", cell).replace("\N{NO-BREAK SPACE}", " ") for cell in cells], object
        )
    return np.array([re.sub(r"\.0+$", "", cell) for cell in cells], object)


def joined(columns: Sequence[NDArray[np.object_]]) -> NDArray[np.object_]:
    """One label for each row, as in "North / Bread". It is empty if any of its parts is."""
    return np.array(
        [" / ".join(parts) * all(parts) for parts in zip(*columns, strict=True)], object
    )


def without_marked(sheet: Sheet, numbers: Column) -> Column:
    """NaN in place of the numbers that the user lists as marks of a missing value."""
    for mark in sheet.notation.own_missing:
        value = sheet.notation.value(mark)
        if value is None and re.fullmatch(r"-?\d+[.,]\d*", mark):
            value = float(mark.replace(",", "."))
        if value is not None:
            numbers = np.where(numbers == value, np.nan, numbers)
    return numbers


def checked(sheet: Sheet, column: int, numbers: Column, largest: float, if_labels: str) -> Column:
    """The numbers, with NaN where one is missing.

    `if_labels` is the advice on reading the column as labels, if it can be.
    """
    numbers = without_marked(sheet, numbers)
    sizes = np.abs(numbers)
    for row in np.flatnonzero(sizes > largest)[:1]:
        cell = sheet.cells(column)[row]
        if np.isfinite(numbers[row]) or sheet.notation.value(cell) is not None:
            advice = "it is too large for the table's precision"
        else:
            advice = "if it marks a missing value, list it in `missing`"
            if re.search(r"\d", cell) and not cell.startswith("#"):  # Not #DIV/0!.
                advice = f"write a number as in -12.5, with no unit; {advice}"
            advice = sheet.notation.advice(cell) or advice + if_labels
        raise sheet.fault(row, column, f"{cell[:50]!r} is not a finite number; {advice}")
    if sheet.holds_text(column) and len(rows := np.flatnonzero(sizes > 2**53)):
        for row, cell in zip(rows.tolist(), sheet.cells(column)[rows], strict=True):
            if _LONG_CODE.fullmatch(cell):
                problem = (
                    f"{cell[:50]!r} looks like a code, which would lose digits if it were read as "
                    "a number"
                )
                advice = f"if it is a number, write it with a decimal mark{if_labels}"
                raise sheet.fault(row, column, f"{problem}; {advice}")
    if if_labels and (padded := next(filter(_PADDED.fullmatch, sheet.first_cells(column)), None)):
        _log.warning(
            "Reading %r in column %r as a number%s", padded, sheet.header[column], if_labels
        )
    _refuse_doubtful_thousands(sheet, column)
    return numbers


def _refuse_doubtful_thousands(sheet: Sheet, column: int) -> None:
    """Among cells like 950, one like 1.391 may well mean 1391."""
    mark, cells = sheet.notation.decimal, sheet.first_cells(column)
    marked = [cell for cell in cells if mark in cell]
    if sheet.notation.group_marks or not any(re.fullmatch(r"-?\d{3}", cell) for cell in cells):
        return
    if marked and all(re.fullmatch(r"-?[1-9]\d?[.,]\d{3}", cell) for cell in marked):
        other = "," if mark == "." else "."
        raise ValueError(
            f"{sheet.path}, column {sheet.header[column]!r}: {marked[0]!r} may have decimals or "
            f"grouped thousands. If {mark!r} groups thousands, set `thousands` to {mark!r} and "
            f"`decimal` to {other!r}. Otherwise set `thousands` to {other!r}"
        )


def indicators(
    sheet: Sheet,
    column: int,
    known: Sequence[str] | None,
    declared: bool,
    unknown_as: float | str,
    other_columns: int,
    counted: NDArray[np.bool_],
) -> tuple[list[str], list[Column]]:
    """The column's categories and a column of 0 or 1 for each, with NaN where it is missing.

    In a column that is `declared` to hold categories, case counts and "NA" is a category too.
    `other_columns` is how many the table has already, which count towards its limit. A row that
    is not `counted` is taken to be empty. An unknown category gets the value `unknown_as` in every
    column, or if that is text, an error with this advice.
    """
    cells, name = np.where(counted, sheet.cells(column), ""), sheet.header[column]
    distinct, missing = Counter(cells), sheet.notation.missing
    if known is None:
        marks = ["", *sheet.notation.own_missing] if declared else missing
        spellings = {
            cell if declared else _spelling(cell): cell
            for cell, _ in reversed(distinct.most_common())
            if cell.lower() not in marks
        }
        known = [spellings[key] for key in sorted(spellings)]
        if not 0 < len(known) <= MOST_CATEGORIES:
            raise ValueError(
                f"{sheet.path}, column {name!r}: it has {len(known):,} categories, but a feature "
                f"may have from 1 to {MOST_CATEGORIES:,}; if it only identifies the rows, move it "
                "from `features` to `keys`"
            )
        noun = "category" if len(known) == 1 else "categories"
        _log.warning("Column %r holds %d %s: %s", name, len(known), noun, some(known, 8))
    sheet.limit(len(cells), other_columns + len(known))
    code = {_spelling(cell): index for index, cell in enumerate(known)}
    code = {cell: code[_spelling(cell)] for cell in distinct if _spelling(cell) in code}
    code |= {cell: index for index, cell in enumerate(known)}
    unknown = {cell for cell in distinct.keys() - code.keys() if cell.lower() not in missing}
    if unknown and isinstance(unknown_as, str):
        row = next(row for row, cell in enumerate(cells) if cell in unknown)
        problem = f"{cells[row][:50]!r} is not one of the known categories ({some(known, 8)})"
        raise sheet.fault(row, column, f"{problem}; {unknown_as}")
    if unknown:
        _log.warning("Column %r has new categories: %s", name, some(sorted(unknown), 8))
    codes = np.array([code.get(cell, -1) for cell in cells])
    rest = np.where([cell in unknown for cell in cells], unknown_as if unknown else 0, np.nan)
    return list(known), [np.where(codes < 0, rest, codes == n) for n in range(len(known))]


def _spelling(category: str) -> str:
    return fold(category).removesuffix(".") or fold(category)
