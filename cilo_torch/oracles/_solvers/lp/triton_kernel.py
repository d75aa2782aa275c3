"""The simplex method of `primal` and its certificate, with one block of threads for each row.

The tableau stays in registers. Its rows and columns are padded to powers of two.
"""

from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from cilo_torch.oracles._solvers.gate import launching_on
from cilo_torch.oracles._solvers.lp import tableau, tolerances

_ZERO, _LEAST_GAIN = tl.constexpr(tableau.ZERO), tl.constexpr(tableau.LEAST_GAIN)
_FEASIBILITY, _ROUNDING = tl.constexpr(tolerances.FEASIBILITY), tl.constexpr(tolerances.ROUNDING)
_OPTIMALITY, _OWN_COST = tl.constexpr(tolerances.OPTIMALITY), tl.constexpr(tolerances.OWN_COST)
_EPSILON, _INFINITY = tl.constexpr(tolerances.EPSILON), tl.constexpr(float("inf"))


class Arrays(NamedTuple):
    """A problem and its starts. `indices` and `numbers` have one row, or one for each row of costs.

    Attributes:
        slopes: The starting tableaus, (tableaus, height, width).
        indices: A start's place among those or −1, then its basic and its non-basic variables.
        numbers: Its directions, values and nudged values, the lower and upper bounds and the value
            of every variable, and its typical size.
        matrix: The constraints, (constraints, variables).
        duals: As in `Tableau`, (constraints, variables + constraints).
    """

    slopes: Tensor
    indices: Tensor
    numbers: Tensor
    matrix: Tensor
    duals: Tensor


def solve(costs: Tensor, arrays: Arrays, most_pivots: int) -> tuple[Tensor, Tensor]:
    """Each row's decision for float64 costs, and whether it is certified."""
    (rows, count), (_, height, width) = costs.shape, arrays.slopes.shape
    constraints, total = arrays.duals.shape
    points, certified = costs.new_empty((rows, total)), costs.new_empty(rows, dtype=torch.bool)
    sizes = [triton.next_power_of_2(max(each, 8)) for each in (height, width, total)]
    with launching_on(costs):
        simplex_rows[(rows,)](
            *(costs.contiguous(), points, torch.empty_like(points), certified, *arrays),
            *(int(len(arrays.indices) > 1), height, width, count, constraints, most_pivots),
            *sizes,
            num_warps=warps_for(sizes[0] * sizes[1]),
        )
    return points[:, :count].contiguous(), certified


