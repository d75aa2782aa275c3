"""Averaging the models whose validation regret is within noise of the best.

The single lowest validation regret is partly luck. The mean of all the models that come close keeps
what they agree on.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from cilo_torch._modules import copy_of

_STANDARD_ERRORS, _MOST_EXCESS = 1.5, 0.5


class Scored(NamedTuple):
    predictor: nn.Module
    regrets: Tensor  # One for each validation row.


def rivals(models: list[Scored]) -> list[int]:
    """The indices of the models that come close to the best, with the best first."""
    # Of equals, the later has had more training.
    order = sorted(range(len(models)), key=lambda n: (models[n].regrets.mean().item(), -n))
    return [n for n in order if comes_close(models[n], models[order[0]])]


def comes_close(model: Scored, best: Scored) -> bool:
    excess = model.regrets - best.regrets
    error = excess.std(correction=min(len(excess) - 1, 1)) / math.sqrt(len(excess))
    # One enormous regret makes the error as large as the excess, which would excuse any model.
    most = _MOST_EXCESS * best.regrets.abs().mean()  # A log's estimated regrets have either sign.
    return bool(excess.mean() <= min(_STANDARD_ERRORS * error, most))


def average(
    models: list[Scored], validate: Callable[[nn.Module], Scored]
) -> tuple[Scored, list[int]]:
    """The mean of the close models, and their indices. If that mean is worse, the best alone."""
    places = rivals(models)
    best = models[places[0]]
    if len(places) > 1:
        mean = validate(_mean([models[n].predictor for n in places]))
        if comes_close(mean, best):
            return mean, places
    return best, places[:1]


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
