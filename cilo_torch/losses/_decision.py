"""Training through a layer on the true cost of its decision."""

from torch import Tensor

from cilo_torch.losses._base import Reduction, RowLoss
from cilo_torch.oracles import Layer, Problem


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

    def row_losses(self, problem: Problem, predicted: Tensor, true: Tensor) -> Tensor:
        return self.layer.true_cost(problem, predicted, true)
