"""Lower bounds on a tour from 1-trees (Held and Karp, 1971).

A 1-tree spans the cities 1 to n − 1, and joins city 0 by two edges. Every tour is one. A *price* on
each city changes all tours' costs alike, so the cheapest 1-tree under any prices gives a bound.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cilo_torch._kernel import Floats, Indices, inlined

FREE, REQUIRED, FORBIDDEN = 0, 1, 2
States = NDArray[np.int8]


class Tree(NamedTuple):
    """One thread's memory.

    Attributes:
        weights: The costs, with −∞ for a required edge and +∞ for a forbidden one.
        order: The cities from 1 on, in the order that they joined the tree.
        parents: Each city's neighbour towards city 1. Cities 0 and 1 hold the neighbours of city 0.
        excess: Each city's degree, less 2.
        heaviest: The dearest free edge on the tree's path between two cities.
    """

    weights: Floats
    order: Indices
    parents: Indices
    excess: Floats
    keys: Floats
    sources: Indices
    heaviest: Floats

    @classmethod
    def of(cls, cities: int) -> "Tree":
        weights, heaviest = np.empty((2, cities, cities))
        order, parents, sources = np.empty((3, cities), np.int64)
        return cls(weights, order, parents, np.empty(cities), np.empty(cities), sources, heaviest)


@inlined
def edge_of(tree: Tree, city: int) -> tuple[int, int]:
    """The tree has one edge for each city."""
    return (0 if city == 1 else city), tree.parents[city]


@inlined
def cheapest_tree(costs: Floats, prices: Floats, tree: Tree) -> float:
    """Build it by Prim's method, and return its bound. That is infinite if there is no tree."""
    weights, order, keys, sources = tree.weights, tree.order, tree.keys, tree.sources
    count = np.uint64(len(prices))
    for place in range(count):
        order[place], keys[place], tree.excess[place] = place, np.inf, -2.0
    latest = np.uint64(1)
    for joined in range(np.uint64(2), count):
        best, lowest, price = joined, np.inf, prices[latest]
        for place in range(joined, count):
            city = np.uint64(order[place])
            offer, key = weights[latest, city] + prices[city] + price, keys[place]
            sources[place] = np.int64(latest) if offer < key else sources[place]
            key = keys[place] = offer if offer < key else key
            best = place if key < lowest else best
            lowest = key if key < lowest else lowest
        if lowest == np.inf:
            return np.inf
        latest = np.uint64(order[best])
        tree.parents[latest] = sources[best]
        order[best], keys[best], sources[best] = order[joined], keys[joined], sources[joined]
        order[joined] = latest
    first = second = np.inf
    tree.parents[0] = 0
    for city in range(1, len(prices)):
        offer = weights[0, city] + prices[city]
        if offer < first:
            first, second, tree.parents[0], tree.parents[1] = offer, first, city, tree.parents[0]
        elif offer < second:
            second, tree.parents[1] = offer, city
    if second == np.inf:
        return np.inf
    bound = 0.0
    for city in range(len(prices)):
        a, b = edge_of(tree, city)
        bound += costs[a, b]
        tree.excess[a] += 1
        tree.excess[b] += 1
    for city in range(len(prices)):
        bound += prices[city] * tree.excess[city]
    return bound


@inlined
def forbid_dear_edges(prices: Floats, tree: Tree, states: States, room: float) -> None:
    """Forbid each edge that would raise the tree's bound by `room` or more."""
    weights, heaviest, order = tree.weights, tree.heaviest, tree.order
    for place in range(1, len(prices)):
        city, parent = order[place], tree.parents[order[place]]
        heaviest[city, city] = -np.inf
        own = weights[city, parent] + prices[city] + prices[parent]
        for earlier in range(1, place):
            other = order[earlier]
            replaced = heaviest[city, other] = heaviest[other, city] = max(
                heaviest[parent, other], own
            )
            rise = weights[city, other] + prices[city] + prices[other] - replaced
            if states[city, other] == FREE and other != parent and rise >= room:
                states[city, other] = states[other, city] = FORBIDDEN
    dearer = tree.parents[1]
    for city in range(1, len(prices)):
        rise = weights[0, city] + prices[city] - weights[0, dearer] - prices[dearer]
        if states[0, city] == FREE and city != dearer and city != tree.parents[0] and rise >= room:
            states[0, city] = states[city, 0] = FORBIDDEN


@inlined
def settle(costs: Floats, states: States, tree: Tree) -> bool:
    """Apply the rule that a city has two edges, and set the weights. False if it cannot hold."""
    count, has_changed = len(costs), True
    while has_changed:
        has_changed = False
        for city in range(count):
            required = free = 0
            for other in range(count):
                required += states[city, other] == REQUIRED
                free += states[city, other] == FREE
            if required > 2 or required + free < 2:
                return False
            if free and (required == 2 or required + free == 2):
                has_changed = True
                for other in range(count):
                    if states[city, other] == FREE:
                        state = FORBIDDEN if required == 2 else REQUIRED
                        states[city, other] = states[other, city] = state
    for city in range(count):
        for other in range(count):
            state = states[city, other]
            fixed = -np.inf if state == REQUIRED else np.inf
            tree.weights[city, other] = costs[city, other] if state == FREE else fixed
    return True
