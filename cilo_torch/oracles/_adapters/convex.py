"""Convex sets that are not polytopes, through cvxpy's solvers."""

import copy
import warnings
from functools import partial
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from cilo_torch.oracles._adapters.function import ForeignOracle
from cilo_torch.oracles._contract.effort import in_own_thread
from cilo_torch.oracles._contract.given import Given, InfeasibleError
from cilo_torch.oracles._contract.hull import Hull
from cilo_torch.oracles._contract.naming import Naming
from cilo_torch.oracles._contract.problem import GivenValues, Problem
from cilo_torch.oracles._problems.loose import limited_if_loose

_TIGHT = dict.fromkeys(["tol_gap_abs", "tol_gap_rel", "tol_feas"], 1e-10)
_ATTEMPTS: list[dict[str, Any]] = [{"solver": "CLARABEL", **_TIGHT}, {"solver": "CLARABEL"}]
_LINEAR_ATTEMPTS: list[dict[str, Any]] = [
    {"solver": "HIGHS", "mip_rel_gap": 0.0, "dual_feasibility_tolerance": 1e-10, "threads": 1}
]


def flattened(variables: list[Any]) -> Any:
    """cvxpy's variables as one vector, each row by row."""
    import cvxpy as cp

    return cp.hstack([cp.vec(variable, order="C") for variable in variables])


