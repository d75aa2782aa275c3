"""Parquet files."""

import glob
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
from numpy.typing import NDArray

from cilo_torch.data._notation import Notation
from cilo_torch.data._queried import Queried
from cilo_torch.data._sheets import Cells, limit_bytes

_NUMERIC = re.compile(r"FLOAT|DOUBLE|DECIMAL\(.*\)|U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER")


class Parquet(Queried):
    def __init__(
        self,
        path: Path,
        notation: Notation,
        database: duckdb.DuckDBPyConnection,
        wanted: Sequence[str],
    ) -> None:
        super().__init__(path, notation, database)
        self.parameters = {"path": glob.escape(str(path.resolve()))}
        source = "read_parquet($path, hive_partitioning = false)"
        columns = self._rows(f"DESCRIBE FROM {source}")
        self.types = [column[1] for column in columns]
        self.relation = f"{source} AS sheet({', '.join(f'c{n}' for n in range(len(columns)))})"

        # DuckDB renames the second of `a` and `A` to A_1, which a checkpoint may have stored.
        schema = self._rows("SELECT name, num_children FROM parquet_schema($path)")
        names, self.leaves = zip(*_top_level(schema), strict=True)
        self.header = [
            (renamed if renamed in wanted and renamed not in names else name).strip()
            for name, (renamed, *_) in zip(names, columns, strict=True)
        ]

    def read(self, numbers: Sequence[int], texts: Sequence[int]) -> Cells:
        self._check_size([*numbers, *texts])
        columns = self.select([*map(self.number, numbers), *map(self.text, texts)])
        return columns[: len(numbers)], columns[len(numbers) :]

    def times(self, column: int) -> NDArray[np.object_]:
        if not self.types[column].endswith("WITH TIME ZONE"):
            return self.cells(column)
        # As text, DuckDB would give these in the machine's own time zone.
        self._check_size([column])
        return self.select([f"coalesce(make_timestamp(epoch_us(c{column})) || 'Z', '')"])[0]

    def holds_text(self, column: int) -> bool:
        return not _NUMERIC.fullmatch(self.types[column])

    def number(self, column: int) -> str:
        if self.holds_text(column):
            return super().number(column)
        return f"coalesce(c{column}::DOUBLE, 'nan'::DOUBLE)"

    def _check_size(self, chosen: Sequence[int]) -> None:
        """Go by what the footer declares, since a few bytes can unpack to any number of rows."""
        [(rows,)] = self._rows(
            "SELECT coalesce(sum(row_group_num_rows), 0) FROM parquet_metadata($path) "
            "WHERE column_id = 0"
        )
        self.limit(rows, len(chosen))
        leaves = {leaf for column in chosen for leaf in self.leaves[column]}
        declared = self._rows(
            "SELECT column_id, sum(num_values), sum(total_uncompressed_size) "
            "FROM parquet_metadata($path) GROUP BY column_id"
        )
        sizes = (max(8 * values, size) for leaf, values, size in declared if leaf in leaves)
        limit_bytes(self.path, sum(sizes))
        # Text that repeats is stored once, so its size is not declared. Adding it up keeps nothing.
        lengths = [
            f"coalesce(sum(strlen(c{column}::VARCHAR)), 0)::DOUBLE"
            for column in chosen
            if self.holds_text(column)
        ]
        if lengths:
            limit_bytes(self.path, int(sum(size.item() for size in self.select(lengths))))

    def _rows(self, query: str) -> list[tuple[Any, ...]]:
        return self.database.execute(query, self.parameters).fetchall()


def _top_level(schema: list[tuple[Any, ...]]) -> Iterator[tuple[str, range]]:
    """Each column's name and the numbers of its leaves, from a tree that is listed depth first."""
    nodes, leaves = iter(schema[1:]), 0
    for name, children in nodes:
        first, pending = leaves, children or 0
        leaves += not children
        while pending:
            _, children = next(nodes)
            pending += (children or 0) - 1
            leaves += not children
        yield name, range(first, leaves)
