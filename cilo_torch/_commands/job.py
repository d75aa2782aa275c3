"""What every command is given besides its own flags."""

from dataclasses import dataclass
from typing import Any

from jsonargparse import Namespace

from cilo_torch._commands.source import Source
from cilo_torch._commands.stopping import Signals


@dataclass(frozen=True)
class Job:
    """The sections of a config.

    Attributes:
        options: The settings of Lightning's Trainer that were given, and that the command uses.
        config_text: The whole config, from which the run can be repeated.
        inputs: The config files, and the other files that they name.
    """

    model: Namespace
    source: Source
    optimizer: Namespace | None
    lr_scheduler: Namespace | None
    options: dict[str, Any]
    config_text: str
    inputs: list[str]
    signals: Signals
