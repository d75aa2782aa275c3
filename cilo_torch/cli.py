"""The `cilo` command."""

import sys

from lightning.fabric.utilities.exceptions import MisconfigurationException

from cilo_torch._commands.parser import CiloCLI
from cilo_torch.training._fitting import quiet_lightning

__all__ = ["main"]


def main(args: list[str] | None = None) -> None:
    """Run `cilo` with these arguments, or with the command line's."""
    try:
        with quiet_lightning():
            CiloCLI(args)
    except (ValueError, OSError, MisconfigurationException) as error:
        print(f"cilo: error: {error}", file=sys.stderr)
        raise SystemExit(2) from error
