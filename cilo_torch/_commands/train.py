"""`cilo search` and `cilo fit`."""

import logging
import math
from functools import partial
from pathlib import Path
from typing import Any

import torch
from jsonargparse import Namespace
from lightning import Callback, Trainer
from lightning.pytorch.callbacks import ModelCheckpoint, ProgressBar, TQDMProgressBar
from lightning.pytorch.loggers import TensorBoardLogger
from lightning.pytorch.plugins import TorchCheckpointIO
from lightning.pytorch.utilities import rank_zero_only
from torch import nn
from tqdm.auto import tqdm

from cilo_torch._commands import components
from cilo_torch._commands.evaluate import rebuild
from cilo_torch._commands.source import Source
from cilo_torch._files import replacing, set_aside_earlier_run, unused_path
from cilo_torch.losses._smoothed import ProximalLoss
from cilo_torch.training import (
    DecisionData,
    DecisionModule,
    SmoothedModule,
    _checkpoint,
    _tensorboard,
)
from cilo_torch.training._fitting import score, weight_size
from cilo_torch.training._least_squares import fit_least_squares, has_closed_form
from cilo_torch.training._scaling import Scaled
from cilo_torch.training._search import run_search

_EPOCHS = 50
_RELATIVE_RATE = 0.05

# Under DDP every process runs the command.
say = rank_zero_only(print)


