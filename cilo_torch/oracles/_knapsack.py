"""The 0/1 knapsack, by dynamic programming over the capacity."""

from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from cilo_torch._checks import finite_array
from cilo_torch._kernel import Floats, Indices, kernel, run_kernel
from cilo_torch.oracles._base import MOST_COSTS
from cilo_torch.oracles._built_in import BuiltIn
from cilo_torch.oracles._linear_program import LinearProgram

# Items × units of capacity. Beyond this, branch and bound is the quicker.
_MOST_CELLS = 50_000_000
_MOST_DECIMALS = 6
# The tensor path keeps at most this many bytes of choices at once.
_CHUNK_CELLS = 2**28


class Knapsack(BuiltIn):
    """Take whole items, whose weights add up to at most a capacity.

    It is exact. Dynamic programming takes weights that are multiples of one decimal unit, up to
    50 million items × units of capacity. HiGHS takes all others.

    >>> Knapsack([3, 2, 2], 4, maximize=True)(torch.tensor([5.0, 3.0, 3.0]))
    tensor([0., 1., 1.])

    Args:
        weights: Each item's weight, or a row of them for each of several resources.
        capacity: The limit on the total weight, or one for each resource.
        maximize: True if the costs are the items' values.
    """

    def __init__(
        self,
        weights: list[float] | ArrayLike,
        capacity: float | list[float] | ArrayLike,
        *,
        maximize: bool,
    ) -> None:
        rows = np.atleast_2d(finite_array("weights", weights, MOST_COSTS))
        limits = np.atleast_1d(finite_array("capacity", capacity))
        if rows.ndim != 2 or not rows.size or limits.shape != (len(rows),):
            raise ValueError(
                "give a vector of weights and one capacity, or a row of weights for each capacity; "
                f"the shapes are {np.shape(weights)} and {np.shape(capacity)}"
            )
        for name, values in (("weights", rows), ("capacity", limits)):
            if values.min() < 0:
                raise ValueError(f"{name} cannot be negative, got {values.min():g}")
        super().__init__(rows.shape[1], maximize=maximize)
        self._weights, self._capacity = rows, limits
        self._program: LinearProgram | None = None
        if len(rows) == 1 and (whole := _in_whole_units(rows[0], limits[0])):
            self._units, self._room = whole
        else:
            self._program = LinearProgram(rows, limits, bounds=(0, 1), integrality=1)

    def _solve_cpu(self, costs: Tensor) -> Tensor:
        if self._program is not None:
            return self._program.minimize(costs)
        return run_kernel(_pack, costs, self._units, self._room, work_per_entry=1 + self._room // 4)

    def _solve_tensor(self, costs: Tensor) -> Tensor:
        if self._program is not None:
            return self._program.minimize(costs)
        rows = max(_CHUNK_CELLS // ((len(self._units) + 32) * (self._room + 1)), 1)
        return torch.cat([self._pack_chunk(chunk) for chunk in costs.split(rows)])

    def _pack_chunk(self, costs: Tensor) -> Tensor:
        size = self._room + 1
        lowest = costs.new_zeros(len(costs), size, dtype=torch.float64)
        takes = costs.new_zeros(len(self._units), len(costs), size, dtype=torch.bool)
        fitting = [(item, units) for item, units in enumerate(self._units.tolist()) if units < size]
        for item, units in fitting:
            with_item = lowest[:, : size - units] + costs[:, item, None]
            takes[item, :, units:] = with_item < lowest[:, units:]
            lowest[:, units:] = torch.minimum(with_item, lowest[:, units:])
        decisions = torch.zeros_like(costs)
        left = costs.new_full((len(costs), 1), self._room, dtype=torch.long)
        for item, units in reversed(fitting):
            decisions[:, item, None] = taken = takes[item].gather(1, left)
            left -= units * taken
        return decisions

    def _arguments(self) -> dict[str, Any]:
        return {"weights": self._weights.tolist(), "capacity": self._capacity.tolist()}


def _in_whole_units(weights: Floats, capacity: float) -> tuple[Indices, int] | None:
    """The weights and the capacity in the largest unit that measures the weights, if any does."""
    amounts = np.append(weights, min(capacity, weights.sum()))
    for decimals in range(_MOST_DECIMALS + 1):
        scaled = amounts * 10**decimals
        whole = scaled.round()
        # In float32, 0.1 means a tenth all the same.
        as_float32 = (whole / 10**decimals).astype(np.float32)
        is_whole = np.isclose(scaled, whole, 1e-14, 0) | (as_float32 == amounts)
        if is_whole[:-1].all() and whole.max() < 2**53:
            units = np.where(is_whole, whole, scaled).astype(np.int64)
            units //= max(np.gcd.reduce(units[:-1]), 1)
            room = int(units[-1])
            return (units[:-1], room) if len(weights) * (room + 1) <= _MOST_CELLS else None
    return None


@kernel
def _pack(costs: Floats, decisions: Floats, units: Indices, room: int) -> None:
    lowest, updated = np.empty(room + 1), np.empty(room + 1)
    takes = np.empty((len(units), room + 1), np.bool_)
    for row in range(costs.shape[0]):
        lowest[:] = 0
        for item, weight in enumerate(units):
            cost = costs[row, item]
            if cost >= 0 or weight > room:
                continue
            for left in range(weight):
                updated[left] = lowest[left]
            for rest in range(room + 1 - weight):
                left, with_item = np.uint64(rest + weight), lowest[rest] + cost
                takes[item, left] = better = with_item < lowest[left]
                updated[left] = with_item if better else lowest[left]
            lowest, updated = updated, lowest
        left = room
        for item in range(len(units) - 1, -1, -1):
            if costs[row, item] < 0 and units[item] <= left and takes[item, left]:
                decisions[row, item] = 1
                left -= units[item]
