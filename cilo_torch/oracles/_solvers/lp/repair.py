"""Making the shared starting basis feasible for a row's own bounds, by the dual simplex method."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cilo_torch._kernel import Floats, Indices, inlined, kernel
from cilo_torch.oracles._solvers.lp.bases import Bases, go_on, walk_in
from cilo_torch.oracles._solvers.lp.certificate import conclude, find_correction
from cilo_torch.oracles._solvers.lp.primal import descend
from cilo_torch.oracles._solvers.lp.tableau import LEAST_PIVOT, NUDGE, Tableau
from cilo_torch.oracles._solvers.lp.walk import ALL_BLOCKS, Walk, find_moving, load_costs, pivot

# A basic variable may miss its bound by this share of the largest. The certificate judges the rest.
_NEGLIGIBLE = 1e-14
# Multiples of this, less their whole part, spread evenly over 0 to 1 with no two alike.
_GOLDEN = 0.6180339887498949


class Starts(NamedTuple):
    """A feasible tableau for each row of costs. Most fields follow those of `Tableau`.

    Attributes:
        slopes: The tableaus, of which the first is the shared one.
        slots: Each row's place among them, or -1 if the repair failed.
    """

    slopes: Floats
    slots: Indices
    basic: Indices
    nonbasic: Indices
    directions: Floats
    norms: Floats
    values: Floats
    sizes: Floats

    @classmethod
    def empty(cls, start: Tableau, rows: int) -> "Starts":
        height, width = start.slopes.shape
        slopes = np.zeros(
            (rows + 1, height, width)
        )  # A page that is never written takes no memory.
        slopes[0] = start.slopes
        basic, nonbasic = (np.zeros((rows, length), np.int64) for length in (height, width))
        directions, norms, values = (np.zeros((rows, length)) for length in (width, width, height))
        slots = np.arange(1, rows + 1)
        return cls(slopes, slots, basic, nonbasic, directions, norms, values, np.ones(rows))

    def of_rows(self, rows: slice | np.ndarray) -> "Starts":
        return Starts(self.slopes, *(part[rows] for part in self[1:]))  # type: ignore[arg-type]


@kernel
def repair_rows(
    lines: Indices,
    lower: Floats,
    upper: Floats,
    starts: Starts,
    points: Floats,
    is_basic: NDArray[np.bool_],
    start: Tableau,
    walk: Walk,
) -> None:
    """Fill in `starts`, and each row's vertex. It changes the bounds in `start`."""
    pivots = 1
    for index in range(len(points)):
        _set_bounds(start, lines, lower, upper, index)
        if not _place_nonbasic(start, walk):
            starts.slots[index] = -1
            continue
        largest = _solve_basic(start, walk, is_basic)
        if pivots:  # The last row changed the tableau.
            _copy(start.slopes, walk.slopes)
        pivots = 0
        for _ in range(start.most_pivots):
            row = _most_infeasible(walk, _NEGLIGIBLE * largest)
            if row < 0:
                break
            pivots += 1
            if not _bring_to_bound(start, walk, row):
                break
        starts.sizes[index] = size = _typical_size(start, walk)
        for column in range(len(walk.nonbasic)):
            starts.nonbasic[index, column] = walk.nonbasic[column]
            starts.directions[index, column] = walk.directions[column]
            starts.norms[index, column], walk.reduced[column] = walk.norms[column], 0.0
        # With no costs, the certificate checks feasibility alone.
        is_feasible = conclude(start, walk, size, points, index)
        for row in range(len(walk.basic)):
            line = starts.basic[index, row] = walk.basic[row]
            starts.values[index, row] = walk.point[line]
        if not is_feasible:
            starts.slots[index] = -1
        elif pivots:
            _copy(walk.slopes, starts.slopes[starts.slots[index]])
        else:
            starts.slots[index] = 0


@kernel
def solve_repaired_rows(
    costs: Floats,
    decisions: Floats,
    certified: NDArray[np.bool_],
    bases: Bases,
    lines: Indices,
    lower: Floats,
    upper: Floats,
    starts: Starts,
    start: Tableau,
    walk: Walk,
) -> None:
    """As `solve_rows`, from each row's own start. It changes the bounds in `start`."""
    keeps = len(bases.places) > 0
    for index in range(len(costs)):
        certified[index] = False
        if starts.slots[index] >= 0:
            _set_bounds(start, lines, lower, upper, index)
            if keeps:
                walk = walk_in(bases, bases.places[index], walk)
            load_costs(walk, costs, index)
            if keeps and bases.is_kept[bases.places[index]]:
                go_on(walk)
            else:
                _resume(start, walk, starts, starts.slopes[starts.slots[index]], index)
            descend(start, walk)
            certified[index] = conclude(start, walk, starts.sizes[index], decisions, index)
            if keeps:
                bases.is_kept[bases.places[index]] = certified[index]


@inlined
def _set_bounds(start: Tableau, lines: Indices, lower: Floats, upper: Floats, index: int) -> None:
    for place in range(len(lines)):
        line, low, high = np.uint64(lines[place]), lower[index, place], upper[index, place]
        start.lower[line], start.upper[line] = low, high
        start.vertex[line] = min(max(0.0, low), high)  # It counts if the tableau lacks this line.


@inlined
def _copy(source: Floats, target: Floats) -> None:
    for row in range(source.shape[0]):
        for column in range(source.shape[1]):
            target[row, column] = source[row, column]


