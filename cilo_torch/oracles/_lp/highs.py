"""HiGHS, for checking a problem once and for the rows that the batched simplex leaves."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from cilo_torch.oracles._kernel import over_rows
from cilo_torch.oracles._lp.polytope import Polytope, Vector

_OPTIONS = {
    "output_flag": False,
    "primal_feasibility_tolerance": 1e-9,
    "dual_feasibility_tolerance": 1e-9,
    "small_matrix_value": 1e-12,
    "mip_feasibility_tolerance": 1e-9,
    "mip_rel_gap": 0.0,
    "mip_abs_gap": 0.0,
    # A heuristic that costs more than all the rest of a small integer program.
    "mip_heuristic_run_feasibility_jump": False,
}
# In steps of a kernel, as `over_rows` counts work.
_WORK_PER_SOLVE = 100_000
# Hot starts begin with a credit of part of a cold start's pivots, so small problems never try them.
_TRIAL_SHARE, _LEAST_SAVING = 4, 50
_LEAST_MARGIN = 1e-8
_LARGEST_COST = 1e6


class Highs:
    """One solver for one thread. It does not pickle, so oracles make one for each call."""

    def __init__(self, polytope: Polytope) -> None:
        import highspy

        self._api, self._integer = highspy, polytope.integer
        self._bounds = polytope.lower, polytope.upper
        self._columns = np.arange(len(polytope.lower), dtype=np.int32)
        self._is_linear = not polytope.integer.any()
        self._movable = np.concatenate(
            [polytope.lower < polytope.upper, polytope.row_lower < polytope.row_upper]
        )
        self._cold_pivots, self._saved_pivots = -1, 0
        self._solver = cast(Any, highspy.Highs())  # Its stubs are incomplete.
        self._set(**_OPTIONS, **({"presolve": "off"} if self._is_linear else {"threads": 1}))
        matrix = polytope.matrix
        self._check(
            self._solver.passModel(
                *matrix.shape[::-1],
                matrix.nnz,
                int(highspy.MatrixFormat.kRowwise),
                int(highspy.ObjSense.kMinimize),
                0.0,
                np.zeros(matrix.shape[1]),
                *self._bounds,
                polytope.row_lower,
                polytope.row_upper,
                matrix.indptr.astype(np.int32),
                matrix.indices.astype(np.int32),
                matrix.data,
                polytope.integer.astype(np.int32),
            ),
            "take the problem",
        )

    def run(self, costs: Vector, hot: bool = False) -> str:
        """Minimise, from the last answer if `hot`, and return the status."""
        if not hot:
            self._solver.clearSolver()
        # HiGHS's tolerances are absolute.
        size = np.abs(costs).max() or 1.0
        if not self._is_linear and costs.any():  # Integer programs often hold a huge penalty.
            size = max(np.abs(costs[costs != 0]).min(), size / _LARGEST_COST)
        self._solver.changeColsCost(len(costs), self._columns, costs / size)
        if self._is_linear:
            self._solver.run()
        else:
            # HiGHS keeps helpers for each calling thread. A forked worker has lost them, and
            # branch and bound would wait for them for ever. A new thread starts afresh.
            with ThreadPoolExecutor(1) as pool:
                pool.submit(self._solver.run).result()
        return self._solver.getModelStatus().name.removeprefix("k")

    def solve(self, costs: Vector) -> Vector:
        """From nothing, since an earlier answer would win every tie."""
        status = self.run(costs)
        if status != "Optimal" and self._is_linear:
            self._set(presolve="on")
            status = self.run(costs)
            self._set(presolve="off")
        if status != "Optimal":
            raise ValueError(
                f"HiGHS ended with the status {status} on a feasible, bounded problem; its "
                "coefficients or bounds may span too many orders of magnitude"
            )
        return self._point()

    def solve_in_turn(self, costs: Vector) -> Vector:
        """From the last answer, while that saves pivots and no tie makes it matter."""
        if self._saved_pivots > 0:
            if self.run(costs, hot=True) == "Optimal" and self._is_unique():
                self._saved_pivots += self._cold_pivots - self._pivots()
                return self._point()
            self._saved_pivots = 0
        point = self.solve(costs)
        if self._cold_pivots < 0 and self._is_linear:
            self._cold_pivots = self._pivots()
            self._saved_pivots = self._cold_pivots // _TRIAL_SHARE - _LEAST_SAVING
        return point

    def solve_worst(self, predicted: Vector, true: Vector, tol: float) -> Vector:
        """In two stages, because the solver's tolerances swallow `tol` times a cost."""
        first = self.solve(predicted - tol * true)
        self._solver.addRow(-np.inf, predicted @ first, len(first), self._columns, predicted)
        worst = self._point() if self.run(-true) == "Optimal" else first
        self._solver.deleteRows(1, np.array([self._solver.getNumRow() - 1], np.int32))
        return worst

    def work(self) -> int:
        """About how many steps of a kernel the last run was worth, as fitted to the benchmarks."""
        lines = self._solver.getNumCol() + self._solver.getNumRow()
        pivot = 4000 + self._solver.getNumNz()
        return _WORK_PER_SOLVE + 500 * lines + self._pivots() * pivot

    def basic_solution(self) -> tuple[Vector, NDArray[np.bool_]]:
        """The values of the variables and then the rows, and which of them are basic."""
        solution, basis = self._solver.getSolution(), self._solver.getBasis()
        statuses = basis.col_status + basis.row_status
        is_basic = [status == self._api.HighsBasisStatus.kBasic for status in statuses]
        return np.array(solution.col_value + solution.row_value), np.array(is_basic)

    def conflict(self) -> list[int]:
        """Rows that cannot all hold, after an infeasible run."""
        self._set(iis_strategy=int(self._api.IisStrategy.kIisStrategyFromLp), iis_time_limit=2.0)
        return sorted(self._solver.getIis()[1].row_index_)

    def _pivots(self) -> int:
        return self._solver.getInfo().simplex_iteration_count

    def _is_unique(self) -> bool:
        """Whether every edge from the answer costs something."""
        solution, basic = self._solver.getSolution(), self._solver.getBasicVariables()[1]
        duals = np.abs(solution.col_dual + solution.row_dual)
        duals[np.where(basic < 0, len(self._columns) - 1 - basic, basic)] = np.inf
        return bool((duals[self._movable] > _LEAST_MARGIN).all())

    def _point(self) -> Vector:
        point = np.array(self._solver.getSolution().col_value)
        return np.where(self._integer, point.round(), point).clip(*self._bounds) + 0.0

    def _set(self, **options: object) -> None:
        for name, value in options.items():
            self._check(self._solver.setOptionValue(name, value), f"set {name} to {value}")

    def _check(self, status: Any, action: str) -> None:
        if status == self._api.HighsStatus.kError:
            raise ValueError(f"HiGHS could not {action}")


