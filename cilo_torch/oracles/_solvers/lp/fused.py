"""Taking a small linear program's tableaus to the fused kernel."""

from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from cilo_torch.oracles._solvers.gate import TRIAL_ROWS, Gate, trial_costs
from cilo_torch.oracles._solvers.lp.cpu import CpuSimplex
from cilo_torch.oracles._solvers.lp.ends import Ends
from cilo_torch.oracles._solvers.lp.repair import Starts, nudged_values
from cilo_torch.oracles._solvers.lp.tableau import Compressed, Tableau

# The tableau must fit in one block's registers, after its sides are rounded up to powers of two.
MOST_ENTRIES, MOST_LINES = 128 * 128, 1024


class FusedSimplex:
    """One problem's data on each device. A copy starts afresh."""

    def __init__(self) -> None:
        self._gate = Gate()
        self._shared: dict[torch.device, Any] = {}
        self._tableaus: tuple[np.ndarray, Tensor] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return FusedSimplex, ()

    def works_on(self, simplex: CpuSimplex, costs: Tensor) -> bool:
        start = simplex.start
        height, width = (1 << (max(side, 8) - 1).bit_length() for side in start.slopes.shape)
        if height * width > MOST_ENTRIES or len(start.vertex) > MOST_LINES:
            return False

        def agrees() -> bool:
            count = len(start.vertex) - len(start.matrix.starts) + 1
            trial = trial_costs(TRIAL_ROWS, count, torch.float64)
            expected, is_expected = simplex.solve(trial)
            found, is_found = (part.cpu() for part in self.solve(start, trial.to(costs.device)))
            is_close = (found - expected).abs().amax(1) <= 1e-7 * expected.abs().amax(1)
            # The kernel does not polish, so it may leave a few more rows to the CPU.
            has_enough = 2 * is_found.sum() >= is_expected.sum()
            return bool(has_enough and is_close[is_found & is_expected].all())

        return self._gate.admits("this linear program", costs, agrees)

    def solve(
        self, start: Tableau, costs: Tensor, ends: Ends | None = None, starts: Starts | None = None
    ) -> tuple[Tensor, Tensor]:
        """Each row's decision, and whether it is certified. `starts` go with `ends`."""
        from cilo_torch.oracles._solvers.lp import triton_kernel

        device = costs.device
        if device not in self._shared:
            with torch.inference_mode(False):
                parts = (torch.tensor(part, device=device) for part in _shared_arrays(start))
                self._shared[device] = triton_kernel.Arrays(*parts)
        arrays = self._shared[device]
        if ends is not None and starts is not None:
            # These are large, and the same for every batch of the rows that were bound together.
            kept = self._tableaus
            if kept is None or kept[0] is not starts.slopes or kept[1].device != device:
                kept = self._tableaus = starts.slopes, torch.as_tensor(starts.slopes, device=device)
            indices, numbers = (
                torch.as_tensor(part, device=device) for part in _own_arrays(start, ends, starts)
            )
            arrays = arrays._replace(slopes=kept[1], indices=indices, numbers=numbers)
        return triton_kernel.solve(costs.double(), arrays, start.most_pivots)


def _shared_arrays(start: Tableau) -> list[np.ndarray]:
    values, total = start.vertex[start.basic], len(start.vertex)
    numbers = start.directions, values, start.nudged, start.lower, start.upper, start.vertex
    return [
        start.slopes[None],
        np.concatenate([[0], start.basic, start.nonbasic])[None],
        np.concatenate([*numbers, [start.size]])[None],
        _dense(start.matrix, total - len(start.matrix.starts) + 1),
        _dense(start.duals, total),
    ]


def _own_arrays(start: Tableau, ends: Ends, starts: Starts) -> list[np.ndarray]:
    lower, upper = ends.spread(start.lower, start.upper)
    vertex = np.tile(start.vertex, (len(lower), 1))
    vertex[:, ends.lines] = np.clip(0, ends.lower, ends.upper)
    low, high = (np.take_along_axis(bounds, starts.basic, 1) for bounds in (lower, upper))
    numbers = starts.directions, starts.values, nudged_values(starts, low, high)
    return [
        np.column_stack([starts.slots, starts.basic, starts.nonbasic]),
        np.column_stack([*numbers, lower, upper, vertex, starts.sizes]),
    ]


def _dense(rows: Compressed, width: int) -> np.ndarray:
    parts = rows.values, rows.columns.astype(np.int64), rows.starts.astype(np.int64)
    return sparse.csr_array(parts, shape=(len(rows.starts) - 1, width)).toarray()
