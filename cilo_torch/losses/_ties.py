"""The part of a prediction that moves decisions, and the part that ties them all."""

import torch
from torch import Tensor

from cilo_torch.losses._linearization import Linearization
from cilo_torch.oracles import Oracle

_MOST_CG_STEPS = 100


def tying_directions(oracle: Oracle, like: Tensor) -> Tensor:
    """Orthonormal rows that span the costs under which all decisions tie: (W − W)^⊥."""
    random = torch.Generator(like.device).manual_seed(0)
    ties = torch.eye(like.shape[-1], dtype=like.dtype, device=like.device)
    # A random cost in what is left ties everything only if all that is left does.
    while len(ties):
        costs = like.new_empty(len(ties) + 4, len(ties)).normal_(generator=random) @ ties
        low, high = oracle._minimize(costs), oracle._minimize(-costs)
        _, sizes, basis = torch.linalg.svd((high - low) @ ties.T, full_matrices=False)
        found = int((sizes > 1e-6 * (low.norm() + high.norm())).sum())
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
