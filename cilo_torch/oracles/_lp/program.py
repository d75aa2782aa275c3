"""A user's feasible set, prepared once for solving: checked, rescaled, and limited if open."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from cilo_torch.oracles._lp.choice import choose_simplex
from cilo_torch.oracles._lp.polytope import Polytope, Vector
from cilo_torch.oracles._lp.refinement import Unsolved
from cilo_torch.oracles._lp.solver import Solver, feasible_point
from cilo_torch.oracles._lp.unbounded import LimitedSolver, Rays, limits_beyond, ordinary_answers
from cilo_torch.oracles._lp.units import choose_units
from cilo_torch.oracles._lp.wording import Wording


class Program:
    """It takes costs and gives decisions in the user's units.

    Args:
        stated: The set as the user wrote it.
        variable_name: The name of a variable, for messages.
        row_name: The same for a row, if rows mean something to the user.
        watched: The variables that need a limit if they are unbounded.
        signs: The usual sign of each variable's cost.
        known: Costs that the other variables always have.

    Attributes:
        polytope: The same set, with rows of unit size and none that is only a bound.
        rays: The directions in which the set is open, if there are any.
    """

    def __init__(
        self,
        stated: Polytope,
        variable_name: Callable[[int], str],
        row_name: Callable[[int], str] | None,
        watched: NDArray[np.bool_],
        signs: Vector,
        known: Vector,
    ) -> None:
        tidy = stated.normalized(variable_name)
        rows = np.flatnonzero(np.isfinite(tidy.row_lower) | np.isfinite(tidy.row_upper))
        row_names = row_name and [*map(row_name, rows.tolist())]
        self.wording = Wording(stated, rows, variable_name, row_names)
        self.polytope = tidy.with_rows(rows)
        self.units = choose_units(self.polytope)
        self._is_rescaled = bool((self.units != 1).any())
        self._scaled = scaled = self.polytope.in_units(self.units)
        self._known = known * self.units
        self.solver: Solver | LimitedSolver
        with self._explained(may_be_infeasible=True):
            point = feasible_point(scaled)
        if point is None:
            raise ValueError(
                "the problem is infeasible: fractions satisfy its constraints, but no whole "
                "numbers do"
            )
        with self._explained():
            rays = Rays(scaled, watched)
            self.rays = rays if rays.runs.any() else None
            if self.rays is None:
                self.solver = Solver(scaled, choose_simplex(scaled, signs, self._known))
            else:
                answers = np.vstack([point, ordinary_answers(scaled, rays, self._known)])
                self.limit_beyond(answers * self.units)

    @property
    def limits(self) -> Vector:
        assert isinstance(self.solver, LimitedSolver)
        return self.solver.limits * self.units

    def limit_beyond(self, answers: Vector) -> None:
        assert self.rays is not None
        self.limit_to(limits_beyond(self._scaled, self.rays, answers / self.units) * self.units)

    def limit_to(self, limits: Vector) -> None:
        assert self.rays is not None
        self.solver = LimitedSolver(self._scaled, self.rays, limits / self.units, self._known)

    def solve(self, costs: Tensor, with_tensors: bool) -> Tensor:
        with self._explained():
            return self._times_units(self.solver.solve(self._times_units(costs), with_tensors))

    def runaways(self, costs: Tensor) -> tuple[list[int], str]:
        """The rows of costs that have no best decision, and what happens in the first of them."""
        assert self.rays is not None
        costs = self._times_units(costs)
        with self._explained():
            rays = self.rays.falling(costs, with_tensors=not costs.is_cpu)
        rows = rays.any(1).nonzero()[:, 0].tolist()
        if not rows:
            return [], ""
        place = int((costs[rows[0]] * rays[rows[0]]).argmin())
        way = "rise" if rays[rows[0], place] > 0 else "fall"
        return rows, f"{self.wording.variable_name(place)} can {way} without limit"

    def _times_units(self, rows: Tensor) -> Tensor:
        rows = rows.double()
        return rows * torch.as_tensor(self.units, device=rows.device) if self._is_rescaled else rows

    @contextmanager
    def _explained(self, may_be_infeasible: bool = False) -> Iterator[None]:
        try:
            yield
        except Unsolved as error:
            if error.is_infeasible and may_be_infeasible:
                raise self.wording.infeasible(error.rows) from None
            raise self.wording.badly_scaled(self.units, error.rows) from None
