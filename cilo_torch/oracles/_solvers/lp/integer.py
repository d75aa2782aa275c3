"""Integer programs through HiGHS, with each answer checked against the problem's own data."""

from dataclasses import replace

import numpy as np

from cilo_torch.oracles._solvers.lp.cores import best_in_time
from cilo_torch.oracles._solvers.lp.highs import Highs
from cilo_torch.oracles._solvers.lp.polytope import Polytope, Vector
from cilo_torch.oracles._solvers.lp.refinement import Refiner, Unsolved
from cilo_torch.oracles._solvers.lp.tolerances import ROUNDING

# HiGHS's tolerances are absolute, so costs this large let it see differences of 1e-15.
_LARGEST_COST = 1e6
# How much of the objective's terms may be lost in rounding HiGHS's answer to whole numbers.
_MOST_LOSS = 1e-7
# Past this multiple of a row's other coefficients, HiGHS may miss the best answer unnoticed.
_LARGEST_M = 1e8


class BranchAndBound:
    """One thread's solver."""

    def __init__(self, polytope: Polytope) -> None:
        self.polytope, self.balanced = polytope, _balanced(polytope)
        self.highs = Highs(self.balanced)
        whole = polytope.integer
        self.whole_part, self.other_part = polytope.matrix[:, whole], polytope.matrix[:, ~whole]
        self.is_mixed = np.diff(self.other_part.indptr) > 0
        # Where coefficients are whole numbers, times a power of two, nothing was ever rounded.
        fractions = self.whole_part.copy()
        fractions.data = np.ldexp(fractions.data, 44) % 1
        self.leeway = np.where(fractions.sum(1) > 0, 1e-9, ROUNDING)
        self.unsafe_rows = self._unsafe_rows()

    def solve(self, costs: Vector) -> Vector:
        """HiGHS takes 1e-9 for a whole number, which a big-M coefficient makes into a real amount.

        So we round its answer, solve for the other variables again, and require the same objective.
        """
        polytope, whole = self.polytope, self.polytope.integer
        if self.unsafe_rows and costs.any():
            raise Unsolved(False, self.unsafe_rows)
        costs = costs / (np.abs(costs).max() or 1.0) * _LARGEST_COST
        if (found := best_in_time(self.balanced, costs)) is None:
            if (status := self.highs.run_afresh(costs)) != "Optimal":
                raise Unsolved(status == "Infeasible" and not self.unsafe_rows, self.unsafe_rows)
            found = self.highs.solution()[0][: len(costs)]
        point = np.where(whole, found.round(), found).clip(polytope.lower, polytope.upper) + 0.0
        self._require_whole_rows(point[whole])
        if not whole.all():
            try:
                point = Refiner(self._fixed_at(point)).solve(np.where(whole, 0.0, costs))
            except Unsolved as error:
                raise Unsolved(False, np.flatnonzero(self.is_mixed)[error.rows].tolist()) from None
        terms = np.abs(costs) @ np.abs(point) + np.abs(costs[costs != 0]).min(initial=_LARGEST_COST)
        if costs @ (point - found) > _MOST_LOSS * terms:
            raise Unsolved(False, [])
        return point

    def _unsafe_rows(self) -> list[int]:
        """Big-M rows, except those like x ≤ My with x bounded, whose M presolving lowers."""
        polytope, others = self.polytope, abs(self.other_part)
        most = _LARGEST_M * others.sum(1)
        reach = np.maximum(np.abs(polytope.lower), np.abs(polytope.upper))[~polytope.integer]
        ends = np.nan_to_num([polytope.row_lower, polytope.row_upper], posinf=0, neginf=0)
        is_plain = (np.diff(self.whole_part.indptr) == 1) & (
            others @ reach + abs(ends).sum(0) < most
        )
        is_big = self.is_mixed & (abs(self.whole_part).sum(1) > most)
        return np.flatnonzero(is_big & ~is_plain).tolist()

    def _require_whole_rows(self, point: Vector) -> None:
        polytope, sums = self.polytope, self.whole_part @ point
        excess = np.maximum(polytope.row_lower - sums, sums - polytope.row_upper)
        terms = abs(self.whole_part) @ np.abs(point)
        # No leeway may hide a whole step of the variable with the smallest coefficient.
        allowed = np.minimum(self.leeway * terms, 1e-3 * polytope.row_extremes()[0])
        unmet = ~self.is_mixed & (excess > np.maximum(allowed, ROUNDING / 10 * terms))
        if unmet.any():
            raise Unsolved(False, np.flatnonzero(unmet).tolist())

    def _fixed_at(self, point: Vector) -> Polytope:
        polytope, whole = self.polytope, self.polytope.integer
        return replace(
            polytope.with_rows(self.is_mixed),
            lower=np.where(whole, point, polytope.lower),
            upper=np.where(whole, point, polytope.upper),
            integer=np.zeros_like(whole),
        )


def _balanced(polytope: Polytope) -> Polytope:
    """Each row's coefficients lie on both sides of 1, so that HiGHS sees the small ones too."""
    smallest, largest = polytope.row_extremes()
    return polytope.with_rows_divided_by(np.sqrt(largest * np.maximum(smallest, 1e-12 * largest)))
