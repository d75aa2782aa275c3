"""The CILO loss on predicted costs."""

from collections.abc import Sequence

import torch
from torch import Tensor

from cilo_torch._autograd import is_compiling, untracked
from cilo_torch.losses._base import Loss, outside_graph
from cilo_torch.losses._batch import Batch
from cilo_torch.losses._budget import Target
from cilo_torch.losses._cilo_solvers import Settings, in_fixed_rounds, within_tolerance
from cilo_torch.oracles import GivenValues, Oracle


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
            Under `torch.compile`, and on an accelerator with `checks_inputs=False`, the search
            cannot look at its error. `tol` then sets a fixed number of solves that usually reach
            it, and a `beta` that no decisions reach counts as the best that they do.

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
        arguments = [self], predicted, true, true_decisions, given
        if torch.compiler.is_dynamo_compiling() and self._can_compile(given):
            return cilo_losses(*arguments).squeeze(0)
        return outside_graph(cilo_losses, *arguments).squeeze(0)


def cilo_losses(
    losses: Sequence[CILOLoss],
    predicted: Tensor,
    true: Tensor,
    true_decisions: Tensor | None,
    given: GivenValues,
) -> Tensor:
    """Each loss on its own equal part of the rows. They may differ only in β and `tol`."""
    first, models = losses[0], len(losses)
    problem, predicted, true = first._lifted(predicted, true, true_decisions, given)
    best = problem.best(true)
    rows = predicted.numel() // (models * problem.width)
    batch = Batch(rows, predicted.device, first.distributed)
    predicted, true, best = (
        each.reshape(models, rows, problem.width) for each in (predicted, true, best)
    )
    if not batch.rows:
        return predicted.sum((1, 2))
    settings = [Settings(loss._target, loss.tol, loss.normalize) for loss in losses]

    def solve(costs: Tensor, true: Tensor, best: Tensor) -> tuple[Tensor, Tensor]:
        may_read = not is_compiling() and (
            first.checks_inputs or problem.solves_on_cpu(costs.flatten(0, 1))
        )
        solver = within_tolerance if may_read else in_fixed_rounds
        values, gradient, found = solver(settings, problem, batch, costs, true, best)
        for loss, (beta, multiplier, spread, cuts) in zip(losses, found, strict=True):
            # A new dict, since a compiled step that updated the old one would be compiled twice.
            loss.diagnostics = {
                "beta": beta,
                "multiplier": multiplier,
                "spread": spread,
                "oracle_calls": 2 - problem.knows_best + problem.varies + cuts,
            }
        return values, gradient

    if is_compiling():
        values, gradient = solve(predicted.detach(), true, best)
    else:
        values, gradient = untracked(solve, predicted, true, best)
    return batch.with_gradient(values, (predicted * gradient).sum((1, 2)))
