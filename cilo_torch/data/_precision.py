"""Choosing a precision that keeps the differences within each feature column."""

import numpy as np

from cilo_torch.data._sheets.sheet import Column

# Rounding by more than this share of a column's standard deviation changes what a model learns.
_NOTICEABLE = 1e-3


def needs_float64(column: Column, is_for_deciding: bool) -> bool:
    """Whether float32 would blur a column, as it rounds seconds since 1970 to multiples of 128.

    Args:
        column: The numbers, with NaN where one is missing.
        is_for_deciding: Whether they may be compared with those of another table, in training. Then
            a column of one value has differences too.
    """
    values = column[~np.isnan(column)]
    narrowed = values.astype(np.float32)
    error = np.abs(values - narrowed).max(initial=0)
    if not error:
        return False
    # A spread as small as float64's own rounding comes from arithmetic, as in 0.1 + 0.2.
    if np.ptp(values) <= 8 * np.spacing(np.abs(values).max()):
        return bool(is_for_deciding and error >= 0.5)
    if error > _NOTICEABLE * values.std():
        return True
    # Over a long time the spread is large, and yet neighbouring moments become one.
    return bool(error >= 0.5 and len(np.unique(narrowed)) < 0.9 * len(np.unique(values)))
