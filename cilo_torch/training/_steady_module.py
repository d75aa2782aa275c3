"""The Lightning module for short, noisy histories."""

from typing import Any

import torch
from torch import nn

from cilo_torch._modules import copy_of
from cilo_torch.losses import Loss
from cilo_torch.training._module import DecisionModule

_MOST_GRADIENT, _NEWEST_SHARE = 1.0, 0.02


class SteadyModule(DecisionModule):
    """Trains with AdamW at a constant rate, and predicts with a moving average of the weights.

    Gradients are clipped, so that a spike in the costs cannot undo the training. Weight decay and
    the moving average keep a network from fitting the noise in a few years of data.
    """

    def __init__(
        self, predictor: nn.Module, loss: Loss, _: object, rate: float, weight_decay: float = 0.0
    ) -> None:
        super().__init__(predictor, loss, learning_rate=rate, decay=False)
        self.averaged = copy_of(predictor)
        self.weight_decay = weight_decay

    def _adam(self, parameters: list[nn.Parameter]) -> torch.optim.Optimizer:
        adam = super()._adam(parameters)
        shared = {name: adam.defaults[name] for name in ("lr", "eps", "fused")}
        return torch.optim.AdamW(parameters, weight_decay=self.weight_decay, **shared)

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        super().on_before_optimizer_step(optimizer)
        if not self.trainer.gradient_clip_val:
            nn.utils.clip_grad_norm_(optimizer.param_groups[0]["params"], _MOST_GRADIENT)

    @torch.no_grad()
    def on_train_batch_end(self, *_: Any, **__: Any) -> None:
        # The first steps count for more, so that a short run still leaves its start behind.
        share = max(_NEWEST_SHARE, 1 / max(self.global_step, 1))
        for mean, newest in zip(
            self.averaged.parameters(), self.predictor.parameters(), strict=True
        ):
            mean.lerp_(newest, share)
        for copied, buffer in zip(self.averaged.buffers(), self.predictor.buffers(), strict=True):
            copied.copy_(buffer)

    def _trained_predictor(self) -> nn.Module:
        return self.averaged
