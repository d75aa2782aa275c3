"""What the losses over a pool of decisions share."""

from typing import NamedTuple

import torch
from torch import Tensor

from cilo_torch._checks import require_oracle
from cilo_torch.losses._base import Reduction, RowLoss
from cilo_torch.oracles import Oracle, Pool, PooledProblem, Problem


class Objectives(NamedTuple):
    """Each row's objective for each decision in the pool, (..., count), as a minimisation.

    Attributes:
        of_best: The predicted objective of the row's true decision, (..., 1).
        allowed: Whether the row may have that decision.
    """

    predicted: Tensor
    true: Tensor
    of_best: Tensor
    allowed: Tensor

    def mean(self, values: Tensor, less: int = 0) -> Tensor:
        """The mean over each row's allowed decisions, dividing by their number minus `less`."""
        return values.where(self.allowed, 0).sum(-1) / (self.allowed.sum(-1) - less).clamp(min=1)

    def only_allowed(self, values: Tensor) -> Tensor:
        """The values, with infinity for the decisions that a row is not allowed."""
        return values.where(self.allowed, torch.inf)


class PoolLoss(RowLoss):
    """A loss that compares the decisions in an `oracles.Pool`.

    Each call first adds to the pool the best decisions for the true costs and, for the share of the
    rows that the pool solves, the best decisions for the predicted costs.

    Args:
        oracle: An `oracles.Pool`, which remembers the decisions found so far. Any other oracle is
            wrapped in a pool that solves a tenth of the rows.
        reduction: Whether to return the "mean" of the rows' losses, their "sum", or with "none" the
            loss of each row.
    """

    def __init__(self, oracle: Oracle, reduction: Reduction = "mean") -> None:
        require_oracle(oracle, Oracle)
        super().__init__(oracle if isinstance(oracle, Pool) else Pool(oracle, seed=0), reduction)

    def row_losses(self, problem: Problem, predicted: Tensor, true: Tensor) -> Tensor:
        """Add new decisions to the pool, and compute each row's loss. See `RowLoss.row_losses`."""
        assert isinstance(problem, PooledProblem)
        if not predicted.numel():
            return predicted.sum(-1)
        best = problem.best(true)
        problem.minimize(predicted)
        decisions, allowed = problem.pooled(predicted)
        self.diagnostics["pool_size"] = len(decisions)
        with torch.autocast(predicted.device.type, enabled=False):
            of_best = (predicted * best).sum(-1, keepdim=True)
            objectives = Objectives(predicted @ decisions.T, true @ decisions.T, of_best, allowed)
        return self._compare(objectives)

    def _compare(self, objectives: Objectives) -> Tensor:
        raise NotImplementedError
