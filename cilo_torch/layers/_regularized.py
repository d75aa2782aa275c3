"""The decision with a quadratic penalty, through cvxpylayers."""

import warnings
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cilo_torch._checks import positive_number
from cilo_torch.layers._feasible_set import constraints
from cilo_torch.oracles import Layer, Oracle, Problem

_SOLVER_TOLERANCE, _GAP_TOLERANCE = 1e-9, 1e-6


class Regularized(Layer):
    """The minimiser of c·w + strength/2 × ‖w‖² over the convex hull, with its exact gradient.

    For rewards it maximises c·w − strength/2 × ‖w‖². Under a `cost_map` the penalty is on the
    problem's own variables. A conic solver takes the rows one by one, on the CPU.

    Args:
        oracle: Any problem without whole-number variables or a solver of its own.
        strength: In units of cost for each unit of decision. The gradient is zero at a corner, and
            a larger strength keeps more rows off the corners.
    """

    def __init__(self, oracle: Oracle, strength: float = 1.0) -> None:
        super().__init__(oracle)
        self.strength = positive_number("strength", strength)
        count, naming = oracle._variable_count, oracle._naming
        # The variables that cvxpy adds for a term such as |w| are no part of the decision.
        self._penalized = np.ones(count, bool) if naming is None else naming.covers(count)
        corners = [
            oracle.minimize(torch.tensor(sign * self._penalized[None] * np.linspace(1, 2, count)))
            for sign in (1, -1)
        ]
        self._radius = float(np.abs(torch.cat(corners).numpy()[:, self._penalized]).max()) or 1.0
        self._compiled: tuple[Any, ...] = self._compile()

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_compiled": ()}

    def decide(self, problem: Problem, costs: Tensor) -> Tensor:
        if costs.numel() == 0:
            return costs.clone()
        linear = self.oracle._deciding_costs(
            problem.variable_costs(costs.double()).reshape(-1, len(self._penalized)), {}
        ).cpu()
        # The solver's tolerances are absolute, so it gets an objective and variables of unit size.
        curvature = self.strength * self._radius
        size = linear.detach().abs().amax(-1, keepdim=True).clamp(min=curvature)
        variables = self._radius * self._solve(linear / size, curvature / size)
        return problem.from_variables(variables.to(costs.device)).to(costs).view(costs.shape)

    def _solve(self, linear: Tensor, quadratic: Tensor) -> Tensor:
        self._compiled = self._compiled or self._compile()
        options = {"eps": _SOLVER_TOLERANCE, "n_jobs_forward": torch.get_num_threads()}
        if linear.requires_grad:  # Otherwise the option reaches SCS, which refuses it.
            options["n_jobs_backward"] = torch.get_num_threads()
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Solved/Inaccurate")  # The gap below decides.
            (scaled,) = self._compiled[0](linear, quadratic, solver_args=options)
        self._certify(scaled.detach(), linear.detach(), quadratic)
        return scaled

    def _certify(self, scaled: Tensor, linear: Tensor, quadratic: Tensor) -> None:
        """At the optimum, no corner improves on the objective's tangent. The oracle checks that."""
        slope = linear + quadratic * scaled * torch.from_numpy(self._penalized)
        corners = self.oracle.minimize(slope.nan_to_num()) / self._radius
        gaps = (slope * (scaled - corners)).sum(-1)
        allowed = _GAP_TOLERANCE * (1 + corners.abs().sum(-1))
        for row in (~(gaps.abs() <= allowed)).nonzero()[:1, 0].tolist():
            raise ValueError(
                f"the conic solver's answer for row {row} is not optimal (its relative gap is "
                f"{gaps[row]:.2g}); give the variables similar sizes, or use Perturbed"
            )

    def _compile(self) -> tuple[Any]:
        """In a tuple, where torch does not register it: `half()` would round the problem's data."""
        import cvxpy as cp
        from cvxpylayers.torch import CvxpyLayer

        scaled = cp.Variable(len(self._penalized))
        linear, quadratic = cp.Parameter(scaled.size), cp.Parameter(1, nonneg=True)
        objective = linear @ scaled + quadratic[0] / 2 * cp.sum_squares(scaled[self._penalized])
        problem = cp.Problem(
            cp.Minimize(objective), constraints(self.oracle, self._radius * scaled)
        )
        with torch.inference_mode(False):
            return (CvxpyLayer(problem, [linear, quadratic], [scaled]),)
