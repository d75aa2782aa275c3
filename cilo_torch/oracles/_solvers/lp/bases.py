"""Each row's last tableau, from which its next solve can start."""

from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from cilo_torch._kernel import Floats, Indices, inlined, kernel, prefetch
from cilo_torch.oracles._solvers.lp.tableau import Tableau
from cilo_torch.oracles._solvers.lp.walk import ALL_BLOCKS, Walk, aligned, size_bits

# The tableaus are kept if they hold at most this many numbers, 256 MB.
_MOST_KEPT = 2**25
_BLOCK = 8  # One cache line. A tableau's width is a multiple of it.


class Again(NamedTuple):
    """A solve of some `rows` of a batch, whose solves share a `memory`."""

    memory: dict[str, Any]
    rows: Indices


class Bases(NamedTuple):
    """The lasting part of a `Walk`, for each row of a batch.

    Attributes:
        places: The row of the batch that each row of costs is. With none, nothing is kept.
        is_kept: Whether a row has a certified walk to go on from.
    """

    places: Indices
    is_kept: NDArray[np.bool_]
    slopes: Floats
    basic: Indices
    nonbasic: Indices
    by_column: Floats
    by_row: Floats
    blocks: NDArray[np.uint64]

    @classmethod
    def empty(cls, start: Tableau, rows: int = 0) -> "Bases":
        height, width = start.slopes.shape
        rows = rows if rows * height * width <= _MOST_KEPT else 0
        return cls(
            np.arange(rows),
            np.zeros(rows, bool),
            aligned(rows * height, width).reshape(rows, height, width),
            np.empty((rows, height), np.int64),
            np.empty((rows, width), np.int64),
            np.empty((rows, 2, width)),
            np.empty((rows, 4, height + 1)),
            np.empty((rows, height), np.uint64),
        )

    def of_rows(self, rows: slice | Indices) -> "Bases":
        return self._replace(places=self.places[rows]) if len(self.places) else self


@kernel  # What is `inlined` counts no references, so it must not return arrays.
def walk_in(bases: Bases, place: int, walk: Walk) -> Walk:
    """A walk that works in the row's own memory, so that nothing has to be copied back."""
    return Walk(
        bases.slopes[place],
        bases.basic[place],
        bases.nonbasic[place],
        walk.moving,
        walk.filled,
        bases.by_column[place, 0],
        bases.by_column[place, 1],
        walk.reduced,
        walk.ratios,
        walk.products,
        bases.by_row[place, 0],
        bases.by_row[place, 1],
        bases.by_row[place, 2],
        bases.by_row[place, 3],
        walk.rates,
        walk.cost,
        walk.point,
        walk.scratch,
        bases.blocks[place],
    )


@inlined
def fetch_ahead(bases: Bases, index: int) -> None:
    """Ask for what `go_on` will read for the next row, whose scattered loads would each wait."""
    place = bases.places[min(index + 1, len(bases.places) - 1)]
    if bases.is_kept[place]:
        _, height, width = bases.slopes.shape
        for row in range(height):
            blocks, first = bases.blocks[place, row], (place * height + row) * width
            while blocks and blocks != ALL_BLOCKS:
                prefetch(bases.slopes, first + _BLOCK * np.int64(trailing_zeros(blocks)))  # type: ignore[call-arg]
                blocks &= blocks - np.uint64(1)


@inlined
def go_on(walk: Walk) -> None:
    """Stay at the last answer, with the costs that were loaded."""
    height, width = walk.slopes.shape
    for column in range(width):
        walk.reduced[column] = walk.cost[np.uint64(walk.nonbasic[column])]
    for row in range(height):
        price, blocks = walk.cost[np.uint64(walk.basic[row])], walk.blocks[row]
        if not price:
            continue
        if blocks == ALL_BLOCKS:
            walk.blocks[row] = _add_row(walk, row, price)
            continue
        # The tableaus do not fit in the cache, so reading them is most of this solve.
        while blocks:
            first = np.uint64(_BLOCK * trailing_zeros(blocks))  # type: ignore[call-arg]
            blocks &= blocks - np.uint64(1)
            for step in range(np.uint64(_BLOCK)):
                walk.reduced[first + step] += price * walk.slopes[row, first + step]


@inlined
def _add_row(walk: Walk, row: int, price: float) -> int:
    """Add a whole row of slopes to the reduced costs, and return its blocks that are not zero."""
    blocks, count = np.uint64(0), len(walk.reduced) // _BLOCK
    for block in range(count):
        first, bits = np.uint64(_BLOCK * block), 0
        for step in range(np.uint64(_BLOCK)):
            walk.reduced[first + step] += price * walk.slopes[row, first + step]
            bits |= size_bits(walk.slopes[row, first + step])
        blocks |= np.uint64(bits != 0) << np.uint64(block % 64)
    return blocks if count <= 64 else ALL_BLOCKS
