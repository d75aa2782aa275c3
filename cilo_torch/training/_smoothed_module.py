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
    """A Lightning module that improves an already trained predictor with s-CILO or log-CILO.

    These are the smoothed forms of the CILO loss (Bennouna, Zhang, Amin and Ozdaglar, 2025). They
    optimise auxiliary parameters λ, from which a proximal step gives the weights to use, θ¹(λ).
    The module's `predictor` attribute holds λ, and a resumed run continues from it. Validation,
    predictions and `load` use θ¹(λ), computed on the whole training set. Batches and logged scores
    are as in `DecisionModule`.

    The steps keep the predictor from *collapsing* to predictions under which all decisions tie. For
    a linear predictor, each step is orthogonal to θ¹, and the norm of θ¹ is then restored. With
    s-CILO, the first quarter of those steps (25 at most) follow log-CILO. For any other predictor,
    the steps preserve the *spread*: how much cheaper, at the predicted costs, the chosen decisions
    are than the mean of the true best decisions.

    It refuses the precisions `16-true` and `bf16-true`, which are too coarse for proximal points.

    Args:
        predictor: A trained module that maps features to costs. It is left unchanged.
        loss: A `SmoothedCILOLoss` or `LogCILOLoss`. To train on minibatches, build it with `slack`
            rather than `beta`.
        train: The whole training set, as `(features, costs)` or `(features, costs, given)`, in the
            shapes that `DecisionData` takes.
        learning_rate: The length of the first step, relative to the size of the predictor.
        decay: Whether the steps shorten linearly, to zero at the trainer's last step.

    Examples:
        >>> from lightning import Trainer
        >>> from cilo_torch import data, losses, predictors, training
        >>> task = data.hinge(rows=40, test_rows=10)
        >>> start = predictors.Scaled.from_data(predictors.Linear(1, 1), *task.train)
        >>> start = start.fit_least_squares(*task.train)
        >>> loss = losses.SmoothedCILOLoss(task.oracle, slack=0.1, tol=0.05)
        >>> module = training.SmoothedModule(start, loss, task.train)
        >>> trainer = Trainer(max_steps=2, limit_val_batches=0, accelerator="cpu", barebones=True)
        >>> trainer.fit(module, training.DecisionData(task.oracle, task.train))
        >>> module(task.test[0]).shape  # The costs that θ¹(λ) predicts.
        torch.Size([10, 1])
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
                f"precision={self.trainer.precision!r} is too coarse for "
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
    """Turn off communication between processes, since each one has the whole training set."""
    was_distributed, loss.distributed = loss.distributed, False
    try:
        yield loss
    finally:
        loss.distributed = was_distributed
