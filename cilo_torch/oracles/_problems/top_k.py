"""Choosing a fixed number of items."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from cilo_torch._checks import whole_number
from cilo_torch._kernel import Floats, Indices, kernel, run_kernel
from cilo_torch.oracles._contract.description import storable
from cilo_torch.oracles._contract.given import Given, InfeasibleError
from cilo_torch.oracles._contract.hull import Lines, shares_of
from cilo_torch.oracles._contract.problem import Problem
from cilo_torch.oracles._problems.built_in import BuiltIn
from cilo_torch.oracles._problems.by_constraints import check_by_constraints


@storable
class TopK(BuiltIn):
    """An oracle that chooses exactly `k` of `dim` items, as a 0 or 1 for each item.

    For data that differs from row to row, `given` takes `k`, of shape `(...)`, and `available`, a
    bool for each item, `(..., dim)`. There `k` may be 0. A row with fewer than `k` available items
    is infeasible.

    Args:
        dim: The number of items.
        k: How many items to choose. With None, every call must pass it in `given`.
        maximize: True to choose the largest values, and False for the smallest.

    Attributes:
        k: The `k` that it was built with, or None.

    Examples:
        >>> import torch
        >>> from cilo_torch.oracles import TopK
        >>> oracle, values = TopK(4, 2, maximize=True), torch.tensor([3.0, 1.0, 4.0, 2.0])
        >>> oracle(values)
        tensor([1., 0., 1., 0.])
        >>> oracle(values, given={"k": 1, "available": [True, True, False, True]})
        tensor([1., 0., 0., 0.])
    """

    _is_binary = True

    def __init__(self, dim: int, k: int | None = None, *, maximize: bool) -> None:
        super().__init__(dim, maximize=maximize)
        self.k = None if k is None else whole_number("k", k)
        if k is not None and k > dim:
            raise ValueError(f"cannot choose k={k} of only {dim} items")

    @property
    def accepts(self) -> dict[str, Given]:
        """The names that `given` may have, `k` and `available`."""
        return {"k": Given((), "count"), "available": Given((self._variable_count,), "flag")}

    def prepare(self, k: Tensor | None = None, available: Tensor | None = None) -> dict[str, Any]:
        """Check that each row has at least `k` available items."""
        wanted, offered = np.broadcast_arrays(
            self._built_k() if k is None else k.numpy(),
            self._variable_count if available is None else available.numpy().sum(1),
        )
        if len(rows := np.flatnonzero(wanted > offered)):
            raise InfeasibleError(
                rows, f"cannot choose k={wanted[rows[0]]} of {offered[rows[0]]} available items"
            )
        return {"k": torch.tensor(wanted), "available": available}

    def _built_k(self) -> int:
        if self.k is None:
            raise ValueError(
                "given lacks 'k', for which this TopK has no default. Set k when you build the "
                "TopK, or pass each row's k in `given`"
            )
        return self.k

    def _solve_cpu(
        self, costs: Tensor, k: Tensor | None = None, available: Tensor | None = None
    ) -> Tensor:
        if k is None:
            return run_kernel(_choose_smallest, costs, np.array([self._built_k()]))
        return run_kernel(_choose_smallest, _unavailable_last(costs, available), per_row=[k])

    def _solve_on_device(
        self, costs: Tensor, k: Tensor | None = None, available: Tensor | None = None
    ) -> Tensor:
        # `topk` breaks ties in a way that may depend on the batch's size.
        order = _unavailable_last(costs, available).argsort(dim=1, stable=True)
        if k is None:
            return torch.zeros_like(costs).scatter_(1, order[:, : self._built_k()], 1.0)
        is_chosen = torch.arange(costs.shape[1], device=costs.device) < k.unsqueeze(1)
        return torch.zeros_like(costs).scatter_(1, order, is_chosen.to(costs.dtype))

    def _linear_constraints(self, given: Mapping[str, Any], keywords: Mapping[str, Any]) -> Lines:
        return _adding_up_to(given.get("k", self.k or 0), self._variable_count, given)

    def _arguments(self) -> dict[str, Any]:
        return {"dim": self._variable_count, "k": self.k}


@storable
class Simplex(BuiltIn):
    """An oracle that chooses the single best of `dim` items, as a one-hot vector.

    Its feasible set is the simplex, which holds every way to share one unit among the items. Giving
    the whole unit to one item is always best.

    To rule out items in some rows, pass `given={"available": ...}` with a bool for each item,
    `(..., dim)`. A row with no available item is infeasible.

    Args:
        dim: The number of items.
        maximize: Whether the costs are rewards.

    Examples:
        >>> import torch
        >>> from cilo_torch.oracles import Simplex
        >>> Simplex(3)(torch.tensor([3.0, 1.0, 4.0]))
        tensor([0., 1., 0.])
        >>> Simplex(3)(torch.tensor([3.0, 1.0, 4.0]), given={"available": [True, False, True]})
        tensor([1., 0., 0.])
    """

    def __init__(self, dim: int, *, maximize: bool = False) -> None:
        super().__init__(dim, maximize=maximize)

    @property
    def accepts(self) -> dict[str, Given]:
        """The one name that `given` may have, `available`."""
        return {"available": Given((self._variable_count,), "flag")}

    def prepare(self, available: Tensor) -> dict[str, Any]:
        """Check that each row has an available item."""
        if len(rows := np.flatnonzero(~available.numpy().any(1))):
            raise InfeasibleError(rows, "no item is available")
        return {"available": available}

    def _solve_cpu(self, costs: Tensor, available: Tensor | None = None) -> Tensor:
        return run_kernel(_choose_one, _unavailable_last(costs, available))

    def _solve_on_device(self, costs: Tensor, available: Tensor | None = None) -> Tensor:
        best = _unavailable_last(costs, available).argmin(1, keepdim=True)
        return torch.zeros_like(costs).scatter_(1, best, 1.0)

    def _linear_constraints(self, given: Mapping[str, Any], keywords: Mapping[str, Any]) -> Lines:
        return _adding_up_to(1, self._variable_count, given)

    def _check_taken(self, problem: Problem, taken: Tensor, needs_known: bool) -> Tensor:
        names = [f"amount {item}" for item in range(self._variable_count)]
        names.append("the rule that the shares add up to 1")
        return check_by_constraints(problem, taken, names.__getitem__)

    def _arguments(self) -> dict[str, Any]:
        return {"dim": self._variable_count}


def _adding_up_to(total: Any, count: int, given: Mapping[str, Any]) -> Lines:
    total = np.asarray(total, float)[..., None]
    return shares_of(sparse.csr_array(np.ones((1, count))), total, total, given)


def _unavailable_last(costs: Tensor, available: Tensor | None) -> Tensor:
    return costs if available is None else costs.where(available, torch.inf)


@kernel
def _choose_one(costs: Floats, decisions: Floats) -> None:
    for row in range(costs.shape[0]):
        best, lowest = 0, costs[row, 0]
        for item in range(1, costs.shape[1]):
            best = item if costs[row, item] < lowest else best
            lowest = min(lowest, costs[row, item])
        decisions[row, best] = 1


@kernel
def _choose_smallest(costs: Floats, decisions: Floats, k: Indices) -> None:
    """Quickselect, with no branch on a cost in its inner loops: those cannot be predicted.

    `k` has an entry for each row, or one for all.
    """
    dim = costs.shape[1]
    pool = np.empty(dim + 1, costs.dtype)
    for row in range(costs.shape[0]):
        for item in range(dim):
            pool[item] = costs[row, item]
        size, wanted = dim, k[min(row, len(k) - 1)]
        if wanted == 0:
            continue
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
