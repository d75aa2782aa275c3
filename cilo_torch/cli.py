"""The `cilo` command."""

import sys
from typing import Any

from jsonargparse.typing import Path_fr
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.pytorch.utilities import rank_zero_only

from cilo_torch import oracles
from cilo_torch._commands.parser import CiloCLI
from cilo_torch._commands.stopping import Signals, Stopped
from cilo_torch._lightning import quiet_lightning

__all__ = ["main"]


class from_file(oracles.Oracle):
    """The problem in an .mps or .lp file.

    Args:
        path: The file. In a config, it is relative to the config.
        predicted: The variables whose costs are predicted, by name or pattern. All by default.
    """

    # It stands for `oracles.from_file`, because only a class can have a short name in a config.

    def __new__(cls, path: Path_fr, predicted: list[str] | str | None = None) -> Any:
        return oracles.from_file(path, predicted)

    def __init__(self, path: Path_fr, predicted: list[str] | str | None = None) -> None: ...


def main(args: list[str] | None = None) -> None:
    """Run `cilo` with these arguments, or with the command line's."""
    signals = Signals()
    try:
        with signals.handled(), quiet_lightning():
            CiloCLI(args, signals)
    except Stopped as stop:
        rank_zero_only(print)(f"cilo: stopped by {stop.name}{signals.advice}", file=sys.stderr)
        raise
    except (ValueError, OSError, MisconfigurationException) as error:
        # An OSError's text begins with its number, and is all there is if it names no file.
        bare = isinstance(error, OSError) and error.filename is None and error.strerror
        print(f"cilo: error: {bare or error}", file=sys.stderr)
        raise SystemExit(2) from error
