"""The intervals for what a model would have paid on a log."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from cilo_torch.logs._evidence import Traced
from cilo_torch.logs._likelihood import interval

# If the log does not cover more than this share of the decisions, it sets no bound on their cost.
_MOST_UNCOVERED = 0.1
# The support is noisy, and a false alarm makes an interval many times as wide.
_CLEARLY = 0.999


class Rows(NamedTuple):
    """The figures that the intervals need, each of shape (rows,).

    Attributes:
        fall, rise: How far an extreme outcome would move the row's estimated cost.
        change_fall, change_rise: The same for its cost less what was paid.
        spread: How far from its estimate the cost may be if the log does not cover the decision.
    """

    cost: Tensor
    paid: Tensor
    fall: Tensor
    rise: Tensor
    change_fall: Tensor
    change_rise: Tensor
    spread: Tensor
    support: Tensor
    unseen: Tensor


def interval_terms(cost: Tensor, paid: Tensor, decisions: Tensor, estimates: Tensor) -> Tensor:
    """Return what `intervals` needs of a batch. `metrics.OffPolicyCost` collects these for you.

    Args:
        cost: The estimated objective of each of the model's decisions, `(rows,)`.
        paid: The objective of each logged decision, `(rows,)`.
        decisions: The model's decisions, `(rows, dim)`.
        estimates: The rows of `Estimates.doubly_robust` that gave `cost`.

    Examples:
        >>> import torch
        >>> from cilo_torch import logs
        >>> logs.interval_terms(torch.ones(2), torch.ones(2), torch.eye(2), torch.eye(2)).shape
        torch.Size([2, 9])
    """
    return torch.stack(_rows_of(cost, paid, decisions, estimates), 1)


def _rows_of(cost: Tensor, paid: Tensor, decisions: Tensor, estimates: Tensor) -> Rows:
    dim = estimates.shape[-1]
    cost, paid = (each.detach().cpu().double().flatten() for each in (cost, paid))
    decisions = decisions.detach()[..., :dim].cpu().double().reshape(-1, dim)
    if not isinstance(estimates, Traced):
        # Without the weights, any item is taken to stray as far as the furthest in its row.
        plain = estimates.detach().cpu().double().reshape(-1, dim)
        strays = torch.stack((plain - plain.mean(1, keepdim=True)).aminmax(dim=1))
        fall, rise = strays * decisions.abs().amax(1)
        ones = torch.ones_like(cost)
        return Rows(cost, paid, fall, rise, fall, rise, plain.abs().amax(1), ones, 0 * ones)
    known = estimates.evidence
    weights = known.by_outcome(decisions * known.weights)
    return Rows(
        cost,
        paid,
        *_reach(weights, known.residuals),
        *_reach(weights - known.logged, known.residuals),
        known.spread * (torch.ones_like(cost) if known.is_total else decisions.abs().sum(1)),
        known.support(decisions),
        known.coverage.leans(decisions).double(),
    )


def _reach(weights: Tensor, residuals: Tensor) -> tuple[Tensor, Tensor]:
    lowest, highest = (weights.unsqueeze(2) * residuals).flatten(1).aminmax(dim=1)
    return lowest, highest


def intervals(terms: Tensor, level: float = 0.95) -> dict[str, Tensor]:
    """Return the means and their intervals, as `metrics.OffPolicyCost.compute` describes them.

    An interval holds every mean that a plausible reweighting of the rows can give, where weight may
    also go to an extreme outcome that these rows did not have. That is empirical likelihood, after
    Karampatziakis, Langford and Mineiro (2020), who are given the range of the outcomes. These
    rules are ours:

    - The extreme outcome is the regression's largest error on any decision, in these rows or in the
      log that it was fitted on, times a weight that is typical of the rows that carry the estimate.
    - Each end counts one extra row with that outcome, which keeps the interval honest when only one
      or two such rows are expected.
    - Each end moves by the share of decisions that the log does not cover, times the distance
      between the log's lowest and highest outcomes.
    - The interval is infinite if that share is clearly over a tenth, or if every outcome in the log
      is the same.

    Args:
        terms: The results of `interval_terms` for any number of batches, concatenated.
        level: The confidence level.

    Examples:
        >>> import torch
        >>> from cilo_torch import logs
        >>> terms = logs.interval_terms(torch.ones(2), torch.zeros(2), torch.eye(2), torch.eye(2))
        >>> logs.intervals(terms)["change"].item()
        1.0
    """
    rows = Rows(*terms.cpu().double().reshape(-1, len(Rows._fields)).T)
    scores, doubt = {"paid": rows.paid.mean()}, _doubt(rows)
    for name, prefix, values, fall, rise in (
        ("cost", "", rows.cost, rows.fall, rows.rise),
        ("change", "change_", rows.cost - rows.paid, rows.change_fall, rows.change_rise),
    ):
        low = high = mean = values.mean()
        if math.isfinite(doubt):
            low, high = interval(values, mean + _typical(fall), mean + _typical(rise), level)
        scores |= {name: mean, f"{prefix}low": low - doubt, f"{prefix}high": high + doubt}
    return scores


def _typical(moves: Tensor) -> Tensor:
    """The mean over the rows that carry the variance. The largest would only add width."""
    return (moves.pow(3).sum() / moves.square().sum()).nan_to_num()


def _doubt(rows: Rows) -> float:
    """What each end gains for the decisions that the log does not cover."""
    # Outcomes that never varied, such as no click at all, do not say how large another would be.
    if len(rows.cost) < 2 or not rows.spread.any():
        return math.inf
    support, unseen = rows.support, rows.unseen.mean().item()
    most_covered = interval(support, support.min(), support.max(), _CLEARLY)[1].item()
    if max(unseen, 1 - most_covered) > _MOST_UNCOVERED:
        return math.inf
    untried = 1 - support.mean().item() if most_covered < 1 else 0.0
    return max(unseen, untried) * rows.spread.mean().item()
