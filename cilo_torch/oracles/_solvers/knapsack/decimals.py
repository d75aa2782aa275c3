"""Reading a knapsack's weights as whole numbers of a decimal unit, each row on its own."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cilo_torch._kernel import Floats

_MOST_DECIMALS = 6
_LARGEST_WHOLE = 2**53


class Measured(NamedTuple):
    """Weights (..., items) and capacities (...), which are whole numbers where `is_whole`."""

    weights: Floats
    capacity: Floats
    is_whole: NDArray[np.bool_]


def in_whole_units(weights: Floats, capacity: Floats) -> Measured:
    """Each row in the largest unit that measures its weights. A row that has none stays as it is.

    A capacity in whole units is rounded down, and is at most the total weight.
    """
    scale = _scales(weights)
    is_whole = scale > 0
    whole = (weights * scale[..., None]).round()
    unit = np.maximum(np.gcd.reduce(whole.astype(np.int64), -1), 1)
    room, is_exact = _scaled(capacity, np.maximum(scale, 1))
    room = np.minimum(np.where(is_exact, room.round(), np.floor(room)), whole.sum(-1))
    return Measured(
        np.where(is_whole[..., None], whole / unit[..., None], weights),
        np.where(is_whole, room // unit, capacity),
        is_whole,
    )


def as_decimals(weights: Floats, capacity: Floats) -> tuple[Floats, Floats]:
    """The same amounts, less the rounding error that float32 gave to a row of decimals."""
    scale = _scales(weights)
    is_decimal, scale = scale > 0, np.maximum(scale, 1)
    room, is_exact = _scaled(capacity, scale)
    whole = (weights * scale[..., None]).round()
    return (
        np.where(is_decimal[..., None], whole / scale[..., None], weights),
        np.where(is_decimal & is_exact, room.round() / scale, capacity),
    )


def _scales(weights: Floats) -> Floats:
    """The lowest power of ten that makes a row's weights whole, or 0 if there is none."""
    rows = weights.reshape(-1, weights.shape[-1])
    scales, heaviest = np.zeros(len(rows)), rows.max(1)
    for scale in 10.0 ** np.arange(_MOST_DECIMALS + 1):
        # One weight rules out most of the rows that will fail, at a small share of the work.
        is_hopeful = _scaled(heaviest, scale)[1] & (heaviest < _LARGEST_WHOLE / scale)
        tried = np.flatnonzero(is_hopeful & (scales == 0))
        scales[tried[_scaled(rows[tried], scale)[1].all(1)]] = scale
    return scales.reshape(weights.shape[:-1])


def _scaled(amounts: Floats, scale: Floats) -> tuple[Floats, NDArray[np.bool_]]:
    """The amounts times the scale, and whether only rounding keeps each from being whole."""
    with np.errstate(over="ignore", invalid="ignore"):
        scaled = amounts * scale
        whole = scaled.round()
        # In float32, 0.1 means a tenth all the same.
        as_float32 = (whole / scale).astype(np.float32)
        return scaled, (np.abs(scaled - whole) <= 1e-14 * whole) | (as_float32 == amounts)
