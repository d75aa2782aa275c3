"""The perturbation gradient losses."""

from typing import Literal

import torch
from torch import Tensor

from cilo_torch._checks import one_of, positive_number
from cilo_torch.losses._base import Reduction, RowLoss
from cilo_torch.oracles import Oracle, Problem

# Where each difference evaluates V, in steps of h along the true costs.
_OFFSETS = {"backward": (0, -1), "central": (1, -1), "forward": (1, 0)}


class PerturbationGradientLoss(RowLoss):
    """A finite-difference estimate of the decision's true cost (Huang and Gupta, 2024).

    Write ĉ for a row's predicted costs, c for its true costs, w(ĉ) for the best decision for ĉ, and
    V(ĉ) = ĉ·w(ĉ) for the best objective. The true cost c·w(ĉ) has no useful gradient, but it is the
    slope of V at ĉ in the direction c, which these differences approximate:

        backward:  ℓ = (V(ĉ) − V(ĉ − hc)) / h
        central:   ℓ = (V(ĉ + hc) − V(ĉ − hc)) / 2h
        forward:   ℓ = (V(ĉ + hc) − V(ĉ)) / h

    The backward difference is an upper bound on the true cost, and the forward one is a lower
    bound. If the oracle maximises, the loss estimates minus the reward. Call it as
    `loss(predicted, true)`, with both of shape `(..., dim)`.

    Args:
        oracle: The optimisation problem, which maps costs to the best decisions.
        h: The step of the difference. A smaller step follows the true cost more closely, but gives
            rougher gradients.
        difference: Which difference to take: "backward", "central" or "forward".
        reduction: Whether to return the "mean" of the rows' losses, their "sum", or with "none" the
            loss of each row.

    Examples:
        The prediction picks the second option, whose true cost is 5:

        >>> import torch
        >>> from cilo_torch import losses, oracles
        >>> loss = losses.PerturbationGradientLoss(oracles.Simplex(2))
        >>> loss(torch.tensor([[2.0, 1.0]]), torch.tensor([[3.0, 5.0]]))
        tensor(5.)
    """

    def __init__(
        self,
        oracle: Oracle,
        h: float = 0.1,
        difference: Literal["backward", "central", "forward"] = "backward",
        reduction: Reduction = "mean",
    ) -> None:
        super().__init__(oracle, reduction)
        self.h = positive_number("h", h)
        self.difference = one_of("difference", difference, _OFFSETS)

    def row_losses(self, problem: Problem, predicted: Tensor, true: Tensor) -> Tensor:
        """Compute the finite difference for each row. See `RowLoss.row_losses`."""
        high, low = _OFFSETS[self.difference]
        shifted = [predicted.detach().add(true, alpha=offset * self.h) for offset in (high, low)]
        ahead, behind = problem.minimize(torch.stack(shifted))
        self.diagnostics["oracle_calls"] = 2
        # Subtracting decisions and not values loses no digits where the decisions agree.
        terms = predicted * ((ahead - behind) / self.h) + true * (high * ahead - low * behind)
        return terms.sum(-1) / (high - low)
