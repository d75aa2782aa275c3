"""Linear programs through HiGHS, with each answer certified and, where it fails, refined.

To refine, we move the origin to the answer, magnify what is still wrong until HiGHS can see it,
and solve for a correction (Gleixner, Steffy and Wolter, 2016).
"""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from cilo_torch.oracles._solvers.lp.certificate import certify_answer
from cilo_torch.oracles._solvers.lp.highs import Highs
from cilo_torch.oracles._solvers.lp.polytope import Polytope, Vector
from cilo_torch.oracles._solvers.lp.tableau import Compressed
from cilo_torch.oracles._solvers.lp.tolerances import FEASIBILITY, OPTIMALITY, OWN_COST, ROUNDING

_MOST_ROUNDS, _BLIND_TRIES = 40, 2
# A smaller problem comes here too seldom to be worth loading the compiled certificate.
_FEWEST_FOR_KERNEL = 500
# Data is rounded, so constraints that should agree may not quite. These shares of their terms are
# granted in turn, each only when no correction exists without it.
_LEEWAYS = (0.0, 1e-15, 1e-13, 1e-11, 1e-9)
# In a magnified problem: what is noise, the largest cost, and the furthest bound that matters.
_NOISE, _LARGEST_COST, _FURTHEST = 1e-12, 1e6, 1e12

Precise = NDArray[np.longdouble]


class Unsolved(Exception):
    """No certified answer was found. `rows` are the constraints that were left unmet."""

    def __init__(self, is_infeasible: bool, rows: list[int]) -> None:
        self.is_infeasible, self.rows = is_infeasible, rows


