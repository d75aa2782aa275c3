"""Small problems with all their vertices, found without the oracles."""

from dataclasses import dataclass
from functools import partial
from itertools import combinations, pairwise, permutations, product

import cvxpy as cp
import numpy as np
import torch

from cilo_torch import oracles

BOUNDS = [(-1.0, 1.0), (0.0, 2.5), (-3.0, -0.5), (1.0, 1.0)]
# Out of order, with parallel arcs, a dead end, and arcs into the source and out of the target.
ROADS = list(zip("bsasaasaytacc", "tabbbttxszcbt", strict=True))


@dataclass
class Problem:
    oracle: oracles.Oracle
    vertices: torch.Tensor  # in cost space
    known: torch.Tensor  # each vertex's known cost

    @property
    def sign(self):
        return -1 if self.oracle.maximize else 1

    def objectives(self, costs):
        """(rows, vertices), as a minimisation."""
        return self.sign * (costs.double() @ self.vertices.T + self.known)

    def best(self, costs):
        return self.objectives(costs).argmin(-1)

    def costs(self, rows):
        return torch.randn(rows, self.oracle.dim, dtype=torch.float64)


BY_TENSORS = ["box", "simplex", "top-k"]


def use_tensor_code(monkeypatch):
    """Make the oracles that have tensor code for accelerators use it on the CPU."""
    for kind in (oracles.Box, oracles.Simplex, oracles.TopK):
        monkeypatch.setattr(kind, "_solve_cpu", kind._solve_on_device)


def paths(edges, node, target):
    if node == target:
        return [[]]
    onward = [(arc, head) for arc, (tail, head) in enumerate(edges) if tail == node]
    return [[arc, *rest] for arc, head in onward for rest in paths(edges, head, target)]


def indicators(subsets, dim):
    return [[float(index in subset) for index in range(dim)] for subset in subsets]


def grid_edges(height, width):
    nodes = list(product(range(height), range(width)))
    right = [((y, 0, x), (y, x), (y, x + 1)) for y, x in nodes if x + 1 < width]
    down = [((y, 1, x), (y, x), (y + 1, x)) for y, x in nodes if y + 1 < height]
    return [arc[1:] for arc in sorted(right + down)]


def grid(height, width, maximize):
    edges = grid_edges(height, width)
    vertices = indicators(paths(edges, (0, 0), (height - 1, width - 1)), len(edges))
    return oracles.GridShortestPath(height, width, maximize=maximize), vertices


def box(maximize):
    return oracles.Box(*zip(*BOUNDS, strict=True), maximize=maximize), list(product(*BOUNDS))


def top_k(dim, k, maximize):
    return oracles.TopK(dim, k, maximize=maximize), indicators(combinations(range(dim), k), dim)


def simplex(maximize):
    return oracles.Simplex(5, maximize=maximize), np.eye(5)


def roads(maximize):
    oracle = oracles.ShortestPath(ROADS, "s", "t", maximize=maximize)
    return oracle, indicators(paths(ROADS, "s", "t"), len(ROADS))


def pick_two(maximize, costs):
    order = np.argsort(-costs if maximize else costs, kind="stable")
    return np.isin(np.arange(5), order[:2])


def function(maximize):
    oracle = oracles.from_function(partial(pick_two, maximize), 5, maximize=maximize)
    return oracle, indicators(combinations(range(5), 2), 5)


def matchings(agents, tasks, m):
    """Each way to match every member of the smaller side, as a set of entries."""
    size = min(len(agents), len(tasks))
    sides = product(combinations(agents, size), permutations(tasks, size))
    return [{m * agent + task for agent, task in zip(*pair, strict=True)} for pair in sides]


def assignment(n, m, maximize):
    vertices = indicators(matchings(range(n), range(m), m), n * m)
    return oracles.Assignment(n, m, maximize=maximize), vertices


def knapsack(weights, capacity, maximize):
    subsets = np.array(list(product([0, 1], repeat=np.shape(weights)[-1])))
    fits = (subsets @ np.atleast_2d(weights).T <= np.array(capacity) + 1e-12).all(1)
    return oracles.Knapsack(weights, capacity, maximize=maximize), subsets[fits]


def corners(matrix, limits):
    """The vertices of {w : matrix @ w <= limits}, from every choice of tight rows."""
    matrix, limits = np.array(matrix, float), np.array(limits, float)
    choices = map(list, combinations(range(len(matrix)), matrix.shape[1]))
    points = [
        np.linalg.solve(matrix[rows], limits[rows])
        for rows in choices
        if abs(np.linalg.det(matrix[rows])) > 1e-9
    ]
    return [point for point in points if (matrix @ point <= limits + 1e-9).all()]


