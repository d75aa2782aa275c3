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
    """A training step, as `ProximalLoss.step` returns it.

    Attributes:
        loss: The loss, as a scalar. Its gradient is minus the whole step, so take the step with
            plain SGD at a learning rate of 1.
        size: The parameter norm that step lengths are relative to. Pass it to the next step.
        predicted: A function with no arguments that returns the batch's predicted costs,
            `(rows, dim)`, from the model to decide with (θ¹ in `ProximalLoss`).

    Examples:
        θ¹ is (−3, 4), whose norm is 5, so a rate of 0.1 gives a step of length 0.5:

        >>> import torch
        >>> from cilo_torch import losses, oracles
        >>> model = torch.nn.Linear(1, 2, bias=False)
        >>> _ = model.load_state_dict({"weight": torch.tensor([[-4.0], [5.0]])})
        >>> loss = losses.SmoothedCILOLoss(oracles.Box(-1, 1, dim=2), slack=0, smoothing=1)
        >>> step = loss.step(model, torch.ones(1, 1), torch.ones(1, 2), rate=0.1)
        >>> step.predicted().round().tolist(), round(step.size.item(), 2)
        ([[-3.0, 4.0]], 5.0)
        >>> step.loss.backward()
        >>> round(model.weight.grad.norm().item(), 2)
        0.5
    """

    loss: Tensor
    size: Tensor
    predicted: Callable[[], Tensor]


def log_cilo(solved: Solved, point: Tensor) -> tuple[float, Tensor]:
    first, second = point + solved.first.move, point + solved.second.move
    sizes = first.dot(first).item(), second.dot(second).item()
    return max(math.log(sizes[1] / sizes[0]) / 2, 0.0), second / sizes[1] - first / sizes[0]


def keeping_spread(solved: Solved) -> Tensor:
    """θ² − θ¹, without the part that lowers the loss only by shrinking the spread M¹.

    The spread falls fastest along θ¹ − λ.
    """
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
