"""The predict-then-optimise baseline."""

from torch import Tensor

from cilo_torch.losses._base import RowLoss
from cilo_torch.oracles._autograd import eager


class MSELoss(RowLoss):
    """The mean of (ĉ − c)² over a row's costs. It takes no account of the decisions."""

    _cost_power = 2

    @eager
    def forward(
        self, predicted: Tensor, true: Tensor, true_decisions: Tensor | None = None
    ) -> Tensor:
        predicted, true = self.oracle._lift_pair(predicted, true)
        return self._reduce((predicted - true).square().sum(-1) / self.oracle.dim)
