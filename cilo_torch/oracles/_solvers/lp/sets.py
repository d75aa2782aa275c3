"""Rows of costs that each have bounds of their own, checked and made ready once."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from cilo_torch._kernel import Indices
from cilo_torch.oracles._solvers.lp.ends import Ends
from cilo_torch.oracles._solvers.lp.polytope import Vector
from cilo_torch.oracles._solvers.lp.refinement import Unsolved
from cilo_torch.oracles._solvers.lp.repair import Starts
from cilo_torch.oracles._solvers.lp.solver import Solver, Way, feasible_point
from cilo_torch.oracles._solvers.lp.unbounded import REACH, Rays

# Repaired tableaus are kept while they hold at most this many numbers, 256 MB.
_MOST_KEPT = 2**25


class Repaired:
    """A solver with each row's bounds and its feasible start.

    Where all starts would not fit in memory, it keeps those of the latest rows, since a loss asks
    about the same rows many times in a step.
    """

    def __init__(self, solver: Solver, ends: Ends) -> None:
        self.solver, self.ends = solver, ends
        size = 1 if solver.simplex is None else solver.simplex.start.slopes.size
        self._chunk = max(_MOST_KEPT // max(size, 1), 1)
        self._whole: Starts | None = None
        self._latest: tuple[Indices, Starts] | None = None

    def vertices(self) -> Vector:
        """A feasible point for each row, or NaN where the repair finds none."""
        rows, simplex = len(self.ends.lower), self.solver.simplex
        points = np.full((rows, len(self.solver.polytope.lower)), np.nan)
        if simplex is not None:
            for first in range(0, rows, self._chunk):
                part = slice(first, first + self._chunk)
                starts, points[part] = simplex.repair(self.ends[part])
                self._whole = starts if rows <= self._chunk else None
        return points

    def solve(self, costs: Tensor, rows: Indices, way: Way, within: Ends) -> Tensor:
        """`within` are the bounds to solve in, which hold each row's start."""
        if self.solver.simplex is None or self._whole is not None or not len(rows):
            starts = self._whole and self._whole.of_rows(rows)
            return self.solver.solve(costs, way, within[rows], starts)
        decisions = torch.empty_like(costs)
        distinct, places = np.unique(rows, return_inverse=True)
        for first in range(0, len(distinct), self._chunk):
            own = np.flatnonzero((first <= places) & (places < first + self._chunk))
            starts = self._starts_of(distinct[first : first + self._chunk])
            starts = starts.of_rows(places[own] - first)
            decisions[own] = self.solver.solve(costs[own], way.afresh(), within[rows[own]], starts)
        return decisions

    def _starts_of(self, rows: Indices) -> Starts:
        assert self.solver.simplex is not None
        latest = self._latest
        if latest is None or not np.isin(rows, latest[0]).all():
            latest = self._latest = rows, self.solver.simplex.repair(self.ends[rows])[0]
        return latest[1].of_rows(np.searchsorted(latest[0], rows))


class Open(NamedTuple):
    """What rows need besides if the shared set is unbounded.

    Attributes:
        cones: Each row's rays. A finite bound of its own closes some of the shared ones.
        runs: (rows, variables), whether a variable may still be unbounded.
        limits: (rows, variables), infinite where a variable needs none.
    """

    cones: Repaired
    runs: NDArray[np.bool_]
    limits: Vector
    limited: Ends
    unlimited: Solver


@dataclass
class Sets:
    """The counterpart of `Solver` and `LimitedSolver` for rows with their own bounds.

    Attributes:
        movable: The variables that are not fixed in every row.
    """

    repaired: Repaired
    movable: NDArray[np.bool_]
    open: Open | None = None

    @property
    def highs_rows(self) -> int:
        others = 0 if self.open is None else self.open.unlimited.highs_rows
        return self.repaired.solver.highs_rows + others

    def feasible_points(self) -> tuple[Vector, dict[int, list[int] | None]]:
        """A point for each row, and the infeasible rows with the constraints that conflict."""
        ends, points = self.repaired.ends, self.repaired.vertices()
        is_crossed = ends.crossed()
        conflicts: dict[int, list[int] | None] = {}
        for row in np.flatnonzero(np.isnan(points[:, 0]) | is_crossed.any(1)).tolist():
            try:
                own = ends.set_of(row, self.repaired.solver.polytope)
                point = None if is_crossed[row].any() else feasible_point(own)
            except Unsolved as error:
                if not error.is_infeasible:
                    raise
                conflicts[row] = error.rows
                continue
            if point is None:
                conflicts[row] = None
            else:
                points[row] = point
        return points, conflicts

    def limit(self, rays: Rays, limits: Vector, points: Vector) -> None:
        """Each row gets the shared limits, or wider ones if its own point comes near them."""
        ends, polytope, cone = self.repaired.ends, self.repaired.solver.polytope, rays.solver
        own = ends.variables_of(polytope)
        runs = rays.runs & (np.isinf(own.lower) | np.isinf(own.upper))
        if not runs.any():
            return
        sizes = np.abs(np.nan_to_num([points, own.lower, own.upper], posinf=0, neginf=0)).max(0)
        wide = np.maximum(limits, np.where(polytope.integer, np.ceil(REACH * sizes), REACH * sizes))
        limits = np.where(runs, wide, np.inf)
        reach = np.pad(limits, ((0, 0), (0, len(polytope.row_lower))), constant_values=np.inf)
        limited = replace(
            ends,
            lower=np.where(np.isinf(ends.lower), -reach[:, ends.lines], ends.lower),
            upper=np.where(np.isinf(ends.upper), reach[:, ends.lines], ends.upper),
        )
        low, high = (
            np.where(np.isinf(bounds), shared[ends.lines], 0.0)
            for bounds, shared in zip(
                (ends.lower, ends.upper), cone.polytope.line_bounds(), strict=True
            )
        )
        cones = Repaired(cone, Ends(ends.lines, low, high))
        cones.vertices()
        self.open = Open(cones, runs, limits, limited, Solver(polytope))

    def solve(self, costs: Tensor, rows: Indices, way: Way) -> Tensor:
        """Exactly if a row can be, and otherwise within its limits."""
        repaired = self.repaired
        if self.open is None:
            return repaired.solve(costs, rows, way, repaired.ends)
        decisions = repaired.solve(costs, rows, way, self.open.limited)
        is_limited = np.abs(decisions.cpu().numpy()) >= self.open.limits[rows]
        if repaired.solver.polytope.integer.any():  # An answer inside the limits proves nothing.
            is_limited = self.open.runs[rows]
        doubted = np.flatnonzero(is_limited.any(1))
        exact = doubted[~self.falling(costs[doubted], rows[doubted], way).any(1).cpu().numpy()]
        decisions[exact] = self.open.unlimited.solve(costs[exact], ends=repaired.ends[rows[exact]])
        return decisions

    def falling(self, costs: Tensor, rows: Indices, way: Way) -> Tensor:
        """For each row, a ray along which its objective falls, or zeros if there is none."""
        if self.open is None:
            return torch.zeros_like(costs)
        cones = self.open.cones
        return Rays.where_falling(costs, cones.solve(costs, rows, way.afresh(), cones.ends))
