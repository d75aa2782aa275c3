"""The SPO+ loss."""

import torch
from torch import Tensor

from cilo_torch.losses._base import RowLoss, non_negative, plain
from cilo_torch.oracles import Problem


class SPOPlusLoss(RowLoss):
    """SPO+, a convex upper bound on regret with nothing to tune (Elmachtoub and Grigas, 2022).

        ℓ = (2ĉ − c)·(w(c) − w(2ĉ − c))

    Here ĉ is a row's predicted costs, c its true costs, and w(c) the best decision for c. Regret is
    the true cost of the predicted decision beyond that of the best one. The subgradient in ĉ is
    2(w(c) − w(2ĉ − c)). Call it as `loss(predicted, true)`, with both of shape `(..., dim)`.

    Args:
        oracle: The optimisation problem, which maps costs to the best decisions.
        reduction: Whether to return the "mean" of the rows' losses, their "sum", or with "none" the
            loss of each row.

    Examples:
        The prediction prefers the second of two options, but the first is cheaper:

        >>> import torch
        >>> from cilo_torch import losses, oracles
        >>> predicted = torch.tensor([[2.0, 1.0]], requires_grad=True)
        >>> loss = losses.SPOPlusLoss(oracles.Simplex(2))(predicted, torch.tensor([[1.0, 2.0]]))
        >>> loss.backward()
        >>> loss.item(), predicted.grad
        (3.0, tensor([[ 2., -2.]]))
    """

    @plain
    def row_losses(self, problem: Problem, predicted: Tensor, true: Tensor) -> Tensor:
        """Compute the SPO+ loss of each row. See `RowLoss.row_losses`."""
        reflected = torch.lerp(true, predicted, 2.0)
        difference = problem.best(true) - problem.minimize(reflected)
        self.diagnostics = {"oracle_calls": 2 - problem.knows_best}
        return non_negative((reflected * difference).sum(-1))
