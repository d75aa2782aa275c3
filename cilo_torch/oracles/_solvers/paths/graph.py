"""A graph with numbered nodes, and which of its nodes lead to which."""

from functools import cached_property

import numpy as np
from scipy import sparse

from cilo_torch._kernel import Indices, kernel
from cilo_torch.oracles._solvers.paths.trips import Flags, Trips

# A graph for kernels: its `starts`, `tails`, `heads` and `edges`.
Arcs = tuple[Indices, Indices, Indices, Indices]


class Graph:
    """One-way arcs, sorted by tail. A two-way edge is two arcs that share its cost.

    Attributes:
        size: The number of nodes.
        tails: The node that each arc leaves.
        heads: The node that each arc enters.
        edges: The place of each arc's cost in a row of costs.
        starts: The arcs that leave node n are those from `starts[n]` up to `starts[n + 1]`.
    """

    def __init__(self, size: int, tails: Indices, heads: Indices, edges: Indices) -> None:
        order = np.argsort(tails, kind="stable")
        self.size = size
        self.tails, self.heads, self.edges = tails[order], heads[order], edges[order]
        self.starts = np.searchsorted(self.tails, np.arange(size + 1))

    @classmethod
    def of(cls, size: int, ends: Indices, directed: bool) -> "Graph":
        """From each edge's two nodes, (edges, 2)."""
        edges = np.arange(len(ends))
        if not directed:
            ends, edges = np.concatenate([ends, ends[:, ::-1]]), np.tile(edges, 2)
        return cls(size, ends[:, 0], ends[:, 1], edges)

    @property
    def arcs(self) -> Arcs:
        return self.starts, self.tails, self.heads, self.edges

    @cached_property
    def reversed(self) -> "Graph":
        return Graph(self.size, self.heads, self.tails, self.edges)

    @cached_property
    def components(self) -> Indices:
        """A number for each node, which is the same for nodes that can reach each other."""
        return sparse.csgraph.connected_components(self._adjacency(), connection="strong")[1]

    def has_cycles(self) -> bool:
        return bool((self.components[self.tails] == self.components[self.heads]).any())

    def between(self, source: int, target: int) -> "Graph | None":
        """The part that lies on walks from source to target, renumbered. None if there are none."""
        adjacency, search = self._adjacency(), sparse.csgraph.breadth_first_order
        nodes = np.intersect1d(search(adjacency, source)[0], search(adjacency.T, target)[0])
        if not len(nodes):
            return None
        kept = np.isin(self.tails, nodes) & np.isin(self.heads, nodes)
        tails, heads = (np.searchsorted(nodes, ends[kept]) for ends in (self.tails, self.heads))
        return Graph(len(nodes), tails, heads, self.edges[kept])

    def stranded(self, trips: Trips) -> Indices:
        """The rows in which no open route leads from the source to the target."""
        source, target, available = (each.contiguous().numpy() for each in trips.per_row())
        rows = np.arange(len(source))
        if trips.available is None:
            rows = rows[self.components[source] != self.components[target]]
            rows = rows[np.argsort(source[rows], kind="stable")]
        if not len(rows):
            return rows
        return np.sort(rows[~_are_joined(rows, source, target, available, self.arcs)])

    def _adjacency(self) -> sparse.csr_array:
        entries = np.ones(len(self.tails)), (self.tails, self.heads)
        return sparse.csr_array(entries, shape=(self.size, self.size))


@kernel
def _are_joined(
    rows: Indices, source: Indices, target: Indices, available: Flags, arcs: Arcs
) -> Flags:
    """Breadth-first search. With all edges open, it carries on while the source stays the same."""
    starts, _, heads, edges = arcs
    can_close = available.shape[1] > 0
    joined = np.zeros(len(rows), np.bool_)
    seen_in = np.full(len(starts), -1)
    queue = np.full(len(starts), -1)
    search = first = last = 0
    for place, row in enumerate(rows):
        if can_close or source[row] != queue[0]:
            search, first, last = place, 0, 1
            queue[0], seen_in[source[row]] = source[row], search
        while first < last and seen_in[target[row]] != search:
            node = queue[first]
            first += 1
            for arc in range(starts[node], starts[node + 1]):
                head = heads[arc]
                if seen_in[head] != search and (not can_close or available[row, edges[arc]]):
                    seen_in[head], queue[last] = search, head
                    last += 1
        joined[place] = seen_in[target[row]] == search
    return joined
