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
    """The decision's true cost, as a finite difference of the value (Gupta and Huang, 2024).

    c·w(ĉ) is the slope of V at ĉ along c. The backward difference (V(ĉ) − V(ĉ − hc)) / h bounds it
    from above and the forward one from below. For rewards the loss is the negative.

    >>> from cilo_torch.oracles import Simplex
    >>> loss = PerturbationGradientLoss(Simplex(2))
    >>> loss(torch.tensor([2.0, 1.0]), torch.tensor([3.0, 5.0]))
    tensor(5.)

    Args:
        oracle: The problem to decide.
        h: The step. A smaller one follows the true cost more closely, with rougher gradients.
        difference: "backward", "central" or "forward".
        reduction: Whether to return the rows' mean, their sum, or each row's loss.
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
        high, low = _OFFSETS[self.difference]
        shifted = [predicted.detach().add(true, alpha=offset * self.h) for offset in (high, low)]
        ahead, behind = problem.minimize(torch.stack(shifted))
        self.diagnostics["oracle_calls"] = 2
        # Subtracting decisions and not values loses no digits where the decisions agree.
        terms = predicted * ((ahead - behind) / self.h) + true * (high * ahead - low * behind)
        return terms.sum(-1) / (high - low)
