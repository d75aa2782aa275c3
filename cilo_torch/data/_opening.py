"""Choosing the reader for a file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cilo_torch.data._arrays import Arrays
from cilo_torch.data._notation import Notation
from cilo_torch.data._sheets import Sheet, limit_bytes


@contextmanager
def open_sheet(path: Path, wanted: list[str], notation: Notation, encoding: str) -> Iterator[Sheet]:
    suffix = path.suffix.lower()
    if suffix in (".xls", ".xlsx", ".ods"):
        raise ValueError(f"{path} is a workbook; save the sheet as CSV")
    if suffix in (".gz", ".bz2", ".xz", ".zst", ".zip", ".7z"):
        raise ValueError(f"{path} is compressed; unpack it first")
    limit_bytes(path, path.stat().st_size)
    if suffix == ".npz":
        yield Arrays(path, notation)
        return
    # Built-in tasks need no DuckDB.
    from cilo_torch.data._parquet import Parquet
    from cilo_torch.data._queried import connect
    from cilo_torch.data._text import Text

    with connect(path) as (database, folder):
        if suffix in (".parquet", ".pq"):
            yield Parquet(path, notation, database, wanted)
        else:
            yield Text(path, notation, database, wanted, encoding, folder)
