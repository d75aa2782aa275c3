"""The decision with a quadratic penalty, through cvxpylayers."""

import warnings
from collections.abc import Hashable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cilo_torch._checks import positive_number
from cilo_torch.oracles import Hull, Layer, Oracle, Problem

_SOLVER_TOLERANCE, _GAP_TOLERANCE = 1e-9, 1e-6
_MOST_FORMS = 16


class Regularized(Layer):
    """The best decision under a quadratic penalty, with its exact gradient.

    `layer(costs)` maps costs of shape `(..., dim)` to decisions of the same shape.

        output = the w that minimises c·w + strength/2 × ‖w‖²

    Here c is the costs, and w ranges over the convex hull of the feasible decisions. If the oracle
    maximises, the layer maximises c·w − strength/2 × ‖w‖². If the oracle has a `cost_map`, the
    penalty is on the problem's own variables. A conic solver takes the rows one by one on the CPU,
    through cvxpylayers, so this layer suits small problems.

    Args:
        oracle: The optimisation problem. It needs a convex description, which knapsacks, integer
            programs and oracles around your own solver lack.
        strength: The weight of the penalty, in units of cost for each unit of decision. The
            gradient is zero where the output is a corner of the feasible set, and a larger strength
            keeps more rows off the corners.

    Examples:
        The cheaper option gets most of the weight, but not all:

        >>> import torch
        >>> from cilo_torch import layers, oracles
        >>> layer = layers.Regularized(oracles.Simplex(2), strength=1.0)
        >>> layer(torch.tensor([1.0, 1.5])).round(decimals=2)
        tensor([0.7500, 0.2500])
    """

    def __init__(self, oracle: Oracle, strength: float = 1.0) -> None:
        super().__init__(oracle)
        self.strength = positive_number("strength", strength)
        oracle.bind().hull()  # It refuses an oracle that has none.
        # In a dict, where torch does not register them: `half()` would round the problem's data.
        self._compiled: dict[Hashable, Any] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_compiled": {}}

    def decide(self, problem: Problem, costs: Tensor) -> Tensor:
        """Solve the penalised problem, and check that the answer is optimal. See `Layer.decide`."""
        if costs.numel() == 0:
            return costs.clone()
        hull = problem.hull()
        linear = problem.variable_costs(costs.double()).reshape(-1, len(hull.is_decision))
        linear = hull.deciding(linear.cpu())
        # The solver's tolerances are absolute, so it gets an objective and variables of unit size.
        radius = _radius(problem, hull, len(linear))
        curvature = self.strength * radius
        size = torch.maximum(linear.detach().abs().amax(-1, keepdim=True), curvature)
        linear, quadratic = linear / size, curvature / size
        scaled = self._solve(hull, linear, quadratic, radius)
        slope = linear + quadratic * scaled * torch.from_numpy(hull.is_decision)
        _certify(problem, scaled.detach(), slope.detach(), radius)
        variables = (radius * scaled).to(costs.device)
        return problem.from_variables(variables).to(costs).view(costs.shape)

    def _solve(self, hull: Hull, linear: Tensor, quadratic: Tensor, radius: Tensor) -> Tensor:
        if hull.form not in self._compiled:
            if len(self._compiled) == _MOST_FORMS:
                del self._compiled[next(iter(self._compiled))]
            self._compiled[hull.form] = _compile(hull)
        options = {"eps": _SOLVER_TOLERANCE, "n_jobs_forward": torch.get_num_threads()}
        if linear.requires_grad:  # Otherwise the option reaches SCS, which refuses it.
            options["n_jobs_backward"] = torch.get_num_threads()
        # The costs may hold several samples of each row.
        values = [torch.cat([rows] * (len(linear) // len(rows))) for rows in hull.values]
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Solved/Inaccurate")  # The certificate decides.
            layer = self._compiled[hull.form]
            return layer(linear, quadratic, radius, *values, solver_args=options)[0]


def _radius(problem: Problem, hull: Hull, rows: int) -> Tensor:
    """The largest decision at two opposite corners of each row's set, as (rows, 1)."""
    costs = torch.tensor(hull.is_decision * np.linspace(1, 2, len(hull.is_decision)))
    costs = costs.repeat(rows if problem.varies else 1, 1)
    corners = torch.stack([problem.solve_variables(sign * costs) for sign in (1, -1)])
    radius = corners[..., torch.from_numpy(hull.is_decision)].abs().amax((0, 2)).unsqueeze(1)
    return radius.where(radius > 0, 1.0).expand(rows, 1)


def _certify(problem: Problem, scaled: Tensor, slope: Tensor, radius: Tensor) -> None:
    """At the optimum, no corner improves on the objective's tangent. The oracle checks that."""
    corners = problem.solve_variables(slope.nan_to_num()) / radius
    gaps = (slope * (scaled - corners)).sum(-1)
    allowed = _GAP_TOLERANCE * (1 + corners.abs().sum(-1))
    for row in (~(gaps.abs() <= allowed)).nonzero()[:1, 0].tolist():
        raise ValueError(
            f"the conic solver's answer for row {row} is not optimal (its relative gap is "
            f"{gaps[row]:.2g}); rescale the problem so that its variables have similar sizes, or "
            "use layers.Perturbed"
        )


def _compile(hull: Hull) -> Any:
    import cvxpy as cp
    from cvxpylayers.torch import CvxpyLayer

    scaled = cp.Variable(len(hull.is_decision))
    linear, quadratic, radius = (
        cp.Parameter(scaled.size),
        cp.Parameter(1, nonneg=True),
        cp.Parameter(1),
    )
    own = [cp.Parameter(rows.shape[1:]) for rows in hull.values]
    objective = linear @ scaled + quadratic[0] / 2 * cp.sum_squares(scaled[hull.is_decision])
    problem = cp.Problem(cp.Minimize(objective), hull.constraints(radius[0] * scaled, own))
    if not problem.is_dpp():
        raise ValueError(
            "Regularized needs the cvxpy Parameters listed in given= to enter the problem "
            "affinely, by cvxpy's rules for parametrised programs (DPP); rewrite the problem, or "
            "use layers.Perturbed, which takes any oracle"
        )
    with torch.inference_mode(False):
        # The default solver differs between releases, and our options are this one's.
        return CvxpyLayer(problem, [linear, quadratic, radius, *own], [scaled], solver=cp.DIFFCP)
