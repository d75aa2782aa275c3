"""Delimited text."""

import csv
import glob
import logging
import os
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
from numpy.typing import NDArray

from cilo_torch.data._sheets.closing import is_closing_line
from cilo_torch.data._sheets.header import find_header
from cilo_torch.data._sheets.notation import Notation
from cilo_torch.data._sheets.queried import PADDING, Queried
from cilo_torch.data._sheets.sheet import MOST_CELLS, Cells
from cilo_torch.data._sheets.totals import TOTAL_LABEL

_SAMPLE_ROWS, _TAIL_BYTES = 50, 2**16

_log = logging.getLogger("cilo_torch")


class Text(Queried):
    """A text table, read from a UTF-8 copy without closing lines such as "END OF REPORT"."""

    def __init__(
        self,
        path: Path,
        notation: Notation,
        database: duckdb.DuckDBPyConnection,
        wanted: Sequence[str],
        encoding: str,
        folder: Path,
    ) -> None:
        super().__init__(path, notation, database)
        self.copy = folder / "table.csv"
        self.lines, self.quotes = _copy_in_utf8(path, encoding, self.copy)
        with self.copy.open(encoding="utf-8") as file:
            self.skipped, self.separator, self.header = find_header(path, file, wanted, notation)
        with self.copy.open("r+b") as raw:  # With no quotes, each line to skip is a row to DuckDB.
            head = b"".join(islice(raw, self.skipped))
            raw.seek(0)
            raw.write(head.replace(b'"', b" "))
        self.quotes -= head.count(b'"')
        self.width = max(index for index, name in enumerate(self.header, 1) if name)
        self.sample: list[list[str]] = []
        with suppress(ValueError):  # DuckDB judges the quotes, when it reads the rows.
            filled = (cells for _, cells in self._records() if any(cells))
            self.sample.extend(islice(filled, _SAMPLE_ROWS))
        self.ends_a_line = self._cut_closing_lines()
        self.kept: NDArray[np.intp] | None = None
        self.labelled: list[int] = []

        self.parameters = {"path": glob.escape(str(self.copy)), "separator": self.separator}
        # Only padding gives NULL, so a short row has one. A long row reaches the spare column.
        columns = ", ".join(f"c{n}: 'VARCHAR'" for n in range(len(self.header) + 1))
        self.relation = (
            f"read_csv($path, columns = {{{columns}}}, delim = $separator, skip = {self.skipped}, "
            "quote = '\"', escape = '\"', header = false, auto_detect = false, parallel = false, "
            "null_padding = true, nullstr = chr(1))"
        )
        self.label = f"coalesce(nullif({self.text(0)}, ''), {self.text(1)})"

    def read(self, numbers: Sequence[int], texts: Sequence[int]) -> Cells:
        expressions = [*map(self.number, numbers), *map(self.text, texts)]
        if self.kept is None:
            columns = self._select_and_check_rows(expressions, max([*numbers, *texts]))
        else:
            columns = self.select(expressions)
        assert self.kept is not None
        if len(self.kept) < len(columns[0]):
            columns = [column[self.kept] for column in columns]
        return columns[: len(numbers)], columns[len(numbers) :]

    def first_cells(self, column: int) -> list[str]:
        return [cells[column] for cells in self.sample if column < len(cells)]

    def labels(self) -> NDArray[np.object_]:
        return self.select([self.label])[0][self.kept]

    def rows_labelled_as_totals(self) -> list[int]:
        return self.labelled

    def leave_out(self, rows: Sequence[int]) -> None:
        assert self.kept is not None
        self.kept, self.labelled = np.delete(self.kept, rows), []
        self._cells.clear()

    def place(self, row: int) -> str:
        return f"line {self._record(row)[0]}"

    def places(self, rows: Sequence[int]) -> list[str]:
        lines = np.fromiter((line for line, _ in self._untrimmed_records()), np.int64)
        return [f"line {line}" for line in lines[self.kept][rows].tolist()]

    def missing_value(self, row: int, column: int, advice: str) -> ValueError:
        if column < (count := len(self._record(row)[1])):
            return super().missing_value(row, column, advice)
        lacking = f"so {self.header[column]!r} is missing"
        return self.fault(row, None, f"{self._misfit(count)}, {lacking}; {advice}")

    def _select_and_check_rows(
        self, expressions: list[str], last_chosen: int
    ) -> list[NDArray[Any]]:
        spare = len(self.header)
        cells = ", ".join(f"c{column}" for column in range(spare + 1))
        checks = [
            f"regexp_full_match(concat({cells}), '[{PADDING}]*')",
            f"c{self.width - 1} IS NULL",
            f"{self.text(spare)} != ''",
            f"regexp_full_match(lower({self.label}), '{TOTAL_LABEL}')",
        ]
        try:
            if self.lines * len(expressions) > MOST_CELLS:  # A row may span several lines.
                self.limit(self.select(["count(*)"])[0].item(), len(expressions))
            blank, short, long, labelled, *columns = self.select([*checks, *expressions])
        except duckdb.InvalidInputException:
            self._name_broken_row()
            raise
        self.kept = np.flatnonzero(~blank)
        if long.any():
            self._name_broken_row()
        if self.quotes % 2 or (self.quotes and short[-1:].any()):
            self._refuse_open_quote()
        self.labelled = np.flatnonzero(labelled[self.kept]).tolist()
        if len(short_rows := np.flatnonzero(short[self.kept])):
            if short[-1] and not blank[-1] and not self.ends_a_line:
                self._refuse_cut_row(len(short_rows) > 1, last_chosen)
            _log.warning(
                "%s has fewer cells than its header in %d of its rows, first on %s; the absent "
                "cells at the end of such a row are read as empty",
                *(self.path, len(short_rows), self.place(short_rows[0])),
            )
        return columns

    def _refuse_open_quote(self) -> None:
        """DuckDB pads a row whose quote never closes, and drops the rest of the file."""
        [(line, cells)] = deque(self._records(appended=["\n", "end"]), maxlen=1)
        if cells != ["end"]:
            raise self._open_quote(line)

    def _open_quote(self, line: int) -> ValueError:
        return ValueError(
            f"{self.path}, line {line}: a quote opens here and does not close at the end "
            "of its cell"
        )

    def _refuse_cut_row(self, others_are_short: bool, last_chosen: int) -> None:
        """A short last row with no line ending may stop in the middle of a cell."""
        line, cells = self._record(-1)
        if not (others_are_short and last_chosen < len(cells) - 1):
            raise ValueError(
                f"{self.path}, line {line}: {self._misfit(len(cells))}, and the file stops there, "
                "so it may have been cut short; if the row is whole, end it with a line break"
            )

    def _cut_closing_lines(self) -> bool:
        """Returns whether what is left ends with a line break."""
        with self.copy.open("r+b") as file:
            first_row = sum(map(len, islice(file, self.skipped)))
            end = file.seek(0, os.SEEK_END)
            file.seek(start := max(first_row, end - _TAIL_BYTES))
            lines = file.read().splitlines(keepends=True)[start > first_row :]
            closing = []
            # An odd number of quotes belongs to a cell of several lines.
            while lines and not lines[-1].count(b'"') % 2:
                line = lines[-1].decode()
                reader = csv.reader([line], delimiter=self.separator, skipinitialspace=True)
                if any(cells := [cell.strip() for cell in next(reader)]):
                    if not is_closing_line(cells, self.width, self.sample, self.notation):
                        break
                    closing.append(line.strip())
                end -= len(lines.pop())
            file.truncate(end)
        for line in reversed(closing):
            _log.warning(
                "Ignoring %r at the end of %s, which is not a row of data", line[:80], self.path
            )
        return not lines or lines[-1].endswith(b"\n")

    def _record(self, row: int) -> tuple[int, list[str]]:
        assert self.kept is not None
        return next(islice(self._records(), int(self.kept[row]), None))

    def _records(
        self, strict: bool = False, appended: Sequence[str] = ()
    ) -> Iterator[tuple[int, list[str]]]:
        for line, cells in self._untrimmed_records(strict, appended):
            yield line, [cell.strip() for cell in cells]

    def _untrimmed_records(
        self, strict: bool = False, appended: Sequence[str] = ()
    ) -> Iterator[tuple[int, list[str]]]:
        """Each record with its line, which DuckDB does not tell."""
        with self.copy.open(encoding="utf-8") as file:
            lines = chain(islice(file, self.skipped, None), appended)
            reader = csv.reader(
                lines, delimiter=self.separator, skipinitialspace=True, strict=strict
            )
            line = self.skipped + 1
            try:
                for cells in reader:
                    if cells:
                        yield line, cells
                    line = self.skipped + reader.line_num + 1
            except csv.Error:
                raise self._open_quote(line) from None

    def _name_broken_row(self) -> None:
        for line, cells in self._records(strict=True):
            if any(cells) and len(cells) > len(self.header):
                hint = "; is there a number with a comma in it, but no quotes around it?"
                raise ValueError(
                    f"{self.path}, line {line}: {self._misfit(len(cells))}"
                    f"{hint if self.separator == ',' else ''}"
                )
        raise ValueError(f"{self.path} has rows that do not fit its header")

    def _misfit(self, cells: int) -> str:
        return f"{cells} cell{'s' * (cells != 1)}, where the header has {self.width}"


def _copy_in_utf8(path: Path, encoding: str, copy: Path) -> tuple[int, int]:
    """DuckDB knows few encodings, and takes one kind of line ending. Counts lines and quotes."""
    lines, quotes = 1, 0
    try:
        with path.open(encoding=encoding) as given, copy.open("w", encoding="utf-8") as target:
            while piece := given.read(2**20):
                target.write(piece)
                lines, quotes = lines + piece.count("\n"), quotes + piece.count('"')
    except UnicodeError:
        raise ValueError(
            f"{path} is not {encoding} text; save it as CSV in UTF-8, or set `encoding` to the "
            "one it has, such as cp1252 or utf-16"
        ) from None
    except LookupError as error:
        raise ValueError(f"cannot read {path}: {error}") from None
    return lines, quotes
