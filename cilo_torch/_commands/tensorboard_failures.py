"""Reporting a TensorBoard log that cannot be written like any other failed write."""

import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cilo_torch._files import write_error


@contextmanager
def naming_log_failures(folder: Path) -> Iterator[None]:
    """TensorBoard's thread prints a traceback, and its error reaches us with no file's name."""
    earlier_hook = threading.excepthook

    def hook(failure: threading.ExceptHookArgs) -> None:
        if _failed_write(failure.exc_value) is None:
            earlier_hook(failure)

    threading.excepthook = hook
    try:
        yield
    except (OSError, ValueError) as error:  # Lightning blames the logged number.
        if (cause := _failed_write(error)) is None:
            raise
        raise write_error(cause.filename or f"the logs in {folder}", cause) from error
    finally:
        for thread in threading.enumerate():
            if getattr(thread, "exception", None):  # It has failed, but not yet called the hook.
                thread.join(1)
        threading.excepthook = earlier_hook


def _failed_write(error: BaseException | None) -> OSError | None:
    while error is not None and not isinstance(error, OSError):
        error = error.__cause__
    if error is None:
        return None
    frames = traceback.walk_tb(error.__traceback__)
    modules = (frame.f_globals.get("__name__", "") for frame, _ in frames)
    return error if any("tensorboard" in name.split(".") for name in modules) else None
