"""Reading a walk's answer, and proving it against the problem's own data, on the CPU."""

import numpy as np

from cilo_torch._kernel import Floats, inlined, kernel
from cilo_torch.oracles._solvers.lp.tableau import ZERO, Compressed, Tableau
from cilo_torch.oracles._solvers.lp.tolerances import (
    EPSILON,
    FEASIBILITY,
    OPTIMALITY,
    OWN_COST,
    ROUNDING,
)
from cilo_torch.oracles._solvers.lp.walk import Walk, size_bits

_LEAST_RUN, _EXPLAINED = 8, 0


@inlined
def conclude(start: Tableau, walk: Walk, size: float, decisions: Floats, index: int) -> bool:
    """Write the decision, and say whether it is certified. `size` is as in `Tableau`."""
    holds = False
    for is_second_try in (False, True):
        if is_second_try:
            _polish(start, walk)
        _read_vertex(start, walk, size)
        holds = _certify(start, walk)
        if holds:
            break
    for variable in range(decisions.shape[1]):
        decisions[index, variable] = walk.point[variable]
    return holds


@inlined
def find_correction(start: Tableau, walk: Walk) -> None:
    """Into the first row of scratch: the change to the start's basis that balances every row."""
    duals, point, correction = start.duals, walk.point, walk.scratch[0]
    count = len(point) - (len(duals.starts) - 1)
    for variable in range(len(point)):
        correction[variable] = 0.0
    for row in range(len(point) - count):
        total, _ = _products(start.matrix, row, point, point)
        excess = total - point[count + row]
        if excess != 0:
            for entry in range(np.uint64(duals.starts[row]), np.uint64(duals.starts[row + 1])):
                correction[duals.columns[entry]] -= duals.values[entry] * excess


@inlined
def _polish(start: Tableau, walk: Walk) -> None:
    """Undo the rounding of the pivots, which can be most of a tiny value beside large ones."""
    find_correction(start, walk)
    correction = walk.scratch[0]
    for row in range(len(walk.basic)):
        change = correction[walk.basic[row]]
        for column in range(len(walk.nonbasic)):
            change -= walk.slopes[row, column] * correction[walk.nonbasic[column]]
        walk.values[row] = walk.point[walk.basic[row]] + change


@inlined
def _span(matrix: Compressed, row: int) -> tuple[int, int, bool]:
    """A row's entries, and whether their columns are adjacent. Then loops need no gathering."""
    first, stop = np.uint64(matrix.starts[row]), np.uint64(matrix.starts[row + 1])
    length = np.int64(stop - first)
    is_run = (
        length >= _LEAST_RUN
        and matrix.columns[stop - np.uint64(1)] - matrix.columns[first] < length
    )
    return first, stop, is_run


@inlined
def _products(matrix: Compressed, row: int, signed: Floats, sizes: Floats) -> tuple[float, float]:
    """A row times `signed`, and its magnitudes times `sizes`."""
    (first, stop, is_run), total, size = _span(matrix, row), 0.0, 0.0
    if is_run:
        column = np.uint64(matrix.columns[first])
        for step in range(stop - first):
            total += matrix.values[first + step] * signed[column + step]
            size += abs(matrix.values[first + step]) * sizes[column + step]
        return total, size
    while first < stop:  # A `for` would be vectorised, which is slower on short rows.
        total += matrix.values[first] * signed[matrix.columns[first]]
        size += abs(matrix.values[first]) * sizes[matrix.columns[first]]
        first += np.uint64(1)
    return total, size


@inlined
def _charge(matrix: Compressed, row: int, dual: float, reduced: Floats, terms: Floats) -> None:
    first, stop, is_run = _span(matrix, row)
    if is_run:
        column = np.uint64(matrix.columns[first])
        for step in range(stop - first):
            reduced[column + step] -= matrix.values[first + step] * dual
        for step in range(stop - first):
            terms[column + step] += abs(matrix.values[first + step] * dual)
        return
    for entry in range(first, stop):
        term = matrix.values[entry] * dual
        reduced[matrix.columns[entry]] -= term
        terms[matrix.columns[entry]] += abs(term)


