"""What the decisions that are really made from a forecast cost.

Our own models are chosen by the worst of their tied decisions, so that none wins by luck. That rule
would be unfair to a forecast that is only being measured, such as a flat tariff.
"""

import torch
from torch import Tensor, nn

from cilo_torch._modules import evaluating
from cilo_torch.oracles import Problem
from cilo_torch.training._averaging import Scored
from cilo_torch.training._data import DecisionData


def realised(problem: Problem, predicted: Tensor, true: Tensor) -> Tensor:
    """The true objective of each row's decision, lifted so that lower is better."""
    predicted, true = problem.lift_pair(predicted.double(), true)
    return (true * problem.minimize(predicted)).sum(-1)


@torch.no_grad()
def as_decided(
    predictor: nn.Module, data: DecisionData, split: str
) -> tuple[Scored, dict[str, float]]:
    """Each row's regret, and the scores that `DecisionData.score` names."""
    features, costs, problem = data.split(split)
    with evaluating(predictor):
        predicted = predictor.to(features.device)(features)
    paid, best = (realised(problem, each, costs).cpu() for each in (predicted, costs))
    regrets = (paid - best).clamp(min=0)
    scores = {
        "regret": regrets.sum() / best.abs().sum() if regrets.any() else regrets.sum(),
        "mean_regret": regrets.mean(),
        "cost": problem.sign * paid.mean(),
    }
    return Scored(predictor, regrets), {f"{split}_{n}": v.item() for n, v in scores.items()}
