"""Running a command, and turning what ends it into one line."""

import io
import sys
from dataclasses import fields

from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.pytorch.utilities import rank_zero_only

from cilo_torch._commands import oracle_files  # noqa: F401  The parser finds oracles as subclasses.
from cilo_torch._commands.parser import run_command
from cilo_torch._commands.stopping import Signals, Stopped
from cilo_torch._lightning import quiet_lightning
from cilo_torch.data import Schema


def run(words: list[str]) -> None:
    signals = Signals()
    if isinstance(sys.stdout, io.TextIOWrapper):  # Its encoding may lack a letter of a name.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with signals.handled(), quiet_lightning():
            run_command(words, signals)
    except Stopped as stop:
        rank_zero_only(print)(f"cilo: stopped by {stop.name}{signals.advice}", file=sys.stderr)
        raise
    except (ValueError, OSError, MisconfigurationException) as error:
        # An OSError's text begins with its number, and is all there is if it names no file.
        bare = isinstance(error, OSError) and error.filename is None and error.strerror
        print(f"cilo: error: {bare or error}{_flags(str(error))}", file=sys.stderr)
        raise SystemExit(2) from error


def _flags(message: str) -> str:
    """The library's messages name a table's settings as Python does."""
    names = [each.name for each in fields(Schema) if f"`{each.name}`" in message]
    flags = ", ".join(f"--data.{name}" for name in names if f"--data.{name}" not in message)
    return f" (on the command line: {flags})" * bool(flags)
