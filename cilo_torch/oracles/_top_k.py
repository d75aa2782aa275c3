"""Choosing a fixed number of items."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from cilo_torch._checks import whole_number
from cilo_torch._kernel import Floats, kernel, run_kernel
from cilo_torch.oracles._built_in import BuiltIn


class TopK(BuiltIn):
    """Choose exactly `k` of `dim` items.

    >>> TopK(4, 2, maximize=True)(torch.tensor([3.0, 1.0, 4.0, 2.0]))
    tensor([1., 0., 1., 0.])

    Args:
        dim: The number of items.
        k: How many to choose.
        maximize: True for the largest values, False for the smallest.
    """

    def __init__(self, dim: int, k: int, *, maximize: bool) -> None:
        super().__init__(dim, maximize=maximize)
        self.k = whole_number("k", k)
        if k > dim:
            raise ValueError(f"cannot choose k={k} of only {dim} items")

    def _solve_cpu(self, costs: Tensor) -> Tensor:
        return run_kernel(_choose_smallest, costs, self.k)

    def _solve_tensor(self, costs: Tensor) -> Tensor:
        # `topk` breaks ties in a way that may depend on the batch's size.
        chosen = costs.argsort(dim=1, stable=True)[:, : self.k]
        return torch.zeros_like(costs).scatter_(1, chosen, 1.0)

    def _arguments(self) -> dict[str, Any]:
        return {"dim": self._variable_count, "k": self.k}


class Simplex(BuiltIn):
    """Share one unit among `dim` items. The best share gives it all to one.

    >>> Simplex(3)(torch.tensor([3.0, 1.0, 4.0]))
    tensor([0., 1., 0.])

    Args:
        dim: The number of items.
        maximize: Whether the costs are rewards.
    """

    def __init__(self, dim: int, *, maximize: bool = False) -> None:
        super().__init__(dim, maximize=maximize)

    def _solve_cpu(self, costs: Tensor) -> Tensor:
        return run_kernel(_choose_one, costs)

    def _solve_tensor(self, costs: Tensor) -> Tensor:
        return torch.zeros_like(costs).scatter_(1, costs.argmin(1, keepdim=True), 1.0)

    def _arguments(self) -> dict[str, Any]:
        return {"dim": self._variable_count}


@kernel
def _choose_one(costs: Floats, decisions: Floats) -> None:
    for row in range(costs.shape[0]):
        best, lowest = 0, costs[row, 0]
        for item in range(1, costs.shape[1]):
            best = item if costs[row, item] < lowest else best
            lowest = min(lowest, costs[row, item])
        decisions[row, best] = 1


@kernel
def _choose_smallest(costs: Floats, decisions: Floats, k: int) -> None:
    """Quickselect, with no branch on a cost in its inner loops: those cannot be predicted."""
    dim = costs.shape[1]
    pool = np.empty(dim + 1, costs.dtype)
    for row in range(costs.shape[0]):
        for item in range(dim):
            pool[item] = costs[row, item]
        size, wanted = dim, k
        while True:
            first, middle, last = pool[size // 4], pool[size // 2], pool[3 * size // 4]
            pivot = max(min(first, middle), min(max(first, middle), last))
            below = at_most = 0
            for item in range(size):
                below += pool[item] < pivot
                at_most += pool[item] <= pivot
            if below < wanted <= at_most:
                break
            keep_lower = wanted <= below
            kept = np.uint64(0)
            for item in range(size):
                cost = pool[item]
                pool[kept] = cost
                kept += np.uint64(cost < pivot if keep_lower else cost > pivot)
            size = np.int64(kept)
            wanted = wanted if keep_lower else wanted - at_most
        ties_wanted = wanted - below
        for item in range(dim):
            tied = costs[row, item] == pivot
            decisions[row, item] = (costs[row, item] < pivot) | (tied & (ties_wanted > 0))
            ties_wanted -= tied
