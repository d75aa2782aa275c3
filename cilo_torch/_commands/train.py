"""`cilo search`, `cilo backtest` and `cilo fit`."""

import logging
import math
import shlex
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from jsonargparse import Namespace
from lightning import Trainer
from lightning.pytorch.callbacks import ProgressBar
from lightning.pytorch.loggers import TensorBoardLogger
from lightning.pytorch.utilities import rank_zero_only
from torch import nn

from cilo_torch._checks import positive_number
from cilo_torch._commands import components
from cilo_torch._commands.evaluate import build_trainer, rebuild
from cilo_torch._commands.progress import progress_display
from cilo_torch._commands.run_files import Resumed, RunFiles, require_resumable, was_validated
from cilo_torch._commands.source import Source
from cilo_torch._commands.stopping import Signals, StoppableData, StopTogether
from cilo_torch._files import replacing, unused_path
from cilo_torch._lightning import log_settings, run_logger
from cilo_torch._modules import frozen_parts, in_training
from cilo_torch.inference import Checkpoint
from cilo_torch.predictors import Scaled
from cilo_torch.training import (
    DEFAULT_METHODS,
    DecisionData,
    DecisionModule,
    backtest,
    module_for,
    run_search,
    search_series,
)

_EPOCHS = 50

# Under DDP every process runs the command.
say = rank_zero_only(print)


