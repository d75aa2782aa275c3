"""The LightningCLI behind `cilo`."""

import inspect
import re
import sys
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from jsonargparse import Namespace
from jsonargparse.typing import Path_fr
from lightning import Trainer
from lightning.pytorch.cli import ArgsType, LightningArgumentParser, LightningCLI

from cilo_torch._commands import components, evaluate, optimizers
from cilo_torch._commands.fit import Fit
from cilo_torch._commands.online import Online
from cilo_torch._commands.search import Search
from cilo_torch._commands.source import Source
from cilo_torch._commands.stopping import Signals
from cilo_torch._commands.tensorboard_failures import naming_log_failures
from cilo_torch._commands.trainer_settings import used_settings
from cilo_torch._commands.usage_errors import Parser
from cilo_torch._lightning import default_accelerator
from cilo_torch.inference import Checkpoint

_COMMANDS = ("search", "backtest", "fit", "validate", "test", "predict", "online")


class _Commands(Trainer):
    """The settings of Lightning's Trainer."""

    # LightningCLI reads each subcommand's flags and help from the trainer's method of that name.
    # `CiloCLI` runs them, with trainers of its own making.

    def search(
        self,
        methods: list[str] | None = None,
        seeds: int | None = None,
        time_limit: float | None = None,
    ) -> None:
        """Train by MSE, SPO+, CILO and s-CILO, and keep the best on validation regret.

        Args:
            methods: The methods to compare. Least squares always runs. There are also
                fenchel-young, perturbation-gradient, perturbed, blackbox, implicit-mle,
                adaptive-imle, identity, regularized, nce, contrastive-map, pointwise, pairwise,
                listwise and cave. Your own training.Method goes by its import path.
            seeds: For a time series, how many networks each method is chosen on. 4 by default.
            time_limit: The seconds to aim for, once the data is read. The methods share them.
        """

    def backtest(
        self,
        folds: int = 4,
        test_size: int = 91,
        val_size: int | None = None,
        methods: list[str] | None = None,
        seeds: int | None = None,
        unit: str = "",
    ) -> None:
        """Replay the end of a time series with rolling refits, and report the gain over a baseline.

        Args:
            folds: The number of test blocks.
            test_size: The number of periods in a block.
            val_size: The number of periods to select on before each block. By default, test_size.
            methods: The methods to compare, as in search. By default mse, spo+ and cilo.
            seeds: How many networks each method is chosen on. 4 by default.
            unit: What the objective is counted in, such as EUR, for the report.
        """

    def fit(self, ckpt_path: str | None = None) -> None:  # type: ignore[override]
        """Train one predictor on one loss.

        Args:
            ckpt_path: A last.ckpt to resume from, under the same config.
        """

    def validate(self, ckpt_path: str) -> None:  # type: ignore[override]
        """Report a checkpoint's regret on its validation data, or on a new table.

        Args:
            ckpt_path: The checkpoint.
        """

    def test(self, ckpt_path: str) -> None:  # type: ignore[override]
        """Report a checkpoint's regret on its test data, or on a new table.

        Args:
            ckpt_path: The checkpoint.
        """

    def predict(self, ckpt_path: str, output: str = "decisions.csv") -> None:  # type: ignore[override]
        """Write a checkpoint's decisions for a table of features.

        Args:
            ckpt_path: The checkpoint.
            output: The CSV file to write.
        """

    def online(self) -> None:
        """Simulate online policies, or replay a table of rewards or a choice among checkpoints."""


