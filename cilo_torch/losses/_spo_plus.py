"""The SPO+ loss."""

import torch
from torch import Tensor

from cilo_torch.losses._base import RowLoss, non_negative
from cilo_torch.oracles import Problem


class SPOPlusLoss(RowLoss):
    """A convex upper bound on regret (Elmachtoub and Grigas, 2022).

    ℓ = (2ĉ − c)·(w(c) − w(2ĉ − c)), with subgradient 2(w(c) − w(2ĉ − c)).

    >>> from cilo_torch.oracles import Simplex
    >>> SPOPlusLoss(Simplex(2))(torch.tensor([[2.0, 1.0]]), torch.tensor([[1.0, 2.0]]))
    tensor(3.)
    """

    def row_losses(self, problem: Problem, predicted: Tensor, true: Tensor) -> Tensor:
        reflected = torch.lerp(true, predicted, 2.0)
        difference = problem.best(true) - problem.minimize(reflected)
        self.diagnostics["oracle_calls"] = 2 - problem.knows_best
        return non_negative((reflected * difference).sum(-1))
