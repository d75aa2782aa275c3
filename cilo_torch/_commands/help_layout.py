"""The layout of a command's `--help`."""

import inspect
import textwrap
from argparse import Action
from collections.abc import Callable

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
_OWN_TRAINER_DEFAULTS = (
    "Some defaults differ from those given below. --trainer.default_root_dir, the folder that a "
    "run writes to, is runs/<name of the table or task>, or runs/online. One device is used. "
    "`cilo fit` trains for 50 epochs."
)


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
        return super()._get_help_string(action)


def arrange(parser: LightningArgumentParser, command: Callable[..., None]) -> None:
    """Describe a command by its docstring, title its groups of flags, and put its own first."""
    name = command.__name__
    summary = (inspect.getdoc(command) or "").partition("\n\nArgs:")[0]
    parser.usage = f"cilo {name} [-c CONFIG] [--flag VALUE ...]"
    parser.description = "\n\n".join([summary, *[_TERMS] * (name != "online"), _CONFIG])
    assert parser.groups is not None
    for key, title in _TITLES.items():
        parser.groups[key].title = title
    parser.groups["trainer"].description = _OWN_TRAINER_DEFAULTS
    *shared, own = parser._action_groups
    own.title = f"Flags of cilo {name}"
    parser._action_groups = [own, *shared]
