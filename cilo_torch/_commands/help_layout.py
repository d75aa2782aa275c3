"""The layout of a command's `--help`."""

import inspect
import re
import textwrap
from argparse import SUPPRESS, Action
from collections.abc import Callable
from typing import Any

from jsonargparse import DefaultHelpFormatter
from lightning.pytorch.cli import LightningArgumentParser

_TERMS = (
    "An instance is one decision to make, such as one day's plan. It has features, and a cost for "
    "each of its items, such as each road or each hour. The predictor is the network that "
    "predicts those costs from the features, and the oracle is the solver that finds the best "
    "decision for them. Regret is how much worse that decision is, under the true costs, than the "
    "best one possible. A log is a record of past decisions and what was paid for them, in which "
    "the other costs were never seen."
)
_CONFIG = (
    "Every flag can also be set in the --config file. Where a setting appears twice, the later "
    'one wins. Write a list as "[a,b]".'
)
_TITLES = {
    "model.predictor": "The predictor",
    "model.regression": "The cost estimator, for a log",
    "model.oracle": "The oracle",
    "model.loss": "The loss",
    "optimizer": "The optimiser",
    "lr_scheduler": "The learning rate scheduler",
    "trainer": "Lightning's Trainer, with its own descriptions",
}
_TRAINER = (
    "Lightning's other settings, such as --trainer.callbacks, work too. A run writes to "
    "--trainer.default_root_dir, which is by default runs/<name of the table or task>."
)
_PARSING = "missing|decimal|thousands|encoding"
_LATER_TABLE = (
    rf"data\.(path|features|given|pairs|time\w*|stamps|fill_gaps|repeats|impute|drop_\w+|{_PARSING})"
    r"|model\.(predictor|oracle)|trainer\.(accelerator|precision)"
)
_SCORING = (
    rf"{_LATER_TABLE}|data\.(costs|decisions|paid|probabilities)|model\.regression|trainer\.devices"
)
_TRAINING = (
    r"seed_everything|trainer\.(default_root_dir|max_steps|max_epochs|accelerator|precision)"
)
_NOT_FOR_A_BACKTEST = (
    r"task\w*|group_by|keys|impute|decisions|paid|probabilities|unseen|estimate|split|\w+_fraction"
)
# One config can serve every command, so each accepts all the settings. It shows those that it uses.
_USED = {
    "search": rf"{_TRAINING}|data\..*|model\.(predictor|regression|oracle|train_on|pool_share)",
    "backtest": rf"{_TRAINING}|data\.(?!({_NOT_FOR_A_BACKTEST})$).*|model\.(predictor|oracle)",
    "fit": rf"{_TRAINING}|trainer\.devices|data\.(?!baseline).*|model\..*|optimizer|lr_scheduler",
    "validate": _SCORING,
    "test": _SCORING,
    "predict": rf"{_LATER_TABLE}|data\.(keys|baseline)",
    "online": rf"seed_everything|data\.(path|drop_incomplete|{_PARSING})|trainer\.default_root_dir",
}


class HelpLayout(DefaultHelpFormatter):
    """Keeps paragraphs and indented examples, and never breaks a flag or a name at a hyphen."""

    def _split_lines(self, text: str, width: int) -> list[str]:
        return textwrap.wrap(" ".join(text.split()), width, break_on_hyphens=False)

    def _fill_text(self, text: str, width: int, indent: str) -> str:
        paragraphs = (
            part
            if part.startswith(" ")
            else "\n".join(self._split_lines(part, width - len(indent)))
            for part in text.split("\n\n")
        )
        return textwrap.indent("\n\n".join(paragraphs), indent)

    def _get_help_string(self, action: Action) -> str:
        if action.dest in ("model.predictor", "model.regression"):
            # The default would list every nn.Module that is imported, in hundreds of lines.
            return action.help or ""
        if action.default is None and action.dest != "model.oracle":
            return action.help or ""  # Its type would say less than its sentence does.
        return re.sub(r"type: %\(type\)s, ", "", super()._get_help_string(action))


def arrange(parser: LightningArgumentParser, name: str, command: Callable[..., Any]) -> None:
    """Describe a command by its docstring, and show only the flags that it uses."""
    summary = (inspect.getdoc(command) or "").partition("\n\nArgs:")[0]
    parser.usage = f"cilo {name} [-c CONFIG] [--flag VALUE ...]"
    parser.description = "\n\n".join([summary, *[_TERMS] * (name != "online"), _CONFIG])
    own = {*inspect.signature(command).parameters, "help", "config", "print_config"}
    for action in parser._actions:
        key = action.dest.removesuffix(".help")
        if key not in own and not re.fullmatch(_USED[name], key):
            action.help = SUPPRESS
    assert parser.groups is not None
    flags = next(iter(parser.groups.values()))
    flags.title = f"Flags of cilo {name}"
    parser._action_groups = sorted(parser._action_groups, key=lambda group: group is not flags)
    for key, title in _TITLES.items():
        parser.groups[key].title = title
    if name in ("search", "backtest", "fit"):
        parser.groups["trainer"].description = _TRAINER
