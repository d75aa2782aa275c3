"""s-CILO and log-CILO: the CILO loss through its Moreau smoothing, in parameter space."""

from torch import Tensor

from cilo_torch.losses._descent import (
    Solved,
    keeping_spread,
    log_cilo,
)
from cilo_torch.losses._proximal import ProximalLoss


class SmoothedCILOLoss(ProximalLoss):
    """s-CILO, a smooth version of CILO in the predictor's parameters (Bennouna et al., 2025).

    `CILOLoss` measures the predicted cost that must be given up to reach a mean true cost of β. It
    is a difference g¹(θ) − g²(θ) of two functions of the parameters θ, and this loss smooths each
    of them:

        r(λ) = M¹(λ) − M²(λ),  with Mʲ(λ) = min over θ of gʲ(θ) + ‖θ − λ‖² / 2μ

    Here λ is the parameters that the predictor holds. The minimisers θ¹(λ) and θ²(λ) are the
    *proximal points*, and the gradient is (θ²(λ) − θ¹(λ)) / μ. They are exact for a predictor that
    is affine in its parameters. Any other is linearised at λ, and `diagnostics["residual"]` is the
    relative error of the linearised predictions at θ¹.

    Call it as `loss(predictor, features, true)`, with true costs of shape `(rows, dim)`. The model
    to decide with is θ¹(λ) and not λ; `ProximalLoss` explains how to start and finish training.
    Give exactly one of `beta` and `slack`.

    Args:
        oracle: The optimisation problem, which maps costs to the best decisions.
        beta: β itself, which is a ceiling on the mean true cost, or a floor on the mean reward if
            the oracle maximises. A β that no decisions reach on a batch is an error.
        slack: Sets β, for each batch, to the mean cost of its best decisions plus this amount, in
            units of cost.
        smoothing: μ, the strength of the smoothing. A number gives the loss exactly as in the
            paper. "auto" chooses μ from the data in `start_from`, or else at the first call, and
            ignores any part of the parameters that changes no decision.
        tol: The accuracy of each proximal point θ, which is within `tol` × ‖θ − λ‖ of the exact
            one.
        max_steps: The most Frank-Wolfe steps to spend on one proximal point. Stopping there, short
            of `tol`, gives a `ProjectionWarning`.

    Examples:
        The model predicts a cost of −3 where the true cost is 1, and the gradient raises it:

        >>> import torch
        >>> from cilo_torch import losses, oracles
        >>> model = torch.nn.Linear(1, 1, bias=False)
        >>> _ = torch.nn.init.constant_(model.weight, -3.0)
        >>> features, true = torch.ones(1, 1), torch.ones(1, 1)
        >>> loss = losses.SmoothedCILOLoss(oracles.Box(-1, 1), beta=-1, smoothing=1)
        >>> loss.proximal_points(model, features, true)
        (tensor([-2.]), tensor([-4.]))
        >>> loss(model, features, true).backward()
        >>> model.weight.grad
        tensor([[-2.]])
    """

    def _value_and_gradient(self, solved: Solved) -> tuple[float, Tensor]:
        return solved.value, (solved.second.move - solved.first.move) / self._smoothing

    def _linear_descent(self, solved: Solved, point: Tensor, early: bool) -> tuple[float, Tensor]:
        return solved.value, log_cilo(solved, point)[1] if early else keeping_spread(solved)


class LogCILOLoss(ProximalLoss):
    """log-CILO, a version of s-CILO that does not reward shrinking (Bennouna et al., 2025).

        f(λ) = log‖θ²‖ − log‖θ¹‖

    Here λ is the parameters that the predictor holds, and θ¹ and θ² are their *proximal points*, as
    `ProximalLoss` defines them. The two coincide, and the loss is zero, when the decisions of θ¹
    reach a mean true cost of β. The gradient θ²/‖θ²‖² − θ¹/‖θ¹‖² pushes θ¹ away from zero, where f
    is undefined.

    The predictor must be linear in its parameters. A bias is fine, but a frozen or constant part is
    not, and nor is an oracle whose objective has a known part that is not predicted. Call it as
    `loss(predictor, features, true)`, with true costs of shape `(rows, dim)`. Give exactly one of
    `beta` and `slack`.

    Args:
        oracle: The optimisation problem, which maps costs to the best decisions.
        beta: β itself, which is a ceiling on the mean true cost, or a floor on the mean reward if
            the oracle maximises. A β that no decisions reach on a batch is an error.
        slack: Sets β, for each batch, to the mean cost of its best decisions plus this amount, in
            units of cost.
        smoothing: μ, the strength of the smoothing. A number gives the loss exactly as in the
            paper. "auto" chooses μ from the data in `start_from`, or else at the first call, and
            ignores any part of the parameters that changes no decision.
        tol: The accuracy of each proximal point θ, which is within `tol` × ‖θ − λ‖ of the exact
            one.
        max_steps: The most Frank-Wolfe steps to spend on one proximal point. Stopping there, short
            of `tol`, gives a `ProjectionWarning`.

    Examples:
        The proximal points are −2 and −4, so the loss is log 2:

        >>> import torch
        >>> from cilo_torch import losses, oracles
        >>> model = torch.nn.Linear(1, 1, bias=False)
        >>> _ = torch.nn.init.constant_(model.weight, -3.0)
        >>> loss = losses.LogCILOLoss(oracles.Box(-1, 1), beta=-1, smoothing=1)
        >>> round(loss(model, torch.ones(1, 1), torch.ones(1, 1)).item(), 2)
        0.69
    """

    cost_power = 0

    def _check_predictor(self, is_linear: bool) -> None:
        if self.oracle.bind().width > self.oracle.dim:
            raise ValueError(
                "LogCILOLoss is not defined for an oracle with known costs (a part of the "
                "objective that is not predicted); use SmoothedCILOLoss"
            )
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
