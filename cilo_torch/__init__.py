"""Train PyTorch models to predict costs, so that the decisions made from them are good.

Many decisions, such as choosing a route, are optimisation problems whose costs are not known in
advance. A *predictor* is a network that predicts those costs from features. An *oracle* is a solver
that maps a batch of costs to the best decision for each row. *Regret* is how much worse the
decision from the predicted costs is, under the true costs, than the best one possible. This library
trains predictors for low regret, with CILO, SPO+ and other losses.

Each subpackage is imported when it is first used:

- `oracles`: batched solvers for paths, knapsacks, assignments, linear programs and more.
- `predictors`: networks from features to costs.
- `losses`: training losses that take the decision into account.
- `layers`: oracles as layers that pass gradients back to the costs.
- `metrics`: regret and the cost of decisions, as torchmetrics.
- `data`: readers for your own tables, and synthetic tasks.
- `training`: `search`, which compares training methods, and backtests and Lightning modules.
- `inference`: loading a trained model and deciding with it, without Lightning.
- `logs`: estimating costs from past decisions, when only what was paid is known.
- `online`: policies that learn while they decide, one round at a time.

Examples:
    Choose the cheapest of three items. The prediction picks one that costs 2 too much:

    >>> import torch
    >>> from cilo_torch import oracles
    >>> oracle = oracles.TopK(3, 1, maximize=False)
    >>> predicted, true = torch.tensor([[1.0, 2.0, 3.0]]), torch.tensor([[4.0, 2.0, 5.0]])
    >>> oracle(predicted)
    tensor([[1., 0., 0.]])
    >>> (true * (oracle(predicted) - oracle(true))).sum()
    tensor(2.)
"""

from importlib import import_module
from types import ModuleType

__version__ = "0.3.0"

__all__ = [
    "data",
    "inference",
    "layers",
    "logs",
    "losses",
    "metrics",
    "online",
    "oracles",
    "predictors",
    "training",
]


def __getattr__(name: str) -> ModuleType:
    # Submodules load on first use, so that a plain torch loop never pays for Lightning.
    if name in __all__:
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
