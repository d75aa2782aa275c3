"""A thin wrapper of HiGHS. Its tolerances are absolute, so its callers check what it returns."""

import math
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from cilo_torch.oracles._contract.effort import Abandoned, in_own_thread, present_attempt
from cilo_torch.oracles._solvers.lp.ends import Ends
from cilo_torch.oracles._solvers.lp.polytope import Polytope, Vector

_OPTIONS = {
    "output_flag": False,
    "threads": 1,
    "primal_feasibility_tolerance": 1e-9,
    "dual_feasibility_tolerance": 1e-9,
    "small_matrix_value": 1e-12,
    "large_matrix_value": 1e100,
    "infinite_bound": 1e100,
    "mip_feasibility_tolerance": 1e-9,
    "mip_rel_gap": 0.0,
    "mip_abs_gap": 0.0,
    # A heuristic that costs more than all the rest of a small integer program.
    "mip_heuristic_run_feasibility_jump": False,
}
# In steps of a kernel, as `over_rows` counts work.
WORK_PER_SOLVE = 100_000
# Hot starts begin with a credit of part of a cold start's pivots, so small problems never try them.
_TRIAL_SHARE, _LEAST_SAVING = 4, 50
_LEAST_MARGIN = 1e-8
_DEVEX = 1


class Highs:
    """One solver for one thread. It does not pickle, so oracles make one for each call."""

    def __init__(self, polytope: Polytope) -> None:
        import highspy

        self._api = highspy
        self._columns = np.arange(len(polytope.lower), dtype=np.int32)
        self._is_linear = not polytope.integer.any()
        self._movable = np.concatenate(
            [polytope.lower < polytope.upper, polytope.row_lower < polytope.row_upper]
        )
        self._cold_pivots, self._saved_pivots = -1, 0
        self._solver = cast(Any, highspy.Highs())  # Its stubs are incomplete.
        self._set(**_OPTIONS, presolve="off" if self._is_linear else "choose")
        matrix = polytope.matrix
        self._check(
            self._solver.passModel(
                *matrix.shape[::-1],
                matrix.nnz,
                int(highspy.MatrixFormat.kRowwise),
                int(highspy.ObjSense.kMinimize),
                0.0,
                np.zeros(matrix.shape[1]),
                polytope.lower,
                polytope.upper,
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
        self._solver.changeColsCost(len(costs), self._columns, costs)
        return in_own_thread(self._simplex if self._is_linear else self._branch_and_bound)

    def _simplex(self) -> str:
        self._solver.run()
        return self._status()

    def _status(self) -> str:
        return self._solver.getModelStatus().name.removeprefix("k")

    def _branch_and_bound(self) -> str:
        """An answer from a solve that stopped early counts as "Optimal", and as early."""
        attempt = present_attempt()
        assert attempt is not None

        def check(event: Any) -> None:
            is_late = attempt.seconds_left <= 0 and math.isfinite(event.data_out.mip_primal_bound)
            event.interrupt(is_late or attempt.stop.is_set())

        self._set(mip_rel_gap=float(attempt.effort.gap))
        self._solver.cbMipInterrupt.subscribe(check)
        try:
            self._solver.run()
        finally:
            self._solver.cbMipInterrupt.unsubscribe(check)
        if attempt.stop.is_set():
            raise Abandoned
        status = self._status()
        has_gap = (
            attempt.effort.gap and status == "Optimal" and self._solver.getInfo().mip_gap > 1e-12
        )
        has_answer = math.isfinite(self._solver.getInfo().objective_function_value)
        if status == "Interrupt" or has_gap or (status == "TimeLimit" and has_answer):
            attempt.early, status = 1, "Optimal"
        return status

    def run_within(self, costs: Vector, seconds: float) -> Vector | None:
        """The best values that a new solver finds in this time, if it finds any."""
        self._set(time_limit=seconds)
        return self.variables_and_duals()[0] if self.run(costs) == "Optimal" else None

    def run_afresh(self, costs: Vector) -> str:
        """From nothing, since an earlier answer would win every tie. A failure is retried once."""
        status = self.run(costs)
        if status != "Optimal":
            self._set(presolve="on" if self._is_linear else "off")
            status = self.run(costs)
            self._set(presolve="off" if self._is_linear else "choose")
        return status

    def run_in_turn(self, costs: Vector) -> str:
        """From the last answer, while that saves pivots and no tie makes it matter."""
        if self._saved_pivots > 0:
            self._set(simplex_iteration_limit=self._cold_pivots + self._saved_pivots)
            status = self.run(costs, hot=True)
            self._set(simplex_iteration_limit=self._api.kHighsIInf)
            self._saved_pivots -= self._pivots()
            if status == "Optimal" and self._is_unique():
                self._saved_pivots += self._cold_pivots
                return status
            self._saved_pivots -= _LEAST_SAVING
        status = self.run_afresh(costs)
        if self._cold_pivots < 0:
            self._cold_pivots = self._pivots()
            self._saved_pivots = self._cold_pivots // _TRIAL_SHARE - _LEAST_SAVING
        return status

    def run_through(self, costs: Vector, ends: Ends, wanted: int) -> Vector:
        """The first `wanted` variables for each row's ends, or NaN. Each starts from the last."""
        found, count = np.full((len(ends.lower), wanted), np.nan), len(costs)
        is_row = ends.lines >= count
        sides = [
            (
                change,
                (ends.lines[own] - first).astype(np.int32),
                ends.lower[:, own],
                ends.upper[:, own],
            )
            for change, own, first in (
                (self._solver.changeColsBounds, ~is_row, 0),
                (self._solver.changeRowsBounds, is_row, count),
            )
            if own.any()
        ]

        def run() -> None:
            self._solver.changeColsCost(count, self._columns, costs)
            # Exact edge weights cost more to keep than they save in the few pivots of a warm start.
            self._set(simplex_dual_edge_weight_strategy=_DEVEX)
            for row in range(len(found)):
                for change, lines, lower, upper in sides:
                    change(len(lines), lines, lower[row], upper[row])
                if self._simplex() == "Optimal":
                    found[row] = self._solver.getSolution().col_value[:wanted]

        in_own_thread(run)
        return found

    def solution(self) -> tuple[Vector, Vector]:
        """The values of the variables and then the rows, and the rows' dual values."""
        solution = self._solver.getSolution()
        return np.array(solution.col_value + solution.row_value), np.array(solution.row_dual)

    def variables_and_duals(self) -> tuple[Vector, Vector]:
        solution = self._solver.getSolution()
        return np.fromiter(solution.col_value, float), np.fromiter(solution.row_dual, float)

    def basis(self) -> list[Any]:
        """The status of each variable, and then of each row."""
        basis = self._solver.getBasis()
        return basis.col_status + basis.row_status

    def is_basic(self) -> NDArray[np.bool_]:
        return np.array([status == self._api.HighsBasisStatus.kBasic for status in self.basis()])

    def start_at(self, statuses: list[Any]) -> None:
        """Take a basis from `basis`. Rows that it does not reach are at their bound."""
        count, rows = len(self._columns), self._solver.getNumRow()
        basis = self._api.HighsBasis()
        statuses = statuses + [self._api.HighsBasisStatus.kLower] * (count + rows - len(statuses))
        basis.col_status, basis.row_status = statuses[:count], statuses[count:]
        self._solver.setBasis(basis)

    def work(self) -> int:
        """About how many steps of a kernel the last run was worth, as fitted to the benchmarks."""
        lines = self._solver.getNumCol() + self._solver.getNumRow()
        pivot = 4000 + self._solver.getNumNz()
        return WORK_PER_SOLVE + 500 * lines + self._pivots() * pivot

    def conflict(self) -> list[int]:
        """Rows that cannot all hold, after an infeasible run."""
        self._set(iis_strategy=int(self._api.IisStrategy.kIisStrategyFromLp), iis_time_limit=2.0)
        return sorted(in_own_thread(self._solver.getIis)[1].row_index_)

    def _pivots(self) -> int:
        return self._solver.getInfo().simplex_iteration_count

    def _is_unique(self) -> bool:
        """Whether every edge from the answer costs something."""
        solution, basic = self._solver.getSolution(), self._solver.getBasicVariables()[1]
        duals = np.abs(solution.col_dual + solution.row_dual)
        duals[np.where(basic < 0, len(self._columns) - 1 - basic, basic)] = np.inf
        return bool((duals[self._movable] > _LEAST_MARGIN).all())

    def _set(self, **options: object) -> None:
        for name, value in options.items():
            self._check(self._solver.setOptionValue(name, value), f"set {name} to {value}")

    def _check(self, status: Any, action: str) -> None:
        if status == self._api.HighsStatus.kError:
            raise ValueError(f"HiGHS could not {action}")
