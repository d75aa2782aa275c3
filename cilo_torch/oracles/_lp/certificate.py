"""Reading a walk's answer, and proving it against the problem's own data, on the CPU."""

import numpy as np

from cilo_torch.oracles._kernel import Floats, inlined
from cilo_torch.oracles._lp.tableau import ABSOLUTE_ERROR, RELATIVE_ERROR, ZERO, Tableau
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
        rounding = ZERO / 100 * min(start.size, high - low)
        value = high if values[row] > high - rounding else values[row]
        point[variable] = low if value < low + rounding else value


@inlined
def _certify(start: Tableau, walk: Walk, count: int) -> bool:
    """Whether the point is feasible, and duals prove it optimal, by the problem's own data."""
    matrix, duals = start.matrix, start.duals
    cost, point, scratch = walk.cost, walk.point, walk.scratch
    explained, reduced, terms = 0, 1, 2
    for variable in range(len(cost)):
        scratch[explained, variable] = scratch[reduced, variable] = cost[variable]
        scratch[terms, variable] = abs(cost[variable])
    for column in range(len(walk.nonbasic)):
        if walk.directions[column]:
            scratch[explained, np.uint64(walk.nonbasic[column])] -= walk.reduced[column]

    holds = True
    for row in range(len(cost) - count):
        entries = range(np.uint64(matrix.starts[row]), np.uint64(matrix.starts[row + 1]))
        value = size = dual = 0.0
        for entry in entries:
            term = matrix.values[entry] * point[matrix.columns[entry]]
            value += term
            size += abs(term)
        allowed = RELATIVE_ERROR * size + ABSOLUTE_ERROR * start.size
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
        allowed = RELATIVE_ERROR * scratch[terms, variable] + ABSOLUTE_ERROR
        value, slope = point[variable], scratch[reduced, variable]
        holds &= (slope <= allowed) | (value == start.lower[variable])
        holds &= (slope >= -allowed) | (value == start.upper[variable])
        holds &= (start.lower[variable] <= value) & (value <= start.upper[variable])
    return holds
