"""Boxes, choices of items, matchings, knapsacks and users' own solvers."""

from functools import partial
from itertools import combinations, product

import numpy as np
import torch

from cilo_torch import oracles
from tests.problems import all_tours, indicators, matchings


def box(maximize):
    def draw(random):
        lower = random.integers(-4, 3, 3) / 2
        upper = lower + random.integers(0, 4, 3) / 2
        return {"lower": lower, "upper": upper}, list(product(*zip(lower, upper, strict=True)))

    return oracles.Box(0, 1, dim=3, maximize=maximize), draw


def box_upper(maximize):
    def draw(random):
        upper = random.integers(0, 5, 2) / 2
        return {"upper": upper}, list(product([-1, upper[0]], [0, upper[1]]))

    return oracles.Box([-1, 0], 1, maximize=maximize), draw


def box_available(maximize):
    def draw(random):
        upper, available = random.integers(2, 5, 3) / 2, random.random(3) < 0.7
        corners = np.array(list(product(*zip([-1, 0, 1], upper, strict=True))))
        return {"upper": upper, "available": available}, corners * available

    return oracles.Box([-1, 0, 1], 2, maximize=maximize), draw


def tour(maximize):
    every = np.array(all_tours(5))

    def draw(random):
        available = (random.random(10) < 0.6) | (random.choice(every) > 0)
        return {"available": available}, every[(every <= available).all(1)]

    return oracles.TravellingSalesman(5, maximize=maximize), draw


def some_of_five(random):
    k = random.integers(0, 6)
    return {"k": k}, indicators(combinations(range(5), k), 5)


def pick(maximize, costs, k=2):
    ranks = np.argsort(-costs if maximize else costs, kind="stable").argsort()
    return ranks < np.asarray(k)[..., None]


def function(maximize, batched=False):
    oracle = oracles.from_function(partial(pick, maximize), 5, maximize=maximize, batched=batched)
    return oracle, some_of_five


class Cheapest(oracles.Oracle):
    def minimize(self, costs, k):
        return costs.argsort(dim=1, stable=True).argsort() < torch.unsqueeze(k, 1)


def simplex(maximize):
    def draw(random):
        available = random.permutation(5) < random.integers(1, 6)
        return {"available": available}, np.eye(5)[available]

    return oracles.Simplex(5, maximize=maximize), draw


def top_k(names, maximize):
    def draw(random):
        k = random.integers(0, 6) if "k" in names else 2
        available = random.permutation(5) < (random.integers(k, 6) if "available" in names else 5)
        values = {"k": k, "available": available}
        vertices = indicators(combinations(np.flatnonzero(available), k), 5)
        return {name: values[name] for name in names}, vertices

    return oracles.TopK(5, None if "k" in names else 2, maximize=maximize), draw


def assignment(n, m, maximize):
    def draw(random):
        while True:
            pairs = np.outer(random.random(n) < 0.8, random.random(m) < 0.8)
            pairs &= random.random((n, m)) < 0.8
            agents, tasks = np.flatnonzero(pairs.any(1)), np.flatnonzero(pairs.any(0))
            allowed = set(np.flatnonzero(pairs))
            if chosen := [each for each in matchings(agents, tasks, m) if each <= allowed]:
                return {"available": pairs.ravel()}, indicators(chosen, n * m)

    return oracles.Assignment(n, m, maximize=maximize), draw


def knapsack(names, maximize, resources=1, highs_share=0.0):
    """HiGHS is slow, so with several resources most rows have room for everything that fits."""
    built = {
        "weights": np.array([[0.3, 0.1, 0.4, 0.0, 0.2], [2, 1, 0, 1, 1]][:resources]),
        "capacity": np.array([0.6, 3][:resources]),
    }

    def draw(random):
        unit = np.pi / 30 if random.random() < highs_share else random.choice([0.1, 0.25, 0.02])
        is_roomy = resources > 1 and random.random() < 0.7
        drawn = {
            "weights": unit * random.integers(0, 6, (resources, 5)),
            "capacity": random.integers(0, 20, resources) / 20 + 7 * is_roomy,
            "available": random.random(5) < 0.8,
        }
        values = {name: drawn[name] for name in names}
        row = built | {"available": True} | values
        subsets = np.array(list(product([0, 1], repeat=5)))
        fits = (subsets @ row["weights"].T <= row["capacity"] + 1e-12).all(1)
        fits &= (subsets <= row["available"]).all(1)
        return {name: each.squeeze() for name, each in values.items()}, subsets[fits]

    kept = {name: values for name, values in built.items() if name not in names}
    return oracles.Knapsack(**kept, maximize=maximize, dim=5, resources=resources), draw


KNAPSACK_NAMES = ["capacity", "weights", "available"]
BUILDERS = {
    "simplex": simplex,
    "top-k": partial(top_k, ["k", "available"]),
    "top-k-k": partial(top_k, ["k"]),
    "top-k-available": partial(top_k, ["available"]),
    "assignment": partial(assignment, 3, 3),
    "assignment-wide": partial(assignment, 3, 4),
    "assignment-tall": partial(assignment, 4, 3),
    "knapsack": partial(knapsack, KNAPSACK_NAMES),
    **{f"knapsack-{name}": partial(knapsack, [name]) for name in KNAPSACK_NAMES},
    "knapsack-highs": partial(knapsack, KNAPSACK_NAMES, highs_share=0.3),
    "knapsack-2d": partial(knapsack, KNAPSACK_NAMES, resources=2),
    "box": box,
    "box-upper": box_upper,
    "box-available": box_available,
    "tour": tour,
    "function": function,
    "function-batched": partial(function, batched=True),
    "subclass": lambda maximize: (Cheapest(5, maximize=maximize), some_of_five),
}
