"""Convex sets that are not polytopes, through cvxpy's solvers."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cilo_torch.oracles._function import ForeignOracle
from cilo_torch.oracles._naming import Naming

_TIGHT = dict.fromkeys(["tol_gap_abs", "tol_gap_rel", "tol_feas"], 1e-10)
_ATTEMPTS: list[dict[str, Any]] = [{"solver": "CLARABEL", **_TIGHT}, {"solver": "CLARABEL"}]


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
        naming: Naming,
        maximize: bool,
    ) -> None:
        super().__init__(len(naming.places) + 2, maximize=maximize)
        self._naming = naming
        self._parts = variables, constraints, known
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

    def _solve_row(self, costs: NDArray[np.float64], /) -> NDArray[np.float64]:
        # The constant's cost changes no decision, so it must not set the scale.
        costs = np.append(costs[:-2], [0, costs[-1]])
        status = self._run(costs / (np.abs(costs).max() or 1.0))
        if not status.startswith("optimal"):
            raise ValueError(f"cvxpy ended with the status {status} on a feasible, bounded problem")
        _, entries, known, *_ = self._problem()
        return np.append(entries.value, [1, np.sum(known.value)])

    def _run(self, costs: NDArray[np.float64]) -> str:
        import cvxpy as cp

        problem, _, _, linear, weight = self._problem()
        # Losses also ask for the worst decisions, and a convex cost cannot be maximised.
        linear.value, weight.value = (
            costs[:-2],
            max(costs[-1], 0) if weight.is_nonneg() else costs[-1],
        )
        with warnings.catch_warnings():
            # Short of these tight tolerances, an answer still meets the solver's usual ones.
            warnings.filterwarnings("ignore", "Solution may be inaccurate")
            for options in [{}] if problem.is_mixed_integer() else _ATTEMPTS:
                try:
                    problem.solve(warm_start=False, **options)
                except cp.SolverError:
                    continue
                return problem.status
        return "solver_error"

    def _problem(self) -> tuple[Any, ...]:
        import cvxpy as cp

        if self._compiled is None:
            entries, constraints, known = self._fresh_parts()
            linear, weight = cp.Parameter(entries.size), cp.Parameter(nonneg=not known.is_affine())
            problem = cp.Problem(cp.Minimize(linear @ entries + weight * known), constraints)
            self._compiled = problem, entries, known, linear, weight
        return self._compiled

    def _constrain(self, w: Any) -> list[Any]:
        """cvxpy constraints that tie the vector `w` to this oracle's variables."""
        entries, constraints, known = self._fresh_parts()
        value = w[-1] == known if known.is_affine() else w[-1] >= known
        return [*constraints, w[:-2] == entries, w[-2] == 1, value]

    def _fresh_parts(self) -> tuple[Any, list[Any], Any]:
        """New variables spare the user's values, and the stale ids that copies of theirs hold."""
        import cvxpy as cp

        variables, constraints, known = self._parts
        # A FiniteSet brings variables besides the user's.
        used = [*variables, *(old for constraint in constraints for old in constraint.variables())]
        own = {id(old): cp.Variable(old.shape, **old.attributes) for old in used}
        constraints = [constraint.tree_copy(own) for constraint in constraints]
        return flattened([own[id(old)] for old in variables]), constraints, known.tree_copy(own)

    def _unbounded_entry(self, naming: Naming) -> str:
        for place, label in enumerate(naming.labels()):
            costs = (np.arange(self._variable_count) == place).astype(float)
            if any(self._run(sign * costs).startswith("unbounded") for sign in (1, -1)):
                return label
        return "a variable"
