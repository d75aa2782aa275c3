"""The methods that `search` compares, and the six candidates of each.

A rate is relative to the weights' size, and a slack to the warm start's training regret.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from cilo_torch import losses

Settings = dict[str, float]


class Method(NamedTuple):
    """`loss` takes the oracle, and all of a candidate's settings but its rate."""

    loss: Callable[..., losses.Loss]
    plan: list[Settings]


_RATES = [{"rate": rate} for rate in (0.003, 0.01, 0.03, 0.1, 0.3, 1.0)]
METHODS = {
    "mse": Method(losses.MSELoss, _RATES),
    "spo+": Method(losses.SPOPlusLoss, _RATES),
    "cilo": Method(
        losses.CILOLoss,
        [
            {"slack": 0.3, "rate": 0.01},
            *({"slack": slack, "rate": 0.03} for slack in (0.45, 0.6, 0.75, 0.9)),
            {"fraction": 0.9, "rate": 0.03},
        ],
    ),
    "s-cilo": Method(
        partial(losses.SmoothedCILOLoss, tol=0.05, max_steps=8),
        [{"slack": slack, "rate": 0.05} for slack in (0.3, 0.45, 0.55, 0.65, 0.75, 0.9)],
    ),
}
DEFAULT_METHODS = ("mse", "spo+", "cilo", "s-cilo")
