"""A step on λ that lowers s-CILO or log-CILO without letting the predictor collapse."""

import math
from collections.abc import Callable
from typing import NamedTuple

from torch import Tensor

from cilo_torch.losses._projection import Projection
from cilo_torch.losses._prox import Prox


class Solved(NamedTuple):
    prox: Prox
    first: Projection
    second: Projection

    @property
    def value(self) -> float:
        """M¹ − M²."""
        return max(self.second.objective - self.first.objective, 0.0)


class ProximalStep(NamedTuple):
    """What `ProximalLoss.step` found.

    Attributes:
        loss: The loss. Its gradient is minus the whole step, so follow it by SGD at a rate of 1.
        size: The norm that steps are relative to. Pass it to the next step.
        predicted: A function that gives the costs that θ¹ predicts for the batch.
    """

    loss: Tensor
    size: Tensor
    predicted: Callable[[], Tensor]


def log_cilo(solved: Solved, point: Tensor) -> tuple[float, Tensor]:
    first, second = point + solved.first.move, point + solved.second.move
    sizes = first.dot(first).item(), second.dot(second).item()
    return max(math.log(sizes[1] / sizes[0]) / 2, 0.0), second / sizes[1] - first / sizes[0]


def keeping_spread(solved: Solved) -> Tensor:
    """θ² − θ¹, less what it owes to a fall in the spread M¹. That falls along θ¹ − λ."""
    move, spread = solved.first.move, -solved.first.objective
    gradient = solved.second.move - move
    return gradient + solved.value / spread * move if spread > 0 else gradient


def linear_step(first: Tensor, gradient: Tensor, size: Tensor, rate: float) -> Tensor:
    """A step at right angles to θ¹, which is `first`, and one that restores its norm to `size`."""
    norm = first.norm()
    across = gradient - gradient.dot(first) / norm**2 * first
    # By homogeneity, moving λ along θ¹ rescales θ¹ and changes no decision.
    return (size / norm - 1) * first - size * of_length(across, rate)


def of_length(direction: Tensor, rate: float) -> Tensor:
    length = direction.norm()
    return direction * (rate / length) if length else direction
