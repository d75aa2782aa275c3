"""Sets that are open in some direction, such as a diet's or a covering problem's.

A ray is a direction in which one can move for ever inside the set. A row of costs that falls along
no ray has an exact answer. Any other row has none, but losses ask about such rows all the time, so
it gets the best answer within limits that lie far beyond the ordinary ones.
"""

from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from cilo_torch.oracles._solvers.lp.choice import choose_simplex
from cilo_torch.oracles._solvers.lp.polytope import Polytope, Vector
from cilo_torch.oracles._solvers.lp.solver import PLAIN, Solver, Way
from cilo_torch.oracles._solvers.lp.tolerances import ROUNDING

# Limits lie this many times beyond the ordinary answers. Much further, and the few rows that reach
# them would make up all of a gradient.
REACH = 10
_TRIAL_ROWS = 4


class Rays:
    """The rays of a set, cut off at a length of 1.

    Attributes:
        runs: Which of the watched variables change along some ray.
    """

    def __init__(self, polytope: Polytope, watched: NDArray[np.bool_]) -> None:
        length = np.where(watched, 1.0, np.inf)
        cone = Polytope(
            polytope.matrix,
            np.where(np.isfinite(polytope.row_lower), 0.0, -np.inf),
            np.where(np.isfinite(polytope.row_upper), 0.0, np.inf),
            np.where(np.isfinite(polytope.lower), 0.0, -length),
            np.where(np.isfinite(polytope.upper), 0.0, length),
            np.zeros_like(watched),
        )
        self.solver, self.runs = Solver(cone), np.zeros_like(watched)
        # Costs that are all of this sign bring each variable back towards its bound.
        self.inwards = np.isfinite(polytope.lower) * 1.0 - np.isfinite(polytope.upper)
        self.inwards *= watched
        random = np.random.default_rng(0)
        # If any ray changes a variable that is left, a random cost or its negative falls along one.
        while (left := watched & (cone.lower < cone.upper) & ~self.runs).any():
            costs = left * np.where(self.inwards, self.inwards, 1) * random.uniform(1, 2, len(left))
            rays = self.solver.solve(torch.from_numpy(np.stack([costs, -costs]))).numpy()
            if not (found := left & (rays != 0).any(0)).any():
                break
            self.runs |= found
        if self.runs.any():
            self.solver.simplex = choose_simplex(cone, self.inwards, 0 * length.clip(max=1), (1,))

    def falling(self, costs: Tensor, way: Way = PLAIN) -> Tensor:
        """For each row, a ray along which its objective falls, or zeros if there is none."""
        return self.where_falling(costs, self.solver.solve(costs, way.afresh()))

    @staticmethod
    def where_falling(costs: Tensor, rays: Tensor) -> Tensor:
        terms = costs * rays
        return rays * (terms.sum(1, keepdim=True) < -ROUNDING * terms.abs().sum(1, keepdim=True))


class LimitedSolver:
    """Solves each row exactly if it can be, and otherwise within the limits.

    Attributes:
        limits: The largest magnitude of each variable, where it has no bound of its own.
    """

    def __init__(self, polytope: Polytope, rays: Rays, limits: Vector, known: Vector) -> None:
        self.rays, self.limits, self.polytope = rays, limits, polytope
        limited = replace(
            polytope,
            lower=np.where(np.isfinite(polytope.lower), polytope.lower, -limits),
            upper=np.where(np.isfinite(polytope.upper), polytope.upper, limits),
        )
        # A start at a limit would leave a variable that costs nothing there.
        self.limited = Solver(limited, choose_simplex(limited, rays.inwards, known, (1,)))
        self.unlimited = Solver(polytope)

    @property
    def highs_rows(self) -> int:
        return self.limited.highs_rows + self.unlimited.highs_rows

    def works_on(self, costs: Tensor) -> bool:
        return self.limited.works_on(costs)

    def solve(self, costs: Tensor, way: Way = PLAIN) -> Tensor:
        if self.polytope.integer.any():  # Here an answer inside the limits proves nothing.
            decisions, is_exact = torch.empty_like(costs), ~self.rays.falling(costs).any(1)
            decisions[~is_exact] = self.limited.solve(costs[~is_exact])
        else:
            decisions = self.limited.solve(costs, way)
            is_exact = (decisions.abs() >= costs.new_tensor(self.limits)).any(1)
            is_exact[is_exact.clone()] = ~self.rays.falling(costs[is_exact], way).any(1)
        decisions[is_exact] = self.unlimited.solve(costs[is_exact])
        return decisions


def ordinary_answers(polytope: Polytope, rays: Rays, known: Vector) -> Vector:
    """The answers for some random costs that have one."""
    trial = rays.inwards * np.random.default_rng(0).uniform(0.1, 1, (_TRIAL_ROWS, len(known)))
    relaxed = replace(polytope, integer=np.zeros_like(polytope.integer))
    # Costs of these signs cannot fall along a ray.
    return Solver(relaxed).solve(torch.from_numpy(trial + known)).numpy()


def limits_beyond(polytope: Polytope, rays: Rays, answers: Vector) -> Vector:
    """A variable that the answers leave near zero gets the limit of a typical one."""
    sizes = np.abs(answers).max(0)
    used = sizes[rays.runs & (sizes > 0)]
    limits = REACH * np.maximum(sizes, np.median(used) if len(used) else 1.0)
    return np.where(rays.runs, np.where(polytope.integer, np.ceil(limits), limits), np.inf)
