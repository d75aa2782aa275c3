"""Choosing the reader for a file or a data frame."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from cilo_torch.data._sheets.arrays import Arrays
from cilo_torch.data._sheets.notation import Notation
from cilo_torch.data._sheets.sheet import Sheet, limit_bytes


@contextmanager
def open_sheet(
    source: Any, wanted: list[str], notation: Notation, encoding: str
) -> Iterator[Sheet]:
    # Built-in tasks need no DuckDB.
    from cilo_torch.data._sheets.queried import connect
    from cilo_torch.data._sheets.text import Text
    from cilo_torch.data._sheets.typed import FRAME, Frame, Parquet

    if not isinstance(source, str | os.PathLike):
        with connect(FRAME) as (database, _):
            yield Frame(source, notation, database)
        return
    path = Path(source)
    suffix = path.suffix.lower()
    if suffix in (".xls", ".xlsx", ".ods"):
        raise ValueError(f"{path} is a workbook; save the sheet as CSV")
    if suffix in (".gz", ".bz2", ".xz", ".zst", ".zip", ".7z"):
        raise ValueError(f"{path} is compressed; unpack it first")
    limit_bytes(path, path.stat().st_size)
    if suffix == ".npz":
        yield Arrays(path, notation)
        return
    with connect(path) as (database, folder):
        if suffix in (".parquet", ".pq") or path.is_dir():
            yield Parquet(path, notation, database, wanted)
        else:
            yield Text(path, notation, database, wanted, encoding, folder)
