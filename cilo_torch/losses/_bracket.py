"""The two policies around CILO's multiplier, kept on the CPU.

As the multiplier y grows, the true cost of a row's best decision for ĉ + y·c never rises. So a row
whose true cost is the same at both ends of the bracket is *settled*, and needs no more solves.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from cilo_torch._kernel import Floats, Indices, inlined, kernel
from cilo_torch.oracles import RepeatedSolves

MISSES, MEETS = 0, 1
_ROUNDING = 1e-14


class Bracket:
    """Starts between the policy `chosen`, which misses β, and `best`, which meets it.

    Its rows are those from `start` onwards in a batch that other brackets may share.
    """

    def __init__(
        self, costs: Tensor, true: Tensor, chosen: Tensor, best: Tensor, start: int
    ) -> None:
        self._start = start
        self._costs, self._true, first, last = (
            rows.cpu().contiguous().numpy() for rows in (costs, true, chosen, best)
        )
        self._ends = np.empty((2, *first.shape))
        self._ends[MISSES] = first
        self._rows, self._cut = np.arange(len(first)), last
        self._changes = np.empty(len(first))

    @staticmethod
    def cut(
        solves: RepeatedSolves, brackets: Sequence["Bracket"], multipliers: Sequence[float]
    ) -> None:
        """Find each bracket's best policy for a multiplier that lies inside it, in one solve."""
        rows = np.concatenate([each._rows + each._start for each in brackets])
        tilted, stop, parts = np.empty((len(rows), solves.problem.width)), 0, []
        for each, multiplier in zip(brackets, multipliers, strict=True):
            parts.append(slice(stop, stop := stop + len(each._rows)))
            _tilt(each._costs, each._true, each._rows, multiplier, tilted[parts[-1]])
        found = solves.minimize(torch.from_numpy(tilted), rows).contiguous().numpy()
        for each, part in zip(brackets, parts, strict=True):
            each._cut = found[part]

    def changes(self) -> tuple[float, float]:
        """The cut's total predicted and true costs, less those of the policy that misses β."""
        return _measure(self._cut, self._rows, self._costs, self._true, self._ends, self._changes)

    def narrow(self, side: int) -> None:
        """Make the cut, which `changes` has measured, one end of the bracket."""
        left = _narrow(self._cut, self._rows, self._true, self._ends, self._changes, side)
        self._rows = self._rows[:left]

    def mixed(self, share: float) -> Tensor:
        """This share of the policy that misses β, and the rest of the other."""
        _mix(self._rows, self._ends, share)
        return torch.from_numpy(self._ends[MISSES])


@kernel
def _tilt(costs: Floats, true: Floats, rows: Indices, multiplier: float, tilted: Floats) -> None:
    for place, row in enumerate(rows):
        for item in range(costs.shape[1]):
            tilted[place, item] = costs[row, item] + multiplier * true[row, item]


@inlined
def _difference(prices: Floats, first: Floats, second: Floats) -> tuple[float, float]:
    """prices·(first − second), and the size of its terms."""
    total = size = 0.0
    for item in range(len(prices)):
        total += prices[item] * (first[item] - second[item])
        size += abs(prices[item] * first[item])
    return total, size


@kernel
def _measure(
    cut: Floats, rows: Indices, costs: Floats, true: Floats, ends: Floats, changes: Floats
) -> tuple[float, float]:
    """A row that the cut would not make cheaper keeps its decision, and so counts for nothing."""
    predicted = paid = 0.0
    for place, row in enumerate(rows):
        change, size = _difference(true[row], cut[place], ends[MISSES, row])
        changes[place] = change if abs(change) > _ROUNDING * size else 0.0
        if changes[place]:
            predicted += _difference(costs[row], cut[place], ends[MISSES, row])[0]
            paid += change
    return predicted, paid


@kernel
def _narrow(
    cut: Floats, rows: Indices, true: Floats, ends: Floats, changes: Floats, side: int
) -> int:
    """Move the unsettled rows to the front, and count them. Settled rows stay in the MISSES end."""
    left = 0
    for place, row in enumerate(rows):
        is_settled = side == MEETS
        if changes[place]:
            for item in range(cut.shape[1]):
                ends[side, row, item] = cut[place, item]
            is_settled = False
            if side == MISSES:
                change, size = _difference(true[row], cut[place], ends[MEETS, row])
                is_settled = abs(change) <= _ROUNDING * size
        rows[left] = row
        left += not is_settled
    return left


@kernel
def _mix(rows: Indices, ends: Floats, share: float) -> None:
    for row in rows:
        for item in range(ends.shape[2]):
            meets = ends[MEETS, row, item]
            ends[MISSES, row, item] = meets + share * (ends[MISSES, row, item] - meets)
