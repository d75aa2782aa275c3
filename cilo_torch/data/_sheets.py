"""What a table offers, whatever its file's kind."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

MOST_BYTES, MOST_CELLS = 8 * 10**9, 500_000_000
MISSING_MARKS = ("", "?", "na", "n/a", "#n/a", "nan", "null")

Cells = tuple[list[NDArray[np.float64]], list[NDArray[np.object_]]]


class Sheet:
    """Named columns of equal length.

    Attributes:
        missing: The marks of a missing value, in lower case.
        ends_with_total: Whether the last row that was read is labelled as a total.
    """

    header: list[str]
    ends_with_total = False

    def __init__(self, path: Path, decimal: str, missing: Sequence[str]) -> None:
        self.path, self.decimal = path, decimal
        self.missing = [*MISSING_MARKS, *(mark.strip().lower() for mark in missing)]

    def read(self, numbers: Sequence[int], texts: Sequence[int]) -> Cells:
        """Columns as numbers and as trimmed text. A missing number is NaN, and any other ∞."""
        raise NotImplementedError

    def place(self, row: int) -> str:
        """Where a user finds this row."""
        return f"row {row + 1}"

    def fault(self, row: int, column: int | None, problem: str) -> ValueError:
        where = "" if column is None else f", column {self.header[column]!r}"
        return ValueError(f"{self.path}, {self.place(row)}{where}: {problem}")

    def limit(self, rows: int, columns: int) -> None:
        if rows * columns > MOST_CELLS:
            raise ValueError(
                f"{self.path} gives {rows:,} rows of {columns:,} numbers; the limit is "
                f"{MOST_CELLS:,} numbers"
            )


def limit_bytes(path: Path, size: int) -> None:
    if size > MOST_BYTES:
        raise ValueError(f"{path} holds {size:,} bytes; the limit is {MOST_BYTES:,}")
