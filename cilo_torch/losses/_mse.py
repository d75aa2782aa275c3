"""The predict-then-optimise baselines."""

from torch import Tensor

from cilo_torch.losses._base import RowLoss, plain
from cilo_torch.oracles import Problem


class MSELoss(RowLoss):
    """The mean squared error of the costs, a baseline that takes no account of the decisions.

        ℓ = mean of (ĉ − c)² over a row's items

    Here ĉ is an item's predicted cost and c its true cost. Items that `given` marks as unavailable
    are left out. Call it as `loss(predicted, true)`, with both of shape `(..., dim)`.

    Args:
        oracle: The optimisation problem, which maps costs to the best decisions.
        reduction: Whether to return the "mean" of the rows' losses, their "sum", or with "none" the
            loss of each row.

    Examples:
        >>> import torch
        >>> from cilo_torch import losses, oracles
        >>> loss = losses.MSELoss(oracles.Simplex(2))
        >>> loss(torch.tensor([[4.0, 1.0]]), torch.tensor([[1.0, 2.0]]))
        tensor(5.)
    """

    cost_power = 2

    @plain
    def row_losses(self, problem: Problem, predicted: Tensor, true: Tensor) -> Tensor:
        """Compute the mean squared error of each row. See `RowLoss.row_losses`."""
        return _mean_over_items(problem, (predicted - true).square())


class MAELoss(RowLoss):
    """The mean absolute error of the costs, a baseline that takes no account of the decisions.

        ℓ = mean of |ĉ − c| over a row's items

    Here ĉ is an item's predicted cost and c its true cost. The loss aims at the median cost, so a
    rare spike moves the model far less than under `MSELoss`. Items that `given` marks as
    unavailable are left out. Call it as `loss(predicted, true)`, with both of shape `(..., dim)`.

    Args:
        oracle: The optimisation problem, which maps costs to the best decisions.
        reduction: Whether to return the "mean" of the rows' losses, their "sum", or with "none" the
            loss of each row.

    Examples:
        >>> import torch
        >>> from cilo_torch import losses, oracles
        >>> loss = losses.MAELoss(oracles.Simplex(2))
        >>> loss(torch.tensor([[4.0, 1.0]]), torch.tensor([[1.0, 2.0]]))
        tensor(2.)
    """

    @plain
    def row_losses(self, problem: Problem, predicted: Tensor, true: Tensor) -> Tensor:
        """Compute the mean absolute error of each row. See `RowLoss.row_losses`."""
        return _mean_over_items(problem, (predicted - true).abs())


def _mean_over_items(problem: Problem, errors: Tensor) -> Tensor:
    totals = errors.sum(-1)
    if problem.available is None:
        return totals / problem.oracle.dim
    return totals / problem.available.sum(1).clamp(min=1).to(totals).reshape(totals.shape)
