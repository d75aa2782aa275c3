"""Decisions in the middle of a network: `layer(costs) -> decisions`, with useful gradients."""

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
