"""Solving batches over one set: by the batched simplex where it can, and otherwise by HiGHS."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from cilo_torch._checks import as_array
from cilo_torch.oracles._contract.effort import in_threads
from cilo_torch.oracles._solvers.lp.bases import Again
from cilo_torch.oracles._solvers.lp.choice import nearer_simplex
from cilo_torch.oracles._solvers.lp.cpu import CpuSimplex
from cilo_torch.oracles._solvers.lp.ends import Ends
from cilo_torch.oracles._solvers.lp.fused import FusedSimplex
from cilo_torch.oracles._solvers.lp.highs import Highs
from cilo_torch.oracles._solvers.lp.huge_costs import capped, carries_over, may_be_capped
from cilo_torch.oracles._solvers.lp.integer import BranchAndBound
from cilo_torch.oracles._solvers.lp.polytope import Polytope, Vector
from cilo_torch.oracles._solvers.lp.refinement import Refiner, Unsolved
from cilo_torch.oracles._solvers.lp.repair import Starts


class Way(NamedTuple):
    """Whether to use the fused kernel, and what earlier solves of the same rows have left."""

    is_fused: bool = False
    again: Again | None = None

    def afresh(self) -> "Way":
        """For other rows, or another problem."""
        return Way(self.is_fused)


PLAIN = Way()


class Solver:
    """Minimises rows of costs over a set that is already in the solvers' units.

    Attributes:
        highs_rows: How many rows HiGHS has solved.
    """

    def __init__(self, polytope: Polytope, simplex: CpuSimplex | None = None) -> None:
        self.polytope, self.simplex, self.highs_rows = polytope, simplex, 0
        self._fused = FusedSimplex()

    def works_on(self, costs: Tensor) -> bool:
        """Whether a fused kernel takes this problem on the device of these costs."""
        return self.simplex is not None and self._fused.works_on(self.simplex, costs)

    def tuned_to(self, costs: Vector) -> "Solver":
        """A solver that starts from the best vertex for the mean of these rows, if that pays."""
        nearer = self.simplex and nearer_simplex(self.polytope, self.simplex, costs)
        return self if nearer is None else Solver(self.polytope, nearer)

    def solve(
        self,
        costs: Tensor,
        way: Way = PLAIN,
        ends: Ends | None = None,
        starts: Starts | None = None,
    ) -> Tensor:
        """Float64 costs to decisions, on the same device.

        With `ends`, each row has bounds of its own, and the simplex needs their `starts`.
        """
        if self.simplex is None or not len(costs):
            return torch.from_numpy(self._by_highs(as_array(costs), ends)).to(costs)
        is_fused = way.is_fused and self.works_on(costs)
        if is_fused:
            # Costs on an accelerator may be unchecked, and no simplex can pivot on NaN.
            costs = costs.nan_to_num(0.0, 0.0, 0.0)
            decisions, certified = self._fused.solve(self.simplex.start, costs, ends, starts)
        else:
            decisions, certified = self.simplex.solve(costs.cpu(), ends, starts, way.again)
        if len(rows := np.flatnonzero(~certified.cpu().numpy())):
            own = ends and ends[rows], starts and starts.of_rows(rows)
            if is_fused:
                decisions[rows] = self.solve(costs[rows], PLAIN, *own)
            else:
                left = as_array(costs[rows]), as_array(decisions[rows])
                decisions[rows] = torch.from_numpy(self._second_try(*left, *own))
        return decisions.to(costs.device)

    def _second_try(
        self, costs: Vector, points: Vector, ends: Ends | None, starts: Starts | None
    ) -> Vector:
        assert self.simplex is not None
        eased = capped(self._bounds(ends), costs, points)
        is_done = (eased != costs).any(1)
        if len(rows := np.flatnonzero(is_done)):
            own = ends and ends[rows], starts and starts.of_rows(rows)
            found, certified = map(
                Tensor.numpy, self.simplex.solve(torch.from_numpy(eased[rows]), *own)
            )
            points[rows] = found
            holds = carries_over(self._bounds(own[0]), costs[rows], eased[rows], found)
            is_done[rows] = certified & holds
        points[~is_done] = self._by_highs(costs[~is_done], ends and ends[~is_done])
        return points

    def _bounds(self, ends: Ends | None) -> Polytope:
        return self.polytope if ends is None else ends.variables_of(self.polytope)

    def _by_highs(self, costs: Vector, ends: Ends | None) -> Vector:
        decisions = np.empty_like(costs)
        kind = BranchAndBound if self.polytope.integer.any() else Refiner

        def solve_part(rows: Iterator[int]) -> None:
            shared = kind(self.polytope) if ends is None else None
            for row in rows:
                polytope = self.polytope if ends is None else ends.set_of(row, self.polytope)
                solver = shared or kind(polytope)
                point = solver.solve(present := costs[row])
                while may_be_capped(present, point, polytope):
                    if ((eased := capped(polytope, present, point)) == present).all():
                        break
                    found = solver.solve(eased)
                    if not carries_over(polytope, present, eased, found):
                        break
                    point, present = found, eased
                decisions[row] = point

        if len(costs):
            self.highs_rows += len(costs)
            # Hot starts would pass on their rounding in an order that varies from run to run.
            in_threads(solve_part, len(costs), in_turn=kind is Refiner)
        return decisions


def _conflict(polytope: Polytope) -> list[int]:
    """Rows that cannot all hold. There are none if they disagree by less than HiGHS can see."""
    bounds = np.array(polytope.line_bounds())
    sizes = np.abs(bounds[np.isfinite(bounds) & (bounds != 0)])
    highs = Highs(polytope.with_line_bounds(*bounds / (np.median(sizes) if len(sizes) else 1)))
    return highs.conflict() if highs.run(np.zeros(len(polytope.lower))) == "Infeasible" else []


def feasible_point(polytope: Polytope) -> Vector | None:
    """A point of the set, or None if only fractions satisfy its constraints.

    Raises:
        Unsolved: If no fractions do either, with the rows that conflict.
    """
    zeros = np.zeros(len(polytope.lower))
    relaxed = Refiner(replace(polytope, integer=zeros != 0))
    try:
        point = relaxed.solve(zeros)
    except Unsolved as error:
        if error.is_infeasible:
            error.rows = _conflict(relaxed.polytope)
        raise
    try:
        return BranchAndBound(polytope).solve(zeros) if polytope.integer.any() else point
    except Unsolved as error:
        if error.is_infeasible:
            return None
        raise
