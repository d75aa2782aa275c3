"""Shortest paths in acyclic graphs, by dynamic programming."""

from collections import defaultdict
from collections.abc import Iterable
from graphlib import CycleError, TopologicalSorter
from itertools import groupby, islice
from operator import length_hint
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cilo_torch._checks import at_most
from cilo_torch._kernel import Floats, Indices, kernel, run_kernel
from cilo_torch.oracles._built_in import BuiltIn

MOST_ARCS = 10_000_000


class ShortestPath(BuiltIn):
    """The cheapest path through an acyclic graph, as a 0 or 1 for each arc.

    >>> roads = [("home", "park"), ("park", "work"), ("home", "work")]
    >>> ShortestPath(roads, "home", "work")(torch.tensor([1.0, 1.0, 3.0]))
    tensor([1., 1., 0.])

    Args:
        edges: (tail, head) pairs, in the order of their costs. Nodes are numbers or names.
        source: The node where paths start.
        target: The node where paths end.
        maximize: Whether to find the longest path.
    """

    def __init__(
        self, edges: Iterable[Any], source: Any, target: Any, *, maximize: bool = False
    ) -> None:
        at_most("arcs in a graph", length_hint(edges), MOST_ARCS)
        arcs = [_plain(edge) for edge in islice(edges, MOST_ARCS + 1)]
        at_most("or more arcs in a graph", len(arcs), MOST_ARCS)
        for index, arc in enumerate(arcs):
            if not isinstance(arc, tuple) or len(arc) != 2:
                raise ValueError(f"edge {index} must be a (tail, head) pair, got {arc!r}")
        source, target = _plain(source), _plain(target)
        depths = _depths(arcs, source, target)
        super().__init__(len(arcs), maximize=maximize)
        self.edges, self.source, self.target = arcs, source, target

        # Nodes are numbered by depth, so the source is first and the target last.
        number = {node: index for index, node in enumerate(sorted(depths, key=depths.__getitem__))}
        incoming: list[list[int]] = [[] for _ in number]
        for index, (tail, head) in enumerate(arcs):
            if tail in number and head in number:
                incoming[number[head]].append(index)
        self._tails = np.array([number.get(tail, 0) for tail, _ in arcs] + [0])
        self._arcs = np.array([arc for group in incoming for arc in group])
        self._starts = np.cumsum([0] + [len(group) for group in incoming])

        # The tensor path takes all nodes of one depth at once. Repeating a node's first arc pads
        # its list without changing its minimum.
        self._layers: list[tuple[int, int]] = []
        padded: list[int] = []
        for _, nodes in groupby(list(number)[1:], key=depths.__getitem__):
            groups = [incoming[number[node]] for node in nodes]
            width = max(map(len, groups))
            self._layers.append((len(groups), width))
            for group in groups:
                padded += group + group[:1] * (width - len(group))
        self._padded_arcs = np.array(padded)

    def _solve_cpu(self, costs: Tensor) -> Tensor:
        return run_kernel(_shortest_paths, costs, self._starts, self._arcs, self._tails)

    def _solve_tensor(self, costs: Tensor) -> Tensor:
        rows, no_arc = costs.shape
        tails, padded = self._constant("_tails", costs), self._constant("_padded_arcs", costs)
        sizes = [nodes * width for nodes, width in self._layers]
        distance = costs.new_zeros(len(self._starts) - 1, rows, dtype=torch.float64)
        last_arc = torch.full_like(distance, no_arc, dtype=torch.long)
        start = 1
        for (nodes, width), arcs, arc_tails, arc_costs in zip(
            self._layers,
            padded.split(sizes),
            tails[padded].split(sizes),
            costs.T[padded].split(sizes),
            strict=True,
        ):
            lowest, choice = (distance[arc_tails] + arc_costs).view(nodes, width, rows).min(1)
            distance[start : start + nodes] = lowest
            last_arc[start : start + nodes] = arcs.view(nodes, width).gather(1, choice)
            start += nodes

        # A path that reaches the source early stays there, marking a spare column.
        path = [last_arc[-1:]]
        for _ in self._layers[1:]:
            path.append(last_arc.gather(0, tails[path[-1]]))
        marked = costs.new_zeros(rows, no_arc + 1).scatter_(1, torch.cat(path).T, 1.0)
        return marked[:, :no_arc].contiguous()

    def _arguments(self) -> dict[str, Any]:
        return {"edges": self.edges, "source": self.source, "target": self.target}


def _plain(label: Any) -> Any:
    """Labels as hashable Python data: tensors hash by identity, and NumPy's types do not load."""
    if hasattr(label, "tolist"):
        label = label.tolist()
    return tuple(map(_plain, label)) if isinstance(label, list | tuple) else label


def _depths(arcs: list[tuple[Any, Any]], source: Any, target: Any) -> dict[Any, int]:
    """For each node on a path from source to target, the most arcs that lead to it."""
    tails = defaultdict(list)
    for tail, head in arcs:
        tails[head].append(tail)
    try:
        order = list(TopologicalSorter(tails).static_order())
    except CycleError as error:
        cycle = " -> ".join(map(repr, error.args[1]))
        raise ValueError(
            f"the graph must be acyclic, but has the cycle {cycle}. Write it as a flow LP instead: "
            "LinearProgram(A_eq=incidence, b_eq=supply, bounds=(0, 1)). See docs/own-problem.md"
        ) from None
    for name, node in (("source", source), ("target", target)):
        if node not in order:
            raise ValueError(f"the {name} {node!r} is on no edge")
    if source == target:
        raise ValueError(f"source and target are the same node, {source!r}")

    depths = {source: 0}
    for node in order:
        if reached := [depths[tail] for tail in tails[node] if tail in depths]:
            depths[node] = max(reached) + 1
    if target not in depths:
        raise ValueError(f"no path leads from {source!r} to {target!r}")
    useful = {target}
    for node in reversed(order):
        if node in useful:
            useful.update(tails[node])
    return {node: depth for node, depth in depths.items() if node in useful}


@kernel
def _shortest_paths(
    costs: Floats, decisions: Floats, starts: Indices, arcs: Indices, tails: Indices
) -> None:
    nodes = len(starts) - 1
    distance = np.zeros(nodes)
    last_arc = np.zeros(nodes, np.uint64)
    # Unsigned indices spare numba a test for negative ones at each access.
    for row in range(costs.shape[0]):
        for node in range(1, nodes):
            lowest, best = np.inf, np.uint64(arcs[starts[node]])
            for position in range(np.uint64(starts[node]), np.uint64(starts[node + 1])):
                arc = np.uint64(arcs[position])
                length = distance[np.uint64(tails[arc])] + costs[row, arc]
                best = arc if length < lowest else best
                lowest = min(lowest, length)
            distance[node], last_arc[node] = lowest, best
        node = nodes - 1
        while node:
            decisions[row, last_arc[node]] = 1
            node = tails[last_arc[node]]
