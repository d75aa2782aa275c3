"""The predict-then-optimise baseline."""

from torch import Tensor

from cilo_torch.losses._base import RowLoss
from cilo_torch.oracles import Problem


class MSELoss(RowLoss):
    """The mean of (ĉ − c)² over a row's available costs. It takes no account of the decisions."""

    cost_power = 2

    def row_losses(self, problem: Problem, predicted: Tensor, true: Tensor) -> Tensor:
        squares = (predicted - true).square().sum(-1)
        if problem.available is None:
            return squares / self.oracle.dim
        return squares / problem.available.sum(1).clamp(min=1).to(squares).reshape(squares.shape)
