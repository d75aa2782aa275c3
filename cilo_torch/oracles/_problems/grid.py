"""Shortest paths across a grid."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from torch import Tensor

from cilo_torch._checks import at_most, whole_number
from cilo_torch._kernel import Floats, kernel, run_kernel
from cilo_torch.oracles._contract.description import storable
from cilo_torch.oracles._problems.shortest_path import ShortestPath
from cilo_torch.oracles._solvers.paths.edges import MOST_ARCS

# The fused kernel holds a whole row of nodes in one block of threads.
_MOST_FUSED_WIDTH = 1024


@storable
class GridShortestPath(ShortestPath):
    """An oracle for the cheapest path across a grid, from top left to bottom right.

    Each step follows an arc to the right or down. There is one cost for each arc, and the decision
    is 1 on the arcs of the path and 0 elsewhere. Nodes are numbered row by row from 0. The arcs go
    row by row too: first a grid row's rightward arcs, then its downward arcs. `edges` lists them.

    To vary the problem within a batch, `given` takes `source` and `target` as node numbers,
    `(...)`, and `available`, a bool for each arc, `(..., dim)`.

    Args:
        height: The number of nodes from top to bottom.
        width: The number of nodes from left to right.
        maximize: Whether to find the longest path.

    Attributes:
        height: The number of nodes from top to bottom.
        width: The number of nodes from left to right.

    Examples:
        >>> import torch
        >>> from cilo_torch.oracles import GridShortestPath
        >>> grid = GridShortestPath(2, 2)
        >>> grid.edges
        [(0, 1), (0, 2), (1, 3), (2, 3)]
        >>> grid(torch.tensor([1.0, 2.0, 5.0, 1.0]))
        tensor([0., 1., 0., 1.])
    """

    def __init__(self, height: int, width: int, *, maximize: bool = False) -> None:
        height, width = whole_number("height", height), whole_number("width", width)
        nodes = height * width
        if nodes == 1:
            raise ValueError("a 1×1 grid has no arcs")
        at_most("arcs in a graph", 2 * nodes - height - width, MOST_ARCS)
        edges = []
        for first in range(0, nodes, width):
            edges += [(node, node + 1) for node in range(first, first + width - 1)]
            if first + width < nodes:
                edges += [(node, node + width) for node in range(first, first + width)]
        super().__init__(edges, 0, nodes - 1, nodes=range(nodes), maximize=maximize)
        self.height, self.width = height, width

    def _solve_cpu(self, costs: Tensor, tilted: Tensor | None = None, **given: Any) -> Tensor:
        if given:
            return super()._solve_cpu(costs, **given)
        return run_kernel(_grid_paths, costs, self.height, self.width)

    def _works_on(self, costs: Tensor, keywords: Mapping[str, Any]) -> bool:
        if keywords or self.width > _MOST_FUSED_WIDTH:
            return super()._works_on(costs, keywords)
        return self._agrees_with_cpu(costs, keywords)

    def _solve_on_device(self, costs: Tensor, **given: Any) -> Tensor:
        if given or self.width > _MOST_FUSED_WIDTH:
            return super()._solve_on_device(costs, **given)
        from cilo_torch.oracles._solvers.paths.triton_grid import cheapest

        return cheapest(costs, self.height, self.width)

    def _arguments(self) -> dict[str, Any]:
        return {"height": self.height, "width": self.width}


@kernel
def _grid_paths(costs: Floats, decisions: Floats, height: int, width: int) -> None:
    stride = 2 * width - 1
    distance = np.empty(width)
    from_left = np.zeros((height, width), np.uint8)
    from_left[0, 1:] = 1
    # Unsigned indices spare numba a test for negative ones at each access.
    index = np.uint64
    for row in range(costs.shape[0]):
        length = distance[0] = 0.0
        for x in range(1, width):
            length += costs[row, index(x - 1)]
            distance[index(x)] = length
        for y in range(1, height):
            down, right = y * stride - width, y * stride - 1
            length = distance[0] = distance[0] + costs[row, index(down)]
            for x in range(1, width):
                above = distance[index(x)] + costs[row, index(down + x)]
                beside = length + costs[row, index(right + x)]
                from_left[index(y), index(x)] = beside < above
                length = distance[index(x)] = min(beside, above)
        y, x = height - 1, width - 1
        for _ in range(height + width - 2):
            left = 1 if from_left[index(y), index(x)] else 0
            decisions[row, index(y * stride + x - width + left * (width - 1))] = 1
            x -= left
            y -= 1 - left
