"""Routes in graphs with cycles on the CPU, by Dijkstra's method. A negative cost counts as zero.

A node's label is its distance and then its number of arcs, its *hops*. Every arc makes a label
larger, even at a cost of zero, so a route never returns to a node. Of equal ways into a node, the
one by the earliest arc is taken.

A short search back from the target comes first. It bounds each node's remaining distance, so the
search from the source can skip nodes that lie on no cheapest route. That changes no answer.
"""

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from cilo_torch._kernel import Floats, Indices, inlined, kernel, run_kernel
from cilo_torch.oracles._solvers.paths.graph import Arcs, Graph
from cilo_torch.oracles._solvers.paths.trips import Flags, Trips

# An edge takes about as long as this many simple steps of a kernel.
_WORK = 8
_UNREACHED = 2**62
# The two searches add up a route in different orders, and so round it differently.
_SLACK = 1 + 1e-8

# For each node: its distance, its hops and its last arc.
_Labels = tuple[NDArray[np.float64], Indices, Indices]
# A binary heap of distances, hops and nodes. An entry stays when its node finds a better label.
_Heap = tuple[NDArray[np.float64], Indices, Indices]
# The nodes in the order in which their labels became final, and room for one node's arcs.
_Lists = tuple[Indices, NDArray[np.uint64]]
# For each node, the length of some way to the target. It is the shortest if it is below the radius,
# and otherwise no way is below the radius.
_Remaining = tuple[NDArray[np.float64], float]


def cheapest(graph: Graph, trips: Trips, costs: Tensor) -> Tensor:
    own = trips.per_row()
    both_ways = graph.arcs, graph.reversed.arcs
    return run_kernel(_cheapest, costs, *both_ways, per_row=own, work_per_entry=_WORK)


def cheapest_onward(graph: Graph, trips: Trips, costs: Tensor, tilted: Tensor) -> Tensor:
    """The best route for `tilted`, of any sign, along which the labels for `costs` keep growing."""
    own = tilted, *trips.per_row()
    return run_kernel(_cheapest_onward, costs, graph.arcs, per_row=own, work_per_entry=_WORK)


@kernel
def _cheapest(
    costs: Floats,
    decisions: Floats,
    source: Indices,
    target: Indices,
    available: Flags,
    arcs: Arcs,
    back: Arcs,
) -> None:
    (labels, heap, lists), (behind, _, _) = _workspace(arcs), _workspace(back)
    nodes = len(labels[0])
    unknown, few = (np.full(nodes, np.inf), 0.0), int(np.sqrt(nodes))
    for row in range(costs.shape[0]):
        own, start, end, is_open = costs[row], source[row], target[row], available[row]
        _, radius = _search(own, end, start, is_open, back, behind, heap, lists, unknown, few)
        _search(own, start, end, is_open, arcs, labels, heap, lists, (behind[0], radius), nodes)
        _mark(decisions[row], start, end, arcs, labels[2])


@kernel
def _cheapest_onward(
    costs: Floats,
    decisions: Floats,
    tilted: Floats,
    source: Indices,
    target: Indices,
    available: Flags,
    arcs: Arcs,
) -> None:
    starts, _, heads, edges = arcs
    labels, heap, lists = _workspace(arcs)
    distance, hops, last_arc = labels
    lowest, nodes = np.empty_like(distance), len(distance)
    unknown = np.full(nodes, np.inf), 0.0
    for row in range(costs.shape[0]):
        is_open = available[row]
        count, _ = _search(
            costs[row], source[row], target[row], is_open, arcs, labels, heap, lists, unknown, nodes
        )
        lowest.fill(np.inf)
        lowest[source[row]] = 0.0
        for node in lists[0][:count]:
            for arc in range(starts[node], starts[node + 1]):
                head, edge = heads[arc], edges[arc]
                length = lowest[node] + tilted[row, edge]
                if (
                    length < lowest[head]
                    and _precedes(distance[node], hops[node], distance[head], hops[head])
                    and (len(is_open) == 0 or is_open[edge])
                ):
                    lowest[head], last_arc[head] = length, arc
        _mark(decisions[row], source[row], target[row], arcs, last_arc)


@kernel
def _workspace(arcs: Arcs) -> tuple[_Labels, _Heap, _Lists]:
    nodes, entries = len(arcs[0]) - 1, len(arcs[1]) + 2
    labels = np.empty(nodes), np.empty(nodes, np.int64), np.empty(nodes, np.int64)
    heap = np.empty(entries), np.empty(entries, np.int64), np.empty(entries, np.int64)
    return labels, heap, (np.empty(nodes, np.int64), np.empty(entries, np.uint64))


