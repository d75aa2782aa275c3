"""One row's state in the compiled simplex method, and how a pivot changes it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cilo_torch._kernel import Floats, Indices, inlined
from cilo_torch.oracles._solvers.lp.tableau import ZERO, Tableau

ALL_BLOCKS = np.uint64(2**64 - 1)


class Walk(NamedTuple):
    """One thread's memory, reused for each row of costs. Most fields follow those of `Tableau`.

    Attributes:
        reduced: The reduced cost of each non-basic variable.
        values: The basic variables' values, between `floors` and `ceilings`.
        moving: The rows where the entering column is not zero, with its `rates` there.
        ratios: The last pivot's row over the pivot, which is not zero in the columns `filled`.
        products: The entering column's product with each other one, over the pivot.
        blocks: For each row of slopes, a bit for each block of columns that may not be all zero.
    """

    slopes: Floats
    basic: Indices
    nonbasic: Indices
    moving: NDArray[np.uint64]
    filled: NDArray[np.uint64]
    directions: Floats
    norms: Floats
    reduced: Floats
    ratios: Floats
    products: Floats
    values: Floats
    nudged: Floats
    floors: Floats
    ceilings: Floats
    rates: Floats
    cost: Floats
    point: Floats
    scratch: Floats
    blocks: NDArray[np.uint64]

    @classmethod
    def of(cls, start: Tableau) -> "Walk":
        (height, width), total = start.slopes.shape, len(start.vertex)
        return cls(  # type: ignore[call-arg]
            aligned(height, width),
            np.empty(height, np.int64),
            np.empty(width, np.int64),
            np.empty(height + 1, np.uint64),
            np.empty(width + 1, np.uint64),
            *aligned(5, width),
            *np.empty((5, height + 1)),
            *np.zeros((2, total)),
            np.empty((4, total)),
            np.empty(height, np.uint64),
        )


def aligned(height: int, width: int) -> Floats:
    """Vector loads that straddle two cache lines take twice as long."""
    memory = np.empty(height * width + 8)
    offset = -memory.__array_interface__["data"][0] % 64 // 8
    return memory[offset : offset + height * width].reshape(height, width)


@inlined
def size_bits(value: float) -> int:
    """Magnitudes order as their bits do, and only integers get a vectorised maximum or minimum."""
    return np.float64(abs(value)).view(np.int64)


@inlined
def load_costs(walk: Walk, costs: Floats, index: int) -> None:
    """Take one row of costs, scaled to unit size."""
    most = 0
    for variable in range(costs.shape[1]):
        most = max(most, size_bits(costs[index, variable]))
    largest = np.int64(most).view(np.float64)
    for variable in range(costs.shape[1]):
        walk.cost[variable] = costs[index, variable] / (largest if largest else 1.0)


@inlined
def charge_followers(start: Tableau, walk: Walk) -> None:
    """Pass the cost of each follower on to the variables that it follows."""
    following, cost = start.following, walk.cost
    for place in range(len(start.followers)):
        price, entry = cost[start.followers[place]], np.uint64(following.starts[place])
        while entry < following.starts[place + 1]:
            if following.columns[entry] < len(cost):
                cost[following.columns[entry]] += price * following.values[entry]
            entry += np.uint64(1)


@inlined
def load_start(start: Tableau, walk: Walk) -> None:
    """All of the start but its slopes, and their part in the reduced costs."""
    for column in range(len(walk.nonbasic)):
        variable = walk.nonbasic[column] = start.nonbasic[column]
        walk.directions[column], walk.norms[column] = start.directions[column], start.norms[column]
        walk.reduced[column] = walk.cost[np.uint64(variable)]
    for row in range(len(walk.basic)):
        variable = walk.basic[row] = start.basic[row]
        walk.values[row], walk.nudged[row] = start.vertex[variable], start.nudged[row]
        walk.floors[row], walk.ceilings[row] = start.lower[variable], start.upper[variable]


@inlined
def begin(start: Tableau, walk: Walk) -> None:
    """Go back to the start, with the costs that were loaded."""
    load_start(start, walk)
    height, width = start.slopes.shape
    for row in range(height):
        price, walk.blocks[row] = walk.cost[np.uint64(start.basic[row])], ALL_BLOCKS
        for column in range(width):
            slope = walk.slopes[row, column] = start.slopes[row, column]
            walk.reduced[column] += price * slope


@inlined
def find_moving(walk: Walk, column: int) -> int:
    """List the rows that move with a column, and return how many there are."""
    found = np.uint64(0)
    for row in range(len(walk.basic)):
        rate = walk.rates[found] = walk.slopes[row, np.uint64(column)]
        walk.moving[found] = row
        found += np.uint64(abs(rate) > ZERO)
    return np.int64(found)


@inlined
def pivot(start: Tableau, walk: Walk, row: int, column: int, found: int) -> int:
    """Exchange a row's variable and a column's, after `find_moving`. Returns the work done."""
    slopes, ratios, products, width = walk.slopes, walk.ratios, walk.products, len(walk.ratios)
    inverse = 1 / slopes[row, column]
    entries = 0
    for other in range(width):
        slope = products[other] = slopes[row, other]
        ratios[other] = slope * inverse if abs(slope) > ZERO / 1000 else 0.0
        entries += abs(slope) > ZERO / 1000
    is_sparse = 8 * entries + 32 < width and found > 4
    if is_sparse:
        end = np.uint64(0)
        for other in range(width):
            walk.filled[end] = other
            end += np.uint64(ratios[other] != 0)

    length = 1.0
    for place in range(found):
        changed, rate = walk.moving[place], walk.rates[place]
        length += rate * rate
        walk.blocks[changed] = ALL_BLOCKS
        if changed == row:
            continue
        # The pivot's row has a weight of 1 in `products`.
        weight = rate * inverse
        if is_sparse:
            for entry in range(entries):
                nonzero = walk.filled[entry]
                products[nonzero] += weight * slopes[changed, nonzero]
                slopes[changed, nonzero] -= rate * ratios[nonzero]
        else:
            for other in range(width):
                slope = slopes[changed, other]
                products[other] += weight * slope
                slopes[changed, other] = slope - rate * ratios[other]
        slopes[changed, column] = weight

    price, twice = walk.reduced[column], 2 / inverse
    for other in range(width):
        ratio = ratios[other]
        slopes[row, other] = -ratio
        walk.reduced[other] -= price * ratio
        # Goldfarb and Reid's update of the edges' lengths.
        norm = walk.norms[other] + ratio * (ratio * length - twice * products[other])
        walk.norms[other] = norm if norm > 1 else 1.0
    exchange(start, walk, row, column, inverse, price, length)
    return width // 2 + found * (8 + (entries if is_sparse else width // 8))


@inlined
def exchange(
    start: Tableau, walk: Walk, row: int, column: int, inverse: float, price: float, length: float
) -> None:
    """The end of a pivot, given its inverse and the entering edge's price and squared length."""
    walk.slopes[row, column], walk.reduced[column] = inverse, price * inverse
    walk.norms[column] = length * inverse * inverse
    entering = walk.nonbasic[column]
    walk.basic[row], walk.nonbasic[column] = entering, walk.basic[row]
    walk.floors[row], walk.ceilings[row] = start.lower[entering], start.upper[entering]
