"""Delimited text and Parquet, through DuckDB."""

import csv
import glob
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb
import numpy as np
from numpy.typing import NDArray

from cilo_torch.data._header import find_header
from cilo_torch.data._sheets import Cells, Sheet

_TOTAL_LABEL = r"((grand |sub-?)?totals?|sum|average|mean)( \d+)?:?"


@contextmanager
def open_queried(
    path: Path, wanted: Sequence[str], decimal: str, encoding: str, missing: Sequence[str]
) -> Iterator[Sheet]:
    with TemporaryDirectory() as folder:
        config = {"autoinstall_known_extensions": False, "temp_directory": folder}
        with duckdb.connect(config=config) as database:  # type: ignore[arg-type]
            database.execute("SET enable_progress_bar = false")
            try:
                if path.suffix.lower() in (".parquet", ".pq"):
                    yield _Parquet(database, path, decimal, missing)
                else:
                    copy = _in_utf8(path, encoding, Path(folder) / "table.csv")
                    yield _Text(database, copy, wanted, path, decimal, missing)
            except duckdb.Error as error:
                raise ValueError(f"cannot read {path}: {str(error).splitlines()[0]}") from None


def _in_utf8(path: Path, encoding: str, copy: Path) -> Path:
    """DuckDB knows few encodings, and takes one kind of line ending in a file."""
    try:
        with path.open(encoding=encoding) as given, copy.open("w", encoding="utf-8") as target:
            shutil.copyfileobj(given, target)
    except UnicodeError:
        raise ValueError(
            f"{path} is not {encoding} text; save it as CSV in UTF-8, or set `encoding` to the "
            "one it has, such as cp1252 or utf-16"
        ) from None
    except LookupError as error:
        raise ValueError(f"cannot read {path}: {error}") from None
    return copy


class _Queried(Sheet):
    """A query calls the columns c0, c1 and so on, and takes all of a user's text as parameters."""

    relation: str
    parameters: dict[str, Any]

    def __init__(self, database: duckdb.DuckDBPyConnection, *reading: Any) -> None:
        super().__init__(*reading)
        self.database = database

    def select(self, expressions: Sequence[str]) -> list[NDArray[Any]]:
        listed = ", ".join(f"{expression} AS e{n}" for n, expression in enumerate(expressions))
        marks = {"missing": self.missing} if "$missing" in listed else {}
        query = self.database.execute(
            f"SELECT {listed} FROM {self.relation}", self.parameters | marks
        )
        return [np.asarray(column) for column in query.fetchnumpy().values()]

    def text(self, column: int) -> str:
        return f"coalesce(trim(c{column}::VARCHAR, ' \t\xa0'), '')"

    def number(self, column: int) -> str:
        text = self.text(column)
        # Swapping the marks makes the other one unreadable.
        marks = "'−', '-'" if self.decimal == "." else "'−,.', '-.,'"
        quick = f"try_cast(c{column}::VARCHAR AS DOUBLE), " if self.decimal == "." else ""
        return (
            f"coalesce({quick}CASE WHEN list_contains($missing, lower({text})) THEN 'nan'::DOUBLE "
            f"END, try_cast(translate({text}, {marks}) AS DOUBLE), 'inf'::DOUBLE)"
        )


class _Parquet(_Queried):
    def __init__(self, database: duckdb.DuckDBPyConnection, *reading: Any) -> None:
        super().__init__(database, *reading)
        self.parameters = {"path": glob.escape(str(self.path.resolve()))}
        source = "read_parquet($path, hive_partitioning = false)"
        columns = database.execute(f"DESCRIBE FROM {source}", self.parameters).fetchall()
        self.header, self.types = [row[0].strip() for row in columns], [row[1] for row in columns]
        self.relation = f"{source} AS sheet({', '.join(f'c{n}' for n in range(len(columns)))})"

    def read(self, numbers: Sequence[int], texts: Sequence[int]) -> Cells:
        self.limit(self.select(["count(*)"])[0].item(), len(numbers))
        columns = self.select([*map(self.number, numbers), *map(self.text, texts)])
        return columns[: len(numbers)], columns[len(numbers) :]

    def number(self, column: int) -> str:
        if any(kind in self.types[column] for kind in ("FLOAT", "DOUBLE", "DECIMAL")):
            return f"coalesce(try_cast(c{column} AS DOUBLE), 'nan'::DOUBLE)"
        return super().number(column)


class _Text(_Queried):
    def __init__(
        self, database: duckdb.DuckDBPyConnection, copy: Path, wanted: Sequence[str], *reading: Any
    ) -> None:
        super().__init__(database, *reading)
        self.copy = copy
        with copy.open(encoding="utf-8") as file:
            self.skipped, self.separator, self.header = find_header(self.path, file, wanted)
        self.width = max(index for index, name in enumerate(self.header, 1) if name)
        self.parameters = {"path": glob.escape(str(copy)), "separator": self.separator}
        # Only padding gives NULL, so a short row has one. A long row reaches the spare column.
        columns = ", ".join(f"c{n}: 'VARCHAR'" for n in range(len(self.header) + 1))
        self.relation = (
            f"read_csv($path, columns = {{{columns}}}, delim = $separator, skip = {self.skipped}, "
            "quote = '\"', escape = '\"', header = false, auto_detect = false, parallel = false, "
            "null_padding = true, nullstr = chr(1))"
        )

    def read(self, numbers: Sequence[int], texts: Sequence[int]) -> Cells:
        spare = len(self.header)
        checks = [
            " AND ".join(f"{self.text(column)} = ''" for column in range(spare + 1)),
            f"c{self.width - 1} IS NULL OR {self.text(spare)} != ''",
            f"regexp_full_match(lower({self.text(0)}), '{_TOTAL_LABEL}')",
        ]
        try:
            blank, ragged, total, *columns = self.select(
                [*checks, *map(self.number, numbers), *map(self.text, texts)]
            )
        except duckdb.InvalidInputException:
            self._name_broken_row()
            raise
        self.kept = np.flatnonzero(~blank)
        if ragged[self.kept].any():
            self._name_broken_row()
        self.ends_with_total = bool(total[self.kept[-1:]].any())
        if blank.any():
            columns = [column[self.kept] for column in columns]
        return columns[: len(numbers)], columns[len(numbers) :]

    def place(self, row: int) -> str:
        return f"line {next(islice(self._records(), int(self.kept[row]), None))[0]}"

    def _records(self) -> Iterator[tuple[int, list[str]]]:
        """Each record with its line, which DuckDB does not tell. It serves only to word errors."""
        with self.copy.open(encoding="utf-8") as file:
            lines = islice(file, self.skipped, None)
            reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=True, strict=True)
            line = self.skipped + 1
            try:
                for cells in reader:
                    if cells:
                        yield line, cells
                    line = self.skipped + reader.line_num + 1
            except csv.Error:
                raise ValueError(
                    f"{self.path}, line {line}: a quote opens here and does not close at the end "
                    "of its cell"
                ) from None

    def _name_broken_row(self) -> None:
        for line, cells in self._records():
            if any(map(str.strip, cells)) and not self.width <= len(cells) <= len(self.header):
                hint = "; does a decimal comma split a number?" if self.separator == "," else ""
                raise ValueError(
                    f"{self.path}, line {line}: {len(cells)} cells, where the header has "
                    f"{self.width}{hint if len(cells) > self.width else ''}"
                )
        raise ValueError(f"{self.path} has rows that do not fit its header")
