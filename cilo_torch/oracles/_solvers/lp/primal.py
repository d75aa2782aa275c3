"""The bounded-variable primal simplex method, compiled for the CPU."""

import numpy as np
from numpy.typing import NDArray

from cilo_torch._kernel import Floats, inlined, kernel
from cilo_torch.oracles._solvers.lp.bases import Bases, fetch_ahead, go_on, walk_in
from cilo_torch.oracles._solvers.lp.certificate import conclude
from cilo_torch.oracles._solvers.lp.tableau import LEAST_GAIN, Tableau
from cilo_torch.oracles._solvers.lp.walk import (
    Walk,
    begin,
    charge_followers,
    find_moving,
    load_costs,
    pivot,
)

# Positive floats order as their bits do. With a column's number in the lowest bits, finding the
# best column is one maximum of integers, which runs in vector instructions.
COLUMN_BITS = (1 << 24) - 1


@kernel
def solve_rows(
    costs: Floats,
    decisions: Floats,
    certified: NDArray[np.bool_],
    bases: Bases,
    start: Tableau,
    walk: Walk,
) -> int:
    """Walk to each row's optimum along steepest edges. Returns the work done, in steps."""
    work, keeps = 0, len(bases.places) > 0
    for index in range(len(costs)):
        if keeps:
            walk = walk_in(bases, bases.places[index], walk)
        load_costs(walk, costs, index)
        charge_followers(start, walk)
        if keeps and bases.is_kept[bases.places[index]]:
            go_on(walk)
            fetch_ahead(bases, index)
        else:
            begin(start, walk)
        work += descend(start, walk)
        if len(start.followers):  # The certificate is for the costs as they came.
            load_costs(walk, costs, index)
        certified[index] = conclude(start, walk, start.size, decisions, index)
        if keeps:
            bases.is_kept[bases.places[index]] = certified[index]
    return work


@inlined
def descend(start: Tableau, walk: Walk) -> int:
    work = 0
    for _ in range(start.most_pivots):
        column = _steepest_edge(walk)
        if column < 0:
            break
        found = find_moving(walk, column)
        work += len(walk.basic) + len(walk.norms) // 4
        row = move_along(start, walk, column, found)
        if row >= 0:
            work += pivot(start, walk, row, column, found)
    return work


@inlined
def _steepest_edge(walk: Walk) -> int:
    """The column to enter, or -1 at an optimum."""
    best = 0
    for column in range(len(walk.norms)):
        best = max(best, edge_score(walk, column))
    return best & COLUMN_BITS if best else -1


@inlined
def edge_score(walk: Walk, column: int) -> int:
    """How steep a column's edge is, with the column's number. It is 0 if the edge gains nothing."""
    gain = -walk.directions[column] * walk.reduced[column]
    bits = np.float64(gain * gain / walk.norms[column]).view(np.int64)
    return bits & ~COLUMN_BITS | column if gain > LEAST_GAIN else 0


@inlined
def move_along(start: Tableau, walk: Walk, column: int, found: int) -> int:
    """Follow an edge until a variable reaches a bound. Returns the row to pivot on, or -1."""
    entering, direction = walk.nonbasic[column], walk.directions[column]
    low, high = start.lower[entering], start.upper[entering]
    step = nudged_step = high - low
    blocker = -1
    for place in range(found):
        row, rate = walk.moving[place], direction * walk.rates[place]
        ceiling, floor = walk.ceilings[row], walk.floors[row]
        room = ((ceiling if rate > 0 else floor) - walk.nudged[row]) / rate
        blocker = place if room < nudged_step else blocker
        nudged_step = min(room, nudged_step)
    if nudged_step == np.inf:  # Only rounding makes a ray gain. The certificate judges the result.
        walk.reduced[column] = 0
        return -1
    if blocker >= 0:
        row, rate = walk.moving[blocker], direction * walk.rates[blocker]
        step = ((walk.ceilings[row] if rate > 0 else walk.floors[row]) - walk.values[row]) / rate
    for place in range(found):
        walk.values[walk.moving[place]] += direction * step * walk.rates[place]
        walk.nudged[walk.moving[place]] += direction * nudged_step * walk.rates[place]
    if blocker < 0:
        walk.directions[column] = -direction
        return -1

    row, rate = walk.moving[blocker], walk.rates[blocker]
    origin = low if direction > 0 else high
    walk.values[row], walk.nudged[row] = origin + direction * step, origin + direction * nudged_step
    walk.directions[column] = -1.0 if direction * rate > 0 else 1.0
    return np.int64(row)
