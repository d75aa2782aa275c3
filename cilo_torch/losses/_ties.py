"""The part of a prediction that moves decisions, and the part that ties them all."""

import math
from typing import Any

import numpy as np
import torch
from scipy import sparse
from scipy.sparse.linalg import splu
from torch import Tensor

from cilo_torch.losses._linearization import Linearization

_MOST_CG_STEPS, _MOST_DENSE_COSTS = 100, 600


class Ties:
    """Finds, and removes, the part of some costs under which all decisions of all rows tie."""

    def __init__(self) -> None:
        self._directions: Tensor | None = None
        self._equations: tuple[sparse.csr_array, Any] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Ties, (), {"_directions": self._directions, "_equations": None}

    def look_at(self, linear: Linearization) -> None:
        if linear.problem.width > _MOST_DENSE_COSTS:
            if self._equations is None or linear.problem.varies:
                self._equations = _tying_equations(linear)
        elif self._directions is None or linear.problem.varies:
            self._directions = _tying_directions(linear, self._directions)

    def removed_from(self, costs: Tensor) -> Tensor:
        if self._equations is None:
            assert self._directions is not None
            directions = self._directions = self._directions.to(costs.device)
            return costs - (costs @ directions.T) @ directions
        (rows, factor), left = self._equations, costs.cpu().numpy().T
        for _ in range(2 if factor else 0):  # The second pass undoes the ridge.
            left = left - rows.T @ factor.solve(rows @ left)
        return torch.from_numpy(left.T).to(costs.device)


def _tying_equations(linear: Linearization) -> tuple[sparse.csr_array, Any]:
    """Sparse rows that tie, and a factor of their Gram matrix.

    Finding every tying direction takes cubic time. So this takes the families that the oracle
    suggests, and keeps each one of which a random mix does tie.
    """
    problem, like = linear.problem, linear.costs
    random, kept = np.random.default_rng(0), [sparse.csr_array((0, problem.width))]
    for family in problem.likely_ties():
        costs = torch.from_numpy(family.T @ random.normal(size=family.shape[0])).to(like)
        costs = problem.masked(costs.expand_as(like)) if problem.varies else costs[None]
        low, high = problem.minimize(costs), problem.minimize(-costs)
        width, size = linear.batch.inners(
            (costs, high - low), (costs.abs(), low.abs() + high.abs())
        )
        if width <= 1e-9 * size:
            kept.append(family)
    rows = sparse.vstack(kept, format="csr")
    lengths = np.sqrt(rows.power(2).sum(1))
    rows = sparse.csr_array(sparse.diags_array(1 / lengths[lengths > 0]) @ rows[lengths > 0])
    if not rows.shape[0]:
        return rows, None
    # The ridge allows rows that depend on each other.
    gram = rows @ rows.T + 1e-10 * sparse.eye_array(rows.shape[0])
    return rows, splu(sparse.csc_array(gram), permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=0)


def _tying_directions(linear: Linearization, among: Tensor | None) -> Tensor:
    """Orthonormal rows that span the costs under which all decisions of all rows tie.

    They lie in the span of `among`, the directions that other rows have left.
    """
    problem, batch, like = linear.problem, linear.batch, linear.costs
    random = torch.Generator(like.device).manual_seed(0)
    ties = (torch.eye(like.shape[-1]) if among is None else among).to(like)
    # A random cost in what is left ties everything only if all that is left does.
    while len(ties):
        shape: tuple[int, ...] = (len(ties) + 4,)
        if problem.varies:
            shape = (math.ceil(shape[0] / max(len(like), 1)) + 1, len(like))
        costs = like.new_empty(*shape, len(ties)).normal_(generator=random) @ ties
        low, high = (problem.minimize(side * costs).flatten(0, -2) for side in (1, -1))
        spans, size = (high - low) @ ties.T, low.norm() + high.norm()
        if problem.varies:
            squares, vectors = torch.linalg.eigh(batch.total(spans.T @ spans))
            sizes, basis = squares.flip(0).clamp(min=0).sqrt(), vectors.flip(1).T
            size = batch.total(size**2).sqrt()
        else:
            _, sizes, basis = torch.linalg.svd(spans, full_matrices=False)
        found = int((sizes > 1e-6 * size).sum())
        if not found:
            break
        ties = basis[found:] @ ties
    return ties


def tying_part(linear: Linearization, ties: Ties) -> Tensor:
    """The component of λ that changes no decision in any row, by conjugate gradients.

    It counts towards ‖θ‖, so without it removed a predictor can keep its norm and still collapse.
    """

    def normal(costs: Tensor) -> Tensor:
        return linear.pull_back(ties.removed_from(costs))

    left = linear.point.clone()
    direction = residual = normal(linear.costs)
    size = residual.dot(residual)
    enough = (100 * linear.epsilon) ** 2 * linear.pull_back(linear.costs).square().sum()
    for _ in range(_MOST_CG_STEPS):
        if size <= enough:
            break
        image = normal(linear.change(direction))
        length = size / direction.dot(image)
        left -= length * direction
        residual = residual - length * image
        size, earlier = residual.dot(residual), size
        direction = residual + size / earlier * direction
    return left
