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
    """CILO, a loss for models that cannot fit the true costs exactly (Bennouna et al., 2025).

    You choose a target β for the mean true cost of the decisions. The loss is the predicted cost
    that must be given up to reach it, so it is zero when the predicted decisions already do:

        ℓ = min{⟨ĉ, w̄⟩ : ⟨c, w̄⟩ ≤ β} − ⟨ĉ, w(ĉ)⟩

    Here ĉ is the predicted costs, c the true costs, w(ĉ) the best decisions for ĉ, and ⟨a, b⟩ the
    mean of aᵢ·bᵢ over the batch's n rows. The minimum is over all choices w̄ of a decision, or a
    mix of decisions, for each row. The subgradient for row i is (w̄ᵢ − w(ĉᵢ)) / n. One constraint
    couples all the rows, so the loss is one number for the batch, and the model may give up on rows
    that it cannot fit.

    Set β with exactly one of `beta`, `slack` and `fraction`, and leave the others as None. With
    minibatches use `slack` or `fraction`, since the best reachable cost differs between batches.

    Shrinking the predictions until all decisions tie would lower ℓ without improving anything. So
    by default ℓ is divided by the *spread*, which measures how far they are from such a tie:

        spread = ⟨ĉ, m − w(ĉ)⟩

    Here m is the batch's mean of the truly best decisions. Where `given` changes the problem from
    row to row, a row's m is its own best decision for another row's true costs.

    Args:
        oracle: The optimisation problem, which maps costs to the best decisions.
        beta: β itself, which is a ceiling on the mean true cost, or a floor on the mean reward if
            the oracle maximises. A β that no decisions reach on a batch is an error.
        slack: Sets β, for each batch, to the mean cost of its best decisions plus this amount, in
            units of cost.
        fraction: Sets β, for each batch, to the mean cost of its best decisions plus this share of
            the present regret, which is how much more the predicted decisions cost. It is at least
            0 and below 1, and 0.8 or 0.9 is a good start.
        normalize: Whether to divide by the spread. False gives the loss as in the paper.
        tol: The relative error allowed in the loss. 0 gives the exact value, with more solves.

    Attributes:
        diagnostics: For the latest call, `beta`, the Lagrange `multiplier` of the constraint, the
            `spread`, and the number of `oracle_calls`.

    Examples:
        The predicted decision truly costs 2. Reaching 1.25 means moving three quarters of the way
        to the first option, which is predicted to cost 1 more:

        >>> import torch
        >>> from cilo_torch import losses, oracles
        >>> loss = losses.CILOLoss(oracles.Simplex(2), beta=1.25, normalize=False)
        >>> loss(torch.tensor([[2.0, 1.0]]), torch.tensor([[1.0, 2.0]]))
        tensor(0.7500)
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
        """Compute the loss, which is one scalar for the whole batch.

        Args:
            predicted: The predicted costs, `(..., dim)`.
            true: The true costs, of the same shape.
            true_decisions: `oracle(true)`, if you already have it, which can save a solve. With
                None it is solved for when needed.
            given: Problem data that changes from row to row, such as a capacity, as a dict from a
                name to a tensor. None uses the values that the oracle was built with.
        """
        problem = self.oracle.bind(given, predicted).for_training()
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
