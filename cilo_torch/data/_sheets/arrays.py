"""NumPy's .npz files."""

import math
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from cilo_torch.data._sheets.notation import Notation
from cilo_torch.data._sheets.sheet import MOST_COLUMNS, Cells, Column, Sheet, limit_bytes


class Arrays(Sheet):
    """A vector is a column. A matrix `x` is the columns x[0], x[1] and so on.

    Only the chosen arrays are unpacked, once their declared shapes have passed the limits.
    """

    def __init__(self, path: Path, notation: Notation) -> None:
        super().__init__(path, notation)
        with self._archive() as archive:
            members = [name for name in archive.namelist() if name.endswith(".npy")]
            self.shapes, self.dtypes = {}, {}
            for member in members:
                with archive.open(member) as file:
                    self.shapes[member], self.dtypes[member] = _declared(file)
        sizes = (math.prod(self.shapes[name]) * self.dtypes[name].itemsize for name in members)
        limit_bytes(path, sum(sizes))
        width = sum(shape[1] if len(shape) == 2 else 1 for shape in self.shapes.values())
        if width > MOST_COLUMNS:
            raise ValueError(f"{path} has {width:,} columns; the limit is {MOST_COLUMNS:,}")

        columns: dict[str, tuple[str, int | None]] = {}
        for member, shape in self.shapes.items():
            name = member.removesuffix(".npy")
            if len(shape) == 2:
                columns |= {f"{name}[{n}]": (member, n) for n in range(shape[1])}
            else:
                columns[name] = member, None
        self.header, self.sources = list(columns), list(columns.values())
        self.unpacked: dict[str, NDArray[Any]] = {}

    def read(self, numbers: Sequence[int], texts: Sequence[int]) -> Cells:
        shapes = {self._shape(column): self.header[column] for column in (*numbers, *texts)}
        if len(shapes) > 1 or len(shape := next(iter(shapes))) != 1:
            found = ", ".join(f"{name} has shape {shape}" for shape, name in shapes.items())
            raise ValueError(
                f"{self.path} must hold vectors or matrices with the same number of rows, but "
                f"{found}"
            )
        self.limit(shape[0], len(numbers) + len(texts))
        return (
            [self._numbers(self._column(n)) for n in numbers],
            [np.strings.strip(self._column(n).astype(str)).astype(object) for n in texts],
        )

    def holds_text(self, column: int) -> bool:
        return self.dtypes[self.sources[column][0]].kind not in "biuf"

    @contextmanager
    def _archive(self) -> Iterator[zipfile.ZipFile]:
        try:
            with zipfile.ZipFile(self.path) as archive:
                yield archive
        except (ValueError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
            raise ValueError(f"cannot read {self.path} as plain NumPy arrays: {error}") from None

    def _shape(self, column: int) -> tuple[int, ...]:
        member, place = self.sources[column]
        return self.shapes[member] if place is None else self.shapes[member][:1]

    def _column(self, column: int) -> NDArray[Any]:
        member, place = self.sources[column]
        if member not in self.unpacked:
            with self._archive() as archive, archive.open(member) as file:
                self.unpacked[member] = npy.read_array(file, allow_pickle=False)
        return self.unpacked[member] if place is None else self.unpacked[member][:, place]

    @staticmethod
    def _numbers(column: NDArray[Any]) -> Column:
        return column.astype(float) if column.dtype.kind in "biuf" else np.full(len(column), np.inf)


def _declared(file: IO[bytes]) -> tuple[tuple[int, ...], np.dtype[Any]]:
    is_first_version = npy.read_magic(file) == (1, 0)
    read_header = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
    shape, _, dtype = read_header(file)
    if min(shape, default=0) < 0:
        raise ValueError(f"an array declares the shape {shape}")
    return shape, dtype
