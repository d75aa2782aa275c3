"""Training through a layer on the true cost of its decision."""

from torch import Tensor

from cilo_torch.losses._base import Reduction, RowLoss
from cilo_torch.oracles._autograd import eager
from cilo_torch.oracles._layer import Layer


class DecisionLoss(RowLoss):
    """ℓ = c·layer(ĉ), known costs included. For rewards it is the negative.

    Args:
        layer: One of `cilo_torch.layers`, which holds the oracle.
        reduction: Whether to return the rows' mean, their sum, or each row's loss.
    """

    def __init__(self, layer: Layer, reduction: Reduction = "mean") -> None:
        if not isinstance(layer, Layer):
            raise TypeError(
                f"layer must come from cilo_torch.layers, got {type(layer).__name__}; "
                "wrap an oracle, as in layers.Perturbed(oracle)"
            )
        super().__init__(layer.oracle, reduction)
        self.layer = layer

    @eager
    def forward(
        self, predicted: Tensor, true: Tensor, true_decisions: Tensor | None = None
    ) -> Tensor:
        """The loss on costs of shape (..., dim). It has no use for the true decisions."""
        predicted, true = self.oracle._lift_pair(predicted, true)
        return self._reduce(self.layer._true_cost(predicted, true))
