"""Paths in acyclic graphs, with ends and closed arcs of their own."""

from functools import partial

import numpy as np

from cilo_torch import oracles
from tests import problems


def trips(edges, names, **built):
    """Draws the values called `names`, again and again until they allow a path."""
    nodes = sorted({node for edge in edges for node in edge})

    def draw(random):
        while True:
            source, target = (nodes[place] for place in random.integers(len(nodes), size=2))
            is_open = random.random(len(edges)) < 0.8
            drawn = {"source": source, "target": target, "available": is_open}
            given = {name: drawn[name] for name in names}
            row = {"available": np.ones(len(edges), bool)} | built | given
            paths = problems.paths(edges, row["source"], row["target"])
            paths = [path for path in paths if row["available"][path].all()]
            if len(paths) > 1 or (paths and random.random() < 0.2):
                return given, problems.indicators(paths, len(edges))

    return draw


def roads(names, maximize, **built):
    oracle = oracles.ShortestPath(problems.ROADS, **built, maximize=maximize)
    return oracle, trips(problems.ROADS, names, **built)


def grid(maximize):
    edges = [tuple(4 * y + x for y, x in edge) for edge in problems.grid_edges(3, 4)]
    oracle = oracles.GridShortestPath(3, 4, maximize=maximize)
    return oracle, trips(edges, ["source", "available"], target=11)


BUILDERS = {
    "roads": partial(roads, ["source", "target", "available"]),
    "roads-target": partial(roads, ["target"], source="s", target="t"),
    "grid": grid,
}
