"""Problems whose rows have sets of their own, with each row's vertices found without the oracles.

A builder takes `maximize`. It returns an oracle, and a function from a random generator to one
row's `given` values and vertices.
"""

from copy import deepcopy
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch

from cilo_torch import oracles
from tests.given import paths, programs, structured

BUILDERS = structured.BUILDERS | paths.BUILDERS | programs.BUILDERS
NAMES = [*BUILDERS, "box-known-costs"]


@dataclass
class Rows:
    oracle: oracles.Oracle
    given: dict
    vertices: torch.Tensor  # (rows, vertices, dim), padded with repeats
    known: torch.Tensor  # (rows, vertices)

    @property
    def sign(self):
        return -1 if self.oracle.maximize else 1

    def costs(self):
        return torch.randn(len(self.vertices), self.oracle.dim, dtype=torch.float64)

    def objectives(self, costs):
        """(rows, vertices), as a minimisation."""
        return self.sign * ((costs.double().unsqueeze(1) * self.vertices).sum(-1) + self.known)

    def pick(self, places):
        return self.vertices[torch.arange(len(places)), places]

    def given_at(self, rows):
        def at(values):
            if isinstance(values, list):
                return values[rows] if isinstance(rows, int) else [values[row] for row in rows]
            return values[rows]

        return {name: at(values) for name, values in self.given.items()}


@cache
def _drawn(builder, rows, seed):
    """The rows, and the generator that drew them. The sense of the objective plays no part."""
    _, draw = builder(False)
    random = np.random.default_rng(seed)
    values, vertices = zip(*(draw(random) for _ in range(rows)), strict=True)
    given = {key: [row[key] for row in values] for key in values[0]}
    for key, column in given.items():
        if not isinstance(column[0], str | tuple):
            given[key] = torch.tensor(np.array(column))
    most = max(map(len, vertices))
    padded = [[*each, *[each[0]] * (most - len(each))] for each in vertices]
    return given, torch.tensor(np.array(padded), dtype=torch.float64), random


def make(name, maximize=False, rows=24, seed=0):
    builder = BUILDERS[name.removesuffix("-known-costs")]
    (oracle, _), (given, vertices, random) = (
        builder(maximize),
        deepcopy(_drawn(builder, rows, seed)),
    )
    if name in BUILDERS:
        return Rows(oracle, given, vertices, torch.zeros(vertices.shape[:2]))
    matrix = torch.tensor(random.integers(-4, 5, (oracle.dim, 4)) / 2)
    known = torch.tensor(random.integers(-8, 9, oracle.dim) / 4)
    oracle = oracle.with_objective(cost_map=matrix, known_costs=known)
    return Rows(oracle, given, vertices @ matrix, vertices @ known)
