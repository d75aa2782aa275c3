"""How a user's Trainer arguments apply to each candidate of a search."""

import copy
import logging
import math
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import torch
from lightning import Callback, Trainer
from lightning.pytorch.callbacks import Checkpoint, ModelSummary, ProgressBar
from lightning.pytorch.loggers import Logger
from lightning.pytorch.plugins import Precision

from cilo_torch._checks import whole_number
from cilo_torch._lightning import build_trainer, default_accelerator
from cilo_torch.training._data import DecisionData
from cilo_torch.training._precision import HALF_PRECISIONS

_VALIDATIONS, _MOST_EPOCHS_UNSEEN, _LOGS = 10, 10, 20
_FOR_ONE_MODEL = (
    *("logger", "profiler", "enable_checkpointing", "model_registry"),
    *("gradient_clip_val", "max_time"),
)
_log = logging.getLogger("cilo_torch")


class TrainerOptions:
    """Builds each candidate's Trainer. What a search cannot use is refused on construction.

    Attributes:
        loggers: The user's own loggers.
        allows_logs: Whether the search may write its TensorBoard logs.
        precision: Lightning's name for the precision, such as "32-true".
        test_batches: How many batches of test data to score, or None for all.
        validations: How often a fit validates, unless the user says.
        is_plain: Whether no setting looks at a single model, as a callback or a logger would.
        is_cpu: Whether fits run on the CPU.
    """

    def __init__(
        self, given: Mapping[str, Any], data: DecisionData, folder: Path | None = None
    ) -> None:
        self._given = {name: value for name, value in given.items() if value is not None}
        self._given.setdefault("default_root_dir", folder)
        if self._given.get("accelerator") == "auto":
            del self._given["accelerator"]
        logger = self._given.get("logger")
        self.loggers: list[Logger] = [] if isinstance(logger, bool) else _as_list(logger)
        self.allows_logs = logger is not False and not given.get("barebones")
        self._run_loggers: list[Logger] = []
        self.validations = _VALIDATIONS
        self._check(data)
        self.test_batches = None
        if "test" in data._splits:
            self.test_batches = self._limit("limit_test_batches", data._evaluation_batches("test"))

    def also_logging_to(self, logger: Logger | None) -> "TrainerOptions":
        options = copy.copy(self)
        options._run_loggers = _as_list(logger)
        return options

    def use(self, accelerator: str | None, data: DecisionData) -> None:
        """Train on the accelerator that `choose_accelerator` chose."""
        if accelerator not in (None, self._given.get("accelerator", default_accelerator())):
            self._given["accelerator"] = accelerator
            self._check_trainer(data)
        if self._given.get("accelerator", default_accelerator()) in ("cuda", "gpu"):
            torch.cuda.init()  # So that the first candidate's seed reaches the GPU too.

    def without_half_weights(self) -> "TrainerOptions":
        """These options with float32 in place of half weights, which are too coarse for s-CILO."""
        options = copy.copy(self)
        if self.precision in HALF_PRECISIONS:
            plugins = _as_list(self._given.get("plugins"))
            others = [plugin for plugin in plugins if not isinstance(plugin, Precision)]
            options._given = self._given | {"precision": "32-true", "plugins": others}
        return options

    def training_rows(self, data: DecisionData) -> DecisionData:
        """With `overfit_batches`, only the first rows: Lightning cannot stop our shuffling."""
        if not self._given.get("overfit_batches"):
            return data
        count = self._epoch_batches(data) * data.batch_size
        fewer = copy.copy(data)
        fewer._rows = data._rows | {"train": data._rows["train"][:, :count]}
        return fewer

    def trainer(self, data: DecisionData, default_steps: int, *callbacks: Callback) -> Trainer:
        given = self._given
        # These hold the state of one fit, so each candidate gets its own.
        own: dict[str, Any] = copy.deepcopy(
            {name: given[name] for name in ("strategy", "plugins") if name in given}
        )
        own["callbacks"] = [*callbacks, *copy.deepcopy(_as_list(given.get("callbacks")))]

        def has(kind: type) -> bool:
            return any(isinstance(callback, kind) for callback in own["callbacks"])

        defaults: dict[str, Any] = {
            "accelerator": default_accelerator(),
            "devices": 1,
            "num_sanity_val_steps": 0,
            "enable_checkpointing": has(Checkpoint) or "model_registry" in given,
            "enable_model_summary": has(ModelSummary),
        }
        own["logger"] = [*self.loggers, *self._run_loggers] or given.get("logger") is True
        # The search has one bar for all its candidates, which `enable_progress_bar` switches.
        own["enable_progress_bar"] = has(ProgressBar) and given.get("enable_progress_bar", True)
        return build_trainer(**defaults | given | own | self._schedule(data, default_steps))

    def steps(self, data: DecisionData, default_steps: int) -> int:
        return self._schedule(data, default_steps)["max_steps"]

    def _check(self, data: DecisionData) -> None:
        whole_number("accumulate_grad_batches", self._given.get("accumulate_grad_batches", 1))
        if not self._epoch_batches(data):
            raise ValueError("a search needs `limit_train_batches` above 0")
        trainer = self._check_trainer(data)
        if "limit_predict_batches" in self._given:
            _log.warning("`limit_predict_batches` is ignored, since a search has no predict stage")
        for name, steps in self._step_bounds("min", data).items():
            if steps > trainer.max_steps:
                _log.warning(
                    "`%s` will not be reached, since `max_steps` or `max_epochs` ends training "
                    "sooner",
                    name,
                )

    def _check_trainer(self, data: DecisionData) -> Trainer:
        trainer = self.trainer(data, 1)
        if trainer.world_size > 1:
            raise ValueError(
                "a search cannot be spread over several devices; set `devices` and `num_nodes` to "
                "1, or train a single model with `cilo fit` or `Trainer.fit`"
            )
        self.precision = trainer.precision
        self.is_cpu = trainer.strategy.root_device.type == "cpu"
        self.is_plain = self.precision not in ("16-mixed", *HALF_PRECISIONS) and all(
            isinstance(value, str | int | float | Path | None)
            and not (value and name in _FOR_ONE_MODEL)
            for name, value in self._given.items()
        )
        return trainer

    def _schedule(self, data: DecisionData, default_steps: int) -> dict[str, Any]:
        """The length of a fit and its validations, in this candidate's own batches."""
        given, batches = self._given, self._epoch_batches(data)
        longest = self._step_bounds("max", data)
        steps = min(
            longest.values(), default=max([default_steps, *self._step_bounds("min", data).values()])
        )
        if steps < 1 or (not longest and "max_epochs" in given):
            raise ValueError("a search needs `max_epochs` or `max_steps` of at least 1")
        schedule: dict[str, Any] = {"max_steps": steps, "max_epochs": -1}

        # Lightning counts the validation interval in batches, of which a step may take several.
        interval = max(steps * batches // self._epoch_steps(data) // self.validations, 1)
        if self.validations == _VALIDATIONS:  # On a few rows, a network soon passes its best.
            interval = min(interval, _MOST_EPOCHS_UNSEEN * batches)
        epochs = given.get("check_val_every_n_epoch")
        interval = given.get("val_check_interval", interval if epochs is None else 1.0)
        if isinstance(interval, float):
            epochs = epochs or 1
        elif isinstance(interval, int) and epochs is not None:
            interval = min(interval, batches)
        schedule |= {"val_check_interval": interval, "check_val_every_n_epoch": epochs}

        if not given.get("barebones"):
            every = max(steps // _LOGS, 1)
            schedule["log_every_n_steps"] = given.get("log_every_n_steps", every)
        return schedule | {
            "limit_train_batches": self._limit("limit_train_batches", data.train_dataloader()),
            "limit_val_batches": self._limit("limit_val_batches", data._evaluation_batches("val")),
            "overfit_batches": batches if given.get("overfit_batches") else 0,
        }

    def _step_bounds(self, side: str, data: DecisionData) -> dict[str, int]:
        """Whichever of `max_steps` and `max_epochs` (or their "min" forms) are set, in steps."""
        units = {f"{side}_steps": 1, f"{side}_epochs": self._epoch_steps(data)}
        return {
            name: self._given[name] * unit
            for name, unit in units.items()
            if self._given.get(name, -1) >= 0
        }

    def _epoch_steps(self, data: DecisionData) -> int:
        return math.ceil(self._epoch_batches(data) / self._given.get("accumulate_grad_batches", 1))

    def _epoch_batches(self, data: DecisionData) -> int:
        name = "overfit_batches" if self._given.get("overfit_batches") else "limit_train_batches"
        batches = data.train_dataloader()
        limit = self._limit(name, batches)
        return len(batches) if limit is None else limit

    def _limit(self, name: str, batches: Any) -> int | None:
        """A limit as a count. A fraction leaves at least one batch, however large they are."""
        limit = self._given.get(name)
        if limit is None:
            return None
        if limit < 0:
            raise ValueError(f"`{name}` cannot be negative, got {limit}")
        if isinstance(limit, float) and 0 < limit <= 1:
            return max(int(limit * len(batches)), 1)
        return min(int(limit), len(batches))


def _as_list(given: Any) -> list[Any]:
    if given is None:
        return []
    return list(given) if isinstance(given, Iterable) else [given]
