"""The predict-then-optimise baselines."""

from torch import Tensor

from cilo_torch.losses._base import RowLoss
from cilo_torch.oracles import Problem


class MSELoss(RowLoss):
    """The mean of (ĉ − c)² over a row's available costs. It takes no account of the decisions."""

    cost_power = 2

    def row_losses(self, problem: Problem, predicted: Tensor, true: Tensor) -> Tensor:
        return _mean_over_items(problem, (predicted - true).square())


class MAELoss(RowLoss):
    """The mean of |ĉ − c| over a row's available costs. It takes no account of the decisions.

    It aims at the median cost, so a rare spike moves it far less than it moves `MSELoss`.
    """

    def row_losses(self, problem: Problem, predicted: Tensor, true: Tensor) -> Tensor:
        return _mean_over_items(problem, (predicted - true).abs())


def _mean_over_items(problem: Problem, errors: Tensor) -> Tensor:
    totals = errors.sum(-1)
    if problem.available is None:
        return totals / problem.oracle.dim
    return totals / problem.available.sum(1).clamp(min=1).to(totals).reshape(totals.shape)