class CiloCLI(LightningCLI):
    def __init__(self, args: list[str] | None, signals: Signals) -> None:
        self.signals = signals
        self.words = sys.argv[1:] if args is None else args
        self.trainer_flags = re.findall(r"--trainer\.(\w+)", " ".join(self.words))
        super().__init__(
            trainer_class=_Commands,
            seed_everything_default=0,
            parser_kwargs={
                "prog": "cilo",
                "description": "Learn to decide from features and costs.",
            },
            args=args,
            auto_configure_optimizers=False,
            load_from_checkpoint_support=False,
        )

    def init_parser(self, **options: Any) -> LightningArgumentParser:
        parser = super().init_parser(**options)
        parser.__class__ = Parser
        return parser

    def subcommands(self) -> dict[str, set[str]]:  # type: ignore[override]
        # Each command's parser is slow to build, so only the one that is asked for is built.
        asked = [name for name in _COMMANDS if self.words[:1] == [name]]
        return {name: set() for name in asked or _COMMANDS}

    def _prepare_subcommand_parser(
        self, klass: type, subcommand: str, **options: Any
    ) -> LightningArgumentParser:
        parser = super()._prepare_subcommand_parser(klass, subcommand, **options)
        if subcommand == "online":
            parser.add_class_arguments(Online)
        return parser

    def add_core_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        components.add_arguments(parser)
        optimizers.add_arguments(parser)
        parser.add_class_arguments(Source, "data")
        parser.add_lightning_class_args(Trainer, "trainer")

    def parse_arguments(self, parser: LightningArgumentParser, args: ArgsType) -> None:
        assert args is None or isinstance(args, list)
        self.config = parser.parse_args(args)
        command = self.config.subcommand
        given = self.config[command]
        if given.get("ckpt_path") is None:
            return
        # How the model's data was read is the default for reading more.
        self.stored = Checkpoint(given.ckpt_path)
        settings = dict(self.stored.description.get("settings", {}))
        if given.data.task is not None:
            settings = settings if given.data.task == settings.get("task") else {}
        elif given.data.path is not None:
            settings.pop("task", None)
        elif settings.get("path") and not Path(settings["path"]).exists():
            raise ValueError(
                f"{given.ckpt_path} was trained on {settings['path']}, which is not there; say "
                "where the table is now with --data.path"
            )
        self._parser(command).set_defaults({f"data.{key}": settings[key] for key in settings})
        self.config = parser.parse_args(args)

    def instantiate_classes(self) -> None:
        """Build only the data source and the trainer's settings: the rest depends on the data."""
        assert self.subcommand is not None
        config = self.config[self.subcommand]
        if config.data.seed is None:
            config.data.seed = int(config.seed_everything)
        # A stored `ckpt_path: null` would undo a --ckpt_path given before --config.
        saved = config.clone()
        saved.pop("ckpt_path", None)
        for key, value in saved.items():
            if isinstance(value, Path_fr):  # The saved config lies in another folder.
                saved[key] = Path_fr(value.absolute)
        self.config_text = self._parser(self.subcommand).dump(saved, skip_validation=True)
        ready = config.clone()
        ready.model.loss = None  # The parser would build its layer, before there is an oracle.
        built = self._parser(self.subcommand).instantiate(ready)
        self.settings: Namespace = config
        self.source: Source = built.data
        defaults = inspect.signature(Trainer).parameters
        given = {
            name: value
            for name, value in vars(built.trainer).items()
            if value != defaults[name].default
        }
        self.given_options = given = used_settings(self.subcommand, given, self.trainer_flags)
        self.trainer_options = {"accelerator": default_accelerator(), "devices": 1, **given}

    def _run_subcommand(self, subcommand: str) -> None:
        settings, model = self.settings, self.settings.model
        if subcommand in ("search", "backtest"):
            optimizers.warn_if_given(subcommand, settings)
        if subcommand == "backtest":  # Its own blocks take the place of the held-out test part.
            self.source = replace(self.source, test_fraction=0.0)
        if subcommand in ("search", "backtest", "fit"):
            options = self.trainer_options
            shared = model, self.source, options, self.config_text, self.signals
            run: Fit | Search = Fit(*shared) if subcommand == "fit" else Search(*shared)
            with naming_log_failures(run.folder / "tensorboard"):
                if isinstance(run, Fit):
                    run.fit(settings.ckpt_path, settings.optimizer, settings.lr_scheduler)
                elif subcommand == "search":
                    run.search(settings.methods, settings.seeds, settings.time_limit)
                else:
                    blocks = {n: settings[n] for n in ("folds", "test_size", "val_size", "unit")}
                    run.backtest(settings.methods, settings.seeds, **blocks)
            return
        if subcommand == "online":
            contest = Online(**{field.name: settings[field.name] for field in fields(Online)})
            folder = Path(self.trainer_options.get("default_root_dir", "runs/online"))
            with naming_log_failures(folder / "tensorboard"):
                contest.run(model, self.source, folder, self.config_text)
            return
        trained = evaluate.Trained(self.stored, model, self.source)
        if subcommand == "predict":
            trained.predict(Path(settings.output), self.given_options)
        else:
            trained.score("val" if subcommand == "validate" else "test", self.trainer_options)
