"""The CILO loss on predicted costs."""

from functools import partial

import torch
from torch import Tensor

from cilo_torch._autograd import eager, untracked
from cilo_torch._checks import checked_together
from cilo_torch.losses._base import Loss
from cilo_torch.losses._batch import Batch
from cilo_torch.losses._budget import Budget, Target
from cilo_torch.losses._passes import Passes
from cilo_torch.oracles import GivenValues, Oracle, Problem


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
            decision. Without it, shrinking the predictions towards a tie lowers the loss. With
            `given`, a row's m is its own best decision for another row's true costs.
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
        self.cost_power = 0 if normalize else 1
        self.normalize, self.tol = normalize, tol

    @eager
    def forward(
        self,
        predicted: Tensor,
        true: Tensor,
        true_decisions: Tensor | None = None,
        *,
        given: GivenValues = None,
    ) -> Tensor:
        """The loss on costs of shape (..., dim). Passing `oracle(true)` saves one solve."""
        problem = self.oracle.bind(given, predicted)
        with checked_together():
            predicted, true = problem.lift_pair(predicted, true)
            problem = problem.with_best(true, true_decisions)
        best = problem.best(true)
        batch = Batch(predicted.shape[:-1].numel(), predicted.device, self.distributed)
        if not batch.rows:
            return predicted.sum()
        if predicted.ndim != 2:
            predicted, true, best = (
                rows.reshape(-1, rows.shape[-1]) for rows in (predicted, true, best)
            )
        solve = partial(self._value_and_gradient, problem, batch)
        value, gradient = untracked(solve, predicted, true, best)
        return batch.with_gradient(value, (predicted * gradient).sum())

    def _value_and_gradient(
        self, problem: Problem, batch: Batch, predicted: Tensor, true: Tensor, best: Tensor
    ) -> tuple[Tensor, Tensor]:
        precision = torch.finfo(predicted.dtype).eps
        costs, is_compiled = (
            predicted.double(),
            predicted.is_cpu and problem.solves_on_cpu(predicted),
        )
        if not is_compiled:
            true, best = true.double(), best.double()
        solves = problem.repeated(len(costs))
        chosen = solves.minimize(costs)
        if problem.varies:  # The mean true decision need not be feasible for a row.
            typical = problem.minimize(batch.from_other_rows(true.double()))
        else:
            typical = batch.mean(best.double()).unsqueeze(0)
        passes = Passes(costs, true, best, chosen, typical, is_compiled)
        lowest, paid, floor, of_best, spread, size = passes.means(batch)
        budget = Budget(solves, batch, true, best, self._target, precision, (lowest, paid))
        solution = budget.minimize(costs, chosen, self.tol, means=(paid, floor, of_best))

        value, share, scale = max(solution.loss, 0.0), 0.0, 1 / batch.rows
        # Below this, the spread is the predictions' own rounding and they tie every decision.
        if self.normalize and spread > 4 * precision * size:
            value = share = value / spread
            scale /= spread
        gradient = passes.gradient(solution.policy, share, scale, predicted.dtype)

        self.diagnostics.update(
            beta=problem.sign * budget.beta,
            multiplier=solution.multiplier,
            spread=spread,
            oracle_calls=2 - problem.knows_best + problem.varies + solution.oracle_calls,
        )
        return predicted.new_tensor(value), gradient
