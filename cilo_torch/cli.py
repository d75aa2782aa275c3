"""The `cilo` command, which trains, scores and uses models from a shell.

`cilo --help` lists the subcommands, and `cilo search --help` describes one of them with all its
flags. `main` runs the same command from Python.
"""

import sys
from typing import Any

from cilo_torch import __version__

__all__ = ["main"]

# The real parser needs torch and Lightning, which take seconds to import.
_HELP = """\
usage: cilo [-c CONFIG] {search,backtest,fit,validate,test,predict,online} ...

Train models that predict costs, for good decisions.

A model predicts unknown costs, such as prices or travel times, from features.
A solver, called the oracle, finds the best decision for the predicted costs.
Models are compared by regret: how much worse their decisions are, under the
true costs, than the best ones possible.

To try it on a built-in task:

    cilo search --data.task hinge
    cilo predict --ckpt_path runs/hinge/best.ckpt

options:
  -h, --help            Show this help message and exit.
  --version             Print the version and exit.
  -c CONFIG, --config CONFIG
                        A file of settings, in YAML or JSON.
  --print_config        Print the configuration after applying all other
                        arguments and exit.

subcommands:
  For more details of each subcommand, add it as an argument followed by
  --help.

    search              Train by several methods, compare their regret, and
                        keep the best model.
    backtest            Test on past data whether a model would have beaten
                        your own forecast.
    fit                 Train one model with one loss.
    validate            Print a trained model's regret on its validation data,
                        or on a new table.
    test                Print a trained model's regret on its test data, or on
                        a new table.
    predict             Write a trained model's decisions for a table of
                        features.
    online              Compare policies that learn, round by round, which
                        action pays best."""


def main(args: list[str] | None = None) -> None:
    """Run the `cilo` command.

    Args:
        args: The words that would follow `cilo` in a shell. None takes them from `sys.argv`.

    Raises:
        SystemExit: With status 0 after `--help`, `--version` or `--print_config`, 2 after an error
            in the settings, data or files, and 130 or 143 after Ctrl-C or SIGTERM.

    Examples:
        >>> from contextlib import suppress
        >>> from cilo_torch.cli import main
        >>> with suppress(SystemExit):
        ...     main(["--version"])  # doctest: +ELLIPSIS
        cilo ...
    """
    words = sys.argv[1:] if args is None else args
    if words in (["--help"], ["-h"], ["--version"]):
        print(f"cilo {__version__}" if words == ["--version"] else _HELP)
        raise SystemExit(0)
    from cilo_torch._commands.main import run

    run(words)


def __getattr__(name: str) -> Any:
    """Let a config refer to `from_file` and its like as members of this module."""
    if name in ("from_file", "from_edges", "two_stage"):
        from cilo_torch._commands import oracle_files

        return getattr(oracle_files, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
