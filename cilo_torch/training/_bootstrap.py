"""Confidence intervals for a total over periods that depend on their neighbours."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import stats

_DRAWS, _FEWEST_BLOCKS = 4000, 4


class Gain(NamedTuple):
    """A total with its 95% interval, whose ends are NaN if there are too few periods to tell."""

    total: float
    low: float
    high: float

    @property
    def could_be_chance(self) -> bool:
        return not (self.low > 0 or self.high < 0)


def block_length(periods: int, cycle: int) -> int:
    return max(cycle, math.ceil(periods ** (1 / 3)))


def total_gain(gains: NDArray[np.float64], cycle: int = 7) -> Gain:
    """The total of each period's gain, with its interval from a circular block bootstrap.

    It resamples runs of at least `cycle` periods, which keeps what neighbours have in common.
    """
    total, length = float(gains.sum()), block_length(len(gains), cycle)
    if (count := len(gains) // length) < _FEWEST_BLOCKS:
        return Gain(total, math.nan, math.nan)
    blocks = np.convolve(np.r_[gains, gains[: length - 1]], np.ones(length), "valid")
    draws = np.random.default_rng(0).choice(blocks, (_DRAWS, count)).sum(1)
    deviations = (draws - count * blocks.mean()) * math.sqrt(len(gains) / (count * length))
    # With few blocks the plain percentiles lie too close together, as a normal interval's ends do.
    widening = (
        math.sqrt(count / (count - 1)) * stats.t.ppf(0.975, count - 1) / stats.norm.ppf(0.975)
    )
    low, high = total + widening * np.quantile(deviations, [0.025, 0.975])
    return Gain(total, float(low), float(high))