class Run:
    def __init__(
        self, model: Namespace, source: Source, options: dict[str, Any], config_text: str
    ) -> None:
        self.model, self.options, self.config_text = model, dict(options), config_text
        self.start = None if model.start_from is None else _checkpoint.read(model.start_from)
        self.dataset = source.for_training(self.start["data"] if self.start else {})
        splits = self.dataset.splits
        self.features, self.costs = splits["train"]
        self.oracle = components.build_oracle(
            model.oracle, self.costs.shape[1], self.dataset.oracle
        )
        components.pair_costs(self.oracle, self.dataset.description.get("item_names") or [])
        self.data = DecisionData(
            self.oracle,
            *map(splits.get, ("train", "val", "test")),
            batch_size=source.batch_size,
            seed=source.seed or 0,
        ).with_limits()
        self.oracle = self.data.oracle
        self.folder = Path(self.options.pop("default_root_dir", Path("runs") / self.dataset.name))
        sizes = ", ".join(f"{len(split[0])} {name}" for name, split in splits.items())
        say(f"{self.dataset.name}: {sizes} instances; {self.oracle}")

    def search(self, methods: list[str]) -> None:
        for name in ("loss", "learning_rate", "start_from"):
            if self.model[name] is not None:
                logging.getLogger("cilo_torch").warning(
                    "search ignores model.%s, which is for fit", name
                )
        predictor = self._new_predictor()
        logs = self._log_folder("search")
        logger = self.options.pop("logger", True)
        if not isinstance(logger, bool):
            raise ValueError(
                "search logs each candidate to TensorBoard; trainer.logger is true or false"
            )
        progress = self.options.pop("enable_progress_bar", True)
        result = run_search(
            predictor,
            self.oracle,
            self.data,
            methods,
            self.folder,
            logs if logger else None,
            progress,
            self.options,
            self.dataset.description,
        )
        print(result)
        self._say_where("best.ckpt and results.json")

    def fit(self, ckpt_path: str | None) -> None:
        predictor = self._starting_predictor()
        module = self._module(predictor)
        module._data_description = self.dataset.description
        if ckpt_path is not None:
            _checkpoint.require_resumable(ckpt_path, module, self.dataset.description)

        inner = predictor.predictor if isinstance(predictor, Scaled) else predictor
        names = {"predictor": type(inner).__name__, "loss": type(module.loss).__name__}
        logger = _tensorboard.run_logger(self._log_folder("-".join(["fit", *names.values()])))
        trainer = self._trainer(logger)
        if ckpt_path is None or Path(ckpt_path).resolve().parent != self.folder.resolve():
            trainer.callbacks.append(_SetAside(self.folder))  # type: ignore[attr-defined]
        trainer.fit(module, self.data, ckpt_path=ckpt_path, weights_only=True)

        best = self.folder / "best.ckpt"
        saves = trainer.checkpoint_callbacks and not trainer.fast_dev_run  # type: ignore[attr-defined]
        if not (saves and trainer.is_global_zero and best.exists()):
            return
        model = rebuild(_checkpoint.read(best), str(best), self.model, self.features, self.oracle)
        scores = score(model.predictor, self.oracle, self.data, "val")
        regret = scores["val_regret"]
        if isinstance(trainer.logger, TensorBoardLogger):
            settings = {"learning_rate": module.learning_rate, "batch_size": self.data.batch_size}
            arguments = components.arguments(self.model.loss) if self.model.loss else {}
            _tensorboard.log_settings(trainer.logger, names | settings | arguments, regret)
        # Where every best objective is zero, regret has nothing to be a percentage of.
        shown = (
            f"{regret:.3%}" if math.isfinite(regret) else f"{scores['val_mean_regret']:.4g} a row"
        )
        print(f"Lowest validation regret: {shown}")
        self._say_where("best.ckpt and last.ckpt")

    def _module(self, predictor: nn.Module) -> DecisionModule:
        start = score(predictor.eval(), self.oracle, self.data, "train")
        loss = components.build_loss(self.model.loss, self.oracle, start["train_mean_regret"])
        rate = self.model.learning_rate
        if isinstance(loss, ProximalLoss):
            rate = _RELATIVE_RATE if rate is None else rate
            train = self.features, self.costs
            return SmoothedModule(predictor, loss, train, learning_rate=rate).train()
        rate = _RELATIVE_RATE * weight_size(predictor) if rate is None else rate
        return DecisionModule(predictor, loss, learning_rate=rate).train()

    def _new_predictor(self) -> Scaled:
        return components.build_scaled_predictor(self.model.predictor, self.features, self.costs)

    def _starting_predictor(self) -> nn.Module:
        if self.start is not None:
            path = self.model.start_from
            predictor = rebuild(self.start, path, self.model, self.features, self.oracle).predictor
            if isinstance(predictor, Scaled):
                predictor.check_output(self.features, self.costs)
            return predictor
        predictor = self._new_predictor()
        if has_closed_form(predictor):
            fit_least_squares(predictor, self.features, self.costs)
        return predictor

    def _trainer(self, logger: TensorBoardLogger) -> Trainer:
        options = {"log_every_n_steps": 10, "num_sanity_val_steps": 0, **self.options}
        options.setdefault("enable_model_summary", False)
        if options.get("logger", True) is True:
            options["logger"] = logger
        if "max_steps" not in options:
            options.setdefault("max_epochs", _EPOCHS)
        given = options.pop("callbacks", [])
        callbacks = given if isinstance(given, list) else [given]
        if options.get("enable_checkpointing") is not False:
            checkpoint = partial(ModelCheckpoint, self.folder, enable_version_counter=False)
            callbacks += [
                checkpoint("best", monitor="val/mean_regret"),
                # Lightning restarts an epoch's batches, so only its end resumes exactly.
                checkpoint("last", save_on_train_epoch_end=True),
            ]
        if options.get("enable_progress_bar") is not False and not any(
            isinstance(callback, ProgressBar) for callback in callbacks
        ):
            callbacks.append(_TrainingBar())
        trainer = Trainer(**options, default_root_dir=self.folder, callbacks=callbacks)
        if not options.get("plugins"):
            trainer.strategy.checkpoint_io = _WholeFiles()
        return trainer

    def _log_folder(self, name: str) -> Path:
        folder = unused_path(self.folder / "tensorboard", name)
        if rank_zero_only.rank == 0:  # type: ignore[attr-defined]
            folder.mkdir(parents=True)
            (folder / "config.yaml").write_text(self.config_text, encoding="utf-8")
        return folder

    def _say_where(self, files: str) -> None:
        print(f"Wrote {files} to {self.folder}")
        print(f"See the curves with: tensorboard --logdir {self.folder / 'tensorboard'}")


class _SetAside(Callback):
    """Moves an earlier run's files only once this one has taken a step."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.done = folder, False

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        if not self.done and trainer.checkpoint_callbacks and not trainer.fast_dev_run:  # type: ignore[attr-defined]
            rank_zero_only(set_aside_earlier_run)(self.folder)
        self.done = True


class _WholeFiles(TorchCheckpointIO):
    """Lightning writes to the system's temporary folder, from where a move may be cut short."""

    def save_checkpoint(
        self, checkpoint: dict[str, Any], path: str | Path, storage_options: Any = None
    ) -> None:
        with replacing(path) as temporary:
            torch.save(checkpoint, temporary)


class _TrainingBar(TQDMProgressBar):
    """Validation takes milliseconds, so a bar of its own would only flicker."""

    def init_validation_tqdm(self) -> Any:
        return tqdm(disable=True)

    def get_metrics(self, *args: Any) -> dict[str, Any]:
        return {
            name: value for name, value in super().get_metrics(*args).items() if name != "v_num"
        }
