"""The CILO loss on predicted costs."""

from functools import partial

import torch
from torch import Tensor

from cilo_torch.losses._base import Loss
from cilo_torch.losses._batch import Batch
from cilo_torch.losses._budget import Budget, Target
from cilo_torch.oracles import Oracle
from cilo_torch.oracles._autograd import eager, untracked


class CILOLoss(Loss):
    """What the predicted costs must give up for a mean true cost of β (Bennouna et al., 2025).

    ℓ = min{⟨ĉ, w̄⟩ : ⟨c, w̄⟩ ≤ β} − ⟨ĉ, w(ĉ)⟩, with subgradient (w̄ᵢ − w(ĉᵢ)) / n, where ⟨a, b⟩ is
    the mean of aᵢ·bᵢ. One constraint couples all rows, so the loss is one number for the batch.

    >>> from cilo_torch.oracles import Simplex
    >>> loss = CILOLoss(Simplex(2), beta=1.25, normalize=False)
    >>> loss(torch.tensor([[2.0, 1.0]]), torch.tensor([[1.0, 2.0]]))
    tensor(0.7500)

    Args:
        oracle: The problem to decide.
        beta: β itself: a ceiling on the mean cost, or a floor on the mean reward.
        slack: Sets β to the batch's best mean cost plus this much regret.
        fraction: Sets β to the batch's best mean cost plus this share of its present regret.
        normalize: Whether to divide by the spread ⟨ĉ, m − w(ĉ)⟩, where m is the mean true
            decision. Without it, shrinking the predictions towards a tie lowers the loss.
        tol: The relative error allowed in the loss. 0 gives the exact value.
    """

    def __init__(
        self,
        oracle: Oracle,
        beta: float | None = None,
        *,
        slack: float | None = None,
        fraction: float | None = None,
        normalize: bool = True,
        tol: float = 1e-2,
    ) -> None:
        super().__init__(oracle)
        if not 0 <= tol < 1:
            raise ValueError(f"tol must be at least 0 and below 1, got {tol}")
        self._target = Target(beta, slack, fraction)
        self._cost_power = 0 if normalize else 1
        self.normalize, self.tol = normalize, tol

    @eager
    def forward(
        self, predicted: Tensor, true: Tensor, true_decisions: Tensor | None = None
    ) -> Tensor:
        """The loss on costs of shape (..., dim). Passing `oracle(true)` saves one solve."""
        predicted, true = self.oracle._lift_pair(predicted, true)
        best = self.oracle._best(true, true_decisions)
        batch = Batch(predicted.shape[:-1].numel(), predicted.device, self.distributed)
        if not batch.rows:
            return predicted.sum()
        predicted, true, best = (
            rows.reshape(-1, rows.shape[-1]) for rows in (predicted, true, best)
        )
        solve = partial(self._value_and_gradient, batch, earlier_calls=int(true_decisions is None))
        value, gradient = untracked(solve, predicted, true, best)
        return batch.with_gradient(value, (predicted * gradient).sum())

    def _value_and_gradient(
        self, batch: Batch, predicted: Tensor, true: Tensor, best: Tensor, earlier_calls: int
    ) -> tuple[Tensor, Tensor]:
        costs, inner = predicted.double(), batch.inner
        chosen = self.oracle._minimize(costs)
        budget = Budget(self.oracle, batch, true, best, self._target, chosen)
        solution = budget.minimize(costs, chosen, self.tol)
        gradient = solution.policy - chosen
        value = max(inner(costs, gradient), 0.0)

        spread_gradient = batch.mean(budget.best) - chosen
        spread = inner(costs, spread_gradient)
        # Below this, the spread is the predictions' own rounding and they tie every decision.
        noise = 4 * torch.finfo(predicted.dtype).eps * inner(costs.abs(), spread_gradient.abs())
        scale = 1 / batch.rows
        if self.normalize and spread > noise:
            value /= spread
            gradient.sub_(spread_gradient, alpha=value)
            scale /= spread

        self.diagnostics.update(
            beta=self.oracle._sign * budget.beta,
            multiplier=solution.multiplier,
            spread=spread,
            oracle_calls=earlier_calls + 1 + solution.oracle_calls,
        )
        return predicted.new_tensor(value), gradient.mul_(scale).to(predicted.dtype)
