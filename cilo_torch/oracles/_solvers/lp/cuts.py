"""Solving with constraints that are added only once an answer breaks them."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from scipy import sparse

from cilo_torch.oracles._contract.effort import Abandoned, present_attempt
from cilo_torch.oracles._solvers.lp.polytope import Polytope, Vector
from cilo_torch.oracles._solvers.lp.solver import Solver

# A and b, for Aw ≤ b.
Cuts = tuple[sparse.csr_array, Vector]


def solve_with_cuts(
    polytope: Polytope, costs: Vector, broken_by: Callable[[Vector], Cuts | None]
) -> tuple[Vector, Polytope]:
    """The first answer that breaks no cut, and the set with the cuts that it took."""
    while True:
        point = Solver(polytope).solve(torch.from_numpy(costs[None]))[0].numpy()
        if (attempt := present_attempt()) is not None and attempt.stop.is_set():
            raise Abandoned
        if (cuts := broken_by(point)) is None:
            return point, polytope
        matrix, limits = cuts
        sizes = np.ldexp(1.0, np.frexp(abs(matrix).max(axis=1).toarray().ravel())[1] - 1)
        polytope = replace(
            polytope,
            matrix=sparse.vstack([polytope.matrix, sparse.diags_array(1 / sizes) @ matrix], "csr"),
            row_lower=np.append(polytope.row_lower, np.full(len(limits), -np.inf)),
            row_upper=np.append(polytope.row_upper, limits / sizes),
        )
