"""Cone-aligned vector estimation."""

from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from cilo_torch._autograd import untracked
from cilo_torch._checks import whole_number
from cilo_torch.losses._base import Reduction, RowLoss
from cilo_torch.oracles import Oracle, Problem

_TIGHT = 1e-6


class CaVELoss(RowLoss):
    """Cone-aligned vector estimation, a loss for slow solvers (Tang and Khalil, 2024).

    It turns the predicted costs ĉ towards those for which the truly best decision is optimal. The
    outward normals of the constraints that are tight at that decision span a cone, and the decision
    is optimal for ĉ if −ĉ lies in the cone:

        ℓ = 1 − cos(−ĉ, p)

    Here p is the projection of −ĉ onto the cone, and is treated as a constant in the gradient. Call
    it as `loss(predicted, true, true_decisions)`, with all of shape `(..., dim)`. Once the true
    decisions are known, it solves no integer program. It suits decisions of zeros and ones.

    Args:
        oracle: The optimisation problem. It must be able to state its linear constraints (see
            `Problem.linear_constraints`), which an oracle around your own solver cannot.
        inner: The share of the mean normal that is mixed into p, from 0 to 1. It draws −ĉ inside
            the cone and away from the cone's faces, where decisions tie. 0 uses the projection
            alone.
        steps: The number of accelerated gradient steps that find the projection.
        reduction: Whether to return the "mean" of the rows' losses, their "sum", or with "none" the
            loss of each row.

    Examples:
        The best decision is (0, 0), which needs costs of at least 0. The nearest such costs to
        (3, −4) are (3, 0), at a cosine of 0.6:

        >>> import torch
        >>> from cilo_torch import losses, oracles
        >>> loss = losses.CaVELoss(oracles.Box(0, 1, dim=2), inner=0)
        >>> loss(torch.tensor([[3.0, -4.0]]), torch.ones(1, 2))
        tensor(0.4000)
    """

    cost_power = 0

    def __init__(
        self, oracle: Oracle, inner: float = 0.2, steps: int = 50, reduction: Reduction = "mean"
    ) -> None:
        super().__init__(oracle, reduction)
        self.oracle = self.oracle.exact  # It solves only for true costs, so a pool saves nothing.
        if not 0 <= inner <= 1:
            raise ValueError(f"inner must lie between 0 and 1, got {inner!r}")
        self.inner, self.steps = inner, whole_number("steps", steps)

    def row_losses(self, problem: Problem, predicted: Tensor, true: Tensor) -> Tensor:
        """Compute one minus the cosine for each row. See `RowLoss.row_losses`."""
        if not predicted.numel():
            return predicted.sum(-1)
        wanted = -problem.variable_costs(predicted)
        target = untracked(partial(self._target, problem), wanted, _variables(problem, true))
        return (1 - nn.functional.cosine_similarity(wanted, target, -1, 1e-30)).to(predicted.dtype)

    def _target(self, problem: Problem, wanted: Tensor, variables: Tensor) -> Tensor:
        matrix, *bounds = problem.linear_constraints()
        point, count = variables.double(), wanted.shape[-1]
        normals = point.new_tensor(matrix.toarray())
        values = torch.cat([point, point @ normals.T], -1)
        sizes = torch.cat([point.abs(), point.abs() @ normals.abs().T], -1)
        lower, upper = (
            point.new_tensor(np.array(each)).reshape(*(problem.shape or ()) * (each.ndim > 1), -1)
            for each in bounds
        )
        # A constraint's multiplier may be negative at its lower bound, and positive at its upper.
        least = torch.where(values - lower <= _TIGHT * sizes, -torch.inf, 0.0).double()
        most = torch.where(upper - values <= _TIGHT * sizes, torch.inf, 0.0).double()
        normals = nn.functional.normalize(normals, dim=1)
        direction = nn.functional.normalize(wanted.double(), dim=-1, eps=1e-300)

        def in_cone(multipliers: Tensor) -> Tensor:
            """The nearest point with these multipliers. Those of the bounds have a closed form."""
            moved = multipliers @ normals
            return moved + (direction - moved).clamp(least[..., :count], most[..., :count])

        multipliers = ahead = torch.zeros_like(values[..., count:])
        rate = 1 / (torch.linalg.matrix_norm(normals, 2).item() ** 2 or 1.0) if len(normals) else 0
        for step in range(self.steps if len(normals) else 0):
            moved = ahead + rate * (direction - in_cone(ahead)) @ normals.T
            moved = moved.clamp(least[..., count:], most[..., count:])
            multipliers, ahead = moved, moved + step / (step + 3) * (moved - multipliers)
        signs = least.sign() + most.sign()
        inside = signs[..., :count] + signs[..., count:] @ normals
        inside = nn.functional.normalize(inside, dim=-1)
        return torch.lerp(in_cone(multipliers), inside, self.inner).to(wanted.dtype)


def _variables(problem: Problem, true: Tensor) -> Tensor:
    """The true decisions as the problem's own variables, with no solve if each has its own cost."""
    dim = problem.oracle.dim
    ranks = nn.functional.pad(
        torch.arange(1.0, dim + 1, device=true.device), (0, problem.width - dim)
    )
    places = problem.variable_costs(ranks)
    if places.shape == (dim,) and torch.equal(places.sort().values.float(), ranks[:dim]):
        order = places.long() - 1
        if torch.equal(problem.from_variables(places)[:dim].float(), ranks[:dim]):
            return problem.best(true)[..., order]
    return problem.variables(true)
