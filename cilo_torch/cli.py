"""The `cilo` command."""

import sys
from typing import Any

from jsonargparse.typing import Path_fr
from lightning.fabric.utilities.exceptions import MisconfigurationException

from cilo_torch import oracles
from cilo_torch._commands.parser import CiloCLI
from cilo_torch.training._fitting import quiet_lightning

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
    try:
        with quiet_lightning():
            CiloCLI(args)
    except (ValueError, OSError, MisconfigurationException) as error:
        print(f"cilo: error: {error}", file=sys.stderr)
        raise SystemExit(2) from error
