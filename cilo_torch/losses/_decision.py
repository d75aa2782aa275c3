"""Training through a layer on the true cost of its decision."""

from torch import Tensor

from cilo_torch.losses._base import Reduction, RowLoss
from cilo_torch.oracles import Layer, Problem


class DecisionLoss(RowLoss):
    """The true cost of the decision that a differentiable layer makes from the predicted costs.

        ℓ = c·layer(ĉ)

    Here ĉ is a row's predicted costs and c its true costs. Any part of the objective that is known
    and not predicted is included. If the oracle maximises, the loss is minus the reward. Call it as
    `loss(predicted, true)`, with both of shape `(..., dim)`.

    Args:
        layer: A layer from `cilo_torch.layers`. It holds the oracle and supplies the gradient.
        reduction: Whether to return the "mean" of the rows' losses, their "sum", or with "none" the
            loss of each row.

    Examples:
        The prediction picks the second option, whose true cost is 5:

        >>> import torch
        >>> from cilo_torch import layers, losses, oracles
        >>> loss = losses.DecisionLoss(layers.Blackbox(oracles.Simplex(2)))
        >>> loss(torch.tensor([[2.0, 1.0]]), torch.tensor([[3.0, 5.0]]))
        tensor(5.)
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
        """Compute the true cost of each row's decision. See `RowLoss.row_losses`."""
        return self.layer.true_cost(problem, predicted, true)
