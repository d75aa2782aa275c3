"""What all losses share."""

from typing import Literal, get_args

from torch import Tensor, nn

from cilo_torch._autograd import eager
from cilo_torch._checks import checked_together, one_of, require_oracle
from cilo_torch.losses._batch import Batch
from cilo_torch.oracles import GivenValues, Oracle, Problem

Reduction = Literal["mean", "sum", "none"]


class Loss(nn.Module):
    """The base class of all losses: an `nn.Module` that holds an oracle.

    Subclass it and write `forward` for a loss that couples the rows of a batch. If each row has a
    loss of its own, subclass `RowLoss`, which also checks the inputs.

    Args:
        oracle: The optimisation problem, which maps costs to the best decisions.

    Attributes:
        oracle: That oracle.
        diagnostics: Numbers that describe the latest call, by name, for logging.
        distributed: Whether, under `torch.distributed`, a call covers the rows of every process.
            All the processes must then make the call, and DDP's mean of their gradients is the
            gradient for the whole batch.
        cost_power: The loss has the units of cost raised to this power: 2 for a squared error, and
            0 for a loss with no units. Training uses it to make the loss independent of the scale
            of the costs.

    Examples:
        >>> import torch
        >>> from cilo_torch import losses, oracles
        >>> class WorstRow(losses.Loss):
        ...     def forward(self, predicted, true):
        ...         return ((predicted - true) * self.oracle(true)).sum(-1).abs().max()
        >>> WorstRow(oracles.Simplex(2))(torch.tensor([[4.0, 1.0]]), torch.tensor([[1.0, 2.0]]))
        tensor(3.)
    """

    cost_power = 1
    distributed = True

    def __init__(self, oracle: Oracle) -> None:
        super().__init__()
        self.oracle = require_oracle(oracle, Oracle)
        self.diagnostics: dict[str, float] = {}


class RowLoss(Loss):
    """The base class of losses that have a value for each row, or instance, of a batch.

    A subclass writes `row_losses`. This class checks the inputs, handles rewards and per-row
    problem data, and combines the rows' losses.

    Args:
        oracle: The optimisation problem, which maps costs to the best decisions.
        reduction: Whether to return the "mean" of the rows' losses, their "sum", or with "none" the
            loss of each row.

    Examples:
        The predicted cost of the truly best decision, less that of the predicted best:

        >>> import torch
        >>> from cilo_torch import losses, oracles
        >>> class Gap(losses.RowLoss):
        ...     def row_losses(self, problem, predicted, true):
        ...         return (predicted * (problem.best(true) - problem.minimize(predicted))).sum(-1)
        >>> loss = Gap(oracles.Simplex(2), reduction="none")
        >>> loss(torch.tensor([[4.0, 1.0], [0.0, 5.0]]), torch.tensor([[1.0, 2.0], [1.0, 2.0]]))
        tensor([3., 0.])
    """

    def __init__(self, oracle: Oracle, reduction: Reduction = "mean") -> None:
        super().__init__(oracle)
        self.reduction = one_of("reduction", reduction, get_args(Reduction))

    @eager
    def forward(
        self,
        predicted: Tensor,
        true: Tensor,
        true_decisions: Tensor | None = None,
        *,
        given: GivenValues = None,
    ) -> Tensor:
        """Compute the loss for a batch.

        Args:
            predicted: The predicted costs, `(..., dim)`.
            true: The true costs, of the same shape.
            true_decisions: `oracle(true)`, if you already have it, which can save a solve. With
                None it is solved for when needed.
            given: Problem data that changes from row to row, such as a capacity, as a dict from a
                name to a tensor. None uses the values that the oracle was built with.

        Returns:
            A scalar, or with `reduction="none"` the loss of each row, of shape `(...)`.
        """
        problem = self.oracle.bind(given, predicted).for_training()
        with checked_together():
            predicted, true = problem.lift_pair(predicted, true)
            problem = problem.with_best(true, true_decisions)
        losses = self.row_losses(problem, predicted, true)
        if losses.shape != true.shape[:-1]:
            raise ValueError(
                f"{type(self).__name__}.row_losses must return one loss for each row, of shape "
                f"{tuple(true.shape[:-1])}, but it returned shape {tuple(losses.shape)}"
            )
        return self._reduce(losses)

    def row_losses(self, problem: Problem, predicted: Tensor, true: Tensor) -> Tensor:
        """Compute the loss of each row. A subclass writes this method.

        The costs arrive checked and *lifted*, which makes every problem a plain minimisation.
        Rewards are negated, and unavailable items cost zero. If part of the objective is known and
        not predicted, the costs gain a last entry of 1 and the decisions gain the value of that
        part. So `(costs * decisions).sum(-1)` is always the whole objective.

        Args:
            problem: The oracle, bound to these rows' problem data. `problem.minimize(costs)` gives
                the best lifted decisions for any costs, and `problem.best(true)` those for the true
                costs.
            predicted: The lifted predicted costs, `(..., width)`, where `width` is `dim`, or
                `dim + 1` with a known part.
            true: The lifted true costs, of the same shape.

        Returns:
            The losses, of shape `(...)`.
        """
        raise NotImplementedError(f"{type(self).__name__} must define row_losses")

    def _reduce(self, losses: Tensor) -> Tensor:
        if self.reduction == "none":
            return losses
        batch = Batch(losses.numel(), losses.device, self.distributed)
        if batch.processes == 1:
            return losses.mean() if self.reduction == "mean" and batch.rows else losses.sum()
        share = losses.sum() / (max(batch.rows, 1) if self.reduction == "mean" else 1)
        return batch.with_gradient(batch.total(share), share)


def non_negative(loss: Tensor) -> Tensor:
    """Remove, in place, a negative value left by rounding, and keep the gradient."""
    loss.detach().relu_()
    return loss
