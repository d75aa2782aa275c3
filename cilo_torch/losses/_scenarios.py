"""Losses on the scenarios of a `Plan`."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from cilo_torch._checks import positive_number
from cilo_torch.losses._base import Loss, Reduction, RowLoss
from cilo_torch.losses._spo_plus import SPOPlusLoss
from cilo_torch.oracles import GivenValues, Oracle, Plan, Problem


class PinballLoss(RowLoss):
    """A loss for accuracy, which makes an item's S scenarios its evenly spaced quantiles.

        ℓ = mean of τ (d − q)₊ + (1 − τ)(q − d)₊

    Here d is an item's true value, and q is its k-th lowest scenario, counting from 0, whose level
    is τ = (k + ½)/S. Items are weighted by `Plan.stakes`. Call it as `loss(scenarios, true)`, with
    shapes `(..., items, S)` and `(..., items)`.

    Args:
        oracle: The plan.
        reduction: Whether to return the "mean" of the rows' losses, their "sum", or with "none" the
            loss of each row.

    Examples:
        >>> import torch
        >>> from cilo_torch import losses, oracles
        >>> loss = losses.PinballLoss(oracles.Newsvendor(short=3, over=1))
        >>> loss(torch.tensor([[[10.0, 20.0]]]), torch.tensor([[12.0]]))
        tensor(1.2500)
    """

    oracle: Plan
    _is_for_plans = True

    def row_losses(self, problem: Problem, predicted: Tensor, true: Tensor) -> Tensor:
        """Compute the loss of each row. See `RowLoss.row_losses`."""
        count = predicted.shape[-1]
        levels = (torch.arange(count).to(predicted) + 0.5) / count
        errors = true.unsqueeze(-1) - predicted.sort(-1).values
        losses = (levels * errors.relu() + (1 - levels) * (-errors).relu()).mean(-1)
        return (losses * self.oracle.stakes(problem, true)).mean(-1)


class RealisedLoss(RowLoss):
    """What the plan's decision for the scenarios really costs, or loses, for each item.

    A `Newsvendor` has exact gradients. For any other plan, the gradient is estimated by moving each
    item's scenarios up or down at random, and then the other way, which takes two solves. Call it
    as `loss(scenarios, true)`, with shapes `(..., items, S)` and `(..., items)`.

    Args:
        oracle: The plan.
        step: The size of that move, as a share of the standard deviation of the item's scenarios.
        reduction: Whether to return the "mean" of the rows' losses, their "sum", or with "none" the
            loss of each row.

    Examples:
        It orders 20, of which 8 are left over:

        >>> import torch
        >>> from cilo_torch import losses, oracles
        >>> loss = losses.RealisedLoss(oracles.Newsvendor(short=3, over=1))
        >>> loss(torch.tensor([[[10.0, 20.0]]]), torch.tensor([[12.0]])).item()
        8.0
    """

    oracle: Plan
    _is_for_plans = True

    def __init__(self, oracle: Oracle, step: float = 0.2, reduction: Reduction = "mean") -> None:
        super().__init__(oracle, reduction)
        self.step = positive_number("step", step)

    def row_losses(self, problem: Problem, predicted: Tensor, true: Tensor) -> Tensor:
        """Compute the loss of each row. See `RowLoss.row_losses`."""

        def cost(scenarios: Tensor) -> Tensor:
            paid = problem.sign * problem.realised(problem.variables(scenarios.double()), true)
            return paid.to(predicted.dtype) / self.oracle.dim

        if self.oracle.is_differentiable:
            return cost(predicted)
        scenarios = predicted.detach()
        sizes = self.step * scenarios.std(-1, correction=0, keepdim=True)
        move = sizes * torch.randn_like(sizes).sign()
        # Where no scenario is negative, such as of demand, a negative one may be infeasible.
        floor = scenarios.amin(-1, keepdim=True).clamp(max=0)
        up, down = (cost((scenarios + sign * move).maximum(floor)) for sign in (1, -1))
        slopes = ((up - down)[..., None, None] / (2 * move)).where(move != 0, 0)
        return (up + down) / 2 + (slopes * (predicted - scenarios)).mean(-1).sum(-1)


class LinearisedLoss(Loss):
    """A loss on costs, such as SPO+ or CILO, for a plan that is linear in its unknowns.

    A `Newsvendor` is such a plan. Each item's order is cut into segments, and the cost of a segment
    is linear in the share of it that demand reaches. The scenarios predict that share. Call it as
    `loss(scenarios, true)`, with shapes `(rows, items, S)` and `(rows, items)`.

    Args:
        oracle: The plan.
        kind: The class of the loss on the segments' costs.
        **settings: The arguments of that class after its oracle.

    Examples:
        >>> import torch
        >>> from cilo_torch import losses, oracles
        >>> loss = losses.LinearisedLoss(oracles.Newsvendor(short=3, over=1), losses.SPOPlusLoss)
        >>> loss(torch.tensor([[[10.0, 20.0]]]), torch.tensor([[12.0]])).item() > 0
        True
    """

    oracle: Plan
    _is_for_plans = True

    def __init__(
        self, oracle: Oracle, kind: Callable[..., Loss] = SPOPlusLoss, **settings: Any
    ) -> None:
        super().__init__(oracle)
        example = torch.ones(1, self.oracle.dim, 2)
        costs: dict[str, Tensor] = {
            name: example[:, :, 0] for name in ("short", "over") if name in oracle.accepts
        }
        linear = self.oracle.linearised(example, example[..., 0], oracle.bind(costs))
        self.loss = kind(linear.problem.oracle, **settings)
        self.cost_power = self.loss.cost_power

    def forward(
        self,
        predicted: Tensor,
        true: Tensor,
        true_decisions: Tensor | None = None,
        *,
        given: GivenValues = None,
    ) -> Tensor:
        """Compute the loss, which is one scalar for the batch. `true_decisions` is not used."""
        problem, scenarios, true = self._lifted(predicted, true, None, given)
        linear = self.oracle.linearised(scenarios, true.to(scenarios), problem)
        value = self.loss(linear.predicted, linear.true, given=linear.problem)
        self.diagnostics = self.loss.diagnostics
        return value
