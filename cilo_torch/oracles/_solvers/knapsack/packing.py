"""Solvers for the 0/1 knapsack: dynamic programming over the capacity, and HiGHS.

Rows are "alike" if they share their weights and their capacity. Otherwise each has its own.
"""

from collections.abc import Iterator

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from cilo_torch._checks import as_array
from cilo_torch._kernel import Floats, Indices, kernel
from cilo_torch.oracles._contract.effort import in_threads
from cilo_torch.oracles._solvers.lp.polytope import Polytope
from cilo_torch.oracles._solvers.lp.refinement import Unsolved
from cilo_torch.oracles._solvers.lp.solver import Solver

# 0.1 + 0.2 fits into 0.3.
_ROUNDING = 1e-14


@kernel
def pack_alike(costs: Floats, decisions: Floats, units: Indices, room: int) -> None:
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


@kernel
def pack_each(costs: Floats, decisions: Floats, units: Indices, rooms: Indices) -> None:
    for row in range(costs.shape[0]):
        pack_alike(costs[row : row + 1], decisions[row : row + 1], units[row], rooms[row])


def pack_by_highs(costs: Tensor, weights: Tensor, capacity: Tensor) -> Tensor:
    """Weights are (rows, resources, items), and infinite for an item that is not available."""
    rows = list(zip(*map(as_array, (costs, weights, capacity)), strict=True))
    decisions = np.zeros(costs.shape)

    def solve(numbers: Iterator[int]) -> None:
        for row in numbers:
            decisions[row] = _pack_one(*rows[row])

    in_threads(solve, len(rows))
    return torch.from_numpy(decisions).to(costs)


def _pack_one(costs: Floats, weights: Floats, capacity: Floats) -> Floats:
    limits = capacity + np.minimum(_ROUNDING * capacity, 0.5)
    is_wanted = (costs < 0) & (weights <= limits[:, None]).all(0)
    decision, weights = is_wanted.astype(np.float64), weights[:, is_wanted]
    is_scarce = weights.sum(1) > limits
    if not is_scarce.any():
        return decision
    weights, capacity, count = weights[is_scarce], capacity[is_scarce], weights.shape[1]
    polytope = Polytope(
        sparse.csr_array(weights),
        np.full(len(capacity), -np.inf),
        capacity,
        np.zeros(count),
        np.ones(count),
        np.ones(count, bool),
    )
    solver = Solver(polytope.with_rows_divided_by(weights.max(1)))
    try:
        decision[is_wanted] = solver.solve(torch.from_numpy(costs[None, is_wanted]))[0].numpy()
    except Unsolved:
        raise ValueError(
            f"HiGHS cannot tell exactly which items fit the row with capacity {capacity.tolist()}, "
            f"whose weights run from {weights[weights > 0].min():.12g} to {weights.max():.12g}; "
            "round the weights to fewer digits"
        ) from None
    return decision
