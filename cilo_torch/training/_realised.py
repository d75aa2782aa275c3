"""What the decisions that are really made from a forecast cost.

Our own models are chosen by the worst of their tied decisions, so that none wins by luck. That rule
would be unfair to a forecast that is only being measured, such as a flat tariff.
"""

from collections.abc import Mapping

import torch
from torch import Tensor

from cilo_torch.metrics import Scores
from cilo_torch.oracles import Problem

PERFECT = "perfect"


def as_decided(
    forecasts: Mapping[str, Tensor], true: Tensor, problems: Mapping[str, Problem]
) -> dict[str, tuple[Tensor, dict[str, float]]]:
    """For each forecast, every row's shortfall against `PERFECT`, and the scores of `Scores`."""
    paid = {
        n: problems[n].realised(problems[n].decide(f), true).cpu() for n, f in forecasts.items()
    }
    best, found = paid.pop(PERFECT), {}
    for name, own in paid.items():
        regrets = problems[name].sign * (own - best)
        # With a state of its own, a forecast can do better in a period.
        regrets = regrets.clamp(min=0) if problems[name] is problems[PERFECT] else regrets
        totals = torch.stack([regrets, best.abs(), own, torch.ones_like(own)]).sum(1)
        found[name] = regrets, {key: each.item() for key, each in Scores.summary(totals).items()}
    return found
