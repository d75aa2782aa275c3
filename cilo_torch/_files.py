"""Writing files so that nothing is lost."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

_RUN_FILES = ("best.ckpt", "last.ckpt", "results.json")


@contextmanager
def replacing(path: str | Path) -> Iterator[Path]:
    """A temporary path to write, which takes the place of `path` only once it is whole."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        yield temporary
        with temporary.open("rb+") as file:  # Or a power cut could leave the new name on no data.
            os.fsync(file)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def unused_path(folder: Path, stem: str) -> Path:
    return next(path for number in count(1) if not (path := folder / f"{stem}-{number}").exists())


def set_aside_earlier_run(folder: Path) -> None:
    earlier = [path for name in _RUN_FILES if (path := folder / name).exists()]
    if earlier:
        archive = unused_path(folder, "earlier")
        archive.mkdir()
        for path in earlier:
            path.rename(archive / path.name)
        logging.getLogger("cilo_torch").warning("Moved an earlier run's results to %s", archive)