def warps_for(entries: int) -> int:
    return min(max(entries // 512, 1), 16)


@triton.jit
def _pick(values: tl.tensor, is_chosen: tl.tensor):
    return tl.sum(tl.where(is_chosen, values, 0), 0)


@triton.jit
def _all(holds: tl.tensor):
    return tl.min(holds.to(tl.int32), 0) > 0


@triton.jit
def _steepest(slopes: tl.tensor, reduced: tl.tensor, directions: tl.tensor):
    """The best edge's score, which is 0 at an optimum, and its column."""
    gains = -directions * reduced
    scores = tl.where(gains > _LEAST_GAIN, gains * gains / (1 + tl.sum(slopes * slopes, 0)), 0.0)
    return tl.max(scores, 0), tl.argmax(scores, 0)


@triton.jit(do_not_specialize=["is_own", "height", "width", "count", "constraints", "most_pivots"])
def simplex_rows(
    costs: tl.tensor,
    points: tl.tensor,
    explained: tl.tensor,
    certified: tl.tensor,
    tableaus: tl.tensor,
    indices: tl.tensor,
    numbers: tl.tensor,
    matrix: tl.tensor,
    duals: tl.tensor,
    is_own: tl.int32,
    height: tl.int32,
    width: tl.int32,
    count: tl.int32,
    constraints: tl.int32,
    most_pivots: tl.int32,
    HEIGHT: tl.constexpr,
    WIDTH: tl.constexpr,
    TOTAL: tl.constexpr,
):
    index, total = tl.program_id(0).to(tl.int64), count + constraints
    costs, points = costs + index * count, points + index * total
    explained += index * total
    indices += index * is_own * (1 + height + width)
    numbers += index * is_own * (width + 2 * height + 3 * total + 1)
    lower = numbers + width + 2 * height
    upper, vertex, size = lower + total, lower + 2 * total, tl.load(lower + 3 * total)
    rows, columns, lines = tl.arange(0, HEIGHT), tl.arange(0, WIDTH), tl.arange(0, TOTAL)
    is_row, is_column, is_line = rows < height, columns < width, lines < total

    cost = tl.load(costs + lines, lines < count, 0.0)
    largest = tl.max(tl.abs(cost), 0)
    largest = tl.where(largest > 0, largest, 1.0)
    cost = cost / largest
    slot = tl.load(indices)
    entries = (tl.maximum(slot, 0) * height + rows[:, None]) * width + columns[None, :]
    slopes = tl.load(tableaus + entries, is_row[:, None] & is_column[None, :], 0.0)
    basic = tl.load(indices + 1 + rows, is_row, 0)
    nonbasic = tl.load(indices + 1 + height + columns, is_column, 0)
    directions = tl.load(numbers + columns, is_column, 0.0)
    directions = tl.where(slot >= 0, directions, 0.0)
    values = tl.load(numbers + width + rows, is_row, 0.0)
    nudged = tl.load(numbers + width + height + rows, is_row, 0.0)
    prices = tl.load(costs + basic, is_row & (basic < count), 0.0) / largest
    reduced = tl.load(costs + nonbasic, is_column & (nonbasic < count), 0.0) / largest
    reduced += tl.sum(prices[:, None] * slopes, 0)

    pivots = tl.full([], 0, tl.int32)
    score, column = _steepest(slopes, reduced, directions)
    while (score > 0) & (pivots < most_pivots):
        enters = columns == column
        entering, direction = _pick(nonbasic, enters), _pick(directions, enters)
        along = tl.sum(tl.where(enters[None, :], slopes, 0.0), 1)
        along = tl.where(tl.abs(along) > _ZERO, along, 0.0)
        rates = direction * along
        limits = tl.where(rates > 0, tl.load(upper + basic), tl.load(lower + basic))
        divisors = tl.where(rates != 0, rates, 1.0)
        rooms = tl.where(rates != 0, (limits - nudged) / divisors, _INFINITY)
        room, leaves = tl.min(rooms, 0), rows == tl.argmin(rooms, 0)
        low, high = tl.load(lower + entering), tl.load(upper + entering)
        if room < high - low:
            rate = _pick(rates, leaves)
            step = _pick(limits - values, leaves) / rate
            origin = tl.where(direction > 0, low, high)
            values = tl.where(leaves, origin + direction * step, values + step * rates)
            nudged = tl.where(leaves, origin + direction * room, nudged + room * rates)
            directions = tl.where(enters, tl.where(rate > 0, -1.0, 1.0).to(tl.float64), directions)
            nonbasic = tl.where(enters, _pick(basic, leaves), nonbasic)
            basic = tl.where(leaves, entering, basic)
            # With these two entries shifted, one outer product makes the whole exchange.
            across = tl.sum(tl.where(leaves[:, None], slopes, 0.0), 0)
            ratios = tl.where(enters, across - 1, across) * (direction / rate)
            slopes -= tl.where(leaves, along + 1, along)[:, None] * ratios[None, :]
            reduced -= _pick(reduced, enters) * ratios
        elif high - low < _INFINITY:
            values += (high - low) * rates
            nudged += (high - low) * rates
            directions = tl.where(enters, -directions, directions)
        else:  # Only rounding makes a ray gain. The certificate judges the result.
            reduced = tl.where(enters, 0.0, reduced)
        pivots += 1
        score, column = _steepest(slopes, reduced, directions)

    # Memory puts the basic and non-basic variables back in the problem's own order.
    tl.store(points + lines, tl.load(vertex + lines, is_line, 0.0), is_line)
    tl.store(explained + lines, cost, is_line)
    tl.debug_barrier()
    floors, ceilings = tl.load(lower + basic), tl.load(upper + basic)
    rounding = tl.minimum(ceilings - floors, size) * (_ZERO / 10)
    values = tl.where(tl.abs(values) <= rounding, 0.0, values)
    values = tl.where(values > ceilings - rounding, ceilings, values)
    tl.store(points + basic, tl.where(values < floors + rounding, floors, values), is_row)
    ends = tl.where(directions > 0, tl.load(lower + nonbasic), tl.load(upper + nonbasic))
    tl.store(points + nonbasic, ends, directions != 0)
    own = tl.load(costs + nonbasic, nonbasic < count, 0.0) / largest
    tl.store(explained + nonbasic, own - reduced, directions != 0)
    tl.debug_barrier()
    holds = _certify(cost, points, explained, lower, upper, matrix, duals, count, total, TOTAL)
    tl.store(certified + index, holds & (slot >= 0))


@triton.jit
def _certify(
    cost: tl.tensor,
    points: tl.tensor,
    explained: tl.tensor,
    lower: tl.tensor,
    upper: tl.tensor,
    matrix: tl.tensor,
    duals: tl.tensor,
    count: tl.int32,
    total: tl.int32,
    TOTAL: tl.constexpr,
):
    """Whether the point is feasible, and duals prove it optimal, by the problem's own data."""
    lines = tl.arange(0, TOTAL)
    is_variable, is_line = lines < count, lines < total
    point = tl.load(points + lines, is_variable, 0.0)
    low, high = tl.load(lower + lines, is_variable, 0.0), tl.load(upper + lines, is_variable, 0.0)
    prices = tl.load(explained + lines, is_line, 0.0)
    is_inside = (low < point) & (point < high)
    errors = tl.abs(tl.where(is_inside, point * _FEASIBILITY, point * _ROUNDING))
    holds = _all((low <= point) & (point <= high))
    reduced, terms = cost, tl.abs(cost)

    row = tl.full([], 0, tl.int32)
    while count + row < total:
        coefficients = tl.load(matrix + row * count + lines, is_variable, 0.0)
        value = tl.sum(coefficients * point, 0)
        leeway = tl.sum(tl.abs(coefficients) * errors, 0)
        above, below = value - tl.load(lower + count + row), tl.load(upper + count + row) - value
        holds = holds & (above >= -leeway) & (below >= -leeway)
        dual = tl.sum(tl.load(duals + row * total + lines, is_line, 0.0) * prices, 0)
        # A row counts only with the sign of the bound that it is at.
        charges = coefficients * tl.where(tl.where(dual > 0, above, below) <= leeway, dual, 0.0)
        reduced -= charges
        terms += tl.abs(charges)
        row += 1

    own = tl.abs(cost) + tl.min(tl.where(cost == 0, 1.0, tl.abs(cost)), 0)
    allowed = tl.minimum((1 + terms) * _OPTIMALITY, own * _OWN_COST) - terms * _EPSILON
    cannot_fall = (reduced <= allowed) | (point == low)
    return holds & _all(cannot_fall & ((reduced >= -allowed) | (point == high)))
