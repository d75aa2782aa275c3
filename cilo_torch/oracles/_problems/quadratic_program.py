"""Linear constraints, and a known convex quadratic cost such as a portfolio's variance."""

import copy
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from scipy import sparse
from torch import Tensor

from cilo_torch._checks import as_array
from cilo_torch.oracles._contract.description import storable
from cilo_torch.oracles._contract.given import Given
from cilo_torch.oracles._contract.hull import Hull, Lines
from cilo_torch.oracles._contract.problem import GivenValues, Problem, select
from cilo_torch.oracles._contract.taken import ROUNDING, refuse
from cilo_torch.oracles._problems.built_in import BuiltIn
from cilo_torch.oracles._problems.linear_program import LinearProgram
from cilo_torch.oracles._problems.loose import limited_if_loose
from cilo_torch.oracles._solvers.lp.polytope import Vector
from cilo_torch.oracles._solvers.qp.solver import QuadraticSolver

# A quadratic term with less than this share of a row's largest cost is lost in rounding.
_NEGLIGIBLE = 1e-30


@storable
class QuadraticProgram(BuiltIn):
    """A bounded linear program whose objective also has ½x·Px. `from_cvxpy` makes one.

    Its variables are the program's, and then the value of ½x·Px, so that the objective is linear in
    them. P leaves out the program's last variable if that only carries a constant.
    """

    _flags_costs = True
    _linear: LinearProgram

    def __init__(self, linear: LinearProgram, P: sparse.csr_array) -> None:
        super().__init__(linear._variable_count + 1, maximize=linear.maximize)
        vars(self)["_linear"] = linear  # Outside the module tree, which shallow copies share.
        self._P, self._naming, self._count = P, linear._naming, P.shape[0]
        self._solver = QuadraticSolver(P)
        count, known = linear._variable_count, linear._known_costs
        self._set_objective(
            np.pad(
                np.eye(count) if linear._cost_map is None else linear._cost_map, ((0, 1), (0, 0))
            ),
            np.append(np.zeros(count) if known is None else known, self._sign),
        )

    @property
    def accepts(self) -> dict[str, Given]:
        """The Parameters that were listed in `from_cvxpy`, and `available`."""
        return self._linear.accepts

    def prepare(self, /, **given: Tensor) -> dict[str, Any]:
        """Check that each row is feasible, as a `LinearProgram` does."""
        return self._linear.prepare(**given)

    def own_value(self, name: str) -> Tensor:
        """Return the value that a Parameter had. See `Oracle.own_value`."""
        return self._linear.own_value(name)

    def with_limits(self, costs: Tensor, given: GivenValues = None) -> Self:
        """Return a copy with limits where bounds are loose. See `Oracle.with_limits`."""
        return limited_if_loose(self, costs, given)

    def _within(self, reach: Vector) -> Self:
        oracle = copy.copy(self)
        vars(oracle)["_linear"] = self._linear._within(reach[:-1])
        return oracle

    def _set_objective(self, cost_map: ArrayLike | None, known_costs: ArrayLike | None) -> None:
        super()._set_objective(cost_map, known_costs)
        # The program reads the map to see which variables `available` holds at zero.
        parts = self._cost_map, self._known_costs
        self._linear._set_objective(*(None if part is None else part[:-1] for part in parts))

    def _works_on(self, costs: Tensor, keywords: Mapping[str, Any]) -> bool:
        return False

    def _deciding_costs(self, costs: Tensor, keywords: Mapping[str, Any]) -> Tensor:
        # Losses also ask for the worst decisions, and a convex cost cannot be maximised.
        linear = self._linear._deciding_costs(costs[:, :-1], keywords)
        return torch.cat([linear, costs[:, -1:].clamp(min=0)], 1)

    def _solve_cpu(self, costs: Tensor, **keywords: Any) -> Tensor:
        rows, count = as_array(self._deciding_costs(costs, keywords)), self._count
        found, is_curved = np.ones_like(rows), rows[:, -1] > _NEGLIGIBLE * np.abs(rows).max(1)
        if not is_curved.all():
            flat, own = torch.from_numpy(rows[~is_curved, :-1]), torch.from_numpy(~is_curved)
            found[~is_curved, :-1] = self._linear._solve_cpu(flat, **select(keywords, own)).numpy()
        if is_curved.any():
            lines = self._lines(select(keywords, torch.from_numpy(is_curved)))
            curved = rows[is_curved]
            found[is_curved, :count] = self._solver.solve(curved[:, :count] / curved[:, -1:], lines)
        for row in np.flatnonzero(np.isnan(found).any(1))[:1]:
            raise ValueError(
                f"no solver's answer for row {row} could be proven feasible and optimal; rescale "
                "the problem so that its costs, and its variables, are of similar sizes"
            )
        found[:, -1] = self._quadratic(found[:, :count])
        return torch.from_numpy(found).to(costs.dtype)

    def _quadratic(self, x: Vector) -> Vector:
        return (x.T * (self._P @ x.T)).sum(0) / 2

    def _lines(self, keywords: Mapping[str, Any]) -> Lines:
        """The program's constraints, without the variable that carries a constant."""
        matrix, lower, upper = self._linear._lines(keywords)
        if matrix.shape[1] == self._count:
            return matrix, lower, upper
        lower, upper = (np.delete(bounds, self._count, -1) for bounds in (lower, upper))
        return sparse.csr_array(matrix)[:, :-1], lower, upper

    def _linear_problem(self, problem: Problem) -> Problem:
        linear = copy.copy(problem)
        linear.oracle = self._linear
        return linear

    def _hull(self, problem: Problem) -> Hull:
        import cvxpy as cp

        hull = self._linear._hull(self._linear_problem(problem))
        values, vectors = np.linalg.eigh(self._P.toarray())
        factor = (vectors * np.sqrt(values.clip(min=0) / 2))[:, values > 1e-14 * values[-1]].T

        def constraints(w: Any, parameters: list[Any]) -> list[Any]:
            quadratic = cp.sum_squares(factor @ w[: self._count])
            return [*hull.constraints(w[:-1], parameters), w[-1] >= quadratic]

        def deciding(costs: Tensor) -> Tensor:
            return self._deciding_costs(costs, problem._keywords)

        return replace(hull, constraints=constraints, is_decision=self._is_named, deciding=deciding)

    def _check_taken(self, problem: Problem, taken: Tensor, needs_known: bool) -> Tensor:
        assert self._cost_map is not None
        assert self._known_costs is not None
        self._linear._check_taken(self._linear_problem(problem), taken, False)
        found, count = np.ones((len(taken), self._variable_count)), self._count
        if not needs_known:
            return taken.new_zeros(len(taken))
        if self._picked is not None and np.array_equal(np.sort(self._picked), np.arange(count)):
            found[:, self._picked] = taken.numpy()
        else:
            amounts = taken.numpy() - self._cost_map[count:-1].sum(0)
            found[:, :count] = self._completed(amounts, problem._keywords)
        found[:, -1] = self._quadratic(found[:, :count])
        return torch.from_numpy(found @ self._known_costs)

    def _completed(self, amounts: Vector, keywords: Mapping[str, Any]) -> Vector:
        """Of the variables that give each decision, those with the least known cost."""
        assert self._cost_map is not None
        assert self._known_costs is not None
        matrix, *bounds = self._lines(keywords)
        matrix = sparse.vstack([matrix, sparse.csr_array(self._cost_map[: self._count].T)])
        lower, upper = (np.broadcast_to(b, (len(amounts), b.shape[-1])) for b in bounds)
        found = np.full((len(amounts), self._count), np.nan)
        q = np.broadcast_to(self._known_costs[: self._count] / self._known_costs[-1], found.shape)
        # A rounded decision may miss a constraint, so it may move, but no more than it needs to.
        for share in (0.0, 1e-7, 1e-5, ROUNDING):
            rows = np.isnan(found).any(1)
            leeway = share * np.abs(amounts).max(1, keepdims=True)
            ends = np.c_[lower, amounts - leeway][rows], np.c_[upper, amounts + leeway][rows]
            found[rows] = self._solver.solve(q[rows], (matrix, *ends))
            if not np.isnan(found).any():
                return found
        refuse(np.isnan(found[:, 0]), "no values of the other variables satisfy the constraints")

    def _arguments(self) -> dict[str, Any]:
        entries = self._P.tocoo()
        return {
            "linear": self._linear._arguments(),
            "count": self._count,
            "values": torch.tensor(entries.data),
            "places": torch.tensor(np.stack(entries.coords)),
        }

    @classmethod
    def _from_arguments(cls, arguments: dict[str, Any], maximize: bool) -> Self:
        entries = arguments["values"].numpy(), tuple(arguments["places"].numpy())
        P = sparse.csr_array(entries, (arguments["count"],) * 2)
        return cls(LinearProgram._from_arguments(arguments["linear"], maximize), P)
