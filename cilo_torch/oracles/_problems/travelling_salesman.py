"""The cheapest round trip through all cities."""

from collections.abc import Iterator, Mapping
from itertools import combinations
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from cilo_torch._checks import as_array, at_most, whole_number
from cilo_torch._kernel import Floats
from cilo_torch.oracles._contract.description import storable
from cilo_torch.oracles._contract.effort import Effort, in_threads, on_behalf_of, present_attempt
from cilo_torch.oracles._contract.given import Given, InfeasibleError
from cilo_torch.oracles._contract.hull import Lines, shares_of
from cilo_torch.oracles._contract.oracle import Oracle
from cilo_torch.oracles._problems.built_in import BuiltIn
from cilo_torch.oracles._problems.linear_program import LinearProgram
from cilo_torch.oracles._solvers.tours.cities import Pair, numbered
from cilo_torch.oracles._solvers.tours.search import PROVEN, UNFINISHED, Search, solve_tours
from cilo_torch.oracles._solvers.tours.subtours import by_highs, incidence
from cilo_torch.oracles._solvers.tours.trees import FORBIDDEN, Tree

MOST_CITIES = 500
# The compiled search looks at about this many pairs of cities in a second, and gets a third of one.
_PAIRS_A_SECOND, _SECONDS_OF_SEARCH = 6e8, 0.3