@inlined
def _search(
    costs: Floats,
    source: int,
    target: int,
    is_open: Flags,
    arcs: Arcs,
    labels: _Labels,
    heap: _Heap,
    lists: _Lists,
    remaining: _Remaining,
    most: int,
) -> tuple[int, float]:
    """Label nodes until the target's label is final, or `most` others are.

    It returns how many others are final, and the distance that it has reached.
    """
    rest, radius = remaining
    starts, _, heads, edges = arcs
    (distance, hops, last_arc), (settled, promising) = labels, lists
    # Unsigned indices spare numba a test for negative ones at each access.
    index = np.uint64
    for each in range(len(distance)):
        distance[each], hops[each] = np.inf, _UNREACHED
    distance[source], hops[source] = 0.0, 0
    _lift(heap, 1, 0.0, 0, source)
    size, count, so_far = 1, 0, 0.0
    limit = rest[source] * _SLACK  # No cheapest route is longer.
    while size:
        so_far, steps, node = heap[0][1], heap[1][1], heap[2][1]
        if node == target or count == most:
            break
        _drop_first(heap, size)
        size -= 1
        if so_far != distance[index(node)] or steps != hops[index(node)]:
            continue
        if so_far + min(rest[index(node)], radius) > limit:
            continue
        settled[index(count)] = node
        count += 1
        steps += 1
        # Few arcs improve on both their head and the target. Listing them first takes no branch.
        found = 0
        for arc in range(index(starts[index(node)]), index(starts[index(node + 1)])):
            length = so_far + max(costs[index(edges[arc])], 0.0)
            promising[index(found)] = arc
            head = index(heads[arc])
            found += (length <= distance[head]) & (length + min(rest[head], radius) <= limit)
        for each in range(found):
            arc = promising[index(each)]
            head, edge = index(heads[arc]), index(edges[arc])
            length = so_far + max(costs[edge], 0.0)
            if length > distance[head] or (len(is_open) > 0 and not is_open[edge]):
                continue
            if _precedes(length, steps, distance[head], hops[head]):
                distance[head], hops[head], last_arc[head] = length, steps, arc
                whole = length if heads[arc] == target else length + rest[head]
                limit = min(limit, whole * _SLACK)
                size += 1
                _lift(heap, size, length, steps, heads[arc])
            elif steps == hops[head]:
                last_arc[head] = min(last_arc[head], np.int64(arc))
    return count, so_far


@inlined
def _mark(decision: Floats, source: int, node: int, arcs: Arcs, last_arc: Indices) -> None:
    _, tails, _, edges = arcs
    while node != source:
        decision[edges[last_arc[node]]] = 1
        node = tails[last_arc[node]]


@inlined
def _precedes(distance: float, hops: int, other_distance: float, other_hops: int) -> bool:
    return (distance < other_distance) | ((distance == other_distance) & (hops < other_hops))


@inlined
def _lift(heap: _Heap, hole: int, distance: float, hops: int, node: int) -> None:
    """Put an entry in the hole, or as far above it as it belongs. The first entry is at 1."""
    distances, steps, nodes = heap
    one = np.uint64(1)
    place = np.uint64(hole)
    while place > one and _precedes(distance, hops, distances[place >> one], steps[place >> one]):
        _move(heap, place >> one, place)
        place >>= one
    distances[place], steps[place], nodes[place] = distance, hops, node


@inlined
def _drop_first(heap: _Heap, size: int) -> None:
    """Sink the hole to a leaf before filling it, which takes no branch that is hard to predict."""
    distances, steps, nodes = heap
    one = np.uint64(1)
    place, last = one, np.uint64(size)
    while place << one < last:
        left, right = place << one, (place << one) + one
        is_right = _precedes(distances[right], steps[right], distances[left], steps[left])
        child = left + np.uint64(is_right)
        _move(heap, child, place)
        place = child
    if place != last:
        _lift(heap, place, distances[last], steps[last], nodes[last])


@inlined
def _move(heap: _Heap, origin: np.uint64, place: np.uint64) -> None:
    distances, steps, nodes = heap
    distances[place], steps[place], nodes[place] = distances[origin], steps[origin], nodes[origin]
