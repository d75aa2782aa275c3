"""s-CILO and log-CILO: the CILO loss through its Moreau smoothing, in parameter space."""

from torch import Tensor

from cilo_torch.losses._descent import (
    Solved,
    keeping_spread,
    log_cilo,
)
from cilo_torch.losses._proximal import ProximalLoss


class SmoothedCILOLoss(ProximalLoss):
    """s-CILO (Bennouna et al., 2025): r(λ) = M¹(λ) − M²(λ), with gradient (θ²(λ) − θ¹(λ)) / μ.

    CILO is g¹ − g², and θʲ(λ) minimises gʲ(θ) + ‖θ − λ‖²/2μ, with minimum Mʲ(λ). The prox is exact
    for a predictor that is affine in its parameters. Any other is linearised at λ, and
    `diagnostics["residual"]` is the relative error of that at θ¹.

    >>> import torch
    >>> from torch import nn
    >>> from cilo_torch.oracles import Box
    >>> model = nn.Linear(1, 1, bias=False)
    >>> _ = nn.init.constant_(model.weight, -3.0)
    >>> loss = SmoothedCILOLoss(Box(-1, 1), beta=-1, smoothing=1)
    >>> loss.proximal_points(model, torch.ones(1, 1), torch.ones(1, 1))
    (tensor([-2.]), tensor([-4.]))
    """

    def _value_and_gradient(self, solved: Solved) -> tuple[float, Tensor]:
        return solved.value, (solved.second.move - solved.first.move) / self._smoothing

    def _linear_descent(self, solved: Solved, point: Tensor, early: bool) -> tuple[float, Tensor]:
        return solved.value, log_cilo(solved, point)[1] if early else keeping_spread(solved)


class LogCILOLoss(ProximalLoss):
    """log-CILO (Bennouna et al., 2025): f(λ) = log‖θ²‖ − log‖θ¹‖, for linear predictors.

    Its gradient θ²/‖θ²‖² − θ¹/‖θ¹‖² pushes θ¹ away from zero, where f is undefined.
    """

    cost_power = 0

    def _check_predictor(self, is_linear: bool) -> None:
        if self.oracle.bind().width > self.oracle.dim:
            raise ValueError("LogCILOLoss is not defined with known costs; use SmoothedCILOLoss")
        if not is_linear:
            raise ValueError(
                "LogCILOLoss needs a predictor that is linear in its parameters, with no offset or "
                "frozen part; use SmoothedCILOLoss for an affine or non-linear one"
            )

    def _value_and_gradient(self, solved: Solved) -> tuple[float, Tensor]:
        linear = solved.prox.linear
        solved.prox.refuse_collapse(solved.first)
        point = linear.point - self._tying_part(linear) if self._automatic else linear.point
        return log_cilo(solved, point)