@storable
class TravellingSalesman(BuiltIn):
    """An oracle for the cheapest round trip, or *tour*, that visits each of `n` cities once.

    There is one cost for each pair of cities i < j, and it holds for both directions, so `dim` is
    `n * (n - 1) // 2`. Unless you pass `edges`, the pairs are in the order of
    `itertools.combinations`, which is also that of `torch.pdist`. The decision is 1 for the pairs
    that are neighbours on the tour, and 0 elsewhere.

    To close edges in some rows, pass `given={"available": ...}` with a bool for each pair,
    `(..., dim)`. A row is infeasible if its available edges hold no tour through all the cities.

    The answer is exact for costs of either sign, unless you set `time_limit` or `gap`. A compiled
    branch and bound solves most tours of up to 60 cities, and the integer solver HiGHS takes over
    where that needs too long.

    Args:
        n: The number of cities, from 3 to 500. With None, it is counted from `edges`.
        edges: Every pair of cities once, by name or number, in the order of your costs. With None,
            the cities are numbered from 0.
        maximize: Whether to find the longest tour.
        time_limit: The seconds that one solve may take, or None for no limit. See
            `Oracle.with_effort`.
        gap: A solve stops once it has proven that no tour is better by more than this fraction of
            the cost of the tour that it has found.

    Attributes:
        n: The number of cities.
        cities: The cities, in the order in which `edges` first names them.
        edges: The pairs of cities, in the order of their costs.

    Examples:
        >>> import torch
        >>> from cilo_torch.oracles import TravellingSalesman
        >>> salesman = TravellingSalesman(4)
        >>> salesman.edges
        [(0, 1), (0, 2), (0, 3), (1, 2), (1, 3), (2, 3)]
        >>> salesman(torch.tensor([5.0, 1.0, 1.0, 1.0, 1.0, 5.0]))
        tensor([0., 1., 1., 1., 1., 0.])
    """

    _is_binary = _is_integer = True

    def __init__(
        self,
        n: int | None = None,
        *,
        edges: list[Pair] | None = None,
        maximize: bool = False,
        time_limit: float | None = None,
        gap: float = 0.0,
    ) -> None:
        self._has_own_edges = edges is not None
        if edges is not None:
            n = len(numbered(edges)[0]) if n is None else n
        elif n is None:
            raise ValueError("give the number of cities as n, or their pairs as edges")
        self.n = at_most("cities", whole_number("n", n, 3), MOST_CITIES)
        super().__init__(self.n * (self.n - 1) // 2, maximize=maximize)
        self.edges: list[Pair] = [(a, b) for a, b in edges or combinations(range(self.n), 2)]
        self.cities, self._places = numbered(self.edges)
        if len(self.cities) != self.n:
            raise ValueError(f"n is {self.n}, but edges has {len(self.cities)} cities")
        self._effort = Effort(time_limit, gap)

    @property
    def accepts(self) -> dict[str, Given]:
        """The one name that `given` may have, `available`."""
        return {"available": Given((self._variable_count,), "flag")}

    def prepare(self, available: Tensor) -> dict[str, Any]:
        """Check that each row has a tour on its available edges, and keep one such tour."""
        closed, places = (~available).unique(dim=0, return_inverse=True)
        # With no time limit or gap, since only the best tour proves that there is none.
        tours = self.with_effort()._solve_cpu(closed.double()).bool()[places]
        if len(rows := np.flatnonzero((tours & ~available).any(1))):
            raise InfeasibleError(rows, "no tour visits every city on the available edges")
        return {"available": available, "fallback": tours}

    def tours(self, decisions: Tensor) -> list[Any]:
        """Convert decisions to lists of cities, in the order in which they are visited.

        Args:
            decisions: A 0 or 1 for each pair of cities, `(..., pairs)`.

        Returns:
            A list of cities for a single decision, or such lists nested like the leading
                dimensions. A tour starts at the first of `cities`, and goes next to whichever of
                its two neighbours comes earlier in that list.

        Examples:
            >>> import torch
            >>> from cilo_torch.oracles import TravellingSalesman
            >>> TravellingSalesman(4).tours(torch.tensor([0, 1, 1, 1, 1, 0]))
            [0, 2, 1, 3]
        """
        used = torch.as_tensor(decisions).detach().cpu()
        if used.shape[-1:] != (len(self.edges),):
            raise ValueError(
                f"each row of decisions must have {len(self.edges)} entries, one for each pair of "
                f"cities, but the shape is {tuple(used.shape)}"
            )
        pairs = np.transpose(np.triu_indices(self.n, 1))[self._places]
        rows = (used != 0).reshape(-1, len(pairs)).numpy()
        tours = [self._tour(row, pairs[own].tolist()) for row, own in enumerate(rows)]
        visits = np.array(tours, int).reshape(*used.shape[:-1], self.n)
        return np.array(self.cities, object)[visits].tolist()

    def _tour(self, row: int, legs: list[list[int]]) -> list[int]:
        neighbours: list[list[int]] = [[] for _ in range(self.n)]
        for first, second in legs:
            neighbours[first].append(second)
            neighbours[second].append(first)
        if all(len(each) == 2 for each in neighbours):
            tour = [0, min(neighbours[0])]
            while len(tour) < self.n:
                tour.append(sum(neighbours[tour[-1]]) - tour[-2])
            if len(set(tour)) == self.n:
                return tour
        raise ValueError(f"row {row} of the decisions is not one tour through all {self.n} cities")

    def _relaxation(self) -> Oracle:
        twos = np.full(self.n, 2)
        relaxed = LinearProgram(
            A_eq=self._equations()[0], b_eq=twos, bounds=(0, 1), maximize=self.maximize
        )
        # Under a cost map it must still take this oracle's flags, which are for edges.
        relaxed._flags_costs = self._cost_map is None
        return relaxed

    def _works_on(self, costs: Tensor, keywords: Mapping[str, Any]) -> bool:
        return False

    def _solve_cpu(self, costs: Tensor, **given: Tensor) -> Tensor:
        if not given:
            return self._best_tours(as_array(costs)).to(costs.dtype)
        available = given["available"]
        tours = self._best_tours(_priced_out(as_array(costs), available.numpy(), self.n))
        # Only a search that stopped early can end on an edge that is not available.
        is_allowed = (tours <= available).all(1, keepdim=True)
        return tours.where(is_allowed, given["fallback"]).to(costs.dtype)

    def _best_tours(self, costs: Floats) -> Tensor:
        rows, n, effort = np.empty(costs.shape), self.n, self._effort
        rows[:, self._places] = _summable(costs)
        decisions, outcomes = np.zeros_like(rows), np.empty(len(rows), np.int64)
        size = 1 if effort.time_limit else max(200_000 // n**3, 1)
        trees = min(effort.time_limit or 1, _SECONDS_OF_SEARCH) * _PAIRS_A_SECOND / n**2

        def work(blocks: Iterator[int]) -> None:
            search, tree = Search.of(n, min(n + 2, 100)), Tree.of(n)

            def solve(part: slice, trees: float) -> None:
                decisions[part] = 0
                solve_tours(
                    rows[part],
                    decisions[part],
                    outcomes[part],
                    float(effort.gap),
                    trees,
                    search,
                    tree,
                )

            for block in blocks:
                attempt, part = present_attempt(), slice(block * size, (block + 1) * size)
                assert attempt is not None
                solve(part, trees)
                early = int((outcomes[part] != PROVEN).sum())
                for row in part.start + np.flatnonzero(outcomes[part] == UNFINISHED):
                    known, attempt.early = decisions[row].copy(), 0
                    if size > 1:  # The search's memory must be that of this row.
                        solve(slice(row, row + 1), trees)
                    decisions[row] = by_highs(rows[row], known, search.kept != FORBIDDEN)
                    early += attempt.early - 1
                attempt.early = early

        with on_behalf_of(self):
            in_threads(work, -(-len(rows) // size))
        return torch.from_numpy(decisions.take(self._places, 1))

    def _linear_constraints(self, given: Mapping[str, Any], keywords: Mapping[str, Any]) -> Lines:
        twos = np.full(self.n, 2.0)
        return shares_of(self._equations()[0], twos, twos, given)

    def _equations(self) -> list[Any]:
        return [incidence(self.n)[:, self._places]]

    def _arguments(self) -> dict[str, Any]:
        return {"n": self.n} | ({"edges": self.edges} if self._has_own_edges else {})


def _summable(costs: Floats) -> Floats:
    """Sums of costs near the largest float would overflow, and whole costs must stay whole."""
    return costs * np.where(np.abs(costs).max(1, keepdims=True, initial=0) > 1e300, 2.0**-40, 1)


def _priced_out(costs: Floats, available: NDArray[np.bool_], n: int) -> Floats:
    """Make each unavailable edge so dear that a tour with one loses to every tour without."""
    costs = _summable(np.where(available, costs, 0.0))
    largest = np.abs(costs).max(1, keepdims=True)
    return np.where(available, costs, 2 * n * np.where(largest > 0, largest, 1))
