"""Running the compiled simplex method over threads."""

import numpy as np
import torch
from torch import Tensor

from cilo_torch._kernel import over_rows
from cilo_torch.oracles._lp.polytope import Vector
from cilo_torch.oracles._lp.primal import solve_rows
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

    def solve(self, costs: Tensor) -> tuple[Tensor, Tensor]:
        """Each row's decision, and whether it is certified."""
        array = costs.double().contiguous().numpy()
        decisions, certified = np.empty_like(array), np.empty(len(array), bool)

        def solve_part(rows: slice) -> None:
            solve_rows(
                array[rows], decisions[rows], certified[rows], self.start, Walk.of(self.start)
            )

        over_rows(solve_part, len(array), self.work_per_row)
        return torch.from_numpy(decisions), torch.from_numpy(certified)
