"""Shortest paths in acyclic graphs, by dynamic programming. It is exact for costs of any sign."""

import numpy as np
from torch import Tensor

from cilo_torch._kernel import Floats, Indices, kernel, run_kernel
from cilo_torch.oracles._solvers.paths.arrays import IndexArrays
from cilo_torch.oracles._solvers.paths.graph import Arcs, Graph
from cilo_torch.oracles._solvers.paths.trips import Flags, Trips


class Acyclic(IndexArrays):
    """A graph whose nodes are ranked by depth, which is the most arcs on a path to the node.

    Without trips, every path runs from the first node to the last. Of equally cheap ways into a
    node, the one by the earliest edge is taken.

    Attributes:
        ranks: Each node's rank. The other arrays name nodes by rank.
        incoming: The edges, sorted by head.
        starts: The edges into node n are those from `starts[n]` up to `starts[n + 1]`.
        tails: The node that each edge leaves.
    """

    def __init__(self, graph: Graph, edge_count: int) -> None:
        super().__init__()
        depths = _depths(graph)
        self.ranks = np.argsort(np.argsort(depths, kind="stable"))
        heads = self.ranks[graph.heads]
        order = np.lexsort((graph.edges, heads))
        self.incoming = graph.edges[order]
        self.starts = np.searchsorted(heads[order], np.arange(graph.size + 1))
        self.tails = np.zeros(edge_count, np.int64)
        self.tails[graph.edges] = self.ranks[graph.tails]

    def solve_cpu(self, costs: Tensor, trips: Trips | None = None) -> Tensor:
        if trips is None:
            return run_kernel(_first_to_last, costs, self.starts, self.incoming, self.tails)
        graph = self.starts, self.incoming, self.tails, self.ranks
        return run_kernel(_between_own_ends, costs, graph, per_row=trips.per_row())


def _depths(graph: Graph) -> Indices:
    starts, heads = graph.starts.tolist(), graph.heads.tolist()
    waiting = np.bincount(graph.heads, minlength=graph.size).tolist()
    ready = [node for node, arcs in enumerate(waiting) if not arcs]
    depths = [0] * graph.size
    for node in ready:  # It grows in order of depth, so a node's last arc is from its deepest tail.
        for head in heads[starts[node] : starts[node + 1]]:
            waiting[head] -= 1
            if not waiting[head]:
                depths[head] = depths[node] + 1
                ready.append(head)
    return np.array(depths)


@kernel
def _first_to_last(
    costs: Floats, decisions: Floats, starts: Indices, incoming: Indices, tails: Indices
) -> None:
    nodes = len(starts) - 1
    distance = np.zeros(nodes)
    last_edge = np.zeros(nodes, np.uint64)
    # Unsigned indices spare numba a test for negative ones at each access.
    for row in range(costs.shape[0]):
        for node in range(1, nodes):
            lowest, best = np.inf, np.uint64(incoming[starts[node]])
            for position in range(np.uint64(starts[node]), np.uint64(starts[node + 1])):
                edge = np.uint64(incoming[position])
                length = distance[np.uint64(tails[edge])] + costs[row, edge]
                best = edge if length < lowest else best
                lowest = min(lowest, length)
            distance[node], last_edge[node] = lowest, best
        node = nodes - 1
        while node:
            decisions[row, last_edge[node]] = 1
            node = tails[last_edge[node]]


@kernel
def _between_own_ends(
    costs: Floats,
    decisions: Floats,
    source: Indices,
    target: Indices,
    available: Flags,
    graph: Arcs,
) -> None:
    starts, incoming, tails, ranks = graph
    can_close = available.shape[1] > 0
    distance = np.zeros(len(ranks))
    last_edge = np.zeros(len(ranks), np.int64)
    reached_in = np.full(len(ranks), -1)
    for row in range(costs.shape[0]):
        first, last = ranks[source[row]], ranks[target[row]]
        distance[first], reached_in[first] = 0.0, row
        for node in range(first + 1, last + 1):
            lowest, best = np.inf, -1
            for position in range(starts[node], starts[node + 1]):
                edge = incoming[position]
                if reached_in[tails[edge]] == row and (not can_close or available[row, edge]):
                    length = distance[tails[edge]] + costs[row, edge]
                    if length < lowest or best < 0:
                        lowest, best = length, edge
            if best >= 0:
                distance[node], last_edge[node], reached_in[node] = lowest, best, row
        while last != first:
            decisions[row, last_edge[last]] = 1
            last = tails[last_edge[last]]
