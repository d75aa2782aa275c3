"""Branch and bound for tours, on 1-trees (after Volgenant and Jonker, 1982)."""

from typing import NamedTuple

import numpy as np

from cilo_torch._kernel import Floats, Indices, inlined, kernel
from cilo_torch.oracles._solvers.tours.heuristic import improve, length_of, nearest_neighbours
from cilo_torch.oracles._solvers.tours.trees import (
    FORBIDDEN,
    FREE,
    REQUIRED,
    States,
    Tree,
    cheapest_tree,
    edge_of,
    forbid_dear_edges,
    settle,
)

PROVEN, WITHIN_GAP, UNFINISHED = 0, 1, 2
_ROUNDING = 1e-14
# Up to here, a better first tour saves less than it costs.
_FEW_CITIES = 25
# The places in `Search.numbers`.
_BEST, _SIZE, _UNIT, _GAP, _TREES, _OUTCOME, _LARGEST_PRICE = range(7)


class Search(NamedTuple):
    """One thread's memory. Each level of the search has its edges' `states` and its `prices`.

    Attributes:
        best: The best tour so far.
        kept: The states after the first bound. No better tour has an edge that they forbid.
    """

    costs: Floats
    states: States
    kept: States
    prices: Floats
    trial: Floats
    heading: Floats
    best: Indices
    tour: Indices
    numbers: Floats

    @classmethod
    def of(cls, cities: int, levels: int) -> "Search":
        states, prices = (
            np.empty((levels + 1, cities, cities), np.int8),
            np.empty((levels + 2, cities)),
        )
        best, tour = np.empty((2, cities), np.int64)
        costs = np.zeros((cities, cities))
        return cls(
            costs, states[1:], states[0], prices[2:], prices[0], prices[1], best, tour, np.empty(7)
        )


