"""Tables whose columns have types: Parquet files and data frames."""

import base64
import glob
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from zoneinfo import available_timezones

import duckdb

from cilo_torch.data._sheets.notation import Notation
from cilo_torch.data._sheets.queried import Queried
from cilo_torch.data._sheets.sheet import Cells, limit_bytes

FRAME = "the data frame"
_NUMERIC = re.compile(r"FLOAT|DOUBLE|DECIMAL\(.*\)|U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER")


class _Typed(Queried):
    def read(self, numbers: Sequence[int], texts: Sequence[int]) -> Cells:
        self._check_size([*numbers, *texts])
        columns = self.select([*map(self.number, numbers), *map(self.text, texts)])
        return columns[: len(numbers)], columns[len(numbers) :]

    def zones(self, column: int) -> set[str]:
        if not re.search("TIME ZONE|TZ", self.types[column]):
            return set()
        known = available_timezones() - set(self.header)
        words = re.findall(r"[+-]\d\d:\d\d|[A-Z][\w/-]*(?:\+\d+(?![\d:]))?", self._declared(column))
        return {word for word in words if word in known or ":" in word}

    def holds_text(self, column: int) -> bool:
        return not _NUMERIC.fullmatch(self.types[column])

    def number(self, column: int) -> str:
        if self.holds_text(column):
            return super().number(column)
        return f"coalesce(c{column}::DOUBLE, 'nan'::DOUBLE)"

    def _describe(self, source: str) -> list[str]:
        """Set up the query, and return the names that DuckDB gives the columns."""
        names, self.types, *_ = zip(*self._rows(f"DESCRIBE FROM {source}"), strict=True)
        self.relation = f"{source} AS sheet({', '.join(f'c{n}' for n in range(len(names)))})"
        return list(names)

    def _rows(self, query: str) -> list[tuple[Any, ...]]:
        return self.database.execute(query, self.parameters).fetchall()

    def _check_size(self, chosen: Sequence[int]) -> None:
        raise NotImplementedError

    def _declared(self, column: int) -> str:
        """Text that holds the name of the column's time zone, which DuckDB does not tell."""
        raise NotImplementedError


class Parquet(_Typed):
    def __init__(
        self, path: Path, notation: Notation, database: duckdb.DuckDBPyConnection, wanted: list[str]
    ) -> None:
        super().__init__(path, notation, database)
        is_folder = path.is_dir()
        self.parameters = {"path": glob.escape(str(path.resolve())) + "/**/*.parquet" * is_folder}
        # A folder's parts may be named like site=north. As text, 007 keeps its zeros.
        parts = f"hive_partitioning = {is_folder}" + ", hive_types_autocast = false" * is_folder
        names = self._describe(f"read_parquet($path, {parts})")
        self.stored = self._rows(
            "SELECT path_in_schema, sum(row_group_num_rows), "
            "greatest(8 * sum(num_values), sum(total_uncompressed_size)) "
            "FROM parquet_metadata($path) GROUP BY path_in_schema"
        )
        # DuckDB renames the second of `a` and `A` to A_1, which a checkpoint may have stored.
        own = {name for name, *_ in self.stored}
        first = (re.sub(r"_\d+$", "", name) for name in names)
        self.names = [a if a in own and b not in own else b for a, b in zip(first, names)]  # noqa: B905
        self.header = [(b if b in wanted else a).strip() for a, b in zip(self.names, names)]  # noqa: B905

    def _check_size(self, chosen: Sequence[int]) -> None:
        """Go by what the footer declares, since a few bytes can unpack to any number of rows."""
        self.limit(max((rows for _, rows, _ in self.stored), default=0), len(chosen))
        names = {self.names[column] for column in chosen}
        sizes = (size for leaf, _, size in self.stored if {leaf, leaf.split(", ")[0]} & names)
        limit_bytes(self.path, sum(sizes))
        # Text that repeats is stored once, so its size is not declared. Adding it up keeps nothing.
        lengths = [
            f"coalesce(sum(strlen(c{column}::VARCHAR)), 0)::DOUBLE"
            for column in chosen
            if self.holds_text(column)
        ]
        if lengths:
            limit_bytes(self.path, int(sum(size.item() for size in self.select(lengths))))

    def _declared(self, column: int) -> str:
        query = "SELECT DISTINCT value FROM parquet_kv_metadata($path) WHERE key = 'ARROW:schema'"
        schema = b"".join(base64.b64decode(value) for (value,) in self._rows(query))
        # In Arrow's encoding, a string stands between its length and a zero.
        return b" ".join(re.findall(rb"(?<=\0\0\0)[\w/+:-]+(?=\0)", schema)).decode()


class Frame(_Typed):
    def __init__(self, frame: Any, notation: Notation, database: duckdb.DuckDBPyConnection) -> None:
        super().__init__(FRAME, notation, database)
        self.parameters = {}
        if type(frame).__name__ == "LazyFrame":
            raise TypeError("a table cannot be a LazyFrame; call its `collect` method first")
        if hasattr(frame, "reset_index") and frame.ndim == 2:
            frame = _plain(frame)
        elif not hasattr(frame, "schema"):
            raise TypeError(f"a table must be a path or a data frame, got {type(frame).__name__}")
        names = getattr(frame, "column_names", None) or frame.columns
        self.header, self.rows = [str(name).strip() for name in names], len(frame)
        self.dtypes = list(frame.dtypes if hasattr(frame, "dtypes") else frame.schema.types)
        database.register("frame", frame)
        self._describe("frame")

    def _check_size(self, chosen: Sequence[int]) -> None:
        self.limit(self.rows, len(chosen))

    def _declared(self, column: int) -> str:
        return re.sub(r"UTC(?=[+-])", "", str(self.dtypes[column]))


def _plain(frame: Any) -> Any:
    """A pandas frame with one row of names, a named index as columns, and its periods as times."""
    levels = frame.columns.to_frame().astype(str).itertuples(index=False)
    frame = frame.set_axis([" ".join(parts) for parts in levels], axis="columns")
    frame = frame.reset_index([n for n in frame.index.names if n and n not in frame.columns])
    periods = [name for name, kind in frame.dtypes.items() if str(kind).startswith("period")]
    return frame.assign(**{name: frame[name].dt.start_time for name in periods})
