"""A good tour, found quickly. A tour is an order of the cities."""

import numpy as np

from cilo_torch._kernel import Floats, Indices, inlined

_LONGEST_MOVED = 3


@inlined
def length_of(costs: Floats, order: Indices) -> tuple[float, float]:
    """A tour's cost, and the sum of its terms' magnitudes."""
    total = size = 0.0
    for place in range(len(order)):
        cost = costs[order[place - 1], order[place]]
        total, size = total + cost, size + abs(cost)
    return total, size


@inlined
def nearest_neighbours(costs: Floats, prices: Floats, order: Indices, first: int) -> None:
    """Always go on to the cheapest city that is left, with its price added."""
    count = len(order)
    for place in range(count):
        order[place] = (first + place) % count
    for place in range(1, count - 1):
        here, best, lowest = order[place - 1], place, np.inf
        for other in range(place, count):
            cost = costs[here, order[other]] + prices[order[other]]
            if cost < lowest:
                best, lowest = other, cost
        order[place], order[best] = order[best], order[place]


@inlined
def improve(costs: Floats, order: Indices, also_move: bool) -> None:
    """Reverse stretches of the tour, and perhaps move short ones, for as long as that helps."""
    for _ in range(len(order)):
        if not (_reverse_stretches(costs, order) or (also_move and _move_stretches(costs, order))):
            break


@inlined
def _reverse(order: Indices, first: int, last: int) -> None:
    while first < last:
        order[first], order[last] = order[last], order[first]
        first, last = first + 1, last - 1


@inlined
def _reverse_stretches(costs: Floats, order: Indices) -> bool:
    has_changed = False
    for first in range(1, len(order) - 1):
        for last in range(first + 1, len(order)):
            a, b, c, d = order[first - 1], order[first], order[last], order[last + 1 - len(order)]
            if costs[a, c] + costs[b, d] < costs[a, b] + costs[c, d]:
                _reverse(order, first, last)
                has_changed = True
    return has_changed


@inlined
def _move_stretches(costs: Floats, order: Indices) -> bool:
    count, has_changed = len(order), False
    for first in range(1, count):
        for last in range(first, min(first + _LONGEST_MOVED, count)):
            a, b, c, d = order[first - 1], order[first], order[last], order[last + 1 - count]
            saved = costs[a, b] + costs[c, d] - costs[a, d]
            for gap in range(count):  # The stretch would follow this place.
                left, right = order[gap], order[gap + 1 - count]
                ahead, back = costs[left, b] + costs[c, right], costs[left, c] + costs[b, right]
                if min(ahead, back) - costs[left, right] < saved and not first - 1 <= gap <= last:
                    if ahead < back:
                        _reverse(order, first, last)
                    if gap > last:
                        _reverse(order, last + 1, gap)
                        _reverse(order, first, gap)
                    else:
                        _reverse(order, gap + 1, first - 1)
                        _reverse(order, gap + 1, last)
                    has_changed = True
                    break
    return has_changed