# A free variable, a negative bound and a degenerate vertex, all exact in bfloat16.
CUTS = [[1, 1, 0], [-1, 1, 0], [0, 1, 1], [1, 1, 1]], [2, 2, 2, 3]
FLOORS = [[0, -1, 0], [0, 0, -1], [0, 0, 1]], [1, 0, 1]


def linear_program(maximize, first_bound=None):
    bounds = [(first_bound, None), (-1, None), (0, 1)]
    oracle = oracles.LinearProgram(*CUTS, bounds=bounds, maximize=maximize)
    return oracle, corners(CUTS[0] + FLOORS[0], CUTS[1] + FLOORS[1])


def highs_program(maximize):
    # HiGHS leaves a free variable with no cost at 0, which is optimal but no vertex.
    oracle, vertices = linear_program(maximize, first_bound=-10)
    oracle._program.solver.simplex = None
    return oracle, vertices


def integer_program(maximize):
    oracle = oracles.LinearProgram(
        [[2, 3, 1]], [5], bounds=(-1, 2), integrality=1, maximize=maximize
    )
    return oracle, [w for w in product(range(-1, 3), repeat=3) if np.dot([2, 3, 1], w) <= 5]


def cvxpy_program(maximize):
    costs, w = cp.Parameter(3), cp.Variable(3)
    sense = cp.Maximize if maximize else cp.Minimize
    cuts = [np.array(matrix) @ w <= limits for matrix, limits in (CUTS, FLOORS)]
    return oracles.from_cvxpy(cp.Problem(sense(costs @ w), cuts), costs), linear_program(False)[1]


def all_tours(n):
    edges = list(combinations(range(n), 2))
    orders = [(0, *order, 0) for order in permutations(range(1, n)) if order[0] < order[-1]]
    subsets = [{edges.index(tuple(sorted(pair))) for pair in pairwise(each)} for each in orders]
    return indicators(subsets, len(edges))


def tours(maximize):
    return oracles.TravellingSalesman(6, maximize=maximize), all_tours(6)


def not_both_ends(w):
    return [([1, 0, 1], 1)] if w[0] + w[2] > 1 else []


def cuts(maximize):
    oracle, vertices = integer_program(maximize)
    return oracle.with_cuts(not_both_ends), [w for w in vertices if w[0] + w[2] <= 1]


BUILDERS = {
    "tours": tours,
    "lp-cuts": cuts,
    "assignment": partial(assignment, 4, 4),
    "assignment-wide": partial(assignment, 3, 4),
    "assignment-tall": partial(assignment, 4, 2),
    "knapsack": partial(knapsack, [0.3, 0.1, 0.4, 0.0, 0.2, 0.9], 0.6),
    "knapsack-2d": partial(knapsack, [[3, 1, 2, 2], [1, 2, 2, 1]], [5, 3]),
    "lp": linear_program,
    "lp-highs": highs_program,
    "lp-integer": integer_program,
    "lp-cvxpy": cvxpy_program,
    "box": box,
    "simplex": simplex,
    "top-k": partial(top_k, 7, 3),
    "top-all": partial(top_k, 3, 3),
    "grid": partial(grid, 3, 4),
    "grid-row": partial(grid, 1, 3),
    "grid-column": partial(grid, 3, 1),
    "roads": roads,
    "function": function,
}
NAMES = [*BUILDERS, "cost-map", "known-costs"]
# Problems with more than one decision, for tests of losses.
VARIED = ["box", "top-k", "grid", "known-costs", "lp"]


def make(name, maximize=False):
    oracle, vertices = BUILDERS.get(name, BUILDERS["top-k"])(maximize)
    vertices = torch.tensor(np.array(vertices), dtype=torch.float64)
    if name in BUILDERS:
        return Problem(oracle, vertices, torch.zeros(len(vertices)))
    random = np.random.default_rng(0)
    matrix = torch.tensor(random.integers(-4, 5, (7, 4)) / 2)
    known = torch.tensor(random.integers(-8, 9, 7) / 4) * (name == "known-costs")
    oracle = oracle.with_objective(cost_map=matrix, known_costs=known)
    return Problem(oracle, vertices @ matrix, vertices @ known)
