"""The interface that the readers of all file formats share."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cilo_torch.data._sheets.notation import Notation

MOST_BYTES, MOST_CELLS, MOST_COLUMNS = 8 * 10**9, 500_000_000, 2_000_000

Column = NDArray[np.float64]
Cells = tuple[list[Column], list[NDArray[np.object_]]]


class Sheet:
    """Named columns of equal length."""

    header: list[str]

    def __init__(self, path: Path | str, notation: Notation) -> None:
        self.path, self.notation = path, notation
        self._cells: dict[int, NDArray[np.object_]] = {}

    def read(self, numbers: Sequence[int], texts: Sequence[int]) -> Cells:
        """Columns as numbers and as trimmed text. A missing cell is NaN, an unreadable one ∞."""
        raise NotImplementedError

    def cells(self, column: int) -> NDArray[np.object_]:
        """A column as text. It is kept, since each read scans the whole file."""
        if column not in self._cells:
            self._cells[column] = self.read([], [column])[1][0]
        return self._cells[column]

    def zones(self, column: int) -> set[str]:
        """The time zones that the table declares, if this column's times have one."""
        return set()

    def currencies(self, columns: Sequence[int]) -> list[str]:
        """The different currency signs in each column."""
        return [""] * len(columns)

    def holds_text(self, column: int) -> bool:
        """Whether the file stores the column as text, rather than declaring it to be numbers."""
        return True

    def first_cells(self, column: int) -> list[str]:
        """A sample of a column as it is written, where one is at hand without reading the file."""
        return []

    def labels(self) -> NDArray[np.object_] | None:
        """The text at the start of each row, in a file where people write such labels."""
        return None

    def rows_labelled_as_totals(self) -> list[int]:
        return []

    def leave_out(self, rows: Sequence[int]) -> None:
        """Read on without these rows of totals. Only text can, as people write totals there."""
        raise self.fault(rows[0], None, "this is a row of totals; remove all such rows")

    def place(self, row: int) -> str:
        """Where a user finds this row."""
        return f"row {row + 1}"

    def places(self, rows: Sequence[int]) -> list[str]:
        return [self.place(row) for row in rows]

    def fault(self, row: int, column: int | None, problem: str) -> ValueError:
        where = "" if column is None else f", column {self.header[column]!r}"
        return ValueError(f"{self.path}, {self.place(row)}{where}: {problem}")

    def missing_value(self, row: int, column: int, advice: str) -> ValueError:
        return self.fault(row, column, f"the value is missing; {advice}")

    def limit(self, rows: int, columns: int) -> None:
        if rows * columns > MOST_CELLS:
            raise ValueError(
                f"{self.path} gives {rows:,} rows of {columns:,} values; the limit is "
                f"{MOST_CELLS:,} values"
            )


def limit_bytes(path: Path | str, size: int) -> None:
    if size > MOST_BYTES:
        raise ValueError(f"{path} holds {size:,} bytes; the limit is {MOST_BYTES:,}")