class Run:
    def __init__(
        self,
        model: Namespace,
        source: Source,
        options: dict[str, Any],
        config_text: str,
        signals: Signals,
    ) -> None:
        self.signals = signals
        self.model, self.options, self.config_text = model, dict(options), config_text
        self.start = None if model.start_from is None else Checkpoint(model.start_from)
        self.dataset = source.for_training(self.start.description if self.start else {})
        self.instances = self.dataset.instances
        table, self.any_size = self.instances.table, self.dataset.description.get("any_size", False)
        self.oracle = self.stated_oracle = components.build_oracle(
            model.oracle,
            table.costs.shape[1],
            table.item_names,
            self.instances.given,
            self.dataset.oracle,
        )
        splits = self.instances.bind(self.oracle).splits
        self.data = DecisionData(
            self.oracle,
            *map(splits.get, ("train", "val", "test")),
            batch_size=source.rows_in_a_batch,
            seed=source.seed or 0,
        ).with_limits()
        self.oracle = self.data.oracle
        self.features, self.costs, self.problem = self.data.split("train")
        self.folder = Path(self.options.pop("default_root_dir", Path("runs") / self.dataset.name))
        self.sizes = {name: len(split[0]) for name, split in splits.items()}

    def search(self, methods: list[str] | None, seeds: int | None) -> None:
        self._introduce()
        table = self.instances.table
        if table.period:
            sizes: Any = {"val_size": self.sizes["val"], "test_size": self.sizes.get("test", 0)}
            arguments = self._series_arguments("search", methods, seeds)
            _print_once(search_series(**arguments, **sizes), arguments["progress"])
        elif seeds is not None:
            raise ValueError("--seeds is for a time series, with --data.time")
        else:
            is_by_item = table.features.ndim == 3 and table.present is None
            predictor = self._new_predictor(is_by_item and not self._has_older_search())
            chosen = [*map(components.find_method, DEFAULT_METHODS if methods is None else methods)]
            print(run_search(predictor, self.data, chosen, **self._search_arguments("search")))
        self._say_where("best.ckpt and results.json")

    def backtest(self, methods: list[str] | None, seeds: int | None, **blocks: Any) -> None:
        period = self.instances.table.period
        if period is None:
            raise ValueError("a backtest needs a table with its column of times, as --data.time")
        say(f"{self.dataset.name}: {sum(self.sizes.values())} {period}s; {self.oracle}")
        # So that `cilo validate` scores the periods that the saved model was chosen on.
        validated = blocks["val_size"] or blocks["test_size"]
        self.dataset.description["settings"]["val_fraction"] = validated / sum(self.sizes.values())
        arguments = self._series_arguments("backtest", methods, seeds)
        _print_once(backtest(**arguments, **blocks), arguments["progress"])
        self._say_where("report.html, backtest.json and best.ckpt")

    def _introduce(self) -> None:
        sizes = ", ".join(f"{size} {name}" for name, size in self.sizes.items())
        say(f"{self.dataset.name}: {sizes} instances; {self.oracle}")

    def _search_arguments(self, command: str) -> dict[str, Any]:
        for name in ("loss", "learning_rate", "start_from"):
            if self.model[name] is not None:
                logging.getLogger("cilo_torch").warning(
                    "%s ignores model.%s, which is for fit", command, name
                )
        logs = self._log_folder(command)
        self.signals.advice = "; repeat the command to continue after the finished candidates"
        # Out of the options, these two switches can change while an unfinished search continues.
        logger = self.options.get("logger", True)
        if isinstance(logger, bool):
            self.options.pop("logger", None)
        return {
            "progress": self.options.pop("enable_progress_bar", True),
            "directory": self.folder,
            "logs": logs if logger else None,
            "trainer": self.options,
            "description": self.dataset.description,
        }

    def _series_arguments(
        self, command: str, methods: list[str] | None, seeds: int | None
    ) -> dict[str, Any]:
        table, config = self.instances.table, self.model.predictor
        shared = self._search_arguments(command)

        def network() -> nn.Module:
            return components.build_predictor(config, table.features, self.oracle.dim)[0]

        return {
            "table": replace(table, given=self.instances.given_for(self.stated_oracle)),
            "oracle": self.stated_oracle,
            "predictor": config and network,
            "seed": self.data.seed,
            "batch_size": self.data.batch_size,
            "drop_infeasible": self.instances.drop_infeasible,
            **({} if methods is None else {"methods": [*map(components.find_method, methods)]}),
            **({} if seeds is None else {"seeds": seeds}),
            **shared,
            "trainer": shared["trainer"] | ({} if shared["logs"] else {"logger": False}),
        }

    def _has_older_search(self) -> bool:
        """An unfinished search in the first format began when SharedLinear was the default."""
        for path in self.folder.glob("unfinished-*.ckpt"):
            with suppress(ValueError):
                if Checkpoint(path).contents["cilo_torch"]["format_version"] == 1:
                    return True
        return False

    def fit(self, ckpt_path: str | None) -> None:
        self._introduce()
        if self.instances.table.baseline is not None:
            logging.getLogger("cilo_torch").warning(
                "fit ignores data.baseline, which is for search and backtest"
            )
        predictor = self._starting_predictor()
        module = self._module(predictor)
        module.data_description = self.dataset.description
        files = RunFiles(
            self.folder, None if ckpt_path is None else self._resumed(ckpt_path, module)
        )

        inner = predictor.predictor if isinstance(predictor, Scaled) else predictor
        names = {"predictor": type(inner).__name__, "loss": type(module.loss).__name__}
        logger = run_logger(self._log_folder("-".join(["fit", *names.values()])))
        trainer = self._trainer(logger, files)
        data = StoppableData(self.data, self.signals, files.save_last)
        try:
            trainer.fit(module, data, ckpt_path=ckpt_path, weights_only=True)
        finally:
            resumable = files.last if files.owns_folder and files.last.is_file() else ckpt_path
            self.signals.advice = " before it had saved anything"
            if resumable is not None:
                flag = f"--ckpt_path {shlex.quote(str(resumable))}"
                self.signals.advice = f"; to continue, repeat the command with {flag}"

        if not (files.saves and trainer.is_global_zero and trainer.global_step):
            return
        if not files.best.exists():
            self._say_where("last.ckpt, but no best.ckpt since nothing was validated,")
            return
        scores = self._validation_scores(files.best)
        regret = scores["val_regret"]
        if isinstance(trainer.logger, TensorBoardLogger):
            settings = {"learning_rate": module.learning_rate, "batch_size": self.data.batch_size}
            arguments = components.arguments(self.model.loss) if self.model.loss else {}
            log_settings(trainer.logger, names | settings | arguments, regret)
        # Where every best objective is zero, regret has nothing to be a percentage of.
        shown = (
            f"{regret:.3%}" if math.isfinite(regret) else f"{scores['val_mean_regret']:.4g} a row"
        )
        print(f"Lowest validation regret: {shown}")
        self._say_where("best.ckpt and last.ckpt")

    def _resumed(self, ckpt_path: str, module: DecisionModule) -> Resumed:
        """Scores the run's best.ckpt afresh, since it may have been moved, replaced or deleted."""
        require_resumable(ckpt_path, module)
        last = Path(ckpt_path)
        for best in (last.with_name("best.ckpt"), self.folder / "best.ckpt"):
            try:
                require_resumable(best, module)
                return Resumed(last, best, self._validation_scores(best)["val_mean_regret"])
            except (OSError, ValueError):
                continue
        if not was_validated(last):
            return Resumed(last)
        rank_zero_only(logging.getLogger("cilo_torch").warning)(
            "Found no best.ckpt of this run, so the best model so far is taken to be %s", last
        )
        return Resumed(last, last, self._validation_scores(last)["val_mean_regret"])

    def _validation_scores(self, path: Path) -> dict[str, float]:
        model = rebuild(Checkpoint(path), self.model, self.instances, self.oracle)
        return self.data.score(model.predictor, "val")

    def _module(self, predictor: nn.Module) -> DecisionModule:
        in_training(predictor, frozen_parts(predictor))
        start = self.data.score(predictor, "train")
        loss = components.build_loss(self.model.loss, self.oracle, start["train_mean_regret"])
        module = module_for(predictor, loss, (self.features, self.costs, self.problem))
        if self.model.learning_rate is not None:
            module.learning_rate = positive_number("learning_rate", self.model.learning_rate)
        return module

    def _new_predictor(self, defaults_to_item_net: bool) -> Scaled:
        return components.build_scaled_predictor(
            self.model.predictor or (components.ITEM_NET if defaults_to_item_net else None),
            (self.features, self.costs, self.problem),
            any_size=self.any_size,
            is_series=self.instances.table.period is not None,
        )

    def _starting_predictor(self) -> nn.Module:
        if self.start is not None:
            predictor = rebuild(self.start, self.model, self.instances, self.oracle).predictor
            if isinstance(predictor, Scaled):
                predictor.check_output(self.features, self.costs)
            return predictor
        predictor = self._new_predictor(self.instances.table.period is not None)
        if predictor.has_closed_form:
            predictor.fit_least_squares(self.features, self.costs, self.problem.available)
        return predictor

    def _trainer(self, logger: TensorBoardLogger, files: RunFiles) -> Trainer:
        options = dict(self.options)
        if options.get("barebones"):
            raise ValueError(
                "fit cannot use trainer.barebones, which switches off the scores that choose "
                "best.ckpt; set trainer.logger and trainer.enable_progress_bar to false instead"
            )
        options = {"log_every_n_steps": 10, "num_sanity_val_steps": 0, **options}
        options.setdefault("enable_model_summary", False)
        if options.get("logger", True) is True:
            options["logger"] = logger
        if "max_steps" not in options:
            options.setdefault("max_epochs", self._default_epochs())
        given = options.pop("callbacks", [])
        callbacks = [*(given if isinstance(given, list) else [given]), StopTogether(self.signals)]
        if saves := options.get("enable_checkpointing") is not False:
            callbacks += files.callbacks()
        if options.get("enable_progress_bar") is not False and not any(
            isinstance(callback, ProgressBar) for callback in callbacks
        ):
            callbacks.append(progress_display())
        trainer = build_trainer(**options, default_root_dir=self.folder, callbacks=callbacks)
        if saves:
            files.attach(trainer)
        return trainer

    def _default_epochs(self) -> int:
        """Enough to reach the minimums, which Lightning would let a maximum overrule."""
        batches = len(self.data.train_dataloader())
        limit = self.options.get("overfit_batches") or self.options.get("limit_train_batches", 1.0)
        batches = min(batches, limit if isinstance(limit, int) else int(limit * batches))
        steps = max(math.ceil(batches / self.options.get("accumulate_grad_batches", 1)), 1)
        for_steps = math.ceil(self.options.get("min_steps", 0) / steps)
        return max(_EPOCHS, self.options.get("min_epochs", 0), for_steps)

    def _log_folder(self, name: str) -> Path:
        folder = unused_path(self.folder / "tensorboard", name)
        if rank_zero_only.rank == 0:  # type: ignore[attr-defined]
            with replacing(folder / "config.yaml") as temporary:
                temporary.write_text(self.config_text, encoding="utf-8")
        return folder

    def _say_where(self, files: str) -> None:
        print(f"Wrote {files} to {self.folder}")
        print(f"See the curves with: tensorboard --logdir {self.folder / 'tensorboard'}")


def _print_once(result: object, was_printed: bool) -> None:
    if not was_printed:
        print(result)
