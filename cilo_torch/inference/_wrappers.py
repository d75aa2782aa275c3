"""The layers of scaling and averaging around a checkpoint's network."""

from typing import Any

from torch import Tensor, nn

from cilo_torch._modules import copy_of
from cilo_torch.predictors import (
    Average,
    Forecaster,
    Quantiles,
    Scaled,
    ScenarioForecaster,
    Scenarios,
    describe,
)

Wrappers = list[dict[str, Any]]

_KINDS: dict[str, Any] = {
    kind.__name__: kind
    for kind in (ScenarioForecaster, Scenarios, Forecaster, Scaled, Average, Quantiles)
}


def unwrapped(predictor: nn.Module) -> tuple[Wrappers, nn.Module]:
    """Split a predictor into its wrappers, outermost first, and the network inside them."""
    if isinstance(predictor, Scaled):
        kind = next(name for name, each in _KINDS.items() if isinstance(predictor, each))
        inner, network = unwrapped(predictor.predictor)
        return [{"kind": kind, "flatten": predictor.flatten}, *inner], network
    if type(predictor) is Quantiles:
        inner, network = unwrapped(predictor.network)
        sizes = [predictor.items, predictor.count, predictor.features]
        return [{"kind": "Quantiles", "sizes": sizes}, *inner], network
    if type(predictor) is Average:
        (inner, network), *others = map(unwrapped, predictor.members)
        if all((each, describe(other)) == (inner, describe(network)) for each, other in others):
            return [{"kind": "Average", "members": 1 + len(others)}, *inner], network
    return [], predictor


def wrapped(
    network: nn.Module, wrappers: Wrappers, weights: dict[str, Tensor], prefix: str = ""
) -> nn.Module:
    """A predictor that takes these `weights`. The user may have wrapped the network already."""
    if not wrappers or isinstance(network, _KINDS[wrappers[0]["kind"]]):
        return network
    first, *inner = wrappers
    if first["kind"] == "Quantiles":
        return Quantiles(wrapped(network, inner, weights, f"{prefix}network."), *first["sizes"])
    if first["kind"] != "Average":
        scaling = (weights[prefix + name] for name in ("shift", "feature_scale", "cost_scale"))
        network = wrapped(network, inner, weights, f"{prefix}predictor.")
        return _KINDS[first["kind"]](network, *scaling, first["flatten"])
    prefixes = [
        f"{prefix}members.{number}." for number in range(min(first["members"], len(weights)))
    ]
    return Average(wrapped(copy_of(network), inner, weights, each) for each in prefixes)
