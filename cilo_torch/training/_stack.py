"""Several models that train as one batch."""

import warnings
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from lightning.pytorch.loggers import Logger
from torch import Tensor, nn
from torch.func import functional_call, vmap
from torch.optim.swa_utils import get_ema_multi_avg_fn

from cilo_torch._modules import copy_of
from cilo_torch.losses import together
from cilo_torch.metrics import Scores
from cilo_torch.predictors import Scenarios
from cilo_torch.training._batches import unpacked
from cilo_torch.training._module import Batch, DecisionModule
from cilo_torch.training._random import own_random_state

_MOST_GRADIENT, _NEWEST_SHARE = 1.0, 0.02


class Stack(DecisionModule):
    """Trains the predictors of some modules, each with its own loss, rate and rows of the batch.

    They share the trainer's overhead, one forward pass and, where the losses allow, one call to the
    oracle. To a callback, a stack of one looks like the module that it was made from.

    With `weight_decays`, it follows the *steady* recipe for networks: AdamW at a constant rate,
    clipped gradients so that a spike in the costs cannot undo the training, and a moving average
    of the weights to predict with.

    Attributes:
        run_loggers: Each model's own logger, if there are several models.
    """

    def __init__(
        self, modules: Sequence[DecisionModule], weight_decays: Sequence[float] | None
    ) -> None:
        first, self.is_steady = modules[0], weight_decays is not None
        decay = first.decay and not self.is_steady
        super().__init__(
            first.predictor, first.loss, learning_rate=first.learning_rate, decay=decay
        )
        self.judge_with(first.oracle)
        self.others = nn.ModuleList(
            part for each in modules[1:] for part in (each.predictor, each.loss)
        )
        self.models = [each.predictor for each in modules]
        self.losses = [each.loss for each in modules]
        self.averages = nn.ModuleList(map(copy_of, self.models * self.is_steady))
        self.run_loggers: list[Logger] = []
        self._multiples = [each.learning_rate / first.learning_rate for each in modules]
        self._weight_decays = weight_decays or [0.0] * len(modules)
        self._val_totals: list[Tensor] = []
        self._is_vectorised: bool | None = None

    def forward(self, features: Tensor) -> Tensor:
        return self._predict_all(self._trained_predictors(), features)

    def on_train_start(self) -> None:
        super().on_train_start()
        for loss in self.losses:
            loss.checks_inputs = self.loss.checks_inputs
        self._averaged, self._newest = (
            [*nn.ModuleList(models).parameters()] for models in (self.averages, self.models)
        )

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        features, targets, given = unpacked(batch)
        predicted = self._predict_all(self.models, features)
        losses = together(self.losses, predicted, *targets, **given)
        if self.trainer.loggers or self.run_loggers:
            self._record(losses, predicted, batch)
        return losses.sum() / self._loss_unit

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        super().on_before_optimizer_step(optimizer)
        if self.is_steady and not self.trainer.gradient_clip_val:
            for group in optimizer.param_groups:
                nn.utils.clip_grad_norm_(group["params"], _MOST_GRADIENT, foreach=True)

    @torch.no_grad()
    def on_train_batch_end(self, *_: Any, **__: Any) -> None:
        if not self.is_steady:
            return
        # The first steps count for more, so that a short run still leaves its start behind.
        update = get_ema_multi_avg_fn(1 - max(_NEWEST_SHARE, 1 / max(self.global_step, 1)))
        newest = [new.to(mean) for mean, new in zip(self._averaged, self._newest, strict=True)]
        update(self._averaged, newest, None)

    def on_validation_batch_end(self, *_: Any, **__: Any) -> None:
        self._val_totals.append(self._scores.latest_terms.reshape(len(self.models), -1, 4).sum(1))

    def on_validation_epoch_end(self) -> None:
        totals, self._val_totals = torch.stack(self._val_totals).sum(0), []
        if len(self.models) == 1:
            super().on_validation_epoch_end()
        elif self.run_loggers:
            scores = map(Scores.summary, totals.cpu())
            self._publish("val", [{n: v.item() for n, v in each.items()} for each in scores])

    def _adam(self, _: list[nn.Parameter]) -> torch.optim.Optimizer:
        groups = [
            {
                "params": [each for each in model.parameters() if each.requires_grad],
                "multiple": multiple,
                "weight_decay": decay,
            }
            for model, multiple, decay in zip(
                self.models, self._multiples, self._weight_decays, strict=True
            )
        ]
        return torch.optim.AdamW(groups, self.learning_rate, **self._adam_options(_))

    def _predict_all(self, models: Sequence[nn.Module], features: Tensor) -> Tensor:
        if len(models) == 1:
            return self._predict(models[0], features)
        shares = features.unflatten(0, (len(models), -1))
        if self._is_vectorised is None:
            self._is_vectorised = _can_vectorise(self.models, shares[:, :2])
        return (_vectorised if self._is_vectorised else _in_turn)(models, shares)

    def _trained_predictor(self) -> nn.Module:
        return self._trained_predictors()[0]

    def _trained_predictors(self) -> list[nn.Module]:
        for average, model in zip(self.averages, self.models, strict=False):
            for copied, buffer in zip(average.buffers(), model.buffers(), strict=True):
                copied.data = buffer  # Such as the statistics of a batch norm.
        return [*self.averages] or self.models

    def _figures(self, loss: Tensor) -> list[dict[str, Any]]:
        pairs = zip(loss, self.losses, strict=True)
        return [{"loss": value, **each.diagnostics} for value, each in pairs]

    def _publish(self, stage: str, figures: list[dict[str, float]]) -> None:
        if len(self.models) == 1:
            super()._publish(stage, figures)
        for logger, own in zip(self.run_loggers, figures, strict=False):
            named = {f"{stage}/{name}": value for name, value in own.items()}
            logger.log_metrics(named, self.global_step - (stage == "val"))


def _in_turn(models: Sequence[nn.Module], shares: Tensor) -> Tensor:
    return torch.cat([model(share) for model, share in zip(models, shares, strict=True)])


def _vectorised(models: Sequence[nn.Module], shares: Tensor) -> Tensor:
    own = [dict(model.named_parameters()) | _ranks(model) for model in models]
    weights = {name: torch.stack([each[name] for each in own]) for name in own[0]}
    return vmap(partial(functional_call, models[0]))(weights, shares).flatten(0, 1)


def _ranks(model: nn.Module) -> dict[str, Tensor]:
    """The one buffer that differs between models. Their scaling is the same."""
    return {"ranks": model.ranks} if isinstance(model, Scenarios) else {}


def _can_vectorise(models: Sequence[nn.Module], shares: Tensor) -> bool:
    """`vmap` refuses dropout, running statistics, recurrent and scripted layers, and much else."""
    with torch.inference_mode(False), torch.enable_grad(), own_random_state():
        copies = [copy_of(model) for model in models]
        weights = [each for _, each in copies[0].named_parameters(remove_duplicate=False)]
        has_buffers = any([*part.buffers()] for part in copies[0].children())
        if has_buffers or len(set(weights)) < len(weights):  # `functional_call` breaks such ties.
            return False
        try:
            with warnings.catch_warnings(action="error"):  # It warns where it falls back to a loop.
                predicted = _vectorised(copies, shares.clone())
                predicted.sum().backward()
        except Exception:
            return False
        return torch.allclose(predicted, _in_turn(copies, shares.clone()), 1e-3, 0)
