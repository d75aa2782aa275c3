"""Writing files so that nothing is lost."""

import io
import logging
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

import torch

_RUN_FILES = ("best.ckpt", "last.ckpt", "results.json", "backtest.json", "report.html")
_TEMPORARY = re.compile(r"\.(?P<name>.+)\.(?P<process>\d{1,9})\.tmp")


def write_error(path: str | Path, cause: OSError) -> OSError:
    """An error of the same kind that names the file, which the system's own often does not."""
    reason = cause.strerror or str(cause)
    if isinstance(cause, FileExistsError | NotADirectoryError):
        reason = "a file stands where its folder should be"
    return OSError(cause.errno, f"cannot write {path}: {reason}")


@contextmanager
def writing(path: str | Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise write_error(path, error) from error


@contextmanager
def replacing(path: str | Path) -> Iterator[Path]:
    """A temporary path to write, which takes the place of `path` only once it is whole."""
    path = Path(path)
    with writing(path):
        if path.exists() and not path.is_file():  # A pipe or a device must stay what it is.
            yield path
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        _remove_abandoned(path)
        temporary = path.with_name(f".{path.name}.{os.getpid()}.tmp")
        try:
            yield temporary
            with temporary.open("rb+") as file:  # Or a power cut could leave an empty file.
                os.fsync(file)
            temporary.replace(path)
        finally:
            temporary.unlink(missing_ok=True)


def serialized(contents: dict[str, Any]) -> memoryview:
    """Save to memory, because `torch.save` to a file reports a full disk as a failed assertion."""
    buffer = io.BytesIO()
    torch.save(contents, buffer)
    return buffer.getbuffer()


def save_whole(path: str | Path, contents: dict[str, Any]) -> None:
    with replacing(path) as temporary:
        temporary.write_bytes(serialized(contents))


def unused_path(folder: Path, stem: str) -> Path:
    return next(path for number in count(1) if not (path := folder / f"{stem}-{number}").exists())


def set_aside_earlier_run(folder: Path, names: Sequence[str] = _RUN_FILES) -> None:
    earlier = [path for name in names if (path := folder / name).is_file()]
    if earlier:
        archive = unused_path(folder, "earlier")
        archive.mkdir()
        for path in earlier:
            path.rename(archive / path.name)
        logging.getLogger("cilo_torch").warning("Moved an earlier run's results to %s", archive)


def _remove_abandoned(path: Path) -> None:
    """Remove the temporary files that killed processes left for `path` or for a run's files."""
    for other in path.parent.glob(".*.tmp"):
        if found := _TEMPORARY.fullmatch(other.name):
            ours = found["name"] in (path.name, *_RUN_FILES) or found["name"].endswith(".ckpt")
            if ours and _has_ended(int(found["process"])):
                with suppress(OSError):
                    other.unlink()


def _has_ended(process: int) -> bool:
    if os.name != "posix":  # Windows has no harmless signal, and never removes a file in use.
        return True
    try:
        os.kill(process, 0)
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False
