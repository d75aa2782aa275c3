"""The Lightning module that suits a loss."""

import torch
from torch import nn

from cilo_torch.losses import Loss, ProximalLoss
from cilo_torch.training._data import Split
from cilo_torch.training._module import DecisionModule
from cilo_torch.training._smoothed_module import SmoothedModule


def module_for(
    predictor: nn.Module, loss: Loss, train: Split, rate: float = 0.05
) -> DecisionModule:
    """A `SmoothedModule` for a loss on parameters, and a `DecisionModule` for any other.

    Args:
        predictor: Any module from features to costs.
        loss: The loss to train on.
        train: The whole training set, which only a `SmoothedModule` needs.
        rate: The learning rate, relative to the size of the predictor's weights.
    """
    if isinstance(loss, ProximalLoss):
        return SmoothedModule(predictor, loss, train, learning_rate=rate)
    return DecisionModule(predictor, loss, learning_rate=rate * _weight_size(predictor))


def _weight_size(predictor: nn.Module) -> float:
    """The weights' root mean square. Biases mostly hold the costs' level, so they do not count."""
    trained = {name: p for name, p in predictor.named_parameters() if p.requires_grad}
    if not trained:
        raise ValueError("the predictor has no parameters to train")
    weights = [p for name, p in trained.items() if "bias" not in name] or list(trained.values())
    size = torch.cat([p.detach().flatten() for p in weights]).abs().square().mean().sqrt().item()
    return size or 0.1