@kernel
def solve_tours(
    costs: Floats,
    decisions: Floats,
    outcomes: Indices,
    gap: float,
    most_trees: float,
    search: Search,
    tree: Tree,
) -> None:
    """Each row's best tour, or the best one found within `most_trees` bounds."""
    count, numbers = len(search.best), search.numbers
    for row in range(len(costs)):
        _load(costs, row, search)
        numbers[_GAP], numbers[_TREES] = gap, most_trees
        for _ in range(3):
            _branch_and_bound(search, tree)
            # A first tour with a huge cost leads to huge prices, whose rounding hides the rest.
            if numbers[_LARGEST_PRICE] <= 100 * numbers[_SIZE] or numbers[_OUTCOME] == UNFINISHED:
                break
        outcomes[row] = numbers[_OUTCOME]
        for place in range(count):
            a, b = search.best[place - 1], search.best[place]
            low, high = min(a, b), max(a, b)
            decisions[row, low * (2 * count - low - 1) // 2 + high - low - 1] = 1


@inlined
def _load(costs: Floats, row: int, search: Search) -> None:
    count, edge, are_whole = len(search.best), 0, True
    for city in range(count):
        search.trial[city] = 0.0
        for other in range(city + 1, count):
            cost = search.costs[city, other] = search.costs[other, city] = costs[row, edge]
            edge, are_whole = edge + 1, are_whole & (cost == np.floor(cost))
    search.numbers[_UNIT], search.numbers[_BEST] = are_whole, np.inf
    nearest_neighbours(search.costs, search.trial, search.tour, 0)
    improve(search.costs, search.tour, count > _FEW_CITIES)
    _offer(search)


@inlined
def _offer(search: Search) -> None:
    """Keep `tour` if it is the best."""
    total, size = length_of(search.costs, search.tour)
    if total < search.numbers[_BEST]:
        search.numbers[_BEST], search.numbers[_SIZE] = total, size
        for place in range(len(search.tour)):
            search.best[place] = search.tour[place]


@inlined
def _room(search: Search, bound: float) -> float:
    """How far a bound may rise before no better tour can meet it."""
    numbers = search.numbers
    rounding = _ROUNDING * numbers[_SIZE]
    return numbers[_BEST] - bound - max(rounding, numbers[_UNIT] * (0.99 - 1000 * rounding))


@inlined
def _branch_and_bound(search: Search, tree: Tree) -> None:
    count, numbers, level, is_root = len(search.best), search.numbers, 0, True
    numbers[_OUTCOME], numbers[_LARGEST_PRICE] = PROVEN, 0.0
    for city in range(count):
        search.prices[0, city] = 0.0
        for other in range(count):
            search.kept[city, other] = search.states[0, city, other] = (
                FORBIDDEN if city == other else FREE
            )
    while level >= 0:
        states, prices = search.states[level], search.prices[level]
        room = 0.0
        if settle(search.costs, states, tree):
            room = _ascend(
                search,
                prices,
                tree,
                3 * count if is_root else 10 + count // 4,
                1.0 if is_root else 0.5,
            )
        if is_root and room > 0:
            for first in range(1 + count // 16 * (count > _FEW_CITIES)):
                nearest_neighbours(tree.weights, prices, search.tour, 16 * first % count)
                improve(search.costs, search.tour, count > _FEW_CITIES)
                _offer(search)
            room = _room(search, cheapest_tree(search.costs, prices, tree))
        if 0 < room <= numbers[_GAP] * abs(numbers[_BEST]):
            numbers[_OUTCOME], room = WITHIN_GAP, 0.0
        if room <= 0:
            level -= 1
            continue
        forbid_dear_edges(prices, tree, states, room)
        if is_root:
            _copy(states, search.kept)
        is_root = False
        if numbers[_TREES] <= 0 or level + 1 == len(search.states):
            numbers[_OUTCOME] = UNFINISHED
            return
        a, b = _branching_edge(prices, tree, states)
        level += 1
        _copy(states, search.states[level])
        for city in range(count):
            search.prices[level, city] = prices[city]
        search.states[level, a, b] = search.states[level, b, a] = REQUIRED
        states[a, b] = states[b, a] = FORBIDDEN


@inlined
def _copy(source: States, target: States) -> None:
    for city in range(len(source)):
        for other in range(len(source)):
            target[city, other] = source[city, other]


@inlined
def _ascend(search: Search, prices: Floats, tree: Tree, steps: int, rate: float) -> float:
    """Raise the bound by subgradient steps. Returns its `_room`, and leaves its prices and tree."""
    count, trial, heading, numbers = len(prices), search.trial, search.heading, search.numbers
    for city in range(count):
        trial[city], heading[city] = prices[city], 0.0
    highest, stalled = -np.inf, 0
    for _ in range(steps):
        bound = cheapest_tree(search.costs, trial, tree)
        numbers[_TREES] -= 1
        if _room(search, bound) <= 0:
            return 0.0
        squares = length = 0.0
        for city in range(count):
            squares += tree.excess[city] ** 2
            heading[city] = tree.excess[city] + 0.5 * heading[city]
            length += heading[city] ** 2
            numbers[_LARGEST_PRICE] = max(numbers[_LARGEST_PRICE], abs(trial[city]))
        if not squares:
            _follow_tree(search, tree)
            return 0.0
        stalled += 1
        if bound > highest:
            highest, stalled = bound, 0
            for city in range(count):
                prices[city] = trial[city]
        elif stalled % 3 == 0:
            rate *= 0.6
        step = rate * (numbers[_BEST] - bound) / max(length, 1.0)
        for city in range(count):
            trial[city] += step * heading[city]
    return _room(search, cheapest_tree(search.costs, prices, tree))


@inlined
def _follow_tree(search: Search, tree: Tree) -> None:
    """The tree is a tour. With the sum of a city's neighbours, one of them gives the other."""
    sums, tour = tree.sources, search.tour
    for city in range(len(tour)):
        sums[city] = 0
    for city in range(len(tour)):
        a, b = edge_of(tree, city)
        sums[a] += b
        sums[b] += a
    tour[0], tour[1] = 0, tree.parents[0]
    for place in range(2, len(tour)):
        tour[place] = sums[tour[place - 1]] - tour[place - 2]
    _offer(search)


@inlined
def _branching_edge(prices: Floats, tree: Tree, states: States) -> tuple[int, int]:
    """The dearest free edge of the tree at a city that has too many."""
    best, highest = (0, 0), -np.inf
    for city in range(len(prices)):
        a, b = edge_of(tree, city)
        cost = tree.weights[a, b] + prices[a] + prices[b]
        if states[a, b] == FREE and max(tree.excess[a], tree.excess[b]) > 0 and cost > highest:
            best, highest = (a, b), cost
    return best
