"""Routes a second on a graph with cycles, against a loop over scipy's Dijkstra, on one thread.

Each row has its own costs, source and target. Our time includes checking and binding those ends.
The loop builds its sparse matrix once, and only writes each row's costs into it.
"""

import argparse

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from cilo_torch.oracles import ShortestPath
from experiments.speed.timing import race


def random_arcs(nodes: int, arcs: int, random: np.random.Generator) -> list[tuple[int, int]]:
    """A ring, so that every trip has a route, and random arcs. Sorted, as a CSR matrix has them."""
    pairs = {(node, (node + 1) % nodes) for node in range(nodes)}
    while len(pairs) < arcs:
        tail, head = random.choice(nodes, 2, replace=False).tolist()
        pairs.add((tail, head))
    return sorted(pairs)


class ScipyLoop:
    def __init__(self, nodes: int, arcs: list[tuple[int, int]]) -> None:
        ends = np.array(arcs, np.int32).T
        self.matrix = sparse.csr_array((np.ones(len(arcs)), tuple(ends)), shape=(nodes, nodes))
        self.places = {arc: place for place, arc in enumerate(arcs)}

    def __call__(self, costs: NDArray, sources: list[int], targets: list[int]) -> NDArray:
        decisions = np.zeros_like(costs)
        for row, (source, node) in enumerate(zip(sources, targets, strict=True)):
            self.matrix.data[:] = costs[row]
            _, previous = dijkstra(self.matrix, indices=source, return_predecessors=True)
            while node != source:
                tail = previous.item(node)
                decisions[row, self.places[tail, node]] = 1
                node = tail
        return decisions


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--nodes", type=int, default=200)
    parser.add_argument("--arcs", type=int, default=1500)
    parser.add_argument("--batch", type=int, default=256)
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    if not 2 <= options.nodes <= options.arcs <= options.nodes * (options.nodes - 1):
        parser.error("n nodes, at least 2, take from n to n(n - 1) arcs")
    torch.set_num_threads(1)
    random = np.random.default_rng(0)
    arcs = random_arcs(options.nodes, options.arcs, random)
    costs = torch.tensor(random.uniform(0.1, 1, (options.batch, len(arcs))), dtype=torch.float32)
    source = torch.tensor(random.integers(options.nodes, size=options.batch))
    target = (source + torch.tensor(random.integers(1, options.nodes, len(source)))) % options.nodes
    given = {"source": source, "target": target}
    oracle, loop = ShortestPath(arcs), ScipyLoop(options.nodes, arcs)
    problem, rows = oracle.bind(given), (costs.numpy(), source.tolist(), target.tolist())
    np.testing.assert_array_equal(oracle(costs, given=given), loop(*rows))

    seconds = race(
        {
            "scipy loop": lambda: loop(*rows),
            "ShortestPath": lambda: oracle(costs, given=given),
            "ShortestPath, already bound": lambda: oracle(costs, given=problem),
        },
        options.rounds,
    )
    print("| Solver | Routes a second | Times the loop's |\n| --- | --- | --- |")
    for name, each in seconds.items():
        print(f"| {name} | {options.batch / each:,.0f} | {seconds['scipy loop'] / each:.1f} |")


if __name__ == "__main__":
    main()
