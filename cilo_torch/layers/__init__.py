"""Layers that put an optimisation problem in the middle of a network.

The best decision is a step function of the costs, so its true gradient is zero or undefined. Each
layer maps costs of shape `(..., dim)` to decisions of the same shape and dtype, as `layer(costs)`,
and supplies a useful gradient in place of the true one. The formulas minimise, but an oracle that
maximises rewards needs no change to your code. To train on the true cost of a layer's decisions,
use `losses.DecisionLoss`.
"""

from cilo_torch.layers._adaptive import AdaptiveImplicitMLE
from cilo_torch.layers._blackbox import Blackbox
from cilo_torch.layers._identity import Identity
from cilo_torch.layers._implicit_mle import ImplicitMLE
from cilo_torch.layers._perturbed import Perturbed
from cilo_torch.layers._regularized import Regularized
from cilo_torch.oracles import Layer

__all__ = [
    "AdaptiveImplicitMLE",
    "Blackbox",
    "Identity",
    "ImplicitMLE",
    "Layer",
    "Perturbed",
    "Regularized",
]
