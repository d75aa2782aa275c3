"""What the decisions that are really made from a forecast cost.

Our own models are chosen by the worst of their tied decisions, so that none wins by luck. That rule
would be unfair to a forecast that is only being measured, such as a flat tariff.
"""

import torch
from torch import nn

from cilo_torch._modules import evaluating
from cilo_torch.metrics import Scores
from cilo_torch.training._averaging import Scored
from cilo_torch.training._data import DecisionData


@torch.no_grad()
def as_decided(
    predictor: nn.Module, data: DecisionData, split: str
) -> tuple[Scored, dict[str, float]]:
    """Each row's regret, and the scores that `DecisionData.score` names."""
    features, true, problem = data.split(split)
    with evaluating(predictor):
        predicted = predictor.to(features.device)(features)
    paid, best = (
        problem.realised(problem.decide(each), true).cpu()
        for each in (predicted, problem.as_forecast(true))
    )
    regrets = (problem.sign * (paid - best)).clamp(min=0)
    scores = Scores.summary(torch.stack([regrets, best.abs(), paid, torch.ones_like(paid)]).sum(1))
    return Scored(predictor, regrets), {f"{split}_{n}": v.item() for n, v in scores.items()}
