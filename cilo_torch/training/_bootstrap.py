"""Confidence intervals for a total over periods that depend on their neighbours."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import stats

_DRAWS, _FEWEST_BLOCKS = 4000, 4


class Gain(NamedTuple):
    """A total gain with its 95% confidence interval, as `total_gain` returns and its example shows.

    Attributes:
        total: The sum of the gains over all periods.
        low: The lower end of the interval, or NaN if there are too few periods to estimate it.
        high: The upper end of the interval, or NaN in the same case.
    """

    total: float
    low: float
    high: float

    @property
    def could_be_chance(self) -> bool:
        """Whether the interval includes zero, or could not be estimated."""
        return not (self.low > 0 or self.high < 0)


def block_length(periods: int, cycle: int) -> int:
    return max(cycle, math.ceil(periods ** (1 / 3)))


def total_gain(gains: NDArray[np.float64], cycle: int = 7) -> Gain:
    """Add up the gains of consecutive periods, and give a 95% confidence interval for the total.

    Neighbouring periods tend to be alike, so the interval comes from a circular block bootstrap,
    which resamples runs of consecutive periods. The same gains always give the same interval.

    Args:
        gains: The gain in each period, as a NumPy array `(periods,)` in time order.
        cycle: The shortest run to resample, such as 7 for daily data with a weekly pattern. If the
            cube root of the number of periods is larger, that is used, rounded up.

    Returns:
        The total and the ends of its interval. The ends are NaN if there are too few periods to
        fill four runs.

    Examples:
        >>> import numpy as np
        >>> from cilo_torch.training import total_gain
        >>> gain = total_gain(np.arange(56.0))
        >>> gain.total, gain.low < gain.total < gain.high, gain.could_be_chance
        (1540.0, True, False)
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
