"""Reading a graph's edges and node labels from what the user has."""

from collections.abc import Hashable, Iterable, Mapping
from itertools import chain, islice
from operator import length_hint
from typing import Any

import numpy as np

from cilo_torch._checks import at_most

MOST_ARCS = 10_000_000

Edge = tuple[Any, Any]


def split_names(edges: Any) -> tuple[list[Any] | None, Any]:
    """The edges' names, if they have any, and the edges without them."""
    if not isinstance(edges, Mapping) or hasattr(edges, "columns"):
        return None, edges
    if isinstance(next(iter(edges), ()), tuple):  # The pairs are the keys, as in `graph.edges`.
        return None, edges
    return [*map(plain, edges)], edges.values()


def read_graph(
    edges: Any, nodes: Iterable[Any] | None, directed: bool | None
) -> tuple[list[Edge], list[Hashable], bool]:
    """The edges, the nodes and whether edges are one-way, from pairs, a frame or networkx."""
    if not isinstance(directed, bool | np.bool_ | None):
        raise TypeError(f"directed must be True or False, got {directed!r}")
    if hasattr(edges, "is_directed"):
        if directed and not edges.is_directed():
            raise ValueError(
                "directed is True, but the graph is undirected; for a cost in each direction, "
                "pass graph.to_directed()"
            )
        directed = edges.is_directed() if directed is None else directed
        edges, nodes = edges.edges(), edges.nodes if nodes is None else nodes
    pairs = _pairs(edges)
    listed = [] if nodes is None else [plain(node) for node in islice(nodes, 2 * MOST_ARCS + 1)]
    at_most("or more nodes in a graph", len(listed), 2 * MOST_ARCS)
    return pairs, nodes_of(pairs, listed), directed is None or bool(directed)


def nodes_of(edges: list[Edge], listed: Iterable[Hashable] = ()) -> list[Hashable]:
    """The listed nodes, and then the others as the edges first name them."""
    return list(dict.fromkeys(chain(listed, chain.from_iterable(edges))))


def plain(label: Any) -> Any:
    """Labels as hashable Python data: tensors hash by identity, and NumPy's types do not load."""
    if hasattr(label, "tolist"):
        label = label.tolist()
    return tuple(map(plain, label)) if isinstance(label, list | tuple) else label


def is_storable(label: Hashable) -> bool:
    """Whether a checkpoint, which runs no code when it is opened, can hold the label."""
    if type(label) is tuple:
        return all(map(is_storable, label))
    return type(label) in (str, int, float, bool, type(None))


def _pairs(edges: Any) -> list[Edge]:
    if isinstance(edges, str) or not isinstance(edges, Iterable):
        raise TypeError(
            "edges must be (tail, head) pairs, a table of two columns or a networkx graph, got "
            f"{edges!r}; data.read_edges reads the pairs from a file"
        )
    at_most("arcs in a graph", length_hint(edges), MOST_ARCS)
    if hasattr(edges, "columns"):
        edges = _rows_of_frame(edges)
    pairs = [plain(edge) for edge in islice(edges, MOST_ARCS + 1)]
    at_most("or more arcs in a graph", len(pairs), MOST_ARCS)
    if not pairs:
        raise ValueError("the graph has no edges")
    for index, pair in enumerate(pairs):
        if not isinstance(pair, tuple) or len(pair) != 2:
            raise ValueError(f"edge {index} must be a (tail, head) pair, got {pair!r}")
        if _is_missing(pair[0]) or _is_missing(pair[1]):
            raise ValueError(f"edge {index} has a missing node: {pair!r}")
    return pairs


def _rows_of_frame(frame: Any) -> Iterable[tuple[Any, ...]]:
    names = list(frame.columns)
    if len(names) != 2:
        raise ValueError(
            f"a table of edges must have two columns, but this one has {names}; choose the tail "
            'and the head, as in table[["from", "to"]]'
        )
    return zip(*(frame[name] for name in names), strict=True)


def _is_missing(label: Any) -> bool:
    """None, NaN, or pandas' NA, whose comparisons are neither True nor False."""
    return label is None or (label == label) is not True