def solve_each(polytope: Polytope, solve: Callable[..., Vector], *arrays: Vector) -> Vector:
    """`solve(highs, *row)` for each row of the arrays, over threads."""
    decisions = np.empty_like(arrays[0])

    def solve_part(part: slice) -> None:
        highs = Highs(polytope)
        for row in range(len(decisions))[part]:
            decisions[row] = solve(highs, *(array[row] for array in arrays))

    over_rows(solve_part, len(decisions), _WORK_PER_SOLVE)
    return decisions


def require_feasible(polytope: Polytope, row_name: Callable[[int], str] | None) -> None:
    zeros = np.zeros(len(polytope.lower))
    relaxed = Highs(replace(polytope, integer=zeros != 0))
    if relaxed.run(zeros) != "Optimal":
        names = [] if row_name is None else [row_name(row) for row in relaxed.conflict()]
        listed = ", ".join(names[:8]) + ", …" * (len(names) > 8)
        raise ValueError(
            f"the problem is infeasible: within their bounds, no variables satisfy "
            f"{listed or 'all the constraints'}"
        )
    if polytope.integer.any() and Highs(polytope).run(zeros) != "Optimal":
        raise ValueError(
            "the problem is infeasible: fractions satisfy its constraints, but no whole numbers do"
        )


def require_bounded(
    polytope: Polytope, checked: NDArray[np.bool_], name_of: Callable[[int], str]
) -> None:
    """Refuse a set that holds a ray along which a checked variable changes."""
    if np.isfinite(polytope.upper - polytope.lower)[checked].all():
        return
    reach = np.where(checked, 1.0, np.inf)
    rays = Polytope(
        polytope.matrix,
        np.where(np.isfinite(polytope.row_lower), 0.0, -np.inf),
        np.where(np.isfinite(polytope.row_upper), 0.0, np.inf),
        np.where(np.isfinite(polytope.lower), 0.0, -reach),
        np.where(np.isfinite(polytope.upper), 0.0, reach),
        np.zeros_like(checked),
    )
    # If there is any ray, a random cost or its negative falls along one.
    costs = checked * np.random.default_rng(0).uniform(1, 2, len(checked))
    highs = Highs(rays)
    for ray in (checked * highs.solve(sign * costs) for sign in (-1, 1)):
        index = int(np.abs(ray).argmax())
        if abs(ray[index]) > 0.5:
            raise ValueError(
                f"the problem is unbounded: {name_of(index)} can "
                f"{'rise' if ray[index] > 0 else 'fall'} without limit. Training tries costs of "
                "either sign, so give it a bound"
            )
