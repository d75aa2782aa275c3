"""The SPO+ loss."""

import torch
from torch import Tensor

from cilo_torch.losses._base import RowLoss, non_negative
from cilo_torch.oracles._autograd import eager


class SPOPlusLoss(RowLoss):
    """A convex upper bound on regret (Elmachtoub and Grigas, 2022).

    ℓ = (2ĉ − c)·(w(c) − w(2ĉ − c)), with subgradient 2(w(c) − w(2ĉ − c)).

    >>> from cilo_torch.oracles import Simplex
    >>> SPOPlusLoss(Simplex(2))(torch.tensor([[2.0, 1.0]]), torch.tensor([[1.0, 2.0]]))
    tensor(3.)
    """

    @eager
    def forward(
        self, predicted: Tensor, true: Tensor, true_decisions: Tensor | None = None
    ) -> Tensor:
        """The loss on costs of shape (..., dim). Passing `oracle(true)` saves one solve."""
        oracle = self.oracle
        predicted, true = oracle._lift_pair(predicted, true)
        reflected = torch.lerp(true, predicted, 2.0)
        difference = oracle._best(true, true_decisions) - oracle._minimize(reflected)
        self.diagnostics["oracle_calls"] = 1 + (true_decisions is None)
        return self._reduce(non_negative((reflected * difference).sum(-1)))
