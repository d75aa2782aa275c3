"""CILO's arithmetic over a whole batch, before and after its search.

Where the oracle works on the CPU, each is one compiled pass, since separate tensor operations would
take as long as the solves. `typical` holds one row for all, or one for each.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from cilo_torch._kernel import Floats, inlined, kernel
from cilo_torch.losses._batch import Batch


class Means(NamedTuple):
    """Means over the rows, for true costs c, predicted costs ĉ, and their decisions w."""

    lowest: float  # c·w(c)
    paid: float  # c·w(ĉ)
    floor: float  # ĉ·w(ĉ)
    of_best: float  # ĉ·w(c)
    spread: float  # ĉ·(typical − w(ĉ))
    size: float  # The same, with the magnitude of each term.


class Passes(NamedTuple):
    """`true` and `best` must be float64, unless `is_compiled` is true."""

    costs: Tensor
    true: Tensor
    best: Tensor
    chosen: Tensor
    typical: Tensor
    is_compiled: bool

    def means(self, batch: Batch) -> Means:
        costs, true, best, chosen, typical, _ = self
        if self.is_compiled:
            return Means(*batch.means(_sums(*map(_array, self[:-1]))))
        away = typical - chosen
        pairs = (true, best), (true, chosen), (costs, chosen), (costs, best), (costs, away)
        return Means(*batch.inners(*pairs, (costs.abs(), away.abs())))

    def write_gradient(self, gradient: Tensor, policy: Tensor, share: float, scale: float) -> None:
        """scale × (policy − chosen − share × (typical − chosen))."""
        if self.is_compiled:
            _combine(*map(_array, (policy, self.chosen, self.typical, gradient)), share, scale)
        else:
            moved = torch.lerp(self.chosen, self.typical.expand_as(self.chosen), share)
            torch.mul(policy - moved, scale, out=gradient)


def _array(rows: Tensor) -> Floats:
    return rows.contiguous().numpy()


@kernel
def _sums(
    costs: Floats, true: Floats, best: Floats, chosen: Floats, typical: Floats
) -> tuple[float, ...]:
    return _add_up(costs, true, best, chosen, typical)


@inlined
def _add_up(
    costs: Floats, true: Floats, best: Floats, chosen: Floats, typical: Floats
) -> tuple[float, ...]:
    lowest = paid = floor = of_best = spread = size = 0.0
    for row in range(len(costs)):
        own = min(row, len(typical) - 1)
        for item in range(costs.shape[1]):
            cost, actual = costs[row, item], np.float64(true[row, item])
            ideal, taken = np.float64(best[row, item]), chosen[row, item]
            lowest, paid = lowest + actual * ideal, paid + actual * taken
            floor, of_best = floor + cost * taken, of_best + cost * ideal
            term = cost * (typical[own, item] - taken)
            spread, size = spread + term, size + abs(term)
    return lowest, paid, floor, of_best, spread, size


@kernel
def _combine(
    policy: Floats, chosen: Floats, typical: Floats, gradient: Floats, share: float, scale: float
) -> None:
    for row in range(len(policy)):
        own = min(row, len(typical) - 1)
        for item in range(policy.shape[1]):
            taken = chosen[row, item]
            away = typical[own, item] - taken
            gradient[row, item] = scale * (policy[row, item] - taken - share * away)
