"""Quadratic programs in the form that conic solvers take, and the check of their answers."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from cilo_torch.oracles._solvers.lp.polytope import Vector

# The share of a constraint's terms, or of the objective's, by which an answer may be off.
_FEASIBILITY, _GAP = 1e-9, 2e-8
_ROUNDING = 1e-13


@dataclass(frozen=True)
class Form:
    """Minimise ½x·Px + q·x, where Ax = b in the first `equalities` constraints, and then Ax ≤ b.

    Each row of a batch has its own q and b, scaled so that x and P are of about unit size.
    """

    P: sparse.csr_array
    A: sparse.csr_array
    equalities: int

    @cached_property
    def _magnitudes(self) -> tuple[sparse.csr_array, ...]:
        return abs(self.P), abs(self.A), self.A.T, abs(self.A).T

    def is_solved(self, q: Vector, b: Vector, x: Vector, z: Vector) -> NDArray[np.bool_]:
        """Whether each x is feasible, and its multipliers z prove that nothing is much better."""
        abs_P, abs_A, transposed, abs_transposed = self._magnitudes
        q, b, x, z = q.T, b.T, x.T, z.T.copy()
        z[self.equalities :] = z[self.equalities :].clip(min=0)
        sizes, slack, slope = np.abs(x), b - self.A @ x, self.P @ x
        excess = -slack
        excess[: self.equalities] = np.abs(slack[: self.equalities])
        # The answer's own size sets the tolerances, since the scaling was only a guess.
        size = sizes.max(0).clip(min=1e-3)
        is_feasible = (excess <= _FEASIBILITY * (abs_A @ sizes + size)).all(0)
        # By convexity, a feasible y beats x by at most z·slack + residual·(x − y).
        curvature = abs_P @ sizes
        rounding = _ROUNDING * (np.abs(q) + curvature + abs_transposed @ np.abs(z))
        residual = (np.abs(slope + q + transposed @ z) - rounding).clip(min=0)
        gap = np.abs(z * slack).sum(0) + residual.max(0) * (size + sizes.sum(0))
        terms = (np.abs(q) * sizes + slope * x).sum(0)
        # Where the best objective is zero, a typical cost sets the scale. A huge one must not.
        typical = np.where(q != 0, np.abs(q), np.inf).min(0).clip(max=size) * size
        noise = _ROUNDING * (size**2 + (sizes * curvature).sum(0))
        return is_feasible & (gap <= _GAP * (terms + 0.01 * typical) + noise)
