"""Boxes, choices of items, and users' own solvers."""

from functools import partial
from itertools import combinations, product

import numpy as np
import torch

from cilo_torch import oracles
from tests.problems import indicators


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


BUILDERS = {
    "box": box,
    "box-upper": box_upper,
    "function": function,
    "function-batched": partial(function, batched=True),
    "subclass": lambda maximize: (Cheapest(5, maximize=maximize), some_of_five),
}
