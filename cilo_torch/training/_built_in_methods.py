"""The built-in methods, with six candidates each, and the order in which methods run."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from torch import Tensor

from cilo_torch import layers, losses
from cilo_torch.oracles import Oracle, Problem
from cilo_torch.predictors import Scaled
from cilo_torch.training._method import Method, Settings


def _least_squares(
    model: Scaled, features: Tensor, costs: Tensor, problem: Problem
) -> Scaled | None:
    if not model.has_closed_form:
        return None
    return model.eval().fit_least_squares(features, costs, problem.available)


def _beta(problem: Problem, settings: Settings, scores: Mapping[str, float]) -> dict[str, float]:
    """β over the whole training set. With `fraction` it changes, and this is its last value."""
    regret, slack = scores["train_mean_regret"], settings.get("slack")
    if slack is None and settings.get("fraction") is None:
        return {}
    slack = settings["fraction"] * regret if slack is None else slack
    return {"beta": scores["train_cost"] + problem.sign * (slack - regret)}


def _through(layer: Callable[..., layers.Layer]) -> Callable[..., losses.Loss]:
    def loss(oracle: Oracle, **settings: float) -> losses.Loss:
        return losses.DecisionLoss(layer(oracle, **settings))

    return loss


def _grid(name: str, values: tuple[float, float, float]) -> list[Settings]:
    return [{name: value, "rate": rate} for value in values for rate in (0.03, 0.3)]


_RATES = [{"rate": rate} for rate in (0.003, 0.01, 0.03, 0.1, 0.3, 1.0)]
_SIGMAS = _grid("sigma", (0.05, 0.2, 0.8))
_BUILT_IN = [
    Method("mse", losses.MSELoss, _RATES, warm_start=True, exact=_least_squares),
    Method("spo+", losses.SPOPlusLoss, _RATES, warm_start=True),
    Method(
        "cilo",
        losses.CILOLoss,
        [
            {"slack": 0.6, "rate": 0.03},
            {"slack": 0.6, "rate": 0.1},
            {"slack": 0.75, "rate": 0.01},
            {"fraction": 0.8, "rate": 0.03},
            {"fraction": 0.9, "rate": 0.1},
            {"fraction": 0.97, "rate": 0.1},
        ],
        units={"slack": "regret"},
        report=_beta,
    ),
    Method(
        "s-cilo",
        partial(losses.SmoothedCILOLoss, tol=0.05, max_steps=8),
        [{"slack": slack, "rate": 0.05} for slack in (0.3, 0.45, 0.55, 0.65, 0.75, 0.9)],
        units={"slack": "regret"},
        # Proximal steps are expensive but accurate, so it takes fewer steps with larger batches.
        step_share=0.2,
        min_batch_size=4096,
        report=_beta,
    ),
    Method("fenchel-young", losses.FenchelYoungLoss, _SIGMAS, units={"sigma": "cost"}),
    Method("perturbation-gradient", losses.PerturbationGradientLoss, _grid("h", (0.03, 0.1, 0.3))),
    Method("perturbed", _through(layers.Perturbed), _SIGMAS, units={"sigma": "cost"}),
    Method("blackbox", _through(layers.Blackbox), _grid("step", (0.1, 0.5, 2.5))),
    Method(
        "implicit-mle",
        _through(partial(layers.ImplicitMLE, step=0.5)),
        _SIGMAS,
        units={"sigma": "cost"},
    ),
    Method("identity", _through(partial(layers.Identity, normalize=True)), _RATES),
    Method(
        "regularized",
        _through(layers.Regularized),
        _grid("strength", (0.1, 0.5, 2.5)),
        units={"strength": "cost"},
    ),
    Method("adaptive-imle", _through(layers.AdaptiveImplicitMLE), _SIGMAS, units={"sigma": "cost"}),
    Method("nce", losses.NCELoss, _RATES),
    Method("contrastive-map", losses.ContrastiveMAPLoss, _RATES),
    Method("pointwise", losses.PointwiseRankingLoss, _RATES),
    Method(
        "pairwise",
        losses.PairwiseRankingLoss,
        _grid("margin", (0.1, 0.5, 2.5)),
        units={"margin": "cost"},
    ),
    Method(
        "listwise",
        losses.ListwiseRankingLoss,
        _grid("temperature", (0.1, 0.5, 2.5)),
        units={"temperature": "cost"},
    ),
    Method("cave", losses.CaVELoss, _grid("inner", (0.0, 0.02, 0.2))),
]
METHODS = {method.name: method for method in _BUILT_IN}
"""Every built-in `Method`, by the name that `search` takes for it."""

DEFAULT_METHODS = ("mse", "spo+", "cilo", "s-cilo")
"""The names of the methods that `search` runs unless you choose others."""


def is_built_in(method: Method) -> bool:
    return METHODS.get(method.name) is method


def in_running_order(
    methods: Sequence[str | Method], known: Mapping[str, Method] = METHODS
) -> list[Method]:
    """Least squares, the other warm starts, then the rest. Built-in methods lead each group."""
    expected = f"methods must be a list of some of {list(METHODS)}, or of your own Methods"
    if isinstance(methods, str | Method):
        raise ValueError(f"{expected}, got {getattr(methods, 'name', methods)!r} outside a list")
    asked: list[Any] = [known.get(m, m) if isinstance(m, str) else m for m in ["mse", *methods]]
    for unknown in (each for each in asked if not isinstance(each, Method)):
        raise ValueError(f"{expected}, got {unknown!r}")
    chosen = [method for method in known.values() if any(method is each for each in asked)]
    for method in asked:
        if known.get(method.name) is not method:
            # Some file systems ignore case.
            if any(method.name.casefold() == other.name.casefold() for other in chosen):
                raise ValueError(f"two methods are named {method.name!r}; rename one of your own")
            chosen.append(method)
    return sorted(chosen, key=lambda method: not method.warm_start)