@inlined
def _read_vertex(start: Tableau, walk: Walk, size: float) -> None:
    basic, nonbasic, directions = walk.basic, walk.nonbasic, walk.directions
    values, point = walk.values, walk.point
    for variable in range(len(point)):
        point[variable] = start.vertex[variable]
    for column in range(len(nonbasic)):
        if directions[column]:
            variable = np.uint64(nonbasic[column])
            low, high = start.lower[variable], start.upper[variable]
            point[variable] = low if directions[column] > 0 else high
    for row in range(len(basic)):
        variable = np.uint64(basic[row])
        low, high = start.lower[variable], start.upper[variable]
        rounding = ZERO / 10 * min(size, high - low)
        value = values[row] if abs(values[row]) > rounding else 0.0
        value = high if value > high - rounding else value
        point[variable] = low if value < low + rounding else value
    following = start.following
    for place in range(len(start.followers)):
        value, entry = 0.0, np.uint64(following.starts[place])
        while entry < following.starts[place + 1]:
            variable = following.columns[entry]
            value += following.values[entry] * (point[variable] if variable < len(point) else 1.0)
            entry += np.uint64(1)
        point[start.followers[place]] = value if abs(value) > ZERO / 10 * size else 0.0


@inlined
def _certify(start: Tableau, walk: Walk) -> bool:
    cost, explained = walk.cost, walk.scratch[_EXPLAINED]
    for variable in range(len(cost)):
        explained[variable] = cost[variable]
    for column in range(len(walk.nonbasic)):
        if walk.directions[column]:
            explained[np.uint64(walk.nonbasic[column])] -= walk.reduced[column]
    return _holds(
        start.matrix, start.duals, start.lower, start.upper, cost, walk.point, walk.scratch
    )


@kernel
def certify_answer(
    matrix: Compressed,
    identity: Compressed,
    lower: Floats,
    upper: Floats,
    costs: Floats,
    values: Floats,
    duals: Floats,
    noise: float,
) -> bool:
    """The same proof for another solver's answer. It first removes `noise` from the `values`."""
    cost, scratch = np.zeros(len(lower)), np.empty((4, len(lower)))
    for variable in range(len(costs)):
        low, high = lower[variable], upper[variable]
        value = values[variable] if abs(values[variable]) > noise else 0.0
        value = high if value >= high - noise else value
        values[variable], cost[variable] = low if value <= low + noise else value, costs[variable]
    scratch[_EXPLAINED, : len(duals)] = duals
    return _holds(matrix, identity, lower, upper, cost, values, scratch)


@inlined
def _holds(
    matrix: Compressed,
    duals: Compressed,
    lower: Floats,
    upper: Floats,
    cost: Floats,
    point: Floats,
    scratch: Floats,
) -> bool:
    """Whether the point is feasible, and duals prove it optimal, by the problem's own data.

    The dual values are `duals` times the first row of `scratch`.
    """
    count = len(cost) - (len(matrix.starts) - 1)
    explained, reduced, terms, errors = _EXPLAINED, 1, 2, 3
    least, has_costs = size_bits(1.0), False
    for variable in range(count):
        scratch[reduced, variable] = cost[variable]
        scratch[terms, variable] = size = abs(cost[variable])
        least, has_costs = min(least, size_bits(size if size else 1.0)), has_costs | (size > 0)
        value = point[variable]
        is_inside = (lower[variable] < value) & (value < upper[variable])
        scratch[errors, variable] = abs(value) * (FEASIBILITY if is_inside else ROUNDING)

    holds = True
    for row in range(len(cost) - count):
        value, allowed = _products(matrix, row, point, scratch[errors])
        above, below = value - lower[count + row], upper[count + row] - value
        holds &= (above >= -allowed) & (below >= -allowed)
        if min(above, below) > allowed or not has_costs:
            continue
        dual = _products(duals, row, scratch[explained], scratch[explained])[0]
        # A row counts only with the sign of the bound that it is at.
        if (above if dual > 0 else below) <= allowed:
            _charge(matrix, row, dual, scratch[reduced], scratch[terms])
    smallest = np.int64(least).view(np.float64)
    for variable in range(count):
        own = abs(cost[variable]) + smallest
        allowed = min(OPTIMALITY * (1 + scratch[terms, variable]), OWN_COST * own)
        value, slope = point[variable], scratch[reduced, variable]
        # A cost far below the other terms is lost in this sum, and then the sum proves nothing.
        allowed -= EPSILON * scratch[terms, variable]
        holds &= (slope <= allowed) | (value == lower[variable])
        holds &= (slope >= -allowed) | (value == upper[variable])
        holds &= (lower[variable] <= value) & (value <= upper[variable])
    return holds
