"""The `cilo` command."""

import sys
from typing import Any

from cilo_torch import __version__

__all__ = ["main"]

# The real parser needs torch and Lightning, which take seconds to import.
_HELP = """\
usage: cilo [-c CONFIG] {search,backtest,fit,validate,test,predict,online} ...

Learn to decide from features and costs.

options:
  -h, --help            Show this help message and exit.
  --version             Print the version and exit.
  -c CONFIG, --config CONFIG
                        Path to a configuration file in json or yaml format.
  --print_config        Print the configuration after applying all other
                        arguments and exit.

subcommands:
  For more details of each subcommand, add it as an argument followed by
  --help.

    search              Train by MSE, SPO+, CILO and s-CILO, and keep the best
                        on validation regret.
    backtest            Replay the end of a time series with rolling refits,
                        and report the gain over a baseline.
    fit                 Train one predictor on one loss.
    validate            Report a checkpoint's regret on its validation data,
                        or on a new table.
    test                Report a checkpoint's regret on its test data, or on a
                        new table.
    predict             Write a checkpoint's decisions for a table of
                        features.
    online              Simulate online policies, or replay a table of rewards
                        or a choice among checkpoints."""


def main(args: list[str] | None = None) -> None:
    """Run `cilo` with these arguments, or with the command line's."""
    words = sys.argv[1:] if args is None else args
    if words in (["--help"], ["-h"], ["--version"]):
        print(f"cilo {__version__}" if words == ["--version"] else _HELP)
        raise SystemExit(0)
    from cilo_torch._commands.main import run

    run(args)


def __getattr__(name: str) -> Any:
    """Configs name `from_file` and `from_edges` as members of this module."""
    if name in ("from_file", "from_edges"):
        from cilo_torch._commands import oracle_files

        return getattr(oracle_files, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
