"""The Lightning module that suits a loss."""

import torch
from torch import nn

from cilo_torch._modules import trained_parameters
from cilo_torch.losses import Loss, ProximalLoss
from cilo_torch.training._data import Split
from cilo_torch.training._module import DecisionModule
from cilo_torch.training._smoothed_module import SmoothedModule


def module_for(
    predictor: nn.Module, loss: Loss, train: Split, rate: float = 0.05
) -> DecisionModule:
    """Build the right Lightning module for a loss, with a learning rate that suits the weights.

    Args:
        predictor: Any module that maps features to costs.
        loss: The loss to train on.
        train: The whole training set, as `(features, costs)` or `(features, costs, given)`. Only a
            `SmoothedModule` uses it.
        rate: The learning rate, relative to the size of the predictor's weights. For a
            `DecisionModule` it is multiplied by their root mean square, leaving out biases.

    Returns:
        A `SmoothedModule` for a `losses.ProximalLoss`, such as s-CILO or log-CILO, and a
        `DecisionModule` for any other loss.

    Examples:
        >>> from cilo_torch import data, losses, predictors, training
        >>> task = data.hinge(rows=40, test_rows=10)
        >>> loss = losses.SPOPlusLoss(task.oracle)
        >>> type(training.module_for(predictors.Linear(1, 1), loss, task.train)).__name__
        'DecisionModule'
    """
    if isinstance(loss, ProximalLoss):
        return SmoothedModule(predictor, loss, train, learning_rate=rate)
    return DecisionModule(predictor, loss, learning_rate=rate * _weight_size(predictor))


def _weight_size(predictor: nn.Module) -> float:
    """The weights' root mean square. Biases mostly hold the costs' level, so they do not count."""
    trained = trained_parameters(predictor)
    weights = [p for name, p in trained.items() if "bias" not in name] or list(trained.values())
    size = torch.cat([p.detach().flatten() for p in weights]).abs().square().mean().sqrt().item()
    return size or 0.1
