"""The knapsack with shares of items."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from cilo_torch._checks import as_array
from cilo_torch.oracles._effort import in_threads
from cilo_torch.oracles._knapsack import Knapsack
from cilo_torch.oracles._linear_program import LinearProgram
from cilo_torch.oracles._lp.polytope import Polytope
from cilo_torch.oracles._lp.solver import Solver


class _FractionalKnapsack(Knapsack):
    """`Knapsack.relaxed` makes one."""

    _is_binary = _is_integer = False

    def prepare(self, **given: Tensor) -> dict[str, Any]:
        super().prepare(**given)
        rows, (weights, capacity) = (
            len(next(iter(given.values()))),
            self._weights_and_capacity(given),
        )
        upper = given.get(
            "available", torch.ones(rows, self._variable_count, device="cpu")
        ).double()
        limits = torch.tensor(capacity).expand(rows, -1)
        if self._resources > 1 and "weights" not in given:
            return dict(self._shares._prepared({"b_ub": limits.contiguous(), "upper": upper}))
        return {
            "weights": torch.tensor(weights).expand(rows, -1, -1),
            "limits": limits,
            "upper": upper,
        }

    @cached_property
    def _shares(self) -> LinearProgram:
        limits = np.ones(self._resources) if self._capacity is None else self._capacity
        return LinearProgram(self._weights, limits, bounds=(0, 1))

    def _works_on(self, costs: Tensor, keywords: Mapping[str, Any]) -> bool:
        return False

    def _solve_cpu(self, costs: Tensor, **given: Any) -> Tensor:
        if not given:
            self._require_built()
        if self._resources > 1 and "weights" not in given:
            return self._shares._solve_cpu(costs, **given)
        if not given:
            weights, limit = (self._constant(n, costs.double()) for n in ("_weights", "_capacity"))
            return _greedy(costs, weights, limit, torch.ones(()))
        if self._resources == 1:
            return _greedy(costs, given["weights"][:, 0], given["limits"], given["upper"])
        return _by_highs(costs, *(as_array(given[name]) for name in ("weights", "limits", "upper")))

    def _equations(self) -> list[Any]:
        return []


def _greedy(costs: Tensor, weights: Tensor, limits: Tensor, upper: Tensor) -> Tensor:
    """Take the items that gain the most for their weight, and a share of the first that is over."""
    wanted = ((costs < 0) * upper).double()
    order = (costs.double() / weights).nan_to_num().argsort(dim=1, stable=True)
    loads = (weights * wanted).gather(1, order)
    room = limits - (loads.cumsum(1) - loads)
    shares = torch.where(loads > 0, (room / loads).clamp(0, 1), 1.0)
    return (wanted * torch.empty_like(shares).scatter_(1, order, shares)).to(costs.dtype)


def _by_highs(costs: Tensor, weights: np.ndarray, limits: np.ndarray, upper: np.ndarray) -> Tensor:
    exact, decisions, zeros = costs.double(), np.empty(costs.shape), np.zeros(costs.shape[1])

    def work(rows: Iterator[int]) -> None:
        for row in rows:
            ends = np.full(limits.shape[1], -np.inf), limits[row], zeros, upper[row]
            polytope = Polytope(sparse.csr_array(weights[row]), *ends, zeros > 0)
            scaled = polytope.with_rows_divided_by(weights[row].max(1).clip(min=1e-300))
            decisions[row] = Solver(scaled).solve(exact[row : row + 1])[0].numpy()

    in_threads(work, len(costs))
    return torch.from_numpy(decisions).to(costs.dtype)