class ConvexProgram(ForeignOracle):
    """Its variables are the user's entries, then a constant 1, then the known cost's value."""

    def __init__(
        self,
        variables: list[Any],
        constraints: list[Any],
        known: Any,
        given: list[Any],
        naming: Naming,
        maximize: bool,
    ) -> None:
        super().__init__(len(naming.places) + 2, maximize=maximize)
        self._naming = naming
        self._parts, self._given = (variables, constraints, known), given
        self._compiled: tuple[Any, ...] | None = None
        # If the set holds a ray, a random cost or its negative falls along it.
        costs = np.append(np.random.default_rng(0).uniform(1, 2, len(naming.places)), [0, 0])
        for sign in (1, -1):
            if self._run(sign * costs).startswith("infeasible"):
                raise ValueError("the problem is infeasible: no point satisfies its constraints")
            if self._problem()[0].status.startswith("unbounded"):
                raise ValueError(
                    f"the problem is unbounded: {self._unbounded_entry(naming)} has no limit. "
                    "Training tries costs of either sign, so give it a bound"
                )

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_compiled": None}

    @property
    def accepts(self) -> dict[str, Given]:
        return {parameter.name(): Given(parameter.shape) for parameter in self._given}

    def prepare(self, /, **given: Tensor) -> dict[str, Any]:
        nothing, infeasible = np.zeros(self._variable_count), []
        for row, values in enumerate(zip(*given.values(), strict=True)):
            try:
                status = self._run(
                    nothing, dict(zip(given, map(Tensor.numpy, values), strict=True))
                )
            except ValueError as error:  # As for a negative value of a nonneg Parameter.
                raise ValueError(f"cvxpy refuses the given values of row {row}: {error}") from None
            if status.startswith("infeasible"):
                infeasible.append(row)
        if infeasible:
            raise InfeasibleError(infeasible, "no point satisfies its constraints")
        return given

    def with_limits(self, costs: Tensor, given: GivenValues = None) -> Self:
        return limited_if_loose(self, costs, given)

    def _within(self, reach: NDArray[np.float64]) -> Self:
        oracle, (variables, constraints, known) = copy.copy(self), self._parts
        entries, most = flattened(variables), reach[:-2]
        oracle._parts = variables, [*constraints, -most <= entries, entries <= most], known
        return oracle

    def _hull(self, problem: Problem) -> Hull:
        if self._problem()[0].is_mixed_integer():
            return super()._hull(problem)
        names = [name for name in self.accepts if name in problem.given]

        def constraints(w: Any, parameters: list[Any]) -> list[Any]:
            return self._constrain(w, dict(zip(names, parameters, strict=True)))

        values = [problem.given[name].cpu() for name in names]
        return Hull(constraints, values, tuple(names), self._is_named, torch.clone)

    def _solve_row(self, costs: NDArray[np.float64], /, **given: Any) -> NDArray[np.float64]:
        # The constant's cost changes no decision, so it must not set the scale.
        costs = np.append(costs[:-2], [0, costs[-1]])
        status = self._run(costs / (np.abs(costs).max() or 1.0), given)
        if not status.startswith("optimal"):
            raise ValueError(
                f"cvxpy could not solve a row although the problem is feasible (status {status}); "
                "check that every variable is bounded and that the numbers are of similar size"
            )
        _, entries, known, *_ = self._problem()
        return np.append(entries.value, [1, np.sum(known.value)])

    def _run(self, costs: NDArray[np.float64], given: dict[str, Any] | None = None) -> str:
        import cvxpy as cp

        problem, _, _, linear, weight, parameters = self._problem()
        for parameter, default in zip(parameters, self._given, strict=True):
            parameter.value = (given or {}).get(default.name(), default.value)
        # Losses also ask for the worst decisions, and a convex cost cannot be maximised.
        linear.value, weight.value = (
            costs[:-2],
            max(costs[-1], 0) if weight.is_nonneg() else costs[-1],
        )
        with warnings.catch_warnings():
            # Short of these tight tolerances, an answer still meets the solver's usual ones.
            warnings.filterwarnings("ignore", "Solution may be inaccurate")
            warnings.filterwarnings("ignore", "You are solving a parameterized problem")
            attempts = [{}] if problem.is_mixed_integer() else _ATTEMPTS
            for options in _LINEAR_ATTEMPTS * problem.is_lp() + attempts:
                try:
                    in_own_thread(partial(problem.solve, warm_start=False, **options))
                except cp.SolverError:
                    continue
                return problem.status
        return "solver_error"

    def _problem(self) -> tuple[Any, ...]:
        import cvxpy as cp

        if self._compiled is None:
            parameters = [cp.Parameter(old.shape, **old.attributes) for old in self._given]
            entries, constraints, known = self._fresh_parts(parameters)
            linear, weight = cp.Parameter(entries.size), cp.Parameter(nonneg=not known.is_affine())
            problem = cp.Problem(cp.Minimize(linear @ entries + weight * known), constraints)
            self._compiled = problem, entries, known, linear, weight, parameters
        return self._compiled

    def _constrain(self, w: Any, given: dict[str, Any]) -> list[Any]:
        """cvxpy constraints that tie the vector `w` to this oracle's variables."""
        import cvxpy as cp

        parameters = [given.get(old.name(), cp.Constant(old.value)) for old in self._given]
        entries, constraints, known = self._fresh_parts(parameters)
        value = w[-1] == known if known.is_affine() else w[-1] >= known
        return [*constraints, w[:-2] == entries, w[-2] == 1, value]

    def _fresh_parts(self, parameters: list[Any]) -> tuple[Any, list[Any], Any]:
        """New variables spare the user's values, and the stale ids that copies of theirs hold."""
        import cvxpy as cp

        variables, constraints, known = self._parts
        # A FiniteSet brings variables besides the user's.
        used = [*variables, *(old for constraint in constraints for old in constraint.variables())]
        own = {id(old): cp.Variable(old.shape, **old.attributes) for old in used}
        own |= dict(zip(map(id, self._given), parameters, strict=True))
        constraints = [constraint.tree_copy(own) for constraint in constraints]
        return flattened([own[id(old)] for old in variables]), constraints, known.tree_copy(own)

    def _unbounded_entry(self, naming: Naming) -> str:
        for place, label in enumerate(naming.labels()):
            costs = (np.arange(self._variable_count) == place).astype(float)
            if any(self._run(sign * costs).startswith("unbounded") for sign in (1, -1)):
                return label
        return "a variable"
