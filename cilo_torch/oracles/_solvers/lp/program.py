"""A user's feasible set, prepared once for solving: checked, rescaled, and limited if open."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from cilo_torch._kernel import Indices
from cilo_torch.oracles._contract.given import InfeasibleError
from cilo_torch.oracles._solvers.lp.choice import choose_simplex
from cilo_torch.oracles._solvers.lp.ends import Ends
from cilo_torch.oracles._solvers.lp.inputs import Inputs
from cilo_torch.oracles._solvers.lp.polytope import Polytope, Vector
from cilo_torch.oracles._solvers.lp.refinement import Unsolved
from cilo_torch.oracles._solvers.lp.sets import Repaired, Sets
from cilo_torch.oracles._solvers.lp.solver import PLAIN, Solver, Way, feasible_point
from cilo_torch.oracles._solvers.lp.translation import Translation
from cilo_torch.oracles._solvers.lp.unbounded import (
    LimitedSolver,
    Rays,
    limits_beyond,
    ordinary_answers,
)
from cilo_torch.oracles._solvers.lp.units import choose_units
from cilo_torch.oracles._solvers.lp.wording import Wording

# Bound sets, and which of them each row of costs has.
OwnSets = tuple[Sets, Indices]


class Held(NamedTuple):
    """The variables that a row may hold at zero, and whether each row does, (rows, variables)."""

    variables: Indices
    is_zero: NDArray[np.bool_]


class Program:
    """It takes costs and gives decisions in the user's units.

    Args:
        stated: The set as the user wrote it.
        variable_name: The name of a variable, for messages.
        row_name: The same for a row, if rows mean something to the user.
        watched: The variables that need a limit if they are unbounded.
        signs: The usual sign of each variable's cost.
        known: Costs that the other variables always have.
        inputs: What `given` can set, if anything.

    Attributes:
        polytope: The same set, with rows of unit size and none that is only a bound.
        point: Some point of the set.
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
        inputs: Inputs | None = None,
    ) -> None:
        tidy = stated.normalized(variable_name)
        rows = np.flatnonzero(np.isfinite(tidy.row_lower) | np.isfinite(tidy.row_upper))
        if inputs is not None:  # A constraint with no right-hand side may get one.
            moved = inputs.moved_rows(len(signs))
            rows = np.union1d(rows, moved[np.diff(tidy.matrix.indptr)[moved] != 1])
        self.inputs, self._signs = inputs, signs
        self._families: dict[tuple[tuple[str, ...], bytes], tuple[Translation, Solver]] = {}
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
            raise ValueError(f"the problem is infeasible: {self.wording.conflict(None)}")
        self.point = point * self.units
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
        self._families = {}

    def tuned_to(self, costs: Tensor) -> "Program":
        """A copy that solves costs like these with fewer pivots, or else itself."""
        if not isinstance(self.solver, Solver):
            return self
        program = copy.copy(self)
        program.solver = self.solver.tuned_to(self._times_units(costs).numpy())
        return self if program.solver is self.solver else program

    def bind(self, values: dict[str, Vector], held: Held | None = None) -> Sets:
        """The sets of rows with these values, each (rows, entries)."""
        names = tuple(sorted(values))
        if held is None:
            held = Held(np.arange(0), np.zeros((len(values[names[0]]), 0), bool))
        if (key := (names, held.variables.tobytes())) not in self._families:
            self._families[key] = self._family(names, held.variables)
        translation, solver = self._families[key]
        nothing = np.empty((len(held.is_zero), 0))
        ends = translation.ends(np.hstack([nothing, *(values[name] for name in names)]))
        rows, places = held.is_zero.nonzero()
        zeroed = rows, np.searchsorted(ends.lines, held.variables[places])
        ends.lower[zeroed] = ends.upper[zeroed] = 0
        movable = self._scaled.lower < self._scaled.upper
        movable[ends.lines[ends.lines < len(movable)]] = True
        sets = Sets(Repaired(solver, ends), movable)
        with self._explained():
            points, conflicts = sets.feasible_points()
            for row, conflict in conflicts.items():
                cause = self._crossing(ends[row]) or self.wording.conflict(conflict)
                cause += ", with the unavailable items at zero" * bool(held.is_zero[row].any())
                raise InfeasibleError(list(conflicts), cause)
            if self.rays is not None:
                sets.limit(self.rays, self.limits / self.units, points)
        return sets

    def _family(self, names: tuple[str, ...], held: Indices) -> tuple[Translation, Solver]:
        """What all rows that give these names share. It must not depend on their values."""
        inputs = self.inputs or Inputs.none(self.wording.stated)
        scaled, solver = self._scaled, self.solver
        opened = np.flatnonzero([] if self.rays is None else self.rays.runs)
        also = np.union1d(opened, held)
        translation = Translation(inputs, names, self.wording, scaled, self.units, also)
        solver = solver.limited if isinstance(solver, LimitedSolver) else solver
        simplex, shared = solver.simplex, solver.polytope
        is_freed = np.isin(np.arange(len(shared.lower)), translation.lines)
        is_freed &= shared.lower == shared.upper
        if simplex is not None and is_freed.any():  # A tableau leaves fixed variables out.
            wider = replace(
                shared, upper=shared.upper + np.where(is_freed, 1 + abs(shared.upper), 0)
            )
            starts = (
                (self._signs, self._known)
                if self.rays is None
                else (self.rays.inwards, self._known, (1,))
            )
            simplex = choose_simplex(wider, *starts)
        return translation, Solver(
            scaled, simplex if simplex and simplex.beats_highs_dense else None
        )

    def _crossing(self, ends: Ends) -> str | None:
        for place in np.flatnonzero(ends.crossed()):
            line, name = ends.lines[place], self.wording.line_name(int(ends.lines[place]))
            if line >= len(self.units):
                return f"the lower limit of {name} is above its upper limit"
            low, high = (bound[place] * self.units[line] for bound in (ends.lower, ends.upper))
            return f"{name} must be at least {low:.12g} and at most {high:.12g}"
        return None

    def solve(self, costs: Tensor, way: Way, own: OwnSets | None = None) -> Tensor:
        costs = self._times_units(costs)
        with self._explained():
            if own is None:
                return self._times_units(self.solver.solve(costs, way))
            return self._times_units(own[0].solve(costs, own[1], way))

    def runaways(self, costs: Tensor, own: OwnSets | None) -> tuple[list[int], str]:
        """The rows of costs that have no best decision, and what happens in the first of them."""
        assert self.rays is not None
        costs = self._times_units(costs.cpu())
        with self._explained():
            if own is None:
                rays = self.rays.falling(costs, PLAIN)
            else:
                rays = own[0].falling(costs, own[1], PLAIN)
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
                cause = self.wording.conflict(error.rows)
                raise ValueError(f"the problem is infeasible: {cause}") from None
            raise self.wording.badly_scaled(self.units, error.rows) from None
