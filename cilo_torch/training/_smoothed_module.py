"""The Lightning module for s-CILO and log-CILO."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from cilo_torch._modules import copy_of, evaluating, frozen_parts, in_training
from cilo_torch.losses import ProximalLoss
from cilo_torch.training._batches import unpacked
from cilo_torch.training._data import Split
from cilo_torch.training._module import Batch, DecisionModule
from cilo_torch.training._precision import HALF_PRECISIONS, features_for

_LOG_SHARE = 0.25


class SmoothedModule(DecisionModule):
    """Descends s-CILO or log-CILO from a trained predictor, without letting it collapse.

    `predictor` holds λ, which a resumed run continues from. Validation, predictions and `load` use
    θ¹(λ) over the whole training set.

    A linear predictor steps at right angles to θ¹, and has the norm of θ¹ restored each time.
    Under s-CILO, the first quarter of its steps follow log-CILO. Any other predictor steps so as to
    keep its spread.

    Args:
        predictor: A trained module from features to costs. It is left unchanged.
        loss: A `SmoothedCILOLoss` or `LogCILOLoss`. Minibatches need its `slack` form.
        train: The whole training set, as (features, costs) or (features, costs, given).
        learning_rate: The first step's length, relative to the predictor's size.
        decay: Whether steps shorten in a straight line, to zero at the trainer's last step.
    """

    loss: ProximalLoss
    allows_half_weights = False
    _trains_proximal_losses = True

    def __init__(
        self,
        predictor: nn.Module,
        loss: ProximalLoss,
        train: Split,
        *,
        learning_rate: float = 0.05,
        decay: bool = True,
    ) -> None:
        super().__init__(predictor, loss, learning_rate=learning_rate, decay=decay)
        self._training_set = train[:2]
        self._problem = loss.oracle.bind(
            train[2] if len(train) > 2 else None, torch.as_tensor(train[1])
        )
        trained = copy_of(predictor).eval()  # Dropout would make λ₀ depend on a mask.
        with _alone(loss):
            start = loss.start_from(trained, *self._whole_set(), given=self._problem)
        self.predictor = in_training(start, frozen_parts(predictor))
        self._extracted: tuple[int, nn.Module] | None = None
        self._size: Tensor
        self.register_buffer("_size", torch.zeros((), dtype=torch.float64))

    def setup(self, stage: str) -> None:
        if self.trainer.precision in HALF_PRECISIONS:
            raise ValueError(
                f"precision={self.trainer.precision!r} is too coarse for the projections of "
                f"{type(self.loss).__name__}; use 32-true, 64-true or a mixed precision"
            )
        self._extracted = None  # The trainer may be about to cast the predictor.

    def configure_optimizers(self) -> Any:
        # `training_step` gives the whole step as the gradient.
        return torch.optim.SGD([p for p in self.predictor.parameters() if p.requires_grad], lr=1.0)

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        features, targets, given = unpacked(batch)
        step = self.loss.step(
            self.predictor,
            features,
            *targets,
            rate=self._present_rate(),
            size=self._size if self._size else None,
            early=self.global_step < _LOG_SHARE * min(self._last_step, 100),
            **given,
        )
        self._size.copy_(step.size)
        if self.trainer.loggers:
            self._record(step.loss, step.predicted(), batch)
        return step.loss

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_load_checkpoint(checkpoint)
        self._extracted = None

    def _trained_predictor(self) -> nn.Module:
        if self._extracted is None or self._extracted[0] != self.global_step:
            with _alone(copy.copy(self.loss)) as loss, evaluating(self.predictor):
                extracted = loss.extract(self.predictor, *self._whole_set(), given=self._problem)
            self._extracted = (self.global_step, extracted)
        return self._extracted[1].to(next(self.predictor.parameters()).device)

    def _whole_set(self) -> tuple[Tensor, Tensor]:
        like = next(self.predictor.parameters())
        features, costs = (torch.as_tensor(part, device=like.device) for part in self._training_set)
        return features_for(self.predictor, features), costs


@contextmanager
def _alone(loss: ProximalLoss) -> Iterator[ProximalLoss]:
    """For the whole training set, of which each process has its own copy."""
    was_distributed, loss.distributed = loss.distributed, False
    try:
        yield loss
    finally:
        loss.distributed = was_distributed
