"""The built-in methods, their settings for each kind of model, and their order."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from torch import Tensor

from cilo_torch import layers, losses
from cilo_torch.oracles import Oracle, Plan, Problem
from cilo_torch.predictors import Forecaster, Scaled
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
# For a network that is already trained.
_FINE_RATE = 0.012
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
        step_share=0.3,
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
"""Every built-in `Method` for costs, by the name that `search` takes for it."""

_REALISED = Method("realised", losses.RealisedLoss, [{"rate": _FINE_RATE}], step_share=1 / 3)

DEFAULT_METHODS = ("mse", "spo+", "cilo", "s-cilo")
"""The names of the methods that `search` runs unless you choose others."""


DEFAULT_SERIES_METHODS = ("mse", "spo+", "cilo")
"""The names of the methods that `search_series` and `backtest` run unless you choose others."""

_DEFAULT_PLAN_METHODS = ("mse", "realised")
ALL_METHODS = "average"

# A few validation rows cannot choose among a network's settings. So these have one, and spend
# their effort on several seeds.
_STEADY: dict[str, dict[str, Any]] = {
    "mse": {"plan": [{"rate": 0.08}], "stops_on_loss": True},
    "spo+": {"plan": [{"rate": 0.08}], "stops_on_loss": True},
    "cilo": {"plan": [{"fraction": 0.9, "rate": _FINE_RATE}], "step_share": 1 / 3},
    "s-cilo": {"plan": [{"slack": 0.6, "rate": 0.05}], "step_share": 0.05, "min_batch_size": 256},
}


def _by_name() -> dict[str, Method]:
    return METHODS | {_REALISED.name: _REALISED}


def is_built_in(method: str | Method) -> bool:
    return isinstance(method, str) or _by_name().get(method.name) is method


def methods_for(
    model: Scaled, oracle: Oracle, asked: Sequence[str | Method] | None
) -> list[Method]:
    """The methods in the order to run, the built-in ones with the settings that suit the model."""
    if asked is None:
        asked = DEFAULT_SERIES_METHODS if isinstance(model, Forecaster) else DEFAULT_METHODS
        asked = _DEFAULT_PLAN_METHODS if isinstance(oracle, Plan) else asked
    methods = in_running_order(asked)
    reserved = {"best", "baseline", "perfect"} if isinstance(model, Forecaster) else {ALL_METHODS}
    for taken in reserved & {each.name for each in methods if not model.has_closed_form}:
        raise ValueError(f"the name {taken!r} is reserved for the results; rename your method")
    if isinstance(oracle, Plan):
        return [_for_plan(each, oracle) if is_built_in(each) else each for each in methods]
    if any(each is _REALISED for each in methods):
        raise ValueError("the method realised is for a plan, such as a Newsvendor")
    changes = {} if model.has_closed_form else dict(_STEADY)
    if isinstance(model, Forecaster):
        # Spikes would dominate a squared error. And SPO+ learns more from the simple forecast than
        # from a network that has settled.
        is_first = not any(each is METHODS["spo+"] for each in methods)
        changes["mse"] = changes["mse"] | {"loss": losses.MAELoss, "warm_start": is_first}
    return [replace(m, **changes.get(m.name, {})) if is_built_in(m) else m for m in methods]


def _for_plan(method: Method, plan: Plan) -> Method:
    """Accuracy comes first. A loss on costs then trains on the plan's linear form."""
    if method.name == "realised":  # An estimated gradient takes four solves.
        return method if plan.is_differentiable else replace(method, step_share=1 / 12)
    if method.name == "mse":
        return replace(method, **_STEADY["mse"], loss=losses.PinballLoss)
    linear = ["spo+", "cilo"] * (type(plan).linearised is not Plan.linearised)
    if method.name not in linear:
        names = ", ".join(["mse", "realised", *linear])
        raise ValueError(f"a {type(plan).__name__} is trained by {names}, not by {method.name}")
    settings = [{"rate": _FINE_RATE} | ({"fraction": 0.9} if method.name == "cilo" else {})]
    loss = partial(losses.LinearisedLoss, kind=method.loss)
    return Method(method.name, loss, settings, step_share=1 / 3)


def in_running_order(methods: Sequence[str | Method]) -> list[Method]:
    """Least squares, the other warm starts, then the rest. Built-in methods lead each group."""
    known = _by_name()
    expected = f"methods must be a list of some of {list(known)}, or of your own Methods"
    if isinstance(methods, str | Method):
        raise ValueError(f"{expected}, got {getattr(methods, 'name', methods)!r} outside a list")
    asked: list[Any] = [known.get(m, m) if isinstance(m, str) else m for m in ["mse", *methods]]
    for unknown in (each for each in asked if not isinstance(each, Method)):
        raise ValueError(f"{expected}, got {unknown!r}")
    chosen = [method for method in known.values() if any(method is each for each in asked)]
    for method in asked:
        if not is_built_in(method):
            # Some file systems ignore case.
            if any(method.name.casefold() == other.name.casefold() for other in chosen):
                raise ValueError(f"two methods are named {method.name!r}; rename one of your own")
            chosen.append(method)
    return sorted(chosen, key=lambda method: not method.warm_start)