@inlined
def _place_nonbasic(start: Tableau, walk: Walk) -> bool:
    """Put each at a finite bound, if it has one, with a reduced cost that holds it there."""
    for line in range(len(walk.point)):
        walk.point[line] = start.vertex[line]
    for column in range(len(walk.nonbasic)):
        line = walk.nonbasic[column] = start.nonbasic[column]
        direction, low, high = start.directions[column], start.lower[line], start.upper[line]
        if direction:
            direction = -1.0 if low == -np.inf else 1.0 if high == np.inf else direction
            if low == -np.inf and high == np.inf:
                return False
            walk.point[line] = low if direction > 0 else high
        walk.directions[column], walk.norms[column] = direction, start.norms[column]
        walk.reduced[column] = direction * np.sqrt(walk.norms[column]) * (1 + column * _GOLDEN % 1)
    return True


@inlined
def _solve_basic(start: Tableau, walk: Walk, is_basic: NDArray[np.bool_]) -> float:
    """Compute the basic values from the others. Returns the largest of them."""
    scratch = walk.scratch
    for line in range(len(walk.point)):
        walk.point[line] = 0.0 if is_basic[line] else walk.point[line]
    find_correction(start, walk)
    largest = 0.0
    for row in range(len(walk.basic)):
        line = walk.basic[row] = start.basic[row]
        walk.values[row], largest = scratch[0, line], max(largest, abs(scratch[0, line]))
        walk.floors[row], walk.ceilings[row] = start.lower[line], start.upper[line]
    return largest


@inlined
def _most_infeasible(walk: Walk, worst: float) -> int:
    found = -1
    for row in range(len(walk.basic)):
        gap = max(walk.floors[row] - walk.values[row], walk.values[row] - walk.ceilings[row])
        found, worst = row if gap > worst else found, max(gap, worst)
    return found


@inlined
def _bring_to_bound(start: Tableau, walk: Walk, row: int) -> bool:
    """Move the cheapest variables that help, each as far as it goes, and pivot on the last."""
    sign = 1.0 if walk.values[row] < walk.floors[row] else -1.0
    target = walk.floors[row] if sign > 0 else walk.ceilings[row]
    while True:
        column, best = -1, 0.0
        for other in range(len(walk.nonbasic)):
            rate = sign * walk.directions[other] * walk.slopes[row, other]
            if rate > LEAST_PIVOT:
                merit = rate / (abs(walk.reduced[other]) + LEAST_PIVOT)
                column, best = other if merit > best else column, max(merit, best)
        if column < 0:
            return False
        line, direction = walk.nonbasic[column], walk.directions[column]
        low, high = start.lower[line], start.upper[line]
        needed = abs((target - walk.values[row]) / walk.slopes[row, column])
        step, found = direction * min(needed, high - low), find_moving(walk, column)
        for place in range(found):
            walk.values[walk.moving[place]] += step * walk.rates[place]
        if needed <= (high - low) * (1 + _NEGLIGIBLE):
            walk.values[row], walk.directions[column] = (
                (low if direction > 0 else high) + step,
                sign,
            )
            pivot(start, walk, row, column, found)
            return True
        walk.directions[column] = -direction


@inlined
def _typical_size(start: Tableau, walk: Walk) -> float:
    """About the geometric mean of the values that are not zero, from their binary exponents."""
    height, largest = len(walk.basic), 0.0
    total = count = 0
    for is_counting in (False, True):
        for place in range(height + len(walk.nonbasic)):
            if place < height:
                size = abs(walk.values[place])
            else:
                line, direction = walk.nonbasic[place - height], walk.directions[place - height]
                size = abs(start.lower[line] if direction > 0 else start.upper[line])
                size = size if direction else 0.0
            largest = max(largest, size)
            if is_counting and size > 1e-12 * largest:
                total, count = total + (np.float64(size).view(np.int64) >> 52), count + 1
    return 2.0 ** (total / count - 1023) if count else start.size


@inlined
def _resume(start: Tableau, walk: Walk, starts: Starts, slopes: Floats, index: int) -> None:
    height, width = slopes.shape
    for column in range(width):
        line = walk.nonbasic[column] = starts.nonbasic[index, column]
        walk.directions[column] = starts.directions[index, column]
        walk.norms[column], walk.reduced[column] = starts.norms[index, column], walk.cost[line]
    for row in range(height):
        line = walk.basic[row] = starts.basic[index, row]
        value, low, high = starts.values[index, row], start.lower[line], start.upper[line]
        walk.values[row], walk.floors[row], walk.ceilings[row] = value, low, high
        nudge = NUDGE * (1 + row * _GOLDEN % 1) * min(high - low, starts.sizes[index])
        walk.nudged[row] = value + nudge if value - low <= high - value else value - nudge
        price, walk.blocks[row] = walk.cost[line], ALL_BLOCKS
        for column in range(width):
            slope = walk.slopes[row, column] = slopes[row, column]
            walk.reduced[column] += price * slope


def nudged_values(starts: Starts, low: Floats, high: Floats) -> Floats:
    """What `_resume` computes, for all rows, given the bounds of their basic variables."""
    factors = NUDGE * (1 + np.arange(low.shape[1]) * _GOLDEN % 1)
    nudges = factors * np.minimum(high - low, starts.sizes[:, None])
    return starts.values + np.where(starts.values - low <= high - starts.values, nudges, -nudges)
