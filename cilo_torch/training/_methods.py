"""The methods that `search` compares, and the six candidates of each.

A rate is relative to the weights' size, and a slack to the warm start's training regret. A sigma or
strength is relative to the training costs' standard deviation.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from cilo_torch import layers, losses
from cilo_torch.oracles import Oracle

Settings = dict[str, float]


class Method(NamedTuple):
    """`loss` takes the oracle, and all of a candidate's settings but its rate."""

    loss: Callable[..., losses.Loss]
    plan: list[Settings]


def _through(layer: Callable[..., layers.Layer]) -> Callable[..., losses.Loss]:
    def loss(oracle: Oracle, **settings: float) -> losses.Loss:
        return losses.DecisionLoss(layer(oracle, **settings))

    return loss


def _grid(name: str, values: tuple[float, float, float]) -> list[Settings]:
    return [{name: value, "rate": rate} for value in values for rate in (0.03, 0.3)]


_RATES = [{"rate": rate} for rate in (0.003, 0.01, 0.03, 0.1, 0.3, 1.0)]
METHODS = {
    "mse": Method(losses.MSELoss, _RATES),
    "spo+": Method(losses.SPOPlusLoss, _RATES),
    "cilo": Method(
        losses.CILOLoss,
        [
            {"slack": 0.6, "rate": 0.03},
            {"slack": 0.6, "rate": 0.1},
            {"slack": 0.75, "rate": 0.01},
            {"fraction": 0.8, "rate": 0.03},
            {"fraction": 0.9, "rate": 0.1},
            {"fraction": 0.97, "rate": 0.1},
        ],
    ),
    "s-cilo": Method(
        partial(losses.SmoothedCILOLoss, tol=0.05, max_steps=8),
        [{"slack": slack, "rate": 0.05} for slack in (0.3, 0.45, 0.55, 0.65, 0.75, 0.9)],
    ),
    "fenchel-young": Method(losses.FenchelYoungLoss, _grid("sigma", (0.05, 0.2, 0.8))),
    "perturbation-gradient": Method(losses.PerturbationGradientLoss, _grid("h", (0.03, 0.1, 0.3))),
    "perturbed": Method(_through(layers.Perturbed), _grid("sigma", (0.05, 0.2, 0.8))),
    "blackbox": Method(_through(layers.Blackbox), _grid("step", (0.1, 0.5, 2.5))),
    "implicit-mle": Method(
        _through(partial(layers.ImplicitMLE, step=0.5)), _grid("sigma", (0.05, 0.2, 0.8))
    ),
    "identity": Method(_through(partial(layers.Identity, normalize=True)), _RATES),
    "regularized": Method(_through(layers.Regularized), _grid("strength", (0.1, 0.5, 2.5))),
}
DEFAULT_METHODS = ("mse", "spo+", "cilo", "s-cilo")
