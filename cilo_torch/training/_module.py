"""The Lightning module."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

import torch
from lightning import LightningModule
from lightning.pytorch.plugins import HalfPrecision
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import CyclicLR, LRScheduler, OneCycleLR, ReduceLROnPlateau
from torch.utils.data import DistributedSampler

from cilo_torch._checks import positive_number
from cilo_torch._modules import copy_of
from cilo_torch.inference import DecisionModel
from cilo_torch.losses import Loss, ProximalLoss
from cilo_torch.metrics import Scores
from cilo_torch.oracles import Oracle, Plan, cost_names
from cilo_torch.predictors import Scaled, Scenarios
from cilo_torch.training._batches import Batches, Rows, unpacked
from cilo_torch.training._data import DecisionData
from cilo_torch.training._precision import HalfPredictor, predict

Batch = Rows
_DEFAULT_OPTIMIZATION = "the default optimiser"


class DecisionModule(LightningModule):
    """A Lightning module that trains a predictor on a loss, and logs the regret of its decisions.

    It uses Adam, and does not scale the data. A batch is a tuple of features `(rows, ...)`, true
    costs `(rows, dim)` and, optionally, the best decisions for those costs. It may end with a
    `given` dict of problem data that changes from row to row. `DecisionData` serves such batches,
    and so can an ordinary `DataLoader`.

    Regret is how much worse the decisions are, at the true costs, than the best ones. Each stage
    logs three scores, under names such as "val/regret". `regret` is the total regret divided by the
    total size of the best objectives, `mean_regret` is the regret per row, and `cost` is the mean
    true objective. `load` opens the checkpoints that the trainer saves.

    Args:
        predictor: Any module that maps features to costs. It is trained in place.
        loss: A loss from `cilo_torch.losses`, which holds the oracle. `SmoothedCILOLoss` and
            `LogCILOLoss` need a `SmoothedModule` instead.
        learning_rate: Adam's initial learning rate.
        decay: Whether the learning rate falls linearly, to zero at the trainer's last step.

    Attributes:
        data_description: Notes about the training data to store in checkpoints, as a dict of plain
            Python values. It starts empty.
        allows_half_weights: A subclass sets this to False if it cannot train with 16-bit weights.
            `search` then trains it in float32 when the precision is "16-true" or "bf16-true".

    Examples:
        >>> from lightning import Trainer
        >>> from cilo_torch import data, losses, predictors, training
        >>> task = data.hinge(rows=40, test_rows=10)
        >>> module = training.DecisionModule(predictors.MLP(1, 1), losses.SPOPlusLoss(task.oracle))
        >>> trainer = Trainer(
        ...     max_epochs=2, accelerator="cpu",
        ...     logger=False, enable_checkpointing=False, enable_progress_bar=False,
        ...     enable_model_summary=False,
        ... )
        >>> trainer.fit(module, training.DecisionData(task.oracle, task.train, task.val))
        >>> sorted(trainer.callback_metrics)
        ['val/cost', 'val/mean_regret', 'val/regret']
    """

    allows_half_weights = True
    _trains_proximal_losses = False

    def __init__(
        self, predictor: nn.Module, loss: Loss, *, learning_rate: float = 1e-2, decay: bool = True
    ) -> None:
        super().__init__()
        if not isinstance(loss, Loss):
            raise TypeError(f"loss must come from cilo_torch.losses, got {type(loss).__name__}")
        if isinstance(loss, ProximalLoss) != self._trains_proximal_losses:
            other = "DecisionModule" if self._trains_proximal_losses else "SmoothedModule"
            raise TypeError(
                f"a {type(self).__name__} cannot train with {type(loss).__name__}; use a {other}"
            )
        self.predictor, self.loss = predictor, loss
        self.learning_rate, self.decay = positive_number("learning_rate", learning_rate), decay
        self._train_scores, self._scores = (
            Scores(loss.oracle, is_checked=True),
            Scores(loss.oracle, is_checked=True),
        )
        self._scores_training = loss.oracle.exact is loss.oracle  # A pool is there to save solves.
        self._recent: list[list[dict[str, Any]]] = []
        self.data_description: dict[str, Any] = {}
        self._own_optimizer: torch.optim.Optimizer | None = None
        self._new_optimizer: Callable[[list[nn.Parameter]], Optimizer] | None = None
        self._new_scheduler: Callable[[Optimizer], LRScheduler] | None = None
        self._optimized_by = _DEFAULT_OPTIMIZATION
        self._resumed_with: str | None = None
        self._last_step = math.inf
        self._random_state: dict[str, Tensor] = {}
        self._rows_scored = 0
        self._needs: tuple[str, ...] = ()
        self._narrowed = False  # Whether a trainer has cast the predictor to half precision.
        # Adam's epsilon would swamp the gradients of a loss in tiny units.
        cost_scale = predictor.cost_scale.item() if isinstance(predictor, Scaled) else 1.0
        self._loss_unit = cost_scale**loss.cost_power

    def __setattr__(self, name: str, value: Any) -> None:
        # Lightning sets this name twice for each hook, and torch's checks cost a tenth of a step.
        if name == "_current_fx_name":
            self.__dict__[name] = value
        else:
            super().__setattr__(name, value)

    @property
    def oracle(self) -> Oracle:
        """The oracle that is used to validate, test and predict, and is saved in checkpoints.

        Until you call `judge_with`, it is the oracle of the loss. If that is an `oracles.Pool`, it
        is the exact oracle inside the pool.
        """
        return self._scores.oracle

    def judge_with(self, oracle: Oracle) -> None:
        """Validate, test, predict and save with a different oracle from the one in the loss.

        Args:
            oracle: The oracle to use, such as the integer problem when the loss trains on its
                relaxation.
        """
        self._scores = Scores(oracle, is_checked=True)

    def optimize_with(
        self,
        optimizer: Callable[[list[nn.Parameter]], Optimizer] | None = None,
        lr_scheduler: Callable[[Optimizer], LRScheduler] | None = None,
    ) -> None:
        """Train with your own optimiser or learning-rate scheduler. Either one turns `decay` off.

        A `SmoothedModule` computes its own steps, and refuses this call.

        Args:
            optimizer: A function that builds the optimiser from the parameters, such as
                `partial(SGD, lr=0.1)`. None keeps Adam at `learning_rate`.
            lr_scheduler: A function that builds a scheduler from the optimiser, or None for no
                scheduler. It steps after each epoch, except that `OneCycleLR` and `CyclicLR` step
                after each batch. `ReduceLROnPlateau` watches "val/regret", unless it has a
                `monitor` attribute that names another score.
        """
        if self._trains_proximal_losses:
            raise ValueError(
                f"{type(self.loss).__name__} computes each training step itself, so it takes no "
                "optimiser or scheduler; set the learning rate instead"
            )
        self._new_optimizer, self._new_scheduler = optimizer, lr_scheduler

    def forward(self, features: Tensor) -> Tensor:
        """Predict costs `(rows, dim)` from features `(rows, ...)`."""
        return self._predict(self._trained_predictor(), features)

    def prepare_data(self) -> None:
        data = getattr(self.trainer, "datamodule", None)
        if isinstance(data, DecisionData) and data.schema is not None:
            orders = (
                (cost_names(o), getattr(o, "edges", None)) for o in (data.oracle, self.oracle)
            )
            if next(orders) != next(orders):
                raise ValueError(
                    "the loss's oracle takes its costs in another order than the table's items; "
                    "build the loss from the `oracle` of the DecisionData"
                )

    def setup(self, stage: str) -> None:
        strategy = self.trainer.strategy
        if type(strategy.precision_plugin) is HalfPrecision:
            strategy.precision_plugin = HalfPredictor(strategy.precision_plugin.precision)
            self._narrowed = True

    def teardown(self, stage: str) -> None:
        strategy = self.trainer.strategy
        if isinstance(strategy.precision_plugin, HalfPredictor):
            strategy.precision_plugin = HalfPrecision(strategy.precision_plugin.precision)

    def configure_optimizers(self) -> Any:
        parameters = [p for p in self.predictor.parameters() if p.requires_grad]
        optimizer = self._own_optimizer = (self._new_optimizer or self._adam)(parameters)
        scheduler = self._new_scheduler and self._new_scheduler(optimizer)
        names = " and ".join(type(each).__name__ for each in (optimizer, scheduler) if each)
        self._optimized_by = _DEFAULT_OPTIMIZATION if self._follows_own_schedule else names
        stored, self._resumed_with = self._resumed_with, None
        if stored not in (None, self._optimized_by):
            raise ValueError(
                f"the checkpoint was trained with {stored}, so it cannot be resumed with "
                f"{self._optimized_by}; use the same optimiser and scheduler as before, or start a "
                "new fit from the checkpoint's model"
            )
        if scheduler is None:
            return optimizer
        return [optimizer], [
            {
                "scheduler": scheduler,
                "interval": "step" if isinstance(scheduler, OneCycleLR | CyclicLR) else "epoch",
                "monitor": getattr(scheduler, "monitor", "val/regret"),
            }
        ]

    def lr_scheduler_step(self, scheduler: Any, metric: Any) -> None:
        if self._new_scheduler is None or not isinstance(scheduler, ReduceLROnPlateau):
            super().lr_scheduler_step(scheduler, metric)

    def on_train_epoch_end(self) -> None:
        # Lightning would step a plateau scheduler only after it has saved the epoch's checkpoint,
        # and a resumed run would then miss that step.
        for config in self.trainer.lr_scheduler_configs if self._new_scheduler else ():
            if config.reduce_on_plateau and config.monitor in self.trainer.callback_metrics:
                config.scheduler.step(self.trainer.callback_metrics[config.monitor])  # type: ignore[arg-type]

    @property
    def _follows_own_schedule(self) -> bool:
        return self._new_optimizer is None and self._new_scheduler is None

    def _adam(self, parameters: list[nn.Parameter]) -> Optimizer:
        return torch.optim.Adam(parameters, self.learning_rate, **self._adam_options(parameters))

    def _adam_options(self, parameters: list[nn.Parameter]) -> dict[str, Any]:
        # The fused step is quicker, but Lightning cannot clip gradients around it under AMP.
        fused = not self.trainer.gradient_clip_val and all(map(torch.is_floating_point, parameters))
        # In float16, Adam's usual epsilon is zero, and so is the square of a small gradient.
        epsilon = 1e-4 if any(p.dtype == torch.float16 for p in parameters) else 1e-8
        return {"eps": epsilon, "fused": fused}

    def on_train_end(self) -> None:
        self.loss.checks_inputs = self._loss_checked

    def on_train_start(self) -> None:
        # That data is checked already, and a model that has diverged is found at validation.
        self._loss_checked = self.loss.checks_inputs
        self.loss.checks_inputs &= not isinstance(self.trainer.train_dataloader, Batches)
        steps = self.trainer.estimated_stepping_batches
        self._last_step = steps if self.decay and steps > 0 else math.inf
        # Lightning does not store the generators, on which dropout depends.
        stored, self._random_state = self._random_state, {}
        if "cpu" in stored:
            torch.set_rng_state(stored["cpu"].cpu())
        if "cuda" in stored and self.device.type == "cuda":
            torch.cuda.set_rng_state(stored["cuda"].cpu(), self.device)

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        if optimizer is not self._own_optimizer or self._new_optimizer is not None:
            return
        # A scheduler's stored state would hold the rate at zero in a run resumed for more epochs.
        for group in optimizer.param_groups if self._follows_own_schedule else ():
            group["lr"] = self._present_rate() * group.get("multiple", 1.0)
        for parameter in (each for group in optimizer.param_groups for each in group["params"]):
            if parameter.grad is not None and parameter.grad.is_sparse:  # Adam needs it dense.
                parameter.grad = parameter.grad.to_dense()

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        features, targets, given = unpacked(batch)
        predicted = self._predict(self.predictor, features)
        loss = self.loss(predicted, *targets, **given)
        if self.trainer.loggers:
            self._record(loss, predicted, batch)
        return loss / self._loss_unit

    def on_train_batch_start(self, batch: Batch, batch_idx: int) -> None:
        if not batch_idx:
            given = unpacked(batch)[2].get("given", {})
            self._needs = tuple(n for n in getattr(given, "given", given) if n != "available")

    def on_validation_start(self) -> None:
        """For a plan, learn afresh how the items' errors move together."""
        batches: Any = self.trainer.train_dataloader if self.trainer.state.fn == "fit" else None
        batches = getattr(batches, "batches", batches)  # `cilo fit` wraps them.
        if not (isinstance(self.oracle, Plan) and isinstance(batches, Batches)):
            return
        for place, predictor in enumerate(self._trained_predictors()):
            if isinstance(predictor, Scenarios):
                rows = slice(None) if batches.rows is None else batches.rows[place]
                predictor.fit_ranks(*(part[rows] for part in batches.tensors[:2]))

    def validation_step(self, batch: Batch, batch_idx: int) -> Tensor:
        """Score a batch, and return its predicted costs."""
        return self._score(batch, self.trainer.val_dataloaders)

    def test_step(self, batch: Batch, batch_idx: int) -> None:
        self._score(batch, self.trainer.test_dataloaders)

    def predict_step(self, batch: Batch | Tensor, batch_idx: int) -> Tensor:
        """Return the decisions `(rows, dim)` for a batch, or for a tensor of features alone."""
        features, _, given = unpacked((batch,) if isinstance(batch, Tensor) else batch)
        return self.oracle(self(features), **given)

    def on_validation_epoch_end(self) -> None:
        self._log_scores("val", self._scores)

    def on_test_epoch_end(self) -> None:
        self._log_scores("test", self._scores)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        predictor = self._trained_predictor()
        if self._narrowed:  # float32 loses nothing, and suits the features that `load` is given.
            predictor = copy_of(predictor).float()
        data = getattr(self._trainer, "datamodule", None)
        model = DecisionModel(predictor, self.oracle, needs=self._needs)
        if isinstance(data, DecisionData):
            model = replace(data.calibrated(predictor), oracle=self.oracle)
        checkpoint.update(model.pack(self.data_description))
        checkpoint["accelerator"] = self.device.type
        checkpoint["loss"] = type(self.loss).__name__
        checkpoint["optimized_by"] = self._optimized_by
        checkpoint["random_state"] = {"cpu": torch.get_rng_state()}
        if self.device.type == "cuda":
            checkpoint["random_state"]["cuda"] = torch.cuda.get_rng_state(self.device)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        resuming = self._trainer is not None and self.trainer.state.fn == "fit"
        self._random_state = checkpoint.get("random_state", {}) if resuming else {}
        if resuming:
            self._resumed_with = checkpoint.get("optimized_by", _DEFAULT_OPTIMIZATION)

    def _score(self, batch: Batch, loader: object) -> Tensor:
        real, sampler = len(batch[0]), getattr(loader, "sampler", None)
        if isinstance(sampler, DistributedSampler):  # It pads its shares with repeated rows.
            share = range(sampler.rank, len(sampler.dataset), sampler.num_replicas)  # type: ignore[arg-type]
            real = max(len(share) - self._rows_scored, 0)
        self._rows_scored += len(batch[0])
        features, targets, given = unpacked(batch)
        problem = self.oracle.bind(given.get("given"), targets[0])
        if real < len(features):
            problem = problem[:real]
        predicted = self(features)
        self._scores.update(*(part[:real] for part in (predicted, *targets)), given=problem)
        return predicted

    def _predict(self, predictor: nn.Module, features: Tensor) -> Tensor:
        return predict(predictor, features) if self._narrowed else predictor(features)

    def _trained_predictor(self) -> nn.Module:
        """The predictor to validate, save and use."""
        return self.predictor

    def _trained_predictors(self) -> list[nn.Module]:
        return [self._trained_predictor()]

    def _present_rate(self) -> float:
        return self.learning_rate * max(1 - self.global_step / self._last_step, 0.0)

    def _record(self, loss: Tensor, predicted: Tensor, batch: Batch) -> None:
        """Log means over the steps since the last log. Logging each step would double its cost."""
        self._recent.append(self._figures(loss.detach()))
        interval = self.trainer.log_every_n_steps  # type: ignore[attr-defined]
        if not interval or (self.global_step + 1) % interval:
            return
        means = [_means(steps) for steps in zip(*self._recent, strict=True)]
        self._recent.clear()
        if self._scores_training:
            _, targets, given = unpacked(batch)
            self._train_scores.update(predicted.detach(), *targets, **given)
            totals = self._train_scores.latest_terms.reshape(len(means), -1, 4).sum(1)
            for figures, own in zip(means, self.trainer.strategy.reduce(totals), strict=True):
                figures |= {name: each.item() for name, each in Scores.summary(own).items()}
        self._publish("train", means)

    def _figures(self, loss: Tensor) -> list[dict[str, Any]]:
        """What to log of the latest step, for each model."""
        return [{"loss": loss, **self.loss.diagnostics}]

    def _publish(self, stage: str, figures: list[dict[str, float]]) -> None:
        for name, value in figures[0].items():
            self.log(f"{stage}/{name}", value, prog_bar=name == "regret")

    def _log_scores(self, stage: str, scores: Scores) -> None:
        for name, value in scores.compute().items():
            # The processes agree already. Lightning warns unless it may average them.
            self.log(f"{stage}/{name}", value, prog_bar=name == "regret", sync_dist=True)
        scores.reset()
        self._rows_scored = 0


def _means(steps: Sequence[dict[str, Any]]) -> dict[str, float]:
    """A tensor's values are read from its device all at once."""
    columns = {name: [step[name] for step in steps if name in step] for name in steps[-1]}
    return {
        name: fmean(torch.stack(values).tolist() if isinstance(values[0], Tensor) else values)
        for name, values in columns.items()
    }
