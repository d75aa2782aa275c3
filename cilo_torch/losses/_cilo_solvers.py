"""The value and gradient of CILO for several models, with reads to the host or without.

Costs and decisions are lifted, and have the shape (models, rows, width).
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from cilo_torch.losses._batch import Batch
from cilo_torch.losses._budget import Budget, Target
from cilo_torch.losses._dual import finish
from cilo_torch.losses._passes import Passes
from cilo_torch.losses._rounds import ROUNDING, Rounds, rounds_for
from cilo_torch.oracles import Problem

# Below this many roundings of the predictions, the spread is noise and they tie every decision.
_TIED = 4


class Settings(NamedTuple):
    target: Target
    tol: float
    normalize: bool


class Found(NamedTuple):
    """One model's diagnostics."""

    beta: float | Tensor
    multiplier: float | Tensor
    spread: float | Tensor
    cuts: int


def within_tolerance(
    settings: Sequence[Settings],
    problem: Problem,
    batch: Batch,
    predicted: Tensor,
    true: Tensor,
    best: Tensor,
) -> tuple[Tensor, Tensor, list[Found]]:
    """Search until each model's error is proven to be within its `tol`."""
    precision, costs = torch.finfo(predicted.dtype).eps, predicted.double()
    is_compiled, flat = predicted.is_cpu, costs.flatten(0, 1)
    if not is_compiled:
        true, best = true.double(), best.double()
    solves = problem.repeated(len(flat))
    chosen = solves.minimize(flat).reshape(costs.shape)
    parts = (
        each.unbind() for each in (costs, true, best, chosen, _typical(problem, batch, true, best))
    )
    passes = [Passes._make((*rows, is_compiled)) for rows in zip(*parts, strict=True)]
    means, searches = [own.means(batch) for own in passes], []
    for (target, tol, _), own, mean in zip(settings, passes, means, strict=True):
        budget = Budget(solves, batch, own.true, own.best, target, precision, mean[:2])
        searches.append(budget.search(own.costs, own.chosen, mean[1:4], tol))

    values, found, gradient = [], [], predicted.new_empty(predicted.shape)
    for model, solution in enumerate(finish(searches, solves)):
        value, share, scale = max(solution.loss, 0.0), 0.0, 1 / batch.rows
        spread, beta = means[model].spread, problem.sign * searches[model].beta
        if settings[model].normalize and spread > _TIED * precision * means[model].size:
            value = share = value / spread
            scale /= spread
        passes[model].write_gradient(gradient[model], solution.policy, share, scale)
        values.append(value)
        found.append(Found(beta, solution.multiplier, spread, solution.oracle_calls))
    return predicted.new_tensor(values), gradient, found


def in_fixed_rounds(
    settings: Sequence[Settings],
    problem: Problem,
    batch: Batch,
    predicted: Tensor,
    true: Tensor,
    best: Tensor,
) -> tuple[Tensor, Tensor, list[Found]]:
    """Run the same operations whatever the numbers are. The models must agree on `normalize`."""
    costs, true, best = predicted.double(), true.double(), best.double()
    chosen = problem.minimize(costs.flatten(0, 1)).reshape(costs.shape)
    gain, away = best - chosen, _typical(problem, batch, true, best) - chosen
    spreads = costs * away
    terms = torch.stack(
        [true * best, true * gain, costs * chosen, costs * gain, spreads, spreads.abs()]
    )
    lowest, saving, floor, price, spread, size = (
        batch.total(terms.sum((2, 3))) / batch.rows
    ).unbind()
    regret = (-saving).clamp(min=0)
    beta = torch.stack(
        [own.target.on_device(problem.sign, lowest[k], regret[k]) for k, own in enumerate(settings)]
    )

    zero, shortfall = torch.zeros_like(beta), lowest - beta
    excess = regret + shortfall
    lines = torch.stack([zero, zero, excess, zero + math.inf, price, shortfall], 1)
    lines, offsets = lines.view(-1, 2, 3).transpose(0, 1), torch.stack([floor, beta], 1)
    rounds = Rounds(problem, batch, lines, offsets, costs, true, chosen, best)
    for _ in range(max([rounds_for(own.tol) for own in settings])):
        rounds.narrow()

    # Mix the two ends so that the true cost is β.
    (_, low, above), (_, high, below) = (end.unbind(1) for end in rounds.lines.unbind())
    is_needed = excess > ROUNDING * beta.abs()
    share = (below / (below - above)).clamp(0, 1)
    value = high.lerp(low, share).clamp(min=0).where(is_needed, 0)
    policy = rounds.policies[1].lerp(rounds.policies[0], share[:, None, None])
    gradient = (policy - chosen).where(is_needed[:, None, None], 0)
    if settings[0].normalize:
        has_spread = spread > _TIED * torch.finfo(predicted.dtype).eps * size
        divisor = spread.where(has_spread, 1)
        value = value / divisor
        gradient = gradient - value.where(has_spread, 0)[:, None, None] * away
        gradient = gradient / divisor[:, None, None]
    numbers = problem.sign * beta, rounds.crossing().where(is_needed, 0), spread
    found = [
        Found(numbers[0][k], numbers[1][k], numbers[2][k], rounds.count)
        for k in range(len(settings))
    ]
    return value.to(predicted.dtype), (gradient / batch.rows).to(predicted.dtype), found


def _typical(problem: Problem, batch: Batch, true: Tensor, best: Tensor) -> Tensor:
    """The decisions that the spread compares with: one for each model, or one for each row."""
    if not problem.varies:
        return batch.total(best.sum(1, keepdim=True, dtype=torch.float64)) / batch.rows
    # The mean true decision need not be feasible for a row.
    models, rows, width = true.shape
    others = batch.from_other_rows(true.double().transpose(0, 1).flatten(1))
    others = others.reshape(rows, models, width).transpose(0, 1).flatten(0, 1)
    return problem.minimize(others).reshape(true.shape)
