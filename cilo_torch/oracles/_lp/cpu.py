"""Running the compiled simplex method over threads."""

import numpy as np
import torch
from torch import Tensor

from cilo_torch._kernel import over_rows
from cilo_torch.oracles._lp.ends import Ends
from cilo_torch.oracles._lp.polytope import Vector
from cilo_torch.oracles._lp.primal import solve_rows
from cilo_torch.oracles._lp.repair import Starts, repair_rows, solve_repaired_rows
from cilo_torch.oracles._lp.tableau import Tableau
from cilo_torch.oracles._lp.walk import Walk


class CpuSimplex:
    """The kernel from one start.

    Attributes:
        work_per_row: The simple steps that a row of the trial costs took. Unlike a time, a count
            is the same in every process, and so is the start chosen by it.
    """

    def __init__(self, start: Tableau, trial_costs: Vector) -> None:
        self.start = start
        decisions, certified = np.empty_like(trial_costs), np.empty(len(trial_costs), bool)
        work = solve_rows(trial_costs, decisions, certified, start, Walk.of(start))
        overhead = start.slopes.size // 4 + len(start.duals.values) + 2 * len(start.matrix.values)
        self.work_per_row = (overhead + work // len(trial_costs)) * (1 + int((~certified).sum()))

    def solve(
        self, costs: Tensor, ends: Ends | None = None, starts: Starts | None = None
    ) -> tuple[Tensor, Tensor]:
        """Each row's decision, and whether it is certified. `starts` go with `ends`."""
        array = costs.double().contiguous().numpy()
        decisions, certified = np.zeros_like(array), np.empty(len(array), bool)

        def solve_part(rows: slice) -> None:
            arrays, walk = (array[rows], decisions[rows], certified[rows]), Walk.of(self.start)
            if ends is None or starts is None:
                solve_rows(*arrays, self.start, walk)
            else:
                bounds = ends.lines, ends.lower[rows], ends.upper[rows]
                solve_repaired_rows(*arrays, *bounds, starts.of_rows(rows), self._own_start(), walk)

        over_rows(solve_part, len(array), self.work_per_row)
        return torch.from_numpy(decisions), torch.from_numpy(certified)

    def repair(self, ends: Ends) -> tuple[Starts, Vector]:
        """Each row's feasible start, and its point, which is NaN where there is none."""
        start = self.start
        starts = Starts.empty(start, len(ends.lower))
        points = np.empty((len(ends.lower), len(start.vertex) - len(start.matrix.starts) + 1))
        is_basic = np.bincount(start.duals.columns, minlength=len(start.vertex)) > 0

        def repair_part(rows: slice) -> None:
            bounds = ends.lines, ends.lower[rows], ends.upper[rows]
            own = starts.of_rows(rows), points[rows], is_basic, self._own_start()
            repair_rows(*bounds, *own, Walk.of(start))

        over_rows(repair_part, len(points), self.work_per_row)
        points[starts.slots < 0] = np.nan
        return starts, points

    def _own_start(self) -> Tableau:
        """With bounds that one thread may change."""
        start = self.start
        lower, upper, vertex = np.stack([start.lower, start.upper, start.vertex])
        return start._replace(lower=lower, upper=upper, vertex=vertex)
