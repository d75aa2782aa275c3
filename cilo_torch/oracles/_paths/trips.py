"""Each row's ends and open edges, and the way in which they reach a kernel."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from cilo_torch._kernel import Indices, over_rows

Flags = NDArray[np.bool_]


class Trips(NamedTuple):
    """The ends are node numbers, (rows,). `available` is (rows, edges), or None if all are open."""

    source: Tensor
    target: Tensor
    available: Tensor | None

    def arrays(self) -> tuple[Indices, Indices, Flags]:
        """If all edges are open, the flags have no columns, so one compiled kernel serves both."""
        source, target = self.source.contiguous().numpy(), self.target.contiguous().numpy()
        if self.available is None:
            return source, target, np.empty((len(source), 0), np.bool_)
        return source, target, self.available.contiguous().numpy()

    def solve(
        self, compiled: Callable[..., None], costs: list[Tensor], graph: object, work_per_edge: int
    ) -> Tensor:
        """Run `compiled(decisions, *costs, source, target, available, graph)` on zero decisions."""
        decisions = torch.zeros(costs[0].shape, dtype=costs[0].dtype, device="cpu")
        arrays = [*(each.contiguous().numpy() for each in (decisions, *costs)), *self.arrays()]
        over_rows(
            lambda rows: compiled(*(array[rows] for array in arrays), graph),
            len(decisions),
            work_per_edge * decisions.shape[1],
        )
        return decisions
