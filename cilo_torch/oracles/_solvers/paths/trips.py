"""Each row's ends and open edges, and the way in which they reach a kernel."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

Flags = NDArray[np.bool_]


class Trips(NamedTuple):
    """The ends are node numbers, (rows,). `available` is (rows, edges), or None if all are open."""

    source: Tensor
    target: Tensor
    available: Tensor | None

    def per_row(self) -> tuple[Tensor, Tensor, Tensor]:
        """If all edges are open, the flags have no columns, so one compiled kernel serves both."""
        if self.available is None:
            return self.source, self.target, self.source.new_empty(len(self.source), 0).bool()
        return self.source, self.target, self.available
