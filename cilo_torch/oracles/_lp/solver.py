"""Solving batches over one set: by the batched simplex where it can, and otherwise by HiGHS."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cilo_torch._checks import as_array
from cilo_torch._kernel import over_rows
from cilo_torch.oracles._lp.cpu import CpuSimplex
from cilo_torch.oracles._lp.highs import WORK_PER_SOLVE
from cilo_torch.oracles._lp.huge_costs import capped, carries_over
from cilo_torch.oracles._lp.integer import BranchAndBound
from cilo_torch.oracles._lp.polytope import Polytope, Vector
from cilo_torch.oracles._lp.refinement import Refiner, Unsolved
from cilo_torch.oracles._lp.tensor import TensorSimplex


class Solver:
    """Minimises rows of costs over a set that is already in the solvers' units.

    Attributes:
        highs_rows: How many rows HiGHS has solved.
    """

    def __init__(self, polytope: Polytope, simplex: CpuSimplex | None = None) -> None:
        self.polytope, self.simplex, self.highs_rows = polytope, simplex, 0
        self._on_device: dict[torch.device, TensorSimplex] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_on_device": {}}

    def solve(self, costs: Tensor, with_tensors: bool = False) -> Tensor:
        """Float64 costs to decisions, by tensor code on their device or else by the kernel."""
        if self.simplex is None or not len(costs):
            return torch.from_numpy(self._by_highs(as_array(costs))).to(costs)
        simplex = self._simplex_on(costs.device) if with_tensors else self.simplex
        decisions, certified = simplex.solve(costs)
        if not certified.all():
            left = (as_array(tensor[~certified]) for tensor in (costs, decisions))
            decisions[~certified] = torch.from_numpy(self._second_try(*left)).to(decisions)
        return decisions

    def _second_try(self, costs: Vector, points: Vector) -> Vector:
        assert self.simplex is not None
        eased = capped(self.polytope, costs, points)
        is_done = (eased != costs).any(1)
        if len(rows := np.flatnonzero(is_done)):
            found, certified = map(Tensor.numpy, self.simplex.solve(torch.from_numpy(eased[rows])))
            points[rows] = found
            is_done[rows] = certified & carries_over(self.polytope, costs[rows], eased[rows], found)
        points[~is_done] = self._by_highs(costs[~is_done])
        return points

    def _by_highs(self, costs: Vector) -> Vector:
        decisions, polytope = np.empty_like(costs), self.polytope

        def solve_part(part: slice) -> None:
            solver = (BranchAndBound if polytope.integer.any() else Refiner)(polytope)
            for row in range(len(costs))[part]:
                point = solver.solve(present := costs[row])
                while ((eased := capped(polytope, present, point)) != present).any():
                    found = solver.solve(eased)
                    if not carries_over(polytope, present, eased, found):
                        break
                    point, present = found, eased
                decisions[row] = point

        if len(costs):
            self.highs_rows += len(costs)
            over_rows(solve_part, len(costs), WORK_PER_SOLVE)
        return decisions

    def _simplex_on(self, device: torch.device) -> TensorSimplex:
        assert self.simplex is not None
        if device not in self._on_device:
            with torch.inference_mode(False):
                self._on_device[device] = TensorSimplex(self.simplex.start, device)
        return self._on_device[device]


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
        if error.is_infeasible and relaxed.highs.run(zeros) == "Infeasible":
            error.rows = relaxed.highs.conflict()
        raise
    try:
        return BranchAndBound(polytope).solve(zeros) if polytope.integer.any() else point
    except Unsolved as error:
        if error.is_infeasible:
            return None
        raise
