"""Reading a walk's answer, and proving it against the problem's own data, on the CPU."""

import numpy as np

from cilo_torch._kernel import Floats, inlined
from cilo_torch.oracles._lp.tableau import ZERO, Tableau
from cilo_torch.oracles._lp.tolerances import EPSILON, FEASIBILITY, OPTIMALITY, OWN_COST, ROUNDING
from cilo_torch.oracles._lp.walk import Walk


@inlined
def conclude(start: Tableau, walk: Walk, decisions: Floats, index: int) -> bool:
    """Write the decision, and say whether it is certified."""
    _read_vertex(start, walk)
    for variable in range(decisions.shape[1]):
        decisions[index, variable] = walk.point[variable]
    return _certify(start, walk, decisions.shape[1])


@inlined
def _read_vertex(start: Tableau, walk: Walk) -> None:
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
        rounding = ZERO / 10 * min(start.size, high - low)
        value = values[row] if abs(values[row]) > rounding else 0.0
        value = high if value > high - rounding else value
        point[variable] = low if value < low + rounding else value


@inlined
def _certify(start: Tableau, walk: Walk, count: int) -> bool:
    """Whether the point is feasible, and duals prove it optimal, by the problem's own data."""
    matrix, duals = start.matrix, start.duals
    cost, point, scratch = walk.cost, walk.point, walk.scratch
    explained, reduced, terms, errors = 0, 1, 2, 3
    smallest = 1.0
    for variable in range(len(cost)):
        scratch[explained, variable] = scratch[reduced, variable] = cost[variable]
        scratch[terms, variable] = size = abs(cost[variable])
        smallest = min(smallest, size if size else 1.0)
        value = point[variable]
        is_inside = (start.lower[variable] < value) & (value < start.upper[variable])
        scratch[errors, variable] = abs(value) * (FEASIBILITY if is_inside else ROUNDING)
    for column in range(len(walk.nonbasic)):
        if walk.directions[column]:
            scratch[explained, np.uint64(walk.nonbasic[column])] -= walk.reduced[column]

    holds = True
    for row in range(len(cost) - count):
        entries = range(np.uint64(matrix.starts[row]), np.uint64(matrix.starts[row + 1]))
        value = allowed = dual = 0.0
        for entry in entries:
            value += matrix.values[entry] * point[matrix.columns[entry]]
            allowed += abs(matrix.values[entry]) * scratch[errors, matrix.columns[entry]]
        above, below = value - start.lower[count + row], start.upper[count + row] - value
        holds &= (above >= -allowed) & (below >= -allowed)
        if min(above, below) > allowed:
            continue
        for entry in range(np.uint64(duals.starts[row]), np.uint64(duals.starts[row + 1])):
            dual += duals.values[entry] * scratch[explained, duals.columns[entry]]
        # A row counts only with the sign of the bound that it is at.
        if (above if dual > 0 else below) <= allowed:
            for entry in entries:
                term = matrix.values[entry] * dual
                scratch[reduced, matrix.columns[entry]] -= term
                scratch[terms, matrix.columns[entry]] += abs(term)
    for variable in range(count):
        own = abs(cost[variable]) + smallest
        allowed = min(OPTIMALITY * (1 + scratch[terms, variable]), OWN_COST * own)
        value, slope = point[variable], scratch[reduced, variable]
        # A cost far below the other terms is lost in this sum, and then the sum proves nothing.
        allowed -= EPSILON * scratch[terms, variable]
        holds &= (slope <= allowed) | (value == start.lower[variable])
        holds &= (slope >= -allowed) | (value == start.upper[variable])
        holds &= (start.lower[variable] <= value) & (value <= start.upper[variable])
    return holds
