"""What all losses share."""

from typing import Literal, get_args

from torch import Tensor, nn

from cilo_torch._autograd import eager
from cilo_torch._checks import checked_together, one_of, require_oracle
from cilo_torch.losses._batch import Batch
from cilo_torch.oracles import GivenValues, Oracle, Problem

Reduction = Literal["mean", "sum", "none"]


class Loss(nn.Module):
    """A loss over the decisions of one oracle.

    Attributes:
        diagnostics: Numbers that describe the latest call, for logging.
        distributed: Whether a call spans the rows of every `torch.distributed` process, which must
            then all make it. DDP's mean of their gradients is that of the whole batch.
        cost_power: The loss is in units of cost to this power. Training divides that out.
    """

    cost_power = 1
    distributed = True

    def __init__(self, oracle: Oracle) -> None:
        super().__init__()
        self.oracle = require_oracle(oracle, Oracle)
        self.diagnostics: dict[str, float] = {}


class RowLoss(Loss):
    """A loss with a value for each row. A subclass writes `row_losses`."""

    def __init__(self, oracle: Oracle, reduction: Reduction = "mean") -> None:
        """
        Args:
            oracle: The problem to decide.
            reduction: Whether to return the rows' mean, their sum, or each row's loss.
        """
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
        """The loss on costs of shape (..., dim). Passing `oracle(true)` can save one solve."""
        problem = self.oracle.bind(given, predicted)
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
        """Each row's loss, from costs that are checked and lifted, (..., width) -> (...).

        `problem.minimize(costs)` gives lifted decisions, and `problem.best(true)` the true ones.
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
