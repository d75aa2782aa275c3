"""Averaging the models whose validation regret is within noise of the best.

The single lowest validation regret is partly luck. The mean of all the models that come close keeps
what they agree on.
"""

import math
from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from cilo_torch._modules import copy_of
from cilo_torch.predictors import Average, Scaled

_STANDARD_ERRORS, _MOST_EXCESS = 1.5, 0.5


class Scored(NamedTuple):
    predictor: nn.Module
    regrets: Tensor  # One for each validation row.


Validate = Callable[[nn.Module], Scored]


def rivals(models: Sequence[Scored]) -> list[int]:
    """The indices of the models that come close to the best, with the best first."""
    regrets = torch.stack([each.regrets for each in models])
    means = regrets.mean(1).tolist()
    # Of equals, the later has had more training.
    order = sorted(range(len(models)), key=lambda n: (means[n], -n))
    is_close = _are_close(regrets, regrets[order[0]]).tolist()
    return [n for n in order if is_close[n]]


def comes_close(model: Scored, best: Scored) -> bool:
    return bool(_are_close(model.regrets, best.regrets))


def _are_close(regrets: Tensor, best: Tensor) -> Tensor:
    excess = regrets - best
    error = excess.std(-1, correction=min(len(best) - 1, 1)) / math.sqrt(len(best))
    # One enormous regret makes the error as large as the excess, which would excuse any model.
    most = _MOST_EXCESS * best.abs().mean()  # A log's estimated regrets have either sign.
    return excess.mean(-1) <= most.minimum(_STANDARD_ERRORS * error)


def average(models: Sequence[Scored], validate: Validate) -> tuple[Scored, list[int]]:
    """The mean weights of the close models, and their indices. If that is worse, the best alone."""
    places = rivals(models)
    best = models[places[0]]
    if len(places) > 1:
        mean = validate(_mean([models[n].predictor for n in places]))
        if comes_close(mean, best):
            return mean, places
    return best, places[:1]


def ensemble(models: Sequence[Scored], validate: Validate) -> tuple[Scored, list[int]]:
    """The mean prediction of all the models, less the worst for as long as it is clearly beaten."""
    places = sorted(range(len(models)), key=lambda n: models[n].regrets.mean().item())
    for count in range(len(models), 1, -1):
        mean = validate(mean_prediction([models[n].predictor for n in sorted(places[:count])]))
        if comes_close(mean, models[places[0]]):
            return mean, places[:count]
    return models[places[0]], places[:1]


def mean_prediction(models: Sequence[Any]) -> Any:
    """Models from different seeds have no meaningful mean of their weights."""
    if len(models) == 1:
        return models[0]
    if not all(isinstance(each, Scaled) for each in models):
        return Average(models).eval()
    inner = (each.predictor for each in models)  # They all have one scaling.
    members = (each.members if isinstance(each, Average) else [each] for each in inner)
    return models[0].around(Average(chain.from_iterable(members)))


@torch.no_grad()
def _mean(predictors: list[nn.Module]) -> nn.Module:
    mean = copy_of(predictors[0])
    for count, other in enumerate(predictors[1:], 2):
        for own, theirs in zip(_tensors(mean), _tensors(other), strict=True):
            own.lerp_(theirs.to(own.device), 1 / count)  # What all share stays exactly as it is.
    return mean


def _tensors(predictor: nn.Module) -> list[Tensor]:
    # An attention mask may hold infinities, which have no mean.
    dense = (b for b in predictor.buffers() if b.layout == torch.strided)
    buffers = (b for b in dense if b.is_floating_point() and b.isfinite().all())
    return [*(p for p in predictor.parameters() if p.requires_grad), *buffers]
