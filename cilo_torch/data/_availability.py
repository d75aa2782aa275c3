"""Which cells describe unavailable items, and so may hold anything."""

from collections import defaultdict
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cilo_torch.data._given_columns import GivenColumns


def counted_rows(
    values: dict[str, NDArray[Any]],
    givens: list[GivenColumns],
    features: list[int],
    costs: list[int],
    rows: int,
    is_grouped: bool,
) -> dict[int, NDArray[np.bool_]]:
    """For each column, the rows in which it does not describe an unavailable item."""
    always = np.ones(rows, bool)
    counted: dict[int, NDArray[np.bool_]] = defaultdict(lambda: always)
    if "available" not in values:
        return counted
    flags = list((values["available"] != 0).T)
    lists = [costs, *(g.columns for g in givens if g.is_per_item and g.name != "available")]
    if is_grouped:
        counted |= dict.fromkeys(chain(features, *lists), flags[0])
    else:
        for columns in lists:
            if len(set(columns)) == len(columns) == len(flags):
                counted |= zip(columns, flags, strict=True)
    # A column that is also needed whatever is available is needed in every row.
    needed = [g.columns for g in givens if not g.is_per_item or g.name == "available"]
    counted |= dict.fromkeys(chain(*needed, [] if is_grouped else features), always)
    return counted
