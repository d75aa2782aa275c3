"""Solvers for the knapsack with shares of items."""

from collections.abc import Iterator

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from cilo_torch.oracles._contract.effort import in_threads
from cilo_torch.oracles._solvers.lp.polytope import Polytope
from cilo_torch.oracles._solvers.lp.solver import Solver


def greedy_shares(costs: Tensor, weights: Tensor, limits: Tensor, upper: Tensor) -> Tensor:
    """Take the items that gain the most for their weight, and a share of the first that is over."""
    wanted = ((costs < 0) * upper).double()
    order = (costs.double() / weights).nan_to_num().argsort(dim=1, stable=True)
    loads = (weights * wanted).gather(1, order)
    room = limits - (loads.cumsum(1) - loads)
    shares = torch.where(loads > 0, (room / loads).clamp(0, 1), 1.0)
    return (wanted * torch.empty_like(shares).scatter_(1, order, shares)).to(costs.dtype)


def shares_by_highs(
    costs: Tensor, weights: np.ndarray, limits: np.ndarray, upper: np.ndarray
) -> Tensor:
    exact, decisions, zeros = costs.double(), np.empty(costs.shape), np.zeros(costs.shape[1])

    def work(rows: Iterator[int]) -> None:
        for row in rows:
            ends = np.full(limits.shape[1], -np.inf), limits[row], zeros, upper[row]
            polytope = Polytope(sparse.csr_array(weights[row]), *ends, zeros > 0)
            scaled = polytope.with_rows_divided_by(weights[row].max(1).clip(min=1e-300))
            decisions[row] = Solver(scaled).solve(exact[row : row + 1])[0].numpy()

    in_threads(work, len(costs))
    return torch.from_numpy(decisions).to(costs.dtype)
