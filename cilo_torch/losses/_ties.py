"""The part of a prediction that moves decisions, and the part that ties them all."""

import math

import torch
from torch import Tensor

from cilo_torch.losses._linearization import Linearization

_MOST_CG_STEPS = 100


def tying_directions(linear: Linearization, among: Tensor | None) -> Tensor:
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


def tying_part(linear: Linearization, ties: Tensor) -> Tensor:
    """The component of λ that changes no decision in any row, by conjugate gradients.

    It counts towards ‖θ‖, so without it removed a predictor can keep its norm and still collapse.
    """

    def normal(costs: Tensor) -> Tensor:
        return linear.pull_back(costs - (costs @ ties.T) @ ties)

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
