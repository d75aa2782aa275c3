"""The primal simplex method for a tableau that is mostly zeros, as a long schedule's is.

The entries keep their dense places, and sets of bits say which are not zero. A pivot, and the
return to the start, then touch only those.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from cilo_torch._kernel import Floats, inlined, kernel
from cilo_torch.oracles._solvers.lp.certificate import conclude
from cilo_torch.oracles._solvers.lp.primal import COLUMN_BITS, edge_score, move_along
from cilo_torch.oracles._solvers.lp.tableau import ZERO, Compressed, Tableau
from cilo_torch.oracles._solvers.lp.walk import Walk, exchange, load_costs, load_start

Bits = NDArray[np.uint64]
# An update of one entry and its two bits takes about this many simple steps.
_WORK_PER_ENTRY = 4


class Pattern(NamedTuple):
    """One thread's record of the entries that are not zero, and of each column's `edge_score`."""

    by_row: Bits
    by_column: Bits
    scores: NDArray[np.int64]

    @classmethod
    def of(cls, start: Tableau) -> "Pattern":
        height, width = start.slopes.shape
        return cls(
            np.zeros((height, -(-width // 64)), np.uint64),
            np.zeros((width, -(-height // 64)), np.uint64),
            np.empty(width, np.int64),
        )


@kernel
def solve_sparse_rows(
    costs: Floats,
    decisions: Floats,
    certified: NDArray[np.bool_],
    entries: Compressed,
    pattern: Pattern,
    start: Tableau,
    walk: Walk,
) -> int:
    """As `solve_rows`. `entries` are the start's slopes, and the walk's slopes begin as zeros."""
    work = 0
    for index in range(len(costs)):
        load_costs(walk, costs, index)
        _begin(start, walk, entries, pattern)
        for _ in range(start.most_pivots):
            best = 0
            for column in range(len(pattern.scores)):
                best = max(best, pattern.scores[column])
            if not best:
                break
            column = best & COLUMN_BITS
            found = _find_moving(walk, pattern, column)
            work += 50 + len(pattern.scores) // 8 + 8 * found
            row = move_along(start, walk, column, found)
            if row >= 0:
                work += _pivot(start, walk, pattern, row, column, found)
            pattern.scores[column] = edge_score(walk, column)
        certified[index] = conclude(start, walk, start.size, decisions, index)
    return work


@inlined
def _members(bits: Bits, line: int, members: Bits) -> int:
    """List the bits that are set in one line, and return how many there are."""
    found = 0
    for place in range(bits.shape[1]):
        word = bits[line, place]
        while word:
            members[found] = 64 * place + np.int64(trailing_zeros(word))  # type: ignore[call-arg]
            word &= word - np.uint64(1)
            found += 1
    return found


@inlined
def _put(walk: Walk, pattern: Pattern, row: int, column: int, value: float) -> None:
    row, column, one = np.uint64(row), np.uint64(column), np.uint64(1)
    is_kept = np.uint64(abs(value) > ZERO / 1000)
    walk.slopes[row, column] = value if is_kept else 0.0
    word, bit = column >> np.uint64(6), column & np.uint64(63)
    pattern.by_row[row, word] = pattern.by_row[row, word] & ~(one << bit) | is_kept << bit
    word, bit = row >> np.uint64(6), row & np.uint64(63)
    pattern.by_column[column, word] = (
        pattern.by_column[column, word] & ~(one << bit) | is_kept << bit
    )


@inlined
def _find_moving(walk: Walk, pattern: Pattern, column: int) -> int:
    found = 0
    for place in range(_members(pattern.by_column, column, walk.moving)):
        row = walk.moving[found] = walk.moving[place]
        rate = walk.rates[found] = walk.slopes[row, column]
        found += abs(rate) > ZERO
    return found


@inlined
def _begin(start: Tableau, walk: Walk, entries: Compressed, pattern: Pattern) -> None:
    load_start(start, walk)
    for row in range(len(walk.basic)):
        for place in range(_members(pattern.by_row, row, walk.filled)):
            _put(walk, pattern, row, walk.filled[place], 0.0)
        price = walk.cost[walk.basic[row]]
        for entry in range(entries.starts[row], entries.starts[row + 1]):
            column, slope = entries.columns[entry], entries.values[entry]
            _put(walk, pattern, row, column, slope)
            walk.reduced[column] += price * slope
    for column in range(len(pattern.scores)):
        pattern.scores[column] = edge_score(walk, column)


@inlined
def _pivot(start: Tableau, walk: Walk, pattern: Pattern, row: int, column: int, found: int) -> int:
    """As `walk.pivot`. Here `ratios` and `products` follow the list in `filled`."""
    slopes, ratios, products, filled = walk.slopes, walk.ratios, walk.products, walk.filled
    inverse, count = 1 / slopes[row, column], _members(pattern.by_row, row, filled)
    for entry in range(count):
        products[entry] = slopes[row, filled[entry]]
        ratios[entry] = products[entry] * inverse

    length = 1.0
    for place in range(found):
        changed, rate = walk.moving[place], walk.rates[place]
        length += rate * rate
        if changed == row:
            continue
        for entry in range(count):
            slope = slopes[changed, filled[entry]]
            products[entry] += rate * inverse * slope
            _put(walk, pattern, changed, filled[entry], slope - rate * ratios[entry])
        _put(walk, pattern, changed, column, rate * inverse)

    price = walk.reduced[column]
    for entry in range(count):
        other, ratio = np.int64(filled[entry]), ratios[entry]
        slopes[row, other] = -ratio
        walk.reduced[other] -= price * ratio
        norm = walk.norms[other] + ratio * (ratio * length - 2 / inverse * products[entry])
        walk.norms[other] = max(norm, 1.0)
        pattern.scores[other] = edge_score(walk, other)
    exchange(start, walk, row, column, inverse, price, length)
    return _WORK_PER_ENTRY * count * (found + 2)
