"""Routes in graphs with cycles in tensor code, by the Bellman-Ford method.

It finds the same labels and routes as `dijkstra`, but relaxes all arcs of all rows at once. Nodes
and arcs run down each tensor here, and the batch's rows run across.
"""

import torch
from torch import Tensor

from cilo_torch.oracles._paths.graph import Graph
from cilo_torch.oracles._paths.trips import Trips

# Asking whether the distances have settled makes the host wait for the device.
_ROUNDS_PER_CHECK = 4


def cheapest(graph: Graph, trips: Trips, costs: Tensor) -> Tensor:
    lengths = _of_arcs(graph, costs).clamp(min=0)
    _, hops, is_tight = _labels(graph, trips, lengths, _open_arcs(graph, trips, lengths))
    return _decisions(graph, trips, hops, is_tight, costs)


def cheapest_onward(graph: Graph, trips: Trips, costs: Tensor, tilted: Tensor) -> Tensor:
    """The best route for `tilted`, of any sign, along which the labels for `costs` keep growing."""
    tails, heads = graph.tensor("tails", costs), graph.tensor("heads", costs)
    lengths = _of_arcs(graph, costs).clamp(min=0)
    is_open = _open_arcs(graph, trips, lengths)
    distance, hops, _ = _labels(graph, trips, lengths, is_open)
    is_onward = torch.where(
        distance[tails] == distance[heads],
        hops[tails] < hops[heads],
        distance[tails] < distance[heads],
    )
    _, hops, is_tight = _labels(graph, trips, _of_arcs(graph, tilted), is_open & is_onward)
    return _decisions(graph, trips, hops, is_tight, costs)


def _of_arcs(graph: Graph, costs: Tensor) -> Tensor:
    return costs.T[graph.tensor("edges", costs)].double()


def _open_arcs(graph: Graph, trips: Trips, lengths: Tensor) -> Tensor:
    if trips.available is None:
        return torch.ones_like(lengths, dtype=torch.bool)
    return trips.available.T[graph.tensor("edges", lengths)]


def _labels(
    graph: Graph, trips: Trips, lengths: Tensor, is_open: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Each node's distance and hops, and which arcs lie on a cheapest way to their heads."""
    tails, heads = graph.tensor("tails", lengths), graph.tensor("heads", lengths)
    distance = _distances(graph, trips.source, lengths.where(is_open, torch.inf))
    is_tight = is_open & (distance[tails] + lengths == distance[heads])
    hops = _distances(graph, trips.source, torch.ones_like(lengths).where(is_tight, torch.inf))
    return distance, hops, is_tight


def _distances(graph: Graph, source: Tensor, lengths: Tensor) -> Tensor:
    tails = graph.tensor("tails", lengths)
    heads = graph.tensor("heads", lengths)[:, None].expand_as(lengths)
    distance = lengths.new_full((graph.size, len(source)), torch.inf).scatter_(0, source[None], 0.0)
    while True:
        for _ in range(_ROUNDS_PER_CHECK):
            before = distance
            distance = before.scatter_reduce(0, heads, before[tails] + lengths, "amin")
        if torch.equal(distance, before):
            return distance


def _decisions(graph: Graph, trips: Trips, hops: Tensor, is_tight: Tensor, like: Tensor) -> Tensor:
    tails, heads, edges = (graph.tensor(name, like) for name in ("tails", "heads", "edges"))
    no_arc, (rows, no_edge) = len(tails), like.shape
    arcs = torch.arange(no_arc, device=like.device)[:, None]
    ways_in = arcs.where(is_tight & (hops[tails] + 1 == hops[heads]), no_arc)
    last_arc = torch.full_like(hops, no_arc, dtype=torch.long)
    last_arc.scatter_reduce_(0, heads[:, None].expand_as(ways_in), ways_in, "amin")

    # A route that reaches its source early stays there, marking a spare column.
    is_start, last_arc = last_arc == no_arc, last_arc.clamp(max=no_arc - 1)
    last_edge = edges[last_arc].masked_fill_(is_start, no_edge)
    previous = trips.source.where(is_start, tails[last_arc])
    nodes = [trips.target[None]]
    for _ in range(int(hops.gather(0, nodes[0]).max()) - 1):
        nodes.append(previous.gather(0, nodes[-1]))
    route = last_edge.gather(0, torch.cat(nodes)).T
    return like.new_zeros(rows, no_edge + 1).scatter_(1, route, 1.0)[:, :no_edge].contiguous()
