"""Reading the zip archive that holds a checkpoint, within limits."""

import os
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

MAX_BYTES = 16 * 10**9
# torch compresses nothing, so its own files never grow when they are unpacked.
MAX_GROWTH = 256 * 10**6


def read(path: str | Path) -> Any:
    with open(path, "rb") as file:
        size = os.fstat(file.fileno()).st_size
        with _as_damage(path):
            archive = zipfile.ZipFile(file)
        _require_within_limits(path, size, sum(member.file_size for member in archive.infolist()))
        with _as_damage(path):
            if archive.testzip() is not None:  # torch does not read the checksums.
                raise zipfile.BadZipFile
            file.seek(0)
            contents = torch.load(file, map_location="cpu", weights_only=True)
    # A view can repeat one stored number any number of times, until something copies it.
    largest = max((tensor.nbytes for tensor in _dense_tensors(contents)), default=0)
    _require_within_limits(path, size, largest)
    return contents


def _require_within_limits(path: str | Path, size: int, unpacked: int) -> None:
    if unpacked > min(MAX_BYTES, size + MAX_GROWTH):
        raise ValueError(
            f"{path} would unpack to {unpacked / 1e6:,.0f} MB. The limit for a checkpoint is "
            f"{MAX_GROWTH // 10**6} MB more than its size on disk, and {MAX_BYTES // 10**9} GB "
            "in all"
        )


@contextmanager
def _as_damage(path: str | Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Damaged files fail in the unpickler in many ways.
        raise ValueError(
            f"{path} is not a cilo_torch checkpoint, or is damaged or cut short"
        ) from error


def _dense_tensors(contents: object) -> Iterator[Tensor]:
    waiting, seen = [contents], set()
    while waiting:
        item = waiting.pop()
        if isinstance(item, Tensor) and item.layout == torch.strided:
            yield item
        elif isinstance(item, dict | list | tuple) and id(item) not in seen:
            seen.add(id(item))
            waiting += item.values() if isinstance(item, dict) else item
