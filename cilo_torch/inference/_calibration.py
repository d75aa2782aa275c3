"""From predictions that only rank decisions well to forecasts of what they will cost."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from cilo_torch.oracles import Oracle, Plan, Problem

INTERVAL = 0.8
_ROWS_FOR_A_SEGMENT, _MOST_SEGMENTS, _ROWS_FOR_A_SLOPE = 40, 6, 10
_ROWS_FOR_A_MARGIN = 10


class Predicted(NamedTuple):
    """A model's predictions.

    Attributes:
        costs: What it decides on.
        level: What its costs are known to lie near, such as their recent mean in a time series.
        signal: What the curves are applied to, to find the distance from that level.
    """

    costs: Tensor
    level: Tensor
    signal: Tensor


@dataclass(frozen=True)
class Calibration:
    """Two rising curves, each with a row of x and a row of y for its corners.

    A plan needs a curve of its own: it favours the items whose predictions are too low.

    Attributes:
        plans: From a plan's predicted cost for each unit that it decides, to the true one.
        costs: From an item's predicted cost to the true one.
        offsets: What each item's cost tends to be beyond that curve.
    """

    plans: Tensor
    costs: Tensor
    offsets: Tensor

    @classmethod
    def fitted(cls, problem: Problem, predicted: Predicted, true: Tensor) -> Self:
        lifted = problem.lift_forecast(predicted.costs.double())
        decisions = problem.unlift(problem.minimize(lifted), lifted).cpu()
        decisions[problem.unbounded_rows(lifted)[0]] = 0  # Their size is an artificial limit.
        pair = predicted.signal, true.to(predicted.level) - predicted.level
        signal, true = (problem.masked(each).cpu() for each in pair)
        counts = problem.masked(torch.ones_like(true))
        said, paid = (_per_unit(each, decisions) for each in (signal, true))
        plans = _fit_curve(said, paid, decisions.norm(1, -1), len(true))
        costs = _fit_curve(signal.flatten(), true.flatten(), counts.flatten(), len(true))
        errors = (true - _along(costs, signal)) * counts
        return cls(plans, costs, _shrunk_means(errors, counts))

    def item_costs(self, predicted: Predicted) -> Tensor:
        costs = predicted.level + _along(self.costs, predicted.signal)
        return costs + self.offsets.to(costs) if costs.shape[-1] == len(self.offsets) else costs

    def objectives(self, problem: Problem, predicted: Predicted, variables: Tensor) -> Tensor:
        lifted_decisions = problem.from_variables(variables)
        decisions, known = lifted_decisions.double().tensor_split([predicted.costs.shape[-1]], -1)
        per_unit = _along(self.plans, _per_unit(predicted.signal, decisions))
        per_unit += _per_unit(predicted.level, decisions)
        return per_unit * decisions.norm(1, -1) + known.sum(-1)


@dataclass(frozen=True)
class ScenarioCalibration:
    """How the truth has differed from a plan's scenarios.

    Attributes:
        shift: The mean error, in standard deviations of an item's scenarios.
        margins: In the same unit, what the lower and upper end of each item's interval need beyond
            the scenarios' own quantiles. The last row is for all items together.
        floor: The lowest value that an item can have.
        surprise: How much the realised objective tends to exceed its mean over the scenarios.
    """

    shift: Tensor
    margins: Tensor
    floor: Tensor
    surprise: Tensor

    @classmethod
    def fitted(cls, problem: Problem, predicted: Predicted, true: Tensor) -> Self:
        scenarios, true = predicted.costs.double(), true.to(predicted.costs.device).double()
        counts = problem.masked(torch.ones_like(true)).bool()
        spreads = _spreads(scenarios)
        beyond = (
            (_ends(scenarios) - true[..., None]) * true.new_tensor([1, -1]) / spreads[..., None]
        )
        misses, level = beyond.where(counts[..., None], torch.nan).cpu().numpy(), (1 + INTERVAL) / 2
        pooled = np.nanquantile(misses, level, (0, 1))
        # An item's own margins count for more, the more rows it has.
        own = np.nanquantile(
            np.vstack([misses, np.broadcast_to(pooled, misses[:1].shape)]), level, 0
        )
        rows = counts.sum(0)[:, None].cpu().numpy()
        margins = pooled + (own - pooled) * rows / (rows + _ROWS_FOR_A_MARGIN)
        paid = problem.realised(problem.decide(scenarios), true)
        return cls(
            ((true - scenarios.mean(-1))[counts].sum() / spreads[counts].sum()).cpu(),
            torch.from_numpy(np.vstack([margins, pooled])),
            torch.tensor(-torch.inf if (true[counts] < 0).any() or (scenarios < 0).any() else 0.0),
            (paid - problem.oracle.value(scenarios, problem)).mean().cpu(),
        )

    def item_costs(self, predicted: Predicted) -> Tensor:
        scenarios = predicted.costs.double()
        return (scenarios.mean(-1) + self.shift * _spreads(scenarios)).clamp(min=self.floor.item())

    def intervals(self, predicted: Predicted) -> Tensor:
        scenarios = predicted.costs.double()
        margins = (
            self.margins[:-1] if scenarios.shape[-2] == len(self.margins) - 1 else self.margins[-1]
        )
        beyond = (
            _spreads(scenarios)[..., None] * margins.to(scenarios) * scenarios.new_tensor([-1, 1])
        )
        return (_ends(scenarios) + beyond).sort(-1).values.clamp(min=self.floor.item())

    def objectives(self, problem: Problem, predicted: Predicted, variables: Tensor) -> Tensor:
        return problem.oracle.value(predicted.costs, problem) + self.surprise


def calibration_for(oracle: Oracle) -> type[Calibration] | type[ScenarioCalibration]:
    return ScenarioCalibration if isinstance(oracle, Plan) else Calibration


def _ends(scenarios: Tensor) -> Tensor:
    outside = int((1 - INTERVAL) / 2 * scenarios.shape[-1])
    return scenarios.sort(-1).values[..., [outside, -1 - outside]]


def _spreads(scenarios: Tensor) -> Tensor:
    """Scenarios that all agree, as on no demand, may still be wrong."""
    spreads = scenarios.std(-1, correction=0)
    return spreads.maximum(1e-3 * spreads.mean(-1, keepdim=True)).clamp(min=1e-9)


def _per_unit(costs: Tensor, decisions: Tensor) -> Tensor:
    total = (costs * decisions).masked_fill_(decisions == 0, 0).sum(-1)
    return (total / decisions.norm(1, -1)).nan_to_num()


def _fit_curve(x: Tensor, y: Tensor, weights: Tensor, rows: int) -> Tensor:
    """The rising, piecewise linear curve with the least weighted squared error."""
    from scipy.optimize import nnls  # Deciding does not need it.

    x, y, weights = (each[weights > 0] for each in (x, y, weights / weights.sum()))
    if rows < _ROWS_FOR_A_SLOPE or not len(x):  # So few rows can only correct the level.
        return x.new_tensor([[0, 1], [0, 1]]) + x.new_tensor([[0], [1]]) * (weights @ (y - x))
    segments = min(max(rows // _ROWS_FOR_A_SEGMENT, 1), _MOST_SEGMENTS)
    corners = x.sort().values[torch.linspace(0, len(x) - 1, segments + 1).long()].unique()
    if corners[-1] - corners[0] <= 1e-6 * corners.abs().max():  # They differ by rounding alone.
        return torch.stack([corners[:1], (weights @ y)[None]])
    ramps = ((x[:, None] - corners[:-1]) / corners.diff()).clamp(0, 1)
    centred = weights.sqrt()[:, None] * torch.column_stack(
        [ramps - weights @ ramps, y - weights @ y]
    )
    reduced = torch.linalg.qr(centred, mode="r").R.numpy()
    rises = torch.from_numpy(nnls(reduced[:, :-1], reduced[:, -1])[0])
    heights = torch.cat([rises.new_zeros(1), rises.cumsum(0)]) + weights @ (y - ramps @ rises)
    return torch.stack([corners, heights])


def _along(curve: Tensor, x: Tensor) -> Tensor:
    """The curve's value at x. Its first and last segments go on for ever."""
    corners, heights = curve.to(x)
    if len(corners) == 1:
        return heights[0] + 0 * x
    place = torch.bucketize(x.contiguous(), corners[1:-1].contiguous())
    return heights[place] + (x - corners[place]) * (heights.diff() / corners.diff())[place]


def _shrunk_means(errors: Tensor, counts: Tensor) -> Tensor:
    """Each column's mean, less the share that noise would explain."""
    rows = counts.sum(0).clamp(min=1)
    means = errors.sum(0) / rows
    noise = ((errors - means).square() * counts).sum(0) / (rows * (rows - 1))
    signal = (means.square() - noise).nanmean().clamp(min=0)
    return (means * signal / (signal + noise)).nan_to_num()
