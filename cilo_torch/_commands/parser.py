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

from cilo_torch._commands import components, evaluate, help_layout, optimizers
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
    # The methods are never called: `CiloCLI` runs the commands, and builds their trainers itself.

    def search(
        self,
        methods: list[str] | None = None,
        seeds: int | None = None,
        time_limit: float | None = None,
    ) -> None:
        r"""Train by several methods, compare their regret, and keep the best model.

        Each method trains several candidates, which are models with different settings such as the
        learning rate. The method with the lowest validation regret wins. The command prints a
        comparison, and writes best.ckpt (the winner), results.json and tensorboard/ to
        --trainer.default_root_dir. If it is interrupted, repeat it to continue.

        For example, to choose the 2 most profitable products in each row of a table:

            cilo search --data.path sales.csv --data.features "[temperature,wind]" \
                --data.costs "profit_*" --model.oracle TopK --model.oracle.k 2 \
                --model.oracle.maximize true

        Args:
            methods: The training methods to compare, as a list. By default they are mse (least
                squares, which always runs), spo+, cilo and s-cilo; a time series leaves out s-cilo.
                The others are fenchel-young, perturbation-gradient, perturbed, blackbox,
                implicit-mle, adaptive-imle, identity, regularized, nce, contrastive-map, pointwise,
                pairwise, listwise and cave. For a training.Method of your own, give its import
                path.
            seeds: For a time series only: how many random seeds each method is trained from. The
                predictions of those networks are averaged. By default, 4.
            time_limit: Roughly how many seconds the search may take, once the data is read. The
                methods share this time, and a slow oracle can overrun it. By default there is no
                limit.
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
        r"""Test on past data whether a model would have beaten your own forecast.

        The table must be a time series (--data.time), in which each period, a day or a week, is one
        instance. The last periods are split into test blocks. Before each block, models are trained
        on the earlier periods alone, and then decide the block. Their decisions are compared with
        those from the baseline: your forecast in --data.baseline, or else each item's recent mean
        cost. The command writes report.html, backtest.json, best.ckpt (the model to use from now
        on) and tensorboard/ to --trainer.default_root_dir. If it is interrupted, repeat it to
        continue.

        For example, to run a machine in the 6 cheapest hours of each day:

            cilo backtest --data.path prices.csv --data.time time --data.costs price \
                --data.baseline forecast --model.oracle TopK --model.oracle.k 6 \
                --model.oracle.maximize false

        Args:
            folds: The number of test blocks.
            test_size: The number of periods (days or weeks) in each test block.
            val_size: How many periods just before each block are held out to choose the best model.
                By default, as many as --test_size.
            methods: The training methods to compare, as a list of the names that `cilo search`
                takes. By default, mse, spo+ and cilo.
            seeds: How many random seeds each method is trained from. The predictions of those
                networks are averaged. By default, 4.
            unit: The unit of the objective, such as EUR, to show in the report. By default none is
                shown.
        """

    def fit(self, ckpt_path: str | None = None) -> None:  # type: ignore[override]
        """Train one model with one loss.

        The command trains for 50 epochs unless you set --trainer.max_epochs or --trainer.max_steps.
        It writes best.ckpt (the model with the lowest validation regret), last.ckpt (to resume
        from) and tensorboard/ to --trainer.default_root_dir.

        For example, on a built-in task:

            cilo fit --data.task polynomial --model.predictor MLP --model.loss SPOPlusLoss

        Args:
            ckpt_path: The last.ckpt of an interrupted fit, to resume it. Repeat the other settings
                of that fit too. By default, a new fit starts.
        """

    def validate(self, ckpt_path: str) -> None:  # type: ignore[override]
        """Print a trained model's regret on its validation data, or on a new table.

        The checkpoint remembers its data settings. Only instances that are in its validation part,
        or are new to it, are scored. For a log, the command prints an estimate of what the model's
        decisions would have cost. It writes no file.

        For example:

            cilo validate --ckpt_path runs/sales/best.ckpt

        Args:
            ckpt_path: The checkpoint of the model to score, such as a run's best.ckpt.
        """

    def test(self, ckpt_path: str) -> None:  # type: ignore[override]
        """Print a trained model's regret on its test data, or on a new table.

        The checkpoint remembers its data settings. Only instances that are in its test part, or are
        new to it, are scored. For a log, the command prints an estimate of what the model's
        decisions would have cost. It writes no file.

        For example:

            cilo test --ckpt_path runs/sales/best.ckpt

        Args:
            ckpt_path: The checkpoint of the model to score, such as a run's best.ckpt.
        """

    def predict(self, ckpt_path: str, output: str = "decisions.csv") -> None:  # type: ignore[override]
        """Write a trained model's decisions for a table of features.

        The command writes a CSV file with each instance's key, decision and predicted objective.
        The checkpoint remembers its columns and data settings, so a new table needs only
        --data.path, and no cost columns. Without --data.path, the table that the model was trained
        on is decided, or the test part of its built-in task. For a time series, append the coming
        period's rows to the history, and leave their costs empty.

        For example:

            cilo predict --ckpt_path runs/sales/best.ckpt --data.path next_week.csv

        Args:
            ckpt_path: The checkpoint of the model to decide with, such as a run's best.ckpt.
            output: The CSV file to write. An existing file is replaced, unless the model is made
                from it or reads it.
        """

    def online(self) -> None:
        """Compare policies that learn, round by round, which action pays best.

        In each round a policy picks one action, and learns from the rewards that it sees. Its
        regret is what the best single action would have earned over all rounds, minus what the
        policy earned. The rewards are simulated (--adversary), read from a table (--rewards), or
        earned by the decisions of trained models (--checkpoints). The command prints each policy's
        regret and the theoretical bound on it, and writes their curves to tensorboard/ in
        --trainer.default_root_dir.

        For example:

            cilo online --rewards clicks.csv --columns "ad_*" --policies "[EXP3,EXP3IX]"
        """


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
                "description": "Train models that predict costs, for good decisions.",
            },
            args=args,
            auto_configure_optimizers=False,
            load_from_checkpoint_support=False,
        )

    def init_parser(self, **options: Any) -> LightningArgumentParser:
        parser = super().init_parser(**options)
        parser.__class__ = Parser
        parser.formatter_class = help_layout.HelpLayout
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
        help_layout.arrange(parser, getattr(klass, subcommand))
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
        # The data settings that the model was trained with become the defaults.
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
        self.inputs = [each.absolute for each in config.get("config") or () if each]
        for key, value in saved.items():
            if isinstance(value, Path_fr):  # The config is saved in another folder.
                saved[key] = Path_fr(value.absolute)
                self.inputs.append(value.absolute)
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
        if subcommand == "backtest":  # A backtest's test blocks replace the held-out test part.
            self.source = replace(self.source, test_fraction=0.0)
        if subcommand in ("search", "backtest", "fit"):
            options = self.trainer_options
            shared = model, self.source, options, self.config_text, self.signals
            run: Fit | Search = Fit(*shared) if subcommand == "fit" else Search(*shared)
            run.dataset.description["inputs"] = self.inputs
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
            trained.predict(Path(settings.output), self.given_options, self.inputs)
        else:
            trained.score("val" if subcommand == "validate" else "test", self.trainer_options)
