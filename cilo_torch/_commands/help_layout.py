"""The layout of a command's `--help`."""

import inspect
import re
import textwrap
from argparse import SUPPRESS, Action
from collections.abc import Callable
from fnmatch import fnmatchcase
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
_PARSING = "data.missing data.decimal data.thousands data.encoding"
_LATER_TABLE = (
    f"{_PARSING} data.path data.features data.given data.pairs data.time* data.stamps "
    "data.fill_gaps data.repeats data.impute data.drop_* model.predictor model.oracle "
    "trainer.accelerator trainer.precision"
)
_SCORING = (
    f"{_LATER_TABLE} data.costs data.uncertain data.decisions data.paid data.probabilities "
    "model.regression trainer.devices"
)
_TRAINING = (
    "seed_everything data.* model.predictor model.oracle trainer.default_root_dir "
    "trainer.max_steps trainer.max_epochs trainer.accelerator trainer.precision"
)
# One config can serve every command, so each accepts all the settings. It shows those that match
# one of its patterns in `_USED`, and none in `_EXCEPT`.
_USED = {
    "search": f"{_TRAINING} model.regression model.train_on model.pool_share",
    "backtest": f"{_TRAINING} model.train_on model.pool_share",
    "fit": f"{_TRAINING} model.* optimizer lr_scheduler trainer.devices",
    "validate": _SCORING,
    "test": _SCORING,
    "predict": f"{_LATER_TABLE} data.keys data.baseline",
    "online": f"{_PARSING} seed_everything data.path data.drop_incomplete trainer.default_root_dir",
}
_EXCEPT = {
    "backtest": (
        "data.task* data.group_by data.keys data.impute data.decisions data.paid "
        "data.probabilities data.unseen data.estimate data.split data.*_fraction"
    ),
    "fit": "data.baseline",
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
        is_used = _matches(key, _USED[name]) and not _matches(key, _EXCEPT.get(name, ""))
        if not (key in own or is_used):
            action.help = SUPPRESS
    assert parser.groups is not None
    flags = next(iter(parser.groups.values()))
    flags.title = f"Flags of cilo {name}"
    parser._action_groups = sorted(parser._action_groups, key=lambda group: group is not flags)
    for key, title in _TITLES.items():
        parser.groups[key].title = title
    if name in ("search", "backtest", "fit"):
        parser.groups["trainer"].description = _TRAINER


def _matches(key: str, patterns: str) -> bool:
    return any(fnmatchcase(key, pattern) for pattern in patterns.split())
