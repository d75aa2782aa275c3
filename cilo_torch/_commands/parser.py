"""From the words of a command line to a call of the command."""

import inspect
import re
from collections.abc import Callable
from typing import Any

from jsonargparse import Namespace
from jsonargparse.typing import Path_fr
from lightning import Callback, Trainer, seed_everything

from cilo_torch._commands import components, help_layout, optimizers
from cilo_torch._commands.evaluate import test, validate
from cilo_torch._commands.fit import fit
from cilo_torch._commands.job import Job
from cilo_torch._commands.online import Online
from cilo_torch._commands.predict import predict
from cilo_torch._commands.search import backtest, search
from cilo_torch._commands.source import Source, stored_settings
from cilo_torch._commands.stopping import Signals
from cilo_torch._commands.trainer_settings import used_settings
from cilo_torch._commands.usage_errors import Parser
from cilo_torch.inference import Checkpoint

# A command's flags and help come from its signature and docstring.
_COMMANDS: dict[str, Callable[..., Any]] = {
    each.__name__.lower(): each for each in (search, backtest, fit, validate, test, predict, Online)
}


def run_command(words: list[str], signals: Signals) -> None:
    parser, own_parsers = build_parser(words)
    name = (whole := parser.parse_args(words)).subcommand
    config, own = whole[name], own_parsers[name]
    if config.get("ckpt_path") is not None:
        # The data settings that the model was trained with become the defaults.
        settings = stored_settings(Checkpoint(config.ckpt_path), config.data.path, config.data.task)
        own.set_defaults({f"data.{key}": value for key, value in settings.items()})
        config = parser.parse_args(words)[name]
    if (seed := config.seed_everything) is not False:
        config.seed_everything = seed_everything(None if seed is True else seed, workers=True)
    if config.data.seed is None:
        config.data.seed = int(config.seed_everything)

    command, job = _COMMANDS[name], _job(name, own, config, words, signals)
    flags = {key: config[key] for key in inspect.signature(command).parameters if key != "job"}
    if command is Online:
        Online(**flags).run(job)
    else:
        command(job, **flags)


def build_parser(words: list[str]) -> tuple[Parser, dict[str, Parser]]:
    parser = _new_parser(
        prog="cilo", description="Train models that predict costs, for good decisions."
    )
    subcommands, own_parsers = parser.add_subcommands(), {}
    # Each command's parser is slow to build, so only the one that is asked for is built.
    for name in [name for name in _COMMANDS if words[:1] == [name]] or _COMMANDS:
        own = own_parsers[name] = _command_parser(name, _COMMANDS[name])
        subcommands.add_subcommand(name, own, help=str(own.description).partition("\n")[0])
    return parser, own_parsers


def _new_parser(**options: Any) -> Parser:
    parser = Parser(formatter_class=help_layout.HelpLayout, **options)
    parser.add_argument(
        "-c", "--config", action="config", help="A file of settings, in YAML or JSON."
    )
    return parser


def _command_parser(name: str, command: Callable[..., Any]) -> Parser:
    parser = _new_parser()
    parser.add_argument(
        "--seed_everything",
        type=bool | int,
        default=0,
        help="The random seed, or true to draw one.",
    )
    if inspect.isclass(command):
        parser.add_class_arguments(command)
    else:
        parser.add_function_arguments(command, skip={"job"})
    parser.add_class_arguments(Source, "data")
    components.add_arguments(parser)
    optimizers.add_arguments(parser)
    parser.add_lightning_class_args(Trainer, "trainer")
    help_layout.arrange(parser, name, command)
    return parser


def _job(name: str, parser: Parser, config: Namespace, words: list[str], signals: Signals) -> Job:
    saved, inputs = config.clone(), [each.absolute for each in config.get("config") or () if each]
    saved.pop("ckpt_path", None)  # A stored null would undo a --ckpt_path given before --config.
    for key, value in saved.items():
        if isinstance(value, Path_fr):  # The config is saved in another folder.
            saved[key] = Path_fr(value.absolute)
            inputs.append(value.absolute)
    ready = config.clone()
    ready.model.loss = None  # The parser would build its layer, before there is an oracle.
    built, usual = parser.instantiate(ready), inspect.signature(Trainer).parameters
    given = {
        key: value for key, value in vars(built.trainer).items() if value != usual[key].default
    }
    options = used_settings(name, given, re.findall(r"--trainer\.(\w+)", " ".join(words)))
    if isinstance(options.get("callbacks"), Callback):
        options["callbacks"] = [options["callbacks"]]
    text = parser.dump(saved, skip_validation=True)
    return Job(
        config.model,
        built.data,
        config.optimizer,
        config.lr_scheduler,
        options,
        text,
        inputs,
        signals,
    )
