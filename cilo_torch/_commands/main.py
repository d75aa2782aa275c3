"""Running a command, and turning what ends it into one line."""

import io
import sys

from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.pytorch.utilities import rank_zero_only

from cilo_torch._commands import oracle_files  # noqa: F401  The parser finds oracles as subclasses.
from cilo_torch._commands.parser import run_command
from cilo_torch._commands.stopping import Signals, Stopped
from cilo_torch._lightning import quiet_lightning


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
        print(f"cilo: error: {bare or error}", file=sys.stderr)
        raise SystemExit(2) from error
