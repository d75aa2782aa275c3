"""What all losses share."""

from typing import Literal, get_args

from torch import Tensor, nn

from cilo_torch._checks import one_of
from cilo_torch.losses._batch import Batch
from cilo_torch.oracles import Oracle
from cilo_torch.oracles._base import require_oracle

Reduction = Literal["mean", "sum", "none"]


class Loss(nn.Module):
    """A loss over the decisions of one oracle.

    Attributes:
        diagnostics: Numbers that describe the latest call, for logging.
        distributed: Whether a call spans the rows of every `torch.distributed` process, which must
            then all make it. DDP's mean of their gradients is that of the whole batch.
    """

    # The loss is in units of cost to this power. Training divides that out.
    _cost_power = 1
    distributed = True

    def __init__(self, oracle: Oracle) -> None:
        super().__init__()
        self.oracle = require_oracle(oracle)
        self.diagnostics: dict[str, float] = {}


class RowLoss(Loss):
    """A loss with a value for each row."""

    def __init__(self, oracle: Oracle, reduction: Reduction = "mean") -> None:
        """
        Args:
            oracle: The problem to decide.
            reduction: Whether to return the rows' mean, their sum, or each row's loss.
        """
        super().__init__(oracle)
        self.reduction = one_of("reduction", reduction, get_args(Reduction))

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
