"""Running the compiled simplex method over threads."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from cilo_torch._kernel import over_rows
from cilo_torch.oracles._solvers.lp.bases import Again, Bases
from cilo_torch.oracles._solvers.lp.ends import Ends
from cilo_torch.oracles._solvers.lp.polytope import Vector
from cilo_torch.oracles._solvers.lp.primal import solve_rows
from cilo_torch.oracles._solvers.lp.repair import Starts, repair_rows, solve_repaired_rows
from cilo_torch.oracles._solvers.lp.sparse import Pattern, solve_sparse_rows
from cilo_torch.oracles._solvers.lp.tableau import Compressed, Tableau
from cilo_torch.oracles._solvers.lp.walk import Walk

# A smaller tableau stays in the cache, where vector instructions make up for its zeros.
_FEWEST_SPARSE_ENTRIES, MOST_DENSE_ENTRIES = 20_000, 2_000_000
_ENDLESS = 2**62


class CpuSimplex:
    """The kernel from one start.

    Attributes:
        work_per_row: The simple steps that a row of the trial costs took. Unlike a time, a count
            is the same in every process, and so is the start chosen by it.
        dense_work: The same for the dense kernel, which rows with bounds of their own need.
        beats_highs_dense: Whether that kernel too is quicker than HiGHS.
    """

    beats_highs_dense = True

    def __init__(self, start: Tableau, trial_costs: Vector) -> None:
        self.start, self._no_bases = start, Bases.empty(start)
        # Rows with bounds of their own may bound a follower, so they need the whole tableau.
        lean = start.without_followers()
        self._lean = None if lean is start else lean
        self._entries: Compressed | None = None  # The slopes, if the sparse kernel is the quicker.
        decisions, certified = np.empty_like(trial_costs), np.empty(len(trial_costs), bool)
        arrays, size = (trial_costs, decisions, certified), start.slopes.size

        def per_row(work: int, restart: int) -> int:
            overhead = restart + len(start.duals.values) + 2 * len(start.matrix.values)
            return (overhead + work // len(trial_costs)) * (1 + int((~certified).sum()))

        self.work_per_row = self.dense_work = _ENDLESS
        if size <= MOST_DENSE_ENTRIES:
            work = solve_rows(*arrays, self._no_bases, lean, Walk.of(lean))
            self.work_per_row = self.dense_work = per_row(work, lean.slopes.size // 4)
        if size >= _FEWEST_SPARSE_ENTRIES and np.count_nonzero(start.slopes) <= size // 50:
            entries = Compressed.of(start.slopes)
            work = per_row(self._solve_sparse(*arrays, entries), 10 * len(entries.values))
            if work < self.work_per_row:
                self.work_per_row, self._entries = work, entries

    def _solve_sparse(
        self, costs: Vector, decisions: Vector, certified: Any, entries: Compressed
    ) -> int:
        start = self.start
        # A page that is never written takes no memory.
        walk = Walk.of(start)._replace(slopes=np.zeros(start.slopes.shape))
        pattern = Pattern.of(start)
        return solve_sparse_rows(costs, decisions, certified, entries, pattern, start, walk)

    def solve(
        self,
        costs: Tensor,
        ends: Ends | None = None,
        starts: Starts | None = None,
        again: Again | None = None,
        is_lean: bool = True,
    ) -> tuple[Tensor, Tensor]:
        """Each row's decision, and whether it is certified. `starts` go with `ends`."""
        array = costs.double().contiguous().numpy()
        decisions, certified = np.empty_like(array), np.empty(len(array), bool)
        if ends is not None:  # A row with no start is not written.
            decisions.fill(0)

        bases, start = self._no_bases, (ends is None and is_lean and self._lean) or self.start
        entries = self._entries if ends is None else None
        if again is not None and entries is None:
            if "bases" not in again.memory:
                again.memory["bases"] = Bases.empty(start, again.memory["rows"])
            bases = again.memory["bases"].of_rows(again.rows)

        def solve_part(rows: slice) -> None:
            arrays = array[rows], decisions[rows], certified[rows], bases.of_rows(rows)
            if entries is not None:
                self._solve_sparse(*arrays[:3], entries)
            elif ends is None or starts is None:
                solve_rows(*arrays, start, Walk.of(start))
            else:
                walk = Walk.of(self.start)
                bounds = ends.lines, ends.lower[rows], ends.upper[rows]
                solve_repaired_rows(*arrays, *bounds, starts.of_rows(rows), self._own_start(), walk)

        over_rows(solve_part, len(array), self.work_per_row)
        # A long walk gathers rounding, and so does the value of a follower.
        if (len(bases.places) or len(start.followers)) and not certified.all():
            rows = np.flatnonzero(~certified)
            own = ends and ends[rows], starts and starts.of_rows(rows)
            left = torch.from_numpy(array[rows])
            decisions[rows], certified[rows] = self.solve(left, *own, is_lean=False)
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
