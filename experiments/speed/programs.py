"""Families of linear programs for benchmarks, each with rows of costs like its users'."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from cilo_torch import data
from cilo_torch.oracles import GridShortestPath


class Ranges(NamedTuple):
    """row_lower ≤ matrix @ w ≤ row_upper and lower ≤ w ≤ upper, which is HiGHS's form."""

    matrix: sparse.csr_array
    row_lower: NDArray[np.float64]
    row_upper: NDArray[np.float64]
    lower: NDArray[np.float64]
    upper: NDArray[np.float64]


class Program(NamedTuple):
    arguments: dict[str, Any]
    costs: NDArray[np.float64]
    maximize: bool = False

    def ranges(self) -> Ranges:
        given, count = self.arguments, self.costs.shape[1]
        parts = [sparse.csr_array(given[name]) for name in ("A_ub", "A_eq") if name in given]
        at_most, equal = given.get("b_ub", []), given.get("b_eq", [])
        bounds = np.broadcast_to(given.get("bounds", (0, np.inf)), (count, 2))
        return Ranges(
            sparse.vstack(parts, format="csr"),
            np.r_[np.full(len(at_most), -np.inf), equal],
            np.r_[at_most, equal],
            *np.array(bounds.T, np.float64, order="C"),
        )


def grid_flow(side: int, rows: int) -> Program:
    """A unit of flow across a grid, with the costs of the polynomial task."""
    edges: np.ndarray = np.array(GridShortestPath(side, side).edges)
    arcs = np.repeat(np.arange(len(edges)), 2)
    incidence = sparse.csr_array((np.tile([1.0, -1.0], len(edges)), (edges.ravel(), arcs)))
    supply = np.zeros(side * side)
    supply[[0, -1]] = 1, -1
    costs = data.polynomial(rows, grid=(side, side), test_rows=1).train[1].double().numpy()
    return Program({"A_eq": incidence, "b_eq": supply}, costs)


def assignment(size: int, rows: int) -> Program:
    ones, eye = np.ones((1, size)), sparse.eye_array(size)
    sums = sparse.vstack([sparse.kron(eye, ones), sparse.kron(ones, eye)])
    costs = np.random.default_rng(0).uniform(size=(rows, size * size))
    return Program({"A_eq": sums, "b_eq": np.ones(2 * size)}, costs)


def packing(items: int, rows: int) -> Program:
    """Shares of items under dense resource limits, one for every four items."""
    random = np.random.default_rng(0)
    uses = random.uniform(size=(items // 4, items))
    arguments = {"A_ub": uses, "b_ub": uses.sum(1) / 3, "bounds": (0, 1)}
    return Program(arguments, random.uniform(size=(rows, items)), maximize=True)


def battery(periods: int, rows: int) -> Program:
    """Charge, discharge and stored energy, under a daily cycle of prices with noise."""
    eye = sparse.eye_array(periods)
    balance = sparse.hstack([-0.9 * eye, eye / 0.9, eye - sparse.eye_array(periods, k=-1)])
    bounds = [(0, 1)] * (2 * periods) + [(0, 4)] * periods
    noise = np.random.default_rng(0).normal(size=(rows, periods))
    prices = 60 + 20 * np.sin(np.arange(periods) * np.pi / 12) + 15 * noise
    costs = np.hstack([prices, -prices, 0 * prices])
    return Program({"A_eq": balance, "b_eq": np.zeros(periods), "bounds": bounds}, costs)


FAMILIES: dict[Callable[[int, int], Program], list[int]] = {
    grid_flow: [5, 10, 15, 20, 30, 50],
    assignment: [6, 12, 20, 28, 60],
    packing: [20, 40, 100, 200, 400, 800],
    battery: [12, 48, 120, 264, 720, 2000],
}
