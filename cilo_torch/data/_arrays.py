"""NumPy's .npz files."""

import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cilo_torch.data._sheets import MOST_BYTES, Cells, Sheet, limit_bytes


class Arrays(Sheet):
    """A vector is a column. A matrix `x` is the columns x[0], x[1] and so on."""

    def __init__(self, path: Path, *reading: Any) -> None:
        super().__init__(path, *reading)
        try:
            with zipfile.ZipFile(path) as archive:
                size = sum(member.file_size for member in archive.infolist())
            if size <= MOST_BYTES:
                with np.load(path, allow_pickle=False) as stored:
                    arrays = {name: np.asarray(array) for name, array in stored.items()}
        except (ValueError, EOFError, zipfile.BadZipFile) as error:
            raise ValueError(f"cannot read {path} as plain NumPy arrays: {error}") from None
        limit_bytes(path, size)
        self.columns: dict[str, NDArray[Any]] = {}
        for name, array in arrays.items():
            if array.ndim == 2:
                self.columns |= {f"{name}[{n}]": column for n, column in enumerate(array.T)}
            else:
                self.columns[name] = array
        self.header = list(self.columns)

    def read(self, numbers: Sequence[int], texts: Sequence[int]) -> Cells:
        chosen = {self.header[n]: self.columns[self.header[n]] for n in (*numbers, *texts)}
        shapes = {column.shape: name for name, column in chosen.items()}
        if len(shapes) > 1 or len(next(iter(shapes))) != 1:
            found = ", ".join(f"{name} has shape {shape}" for shape, name in shapes.items())
            raise ValueError(f"{self.path} must hold vectors or matrices of equal rows; {found}")
        return (
            [self._numbers(chosen[self.header[n]]) for n in numbers],
            [np.strings.strip(chosen[self.header[n]].astype(str)).astype(object) for n in texts],
        )

    @staticmethod
    def _numbers(column: NDArray[Any]) -> NDArray[np.float64]:
        return column.astype(float) if column.dtype.kind in "biuf" else np.full(len(column), np.inf)
