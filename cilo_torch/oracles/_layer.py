"""What all decision layers share. It lives here since losses take layers too."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from cilo_torch.oracles._autograd import eager
from cilo_torch.oracles._base import Oracle, require_oracle


class Layer(nn.Module):
    """An oracle's decisions with a useful gradient, where the true one is zero or undefined."""

    def __init__(self, oracle: Oracle) -> None:
        super().__init__()
        self.oracle = require_oracle(oracle)

    @eager
    def forward(self, costs: Tensor) -> Tensor:
        """Costs to decisions, (..., dim) -> (..., dim), in the same dtype."""
        return self.oracle._unlift(self._decide(self.oracle._lift(costs)), costs)

    def _decide(self, costs: Tensor) -> Tensor:
        """Lifted costs to lifted decisions."""
        raise NotImplementedError

    def _true_cost(self, costs: Tensor, true: Tensor) -> Tensor:
        """What each row's decision for `costs` really costs."""
        return (true * self._decide(costs)).sum(-1)


class WithGradient(torch.autograd.Function):
    """A result whose backward pass is `rule(gradient, costs, *saved)`."""

    generate_vmap_rule = True

    @staticmethod
    def forward(
        result: Tensor, rule: Callable[..., Tensor], costs: Tensor, *saved: Tensor
    ) -> Tensor:
        return result.clone()

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        ctx.rule = inputs[1]
        ctx.save_for_backward(*inputs[2:])

    @staticmethod
    @eager
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        costs, *saved = ctx.saved_tensors
        # A gradient scaler looks for NaN, to skip a step that overflowed. No solver may see it.
        poison = 0 * gradient.detach().sum(-1, keepdim=True)
        finite = gradient.nan_to_num(0.0, 0.0, 0.0)
        return None, None, ctx.rule(finite, costs, *saved) + poison, *[None] * len(saved)
