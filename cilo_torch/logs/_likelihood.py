"""An empirical likelihood interval for a mean whose range is known.

After Karampatziakis, Langford and Mineiro, "Empirical Likelihood for Contextual Bandits" (2020).
Counting an end of the range as a whole row is ours: with no such row, an outcome that is expected
twice is missed by the sample and by the interval about once in seven times.
"""

import torch
from scipy.special import stdtrit
from torch import Tensor


def interval(values: Tensor, lowest: Tensor, highest: Tensor, level: float) -> Tensor:
    """Both ends for the mean of `values`, if a row could be as extreme as `lowest` or `highest`."""
    budget = float(stdtrit(len(values) - 1, (1 + level) / 2)) ** 2 / 2
    return torch.stack([-_upper(-values, -lowest, budget), _upper(values, highest, budget)])


def _upper(values: Tensor, highest: Tensor, budget: float) -> Tensor:
    """The largest Σ q·values over the shares q for which −Σ log(rows × q) is within the budget."""
    highest = highest.maximum(values.max())
    gaps = highest - torch.cat([values, highest[None]]).double()
    scaled = gaps / (gaps.max().item() or 1.0)
    # The best shares are in proportion to 1 / (gap + s). This bisects for the logarithm of s.
    low, high = -40.0, 20.0
    for _ in range(32):
        middle = (low + high) / 2
        shares = 1 / (scaled + torch.e**middle)
        is_within = -(shares / shares.mean()).log().sum() <= budget
        low, high = (low, middle) if is_within else (middle, high)
    return highest - shares @ gaps / shares.sum()
