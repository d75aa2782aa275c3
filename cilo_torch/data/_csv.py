"""Reading chosen columns of a delimited text file."""

import csv
import math
from array import array
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path
from typing import TextIO

import numpy as np
from numpy.typing import NDArray

_SEPARATORS = ",;\t|"
_TITLE_LINES = 50
_MISSING_MARKS = ("", "?", "na", "n/a", "#n/a", "nan", "null")
_TOTAL_LABELS = ("total", "totals", "grand total", "sum")


@dataclass(frozen=True)
class Rows:
    """The chosen cells of each data row. A missing number is NaN."""

    names: dict[str, list[str]]
    number_names: list[str]
    numbers: NDArray[np.float64]
    texts: list[tuple[str, ...]]
    lines: Sequence[int]


def read_rows(
    path: Path,
    numbers: Mapping[str, Sequence[str]],
    texts: Mapping[str, Sequence[str]],
    *,
    decimal: str,
    encoding: str,
    missing: Sequence[str],
) -> Rows:
    """Read the columns that match each role's names or patterns, as numbers or as text."""
    if decimal not in (".", ","):
        raise ValueError(f"decimal must be '.' or ',', got {decimal!r}")
    try:
        with path.open(newline="", encoding=encoding) as file:
            reader = _Reader(path, file, {**numbers, **texts}, decimal, missing)
            return reader.read(list(numbers), list(texts))
    except UnicodeError:
        raise ValueError(
            f"{path} is not {encoding} text; save it as CSV in UTF-8, or set `encoding` to the "
            "one it has, such as cp1252 or utf-16"
        ) from None
    except LookupError as error:
        raise ValueError(f"cannot read {path}: {error}") from None


def _fold(name: str) -> str:
    return " ".join(name.lstrip("\ufeff").split()).casefold()


def _matches(pattern: str, header: Sequence[str]) -> list[int]:
    """Columns with exactly this name, else with it in any case or spacing, else that match it."""
    folded = _fold(pattern)
    return (
        [index for index, name in enumerate(header) if name == pattern]
        or [index for index, name in enumerate(header) if _fold(name) == folded]
        or [index for index, name in enumerate(header) if name and fnmatchcase(_fold(name), folded)]
    )


class _Reader:
    def __init__(
        self,
        path: Path,
        file: TextIO,
        roles: Mapping[str, Sequence[str]],
        decimal: str,
        missing: Sequence[str],
    ) -> None:
        self.path, self.file, self.decimal = path, file, decimal
        self.missing = {*_MISSING_MARKS, *map(_fold, missing)}
        self._find_header([pattern for patterns in roles.values() for pattern in patterns])
        self.columns = {
            role: list(dict.fromkeys(i for name in names for i in _matches(name, self.header)))
            for role, names in roles.items()
        }
        for index in (index for columns in self.columns.values() for index in columns):
            if self.header.count(self.header[index]) > 1:
                raise ValueError(f"{path} has several columns named {self.header[index]!r}")

    def _find_header(self, patterns: list[str]) -> None:
        """The header is the first line that names every wanted column, under some separator."""
        closest: tuple[int, list[str]] = (-1, [])
        for number, line in enumerate(islice(self.file, _TITLE_LINES), 1):
            self.header_line = number
            splits = {
                separator: next(
                    csv.reader([line.lstrip("\ufeff")[:100_000]], **_dialect(separator))
                )
                for separator in _SEPARATORS
            }
            for separator, cells in sorted(splits.items(), key=lambda split: -len(split[1])):
                self.separator, self.header = separator, [name.strip() for name in cells]
                found = sum(bool(_matches(pattern, self.header)) for pattern in patterns)
                if found == len(patterns):
                    return
                if found > closest[0] and any(self.header):
                    closest = (found, self.header)
        if not closest[1]:
            raise ValueError(f"{self.path} is empty")
        absent = ", ".join(repr(name) for name in patterns if not _matches(name, closest[1]))
        raise ValueError(
            f"{self.path} has no column {absent}; its columns are {', '.join(closest[1])[:1000]}"
        )

    def read(self, number_roles: list[str], text_roles: list[str]) -> Rows:
        numeric = [index for role in number_roles for index in self.columns[role]]
        textual = [index for role in text_roles for index in self.columns[role]]
        values, lines = array("d"), array("q")
        texts = []
        cells: list[str] = []
        for line, cells in self._records():
            values.extend(self._numbers(cells, numeric, line))
            texts.append(tuple([cells[index].strip() for index in textual]))
            lines.append(line)
        if not lines:
            raise ValueError(f"{self.path} has a header but no rows")
        numbers = np.frombuffer(values).reshape(len(lines), -1)
        if _fold(cells[0]).rstrip(":") in _TOTAL_LABELS or _ends_with_sums(numbers):
            raise ValueError(f"{self.path}, line {lines[-1]}: this is a row of totals; remove it")
        names = {role: [self.header[i] for i in columns] for role, columns in self.columns.items()}
        return Rows(names, [self.header[index] for index in numeric], numbers, texts, lines)

    def _records(self) -> Iterator[tuple[int, list[str]]]:
        width = max(index for index, name in enumerate(self.header, 1) if name)
        reader = csv.reader(self.file, **_dialect(self.separator))
        line = self.header_line + 1
        try:
            for cells in reader:
                if any(map(str.strip, cells)):
                    if len(cells) < width or any(map(str.strip, cells[len(self.header) :])):
                        raise csv.Error(f"{len(cells)} cells, where the header has {width}")
                    if "\n" in cells[-1]:
                        self._refuse_open_quote(cells[-1], width)
                    yield line, cells
                line = self.header_line + reader.line_num + 1
        except csv.Error as error:
            raise ValueError(f"{self.path}, line {line}: {error}") from None

    def _refuse_open_quote(self, cell: str, width: int) -> None:
        if any(part.count(self.separator) == width - 1 for part in cell.splitlines()[1:]):
            raise csv.Error("a quote opens here and takes in the rows below it")

    def _numbers(self, cells: list[str], columns: list[int], line: int) -> list[float]:
        if self.decimal == "." and len(self.missing) == len(_MISSING_MARKS):
            try:
                numbers = [float(cells[index]) for index in columns]
                if math.isfinite(sum(numbers)):
                    return numbers
            except ValueError:
                pass
        return [self._number(cells[index].strip(), index, line) for index in columns]

    def _number(self, cell: str, column: int, line: int) -> float:
        if cell.casefold() in self.missing:
            return math.nan
        other_mark = "," if self.decimal == "." else "."
        try:
            number = float(cell.replace(self.decimal, ".").replace("\N{MINUS SIGN}", "-"))
            if math.isfinite(number) and other_mark not in cell:
                return number
        except ValueError:
            pass
        advice = (
            f"if {other_mark!r} is the decimal mark, set `decimal` to it; remove thousands marks"
            if other_mark in cell
            else "if it marks a missing value, list it in `missing`"
        )
        raise ValueError(
            f"{self.path}, line {line}, column {self.header[column]!r}: "
            f"{cell[:50]!r} is not a finite number; {advice}"
        )


def _dialect(separator: str) -> dict:
    return {"delimiter": separator, "skipinitialspace": True}


def _ends_with_sums(numbers: NDArray[np.float64]) -> bool:
    """Whether the last row holds its columns' sums, in a table too large for that to be chance."""
    above, last = numbers[:-1], numbers[-1]
    summed = ~np.isnan(last)
    telling = summed & (np.count_nonzero(above, axis=0) >= 4) & (last != 0)
    return telling.sum() >= 2 and np.allclose(np.nansum(above, 0)[summed], last[summed], atol=0)
