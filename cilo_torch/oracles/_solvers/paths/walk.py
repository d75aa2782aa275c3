"""From the edges that a decision uses to the nodes that it passes."""

from collections import defaultdict
from collections.abc import Hashable

from cilo_torch.oracles._solvers.paths.edges import Edge


def walk(edges: list[Edge], directed: bool) -> list[Hashable] | None:
    """The nodes of the simple path that has just these edges, or None if they make no such path."""
    if not edges:
        return []
    onward = defaultdict(list)
    for tail, head in edges:
        onward[tail].append(head)
        if not directed:
            onward[head].append(tail)
    if directed:
        heads = {head for _, head in edges}
        starts = [node for node in onward if node not in heads]
    else:
        starts = [node for node, others in onward.items() if len(others) == 1]
    route, seen = starts[:1], set(starts[:1])
    while route and (unseen := [node for node in onward[route[-1]] if node not in seen]):
        route.append(unseen[0])
        seen.add(unseen[0])
    return route if len(route) == len(edges) + 1 else None