class Refiner:
    """One thread's solver. It works on the variables w followed by the rows' values Aw."""

    def __init__(self, polytope: Polytope) -> None:
        self.polytope, self.highs = polytope, Highs(polytope)
        self.count = len(polytope.lower)
        self.lower, self.upper = polytope.line_bounds()
        self._is_large = self.count >= _FEWEST_FOR_KERNEL

    def solve(self, costs: Vector) -> Vector:
        costs = np.ldexp(costs, 1 - np.frexp(np.abs(costs).max())[1])
        status, latest = self.highs.run_in_turn(costs), None
        if status == "Optimal" and self._is_large:
            values, duals = self.highs.variables_and_duals()
            if certify_answer(*self._for_kernel, costs, values, duals, _NOISE):
                return values + 0.0
        reduced = np.append(costs, np.zeros(len(self.lower) - self.count)).astype(np.longdouble)
        if status == "Optimal":
            latest, (values, duals) = self.highs, self.highs.solution()
            values, reduced = self._tidied(values, _NOISE), self._priced(reduced, duals)
        else:
            values = np.zeros(len(self.lower)).clip(self.lower, self.upper)

        failures, cost_zoom, statuses = 0, 1.0, {status}
        for _ in range(_MOST_ROUNDS):
            leeway = _LEEWAYS[failures] * self._terms(values, self.lower < self.upper)
            residuals = self._residuals(values, reduced, leeway)
            gains, slopes = self._gains(values, reduced, costs)
            if not residuals.any() and not gains.any():
                return values[: self.count] + 0.0
            if gains.any() or latest is None:  # The answer may have to move far.
                cost_zoom = 1 / (gains.max() or 1)
                zoom = 1e-3**failures / max(np.abs(residuals).max(initial=0), 1)
            else:
                zoom = 1 / np.abs(residuals).max()
            highs = Highs(self._magnified(values, residuals, leeway, zoom))
            slopes = (cost_zoom * slopes).clip(-_LARGEST_COST, _LARGEST_COST)
            statuses.add(status := self._correct(highs, slopes, latest))
            if status == "Optimal":
                latest, (step, duals) = highs, highs.solution()
                noise = _NOISE / zoom + 4 * np.spacing(np.abs(values))
                values = self._tidied(values + step[: len(values)] / zoom, noise)
                reduced = self._priced(reduced, duals / cost_zoom)
            elif (failures := failures + 1) == (len(_LEEWAYS) if latest else _BLIND_TRIES):
                break
        raise Unsolved("Infeasible" in statuses, np.flatnonzero(residuals).tolist())

    def _correct(self, highs: Highs, costs: Vector, earlier: Highs | None) -> str:
        if earlier is not None:
            highs.start_at(earlier.basis())
            if highs.run(costs, hot=True) == "Optimal":
                return "Optimal"
        return highs.run_afresh(costs)

    def _tidied(self, values: Vector, noise: Any) -> Vector:
        """Noise around zero or a bound would be all that some constraint's terms consist of."""
        values = np.where(np.abs(values) <= noise, 0.0, values)
        bounds = np.where(values - self.lower <= self.upper - values, self.lower, self.upper)
        return np.where(np.abs(values - bounds) <= noise, bounds, values).clip(
            self.lower, self.upper
        )

    def _priced(self, reduced: Precise, duals: Vector) -> Precise:
        return reduced - np.concatenate([self.transposed @ duals, -duals])

    def _terms(self, values: Vector, counted: NDArray[np.bool_]) -> Vector:
        return self.sizes @ np.abs(values * counted)[: self.count]

    def _residuals(self, values: Vector, reduced: Precise, leeway: Vector) -> Vector:
        """How far each row is from where it should be, or 0 if that is allowed."""
        count, is_inside = self.count, (self.lower < values) & (values < self.upper)
        sums = self.matrix @ values[:count]
        # Only a row with a price has to stay at its bound.
        is_loose = is_inside[count:] | (reduced[count:] == 0)
        values[count:][is_loose] = sums.clip(self.lower[count:], self.upper[count:])[is_loose]
        residuals = (values[count:] - sums).astype(float)
        shares = np.where(is_inside, FEASIBILITY, ROUNDING)
        allowed = self.sizes @ np.abs(shares * values)[:count] + 2 * leeway
        return np.where(np.abs(residuals) > allowed, residuals, 0.0)

    def _gains(self, values: Vector, reduced: Precise, costs: Vector) -> tuple[Vector, Vector]:
        """What moving each variable would gain, and the reduced costs less what is allowed."""
        count, slopes, sizes = self.count, reduced.astype(float), np.abs(costs)
        terms = 1 + sizes + self.transposed_sizes @ np.abs(slopes[count:])
        own = sizes + sizes.min(where=sizes > 0, initial=1)
        allowed = np.minimum(OPTIMALITY * terms, OWN_COST * own)
        is_wrong = np.where(slopes > 0, values > self.lower, values < self.upper)
        # As in the batched certificate, a row's price counts only with the sign of its bound.
        stray = np.where(is_wrong[count:], slopes[count:], 0.0)
        gains = np.abs(slopes) * is_wrong
        is_failing = gains[:count] + self.transposed_sizes @ np.abs(stray) > allowed
        gains *= np.concatenate([is_failing, self.sizes @ is_failing > 0])
        return gains, np.where(is_wrong & (gains == 0), 0.0, slopes)

    def _magnified(
        self, values: Vector, residuals: Vector, leeway: Vector, zoom: float
    ) -> Polytope:
        lower, upper = zoom * (self.lower - values), zoom * (self.upper - values)
        if zoom > 1:
            lower[lower < -_FURTHEST], upper[upper > _FURTHEST] = -np.inf, np.inf
        # A row whose small error is allowed may keep it, or give it up so that another row holds.
        errors = (values[self.count :] - self.matrix @ values[: self.count]).astype(float)
        return replace(
            self._with_row_variables,
            lower=lower,
            upper=upper,
            row_lower=zoom * (np.minimum(residuals, errors) - leeway),
            row_upper=zoom * (np.maximum(residuals, errors) + leeway),
        )

    @cached_property
    def matrix(self) -> sparse.csr_array:
        return self.polytope.matrix.astype(np.longdouble)

    @cached_property
    def sizes(self) -> sparse.csr_array:
        return abs(self.polytope.matrix)

    @cached_property
    def transposed(self) -> sparse.csc_array:
        return self.matrix.T

    @cached_property
    def transposed_sizes(self) -> sparse.csc_array:
        return self.sizes.T

    @cached_property
    def _for_kernel(self) -> tuple[Compressed, Compressed, Vector, Vector]:
        identity = sparse.eye_array(len(self.lower) - self.count)
        return Compressed.of(self.polytope.matrix), Compressed.of(identity), self.lower, self.upper

    @cached_property
    def _with_row_variables(self) -> Polytope:
        matrix, zeros = self.polytope.matrix, np.zeros(len(self.lower) - self.count)
        matrix = sparse.hstack([matrix, -sparse.eye_array(len(zeros))], format="csr")
        return Polytope(
            matrix, zeros, zeros, self.lower, self.upper, np.zeros_like(self.lower, bool)
        )
