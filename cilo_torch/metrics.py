"""Metrics for the quality of the decisions that predicted costs lead to.

Each is a `torchmetrics.Metric`: call `update` on every batch and then `compute`, or call the metric
itself to score one batch. Where several decisions tie under the predicted costs, `Regret`,
`DecisionCost` and `Scores` count the one with the worst true cost, so a model gains nothing from a
lucky tie.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torchmetrics import Metric
from torchmetrics.utilities import dim_zero_cat

from cilo_torch._checks import checked_together, require_oracle
from cilo_torch.logs import interval_terms, intervals
from cilo_torch.oracles import GivenValues, Oracle, Plan

__all__ = ["DecisionCost", "OffPolicyCost", "Regret", "Scores"]

_TIE_TOLERANCE = 1e-6


class _OracleMetric(Metric):
    """A metric that solves exactly, and whose state stays in double precision."""

    is_differentiable = False
    full_state_update = False

    def __init__(self, oracle: Oracle, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.oracle = require_oracle(oracle, Oracle).exact
        self._stopped_before = self.oracle.stopped_early

    @property
    def is_approximate(self) -> bool:
        """Whether the figures may be inexact, because a solve stopped at a time limit or gap.

        Every solve by the oracle since this metric was created counts.
        """
        return self.oracle.stopped_early > self._stopped_before

    def _apply(self, fn: Callable[..., Any], exclude_state: Sequence[str] = "") -> nn.Module:
        """Follow a move to another device, but no cast: sums in half precision stop growing."""

        def move(tensor: Tensor) -> Tensor:
            moved = fn(tensor)
            return moved if moved.dtype == tensor.dtype else tensor.to(moved.device)

        # `set_dtype` raises this flag, and is the one way to ask for another precision.
        return super()._apply(fn if self._dtype_convert else move, exclude_state)


class _DecisionMetric(_OracleMetric):
    totals: Tensor
    latest_terms: Tensor
    _is_checked = False

    def __init__(self, oracle: Oracle, tol: float, **kwargs: Any) -> None:
        super().__init__(oracle, **kwargs)
        self.add_state("totals", torch.zeros(4, dtype=torch.float64), dist_reduce_fx="sum")
        self.tol = tol

    def update(
        self,
        predicted: Tensor,
        true: Tensor,
        true_decisions: Tensor | None = None,
        estimates: Tensor | None = None,
        *,
        given: GivenValues = None,
    ) -> None:
        """Add a batch of rows.

        A log of past decisions has no true costs. To score on one, pass `logs.Estimates.direct` as
        `true` and `logs.Estimates.doubly_robust` as `estimates`. The regret is then an estimate,
        and can be negative.

        Args:
            predicted: The predicted costs, `(..., dim)`.
            true: The true costs, of the same shape.
            true_decisions: `oracle(true)`, if you already have it, which can save a solve. With
                None it is solved for when needed.
            estimates: Costs of the same shape by which to price the decisions, while `true` still
                chooses the best decisions to compare with. None prices them by `true`.
            given: Problem data that changes from row to row, such as a capacity, as a dict from a
                name to a tensor. None uses the values that the oracle was built with.
        """
        problem = self.oracle.bind(given, true if isinstance(self.oracle, Plan) else predicted)
        with checked_together():
            predicted, true = problem.lift_pair(predicted, true)
            problem = problem.with_best(true, true_decisions)
        if estimates is None:
            if problem.knows_best and not self._is_checked:
                problem.require_bounded(true, "true costs", lenient=False)
            paid, lowest = problem.objectives(predicted, true, self.tol)
            regret = (paid - lowest).clamp(min=0)
        else:
            judge = problem.lift(estimates, "estimates").double()
            best = problem.best(true) if problem.knows_best else problem.minimize(true)
            paid = (judge * problem.worst_tied(predicted, true, self.tol)).sum(-1)
            regret, lowest = paid - (judge * best).sum(-1), (true.double() * best).sum(-1)
        rows = torch.stack([regret, lowest.abs(), problem.sign * paid, torch.ones_like(paid)], -1)
        self.latest_terms = rows
        self.totals += rows.reshape(-1, 4).sum(0).to(self.totals.device)

    @property
    def latest_regrets(self) -> Tensor:
        """The regret of each row in the latest `update`."""
        return self.latest_terms[..., 0]

    @staticmethod
    def summary(totals: Tensor) -> dict[str, Tensor]:
        """Return `regret`, `mean_regret` and `cost` for any group of rows.

        Args:
            totals: The sum over those rows of `latest_terms`, which has four numbers for each.
        """
        regret, size, cost, rows = totals
        return {
            # No regret is no regret even where every best objective is zero.
            "regret": torch.where((regret == 0) & (rows > 0), 0.0, regret / size),
            "mean_regret": regret / rows,
            "cost": cost / rows,
        }


class Regret(_DecisionMetric):
    """Regret: how much more the predicted decisions truly cost than the best decisions do.

        regret of a row = c·w(ĉ) − c·w(c)

    Here ĉ is a row's predicted costs, c its true costs, and w(c) the best decision for c. If the
    oracle maximises, it is the reward that was missed. Either way, lower is better and 0 is
    perfect. If several decisions tie under ĉ, the one with the worst true cost counts.

    Args:
        oracle: The optimisation problem, which maps costs to the best decisions.
        normalize: True gives the total regret divided by the total of the rows' absolute best
            objectives, so 0.05 means 5% worse than the best. False gives the mean regret of a row,
            in units of cost.
        tol: How close, in relative terms, two decisions' predicted objectives must be to count as a
            tie. See `Oracle.worst_tied`.
        **kwargs: Passed on to `torchmetrics.Metric`.

    Examples:
        The prediction picks the option that costs 5, where the best costs 4:

        >>> import torch
        >>> from cilo_torch import metrics, oracles
        >>> regret = metrics.Regret(oracles.Simplex(2))
        >>> regret.update(torch.tensor([[2.0, 1.0]]), torch.tensor([[4.0, 5.0]]))
        >>> regret.compute().item()
        0.25
    """

    higher_is_better = False

    def __init__(
        self, oracle: Oracle, normalize: bool = True, *, tol: float = _TIE_TOLERANCE, **kwargs: Any
    ) -> None:
        super().__init__(oracle, tol, **kwargs)
        self.normalize = normalize

    def compute(self) -> Tensor:
        """Return the regret over all rows added so far, as a scalar."""
        return self.summary(self.totals)["regret" if self.normalize else "mean_regret"]


class DecisionCost(_DecisionMetric):
    """The mean true cost of the predicted decisions, or their reward if the oracle maximises.

        cost of a row = c·w(ĉ)

    Here c is a row's true costs, and w(ĉ) the best decision for its predicted costs ĉ. If several
    decisions tie under ĉ, the one with the worst true cost counts.

    Args:
        oracle: The optimisation problem, which maps costs to the best decisions.
        tol: How close, in relative terms, two decisions' predicted objectives must be to count as a
            tie. See `Oracle.worst_tied`.
        **kwargs: Passed on to `torchmetrics.Metric`.

    Examples:
        >>> import torch
        >>> from cilo_torch import metrics, oracles
        >>> cost = metrics.DecisionCost(oracles.Simplex(2))
        >>> cost(torch.tensor([[2.0, 1.0]]), torch.tensor([[4.0, 5.0]])).item()
        5.0
    """

    def __init__(self, oracle: Oracle, *, tol: float = _TIE_TOLERANCE, **kwargs: Any) -> None:
        super().__init__(oracle, tol, **kwargs)

    def compute(self) -> Tensor:
        """Return the mean true objective over all rows added so far, as a scalar."""
        return self.summary(self.totals)["cost"]


class Scores(_DecisionMetric):
    """Both forms of `Regret`, and `DecisionCost`, without solving again for each.

    Args:
        oracle: The optimisation problem, which maps costs to the best decisions.
        tol: How close, in relative terms, two decisions' predicted objectives must be to count as a
            tie. See `Oracle.worst_tied`.
        is_checked: Whether true costs that come with their decisions were checked already, as
            those of `training.DecisionData` were.
        **kwargs: Passed on to `torchmetrics.Metric`.

    Attributes:
        latest_regrets: The regret of each row in the latest update, in units of cost. Its shape is
            `(...)` for costs of shape `(..., dim)`.

    Examples:
        The prediction picks the option that costs 5, where the best costs 4:

        >>> import torch
        >>> from cilo_torch import metrics, oracles
        >>> scores = metrics.Scores(oracles.Simplex(2))
        >>> scores.update(torch.tensor([[2.0, 1.0]]), torch.tensor([[4.0, 5.0]]))
        >>> {name: value.item() for name, value in scores.compute().items()}
        {'regret': 0.25, 'mean_regret': 1.0, 'cost': 5.0}
    """

    def __init__(
        self,
        oracle: Oracle,
        *,
        tol: float = _TIE_TOLERANCE,
        is_checked: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(oracle, tol, **kwargs)
        self._is_checked = is_checked

    def compute(self) -> dict[str, Tensor]:
        """Return the scores over all rows added so far.

        Returns:
            A dict of scalars. `regret` is the normalised regret, `mean_regret` is the mean regret
                of a row in units of cost, and `cost` is the mean true objective.
        """
        return self.summary(self.totals)


class OffPolicyCost(_OracleMetric):
    """An estimate of what a model's decisions would have cost, from a log of other decisions.

    A log shows only what its own decisions cost. This metric prices the model's decisions by the
    estimated costs from `logs.Estimator`, and compares the result with what was really paid.

    Its confidence intervals come from empirical likelihood (after Karampatziakis, Langford and
    Mineiro, 2020), and need not be symmetric. They allow for an outcome as extreme as any in the
    log, and widen for decisions that the log does not cover. If it clearly fails to cover more than
    a tenth of them, they are infinite. They assume that the rows are independent. The metric keeps
    nine numbers for each row.

    Args:
        oracle: The optimisation problem, which maps costs to the best decisions.
        level: The confidence level of the intervals, between 0 and 1.
        **kwargs: Passed on to `torchmetrics.Metric`.

    Examples:
        The model picks the first option, estimated at 2 and 4, where the log paid 5 and 7:

        >>> import torch
        >>> from cilo_torch import metrics, oracles
        >>> predicted = torch.tensor([[0.0, 1.0], [0.0, 1.0]])
        >>> estimates, paid = torch.tensor([[2.0, 9.0], [4.0, 7.0]]), torch.tensor([5.0, 7.0])
        >>> scores = metrics.OffPolicyCost(oracles.Simplex(2))(predicted, estimates, paid)
        >>> scores["cost"].item(), scores["change"].item()
        (3.0, -3.0)
    """

    rows: list[Tensor]

    def __init__(self, oracle: Oracle, level: float = 0.95, **kwargs: Any) -> None:
        super().__init__(oracle, **kwargs)
        self.add_state("rows", [], dist_reduce_fx="cat")
        if not 0 < level < 1:
            raise ValueError(f"level must lie between 0 and 1, got {level}")
        self.level = level

    def update(
        self,
        predicted: Tensor,
        estimates: Tensor,
        paid: Tensor | None = None,
        *,
        given: GivenValues = None,
    ) -> None:
        """Add a batch of the log's rows.

        Args:
            predicted: The model's predicted costs, `(..., dim)`.
            estimates: The estimated true costs, of the same shape. Use
                `logs.Estimates.doubly_robust` or `doubly_robust[rows]`, with no cast or move.
                Another tensor lacks the log's weights, so the intervals then take their
                range from its entries, and cannot tell which decisions the log covers.
            paid: The objective of each logged decision, of shape `(...)`. With None, the figures
                that depend on it are NaN.
            given: Problem data that changes from row to row, such as a capacity, as a dict from a
                name to a tensor. None uses the values that the oracle was built with.
        """
        problem = self.oracle.bind(given, predicted)
        predicted, lifted = problem.lift_pair(predicted, estimates.to(predicted.device))
        decisions = problem.minimize(predicted)
        cost = problem.sign * (lifted.double() * decisions).sum(-1)
        if paid is not None and paid.shape != cost.shape:
            raise ValueError(f"paid must have shape {tuple(cost.shape)}, got {tuple(paid.shape)}")
        paid = torch.full_like(cost, torch.nan) if paid is None else paid.to(cost)
        if cost.numel():
            self.rows.append(interval_terms(cost, paid, decisions, estimates).to(self.device))

    def compute(self) -> dict[str, Tensor]:
        """Return the estimates over all rows added so far.

        Returns:
            A dict of scalars, each a mean for one row. `cost` is the model's estimated objective,
                with a confidence interval from `low` to `high`. `paid` is what the log paid.
                `change` is `cost` minus `paid`, with an interval from `change_low` to
                `change_high`. The ends are infinite if the log sets no bound.
        """
        rows = dim_zero_cat(self.rows) if len(self.rows) else torch.empty(0)
        return {name: value.to(self.device) for name, value in intervals(rows, self.level).items()}
