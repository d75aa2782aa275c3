"""How good the decisions are. Ties in the predicted costs go to the worst decision."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from scipy.special import stdtrit
from torch import Tensor, nn
from torchmetrics import Metric

from cilo_torch._checks import checked_together, require_oracle
from cilo_torch.oracles import GivenValues, Oracle

__all__ = ["DecisionCost", "OffPolicyCost", "Regret", "Scores"]

_TIE_TOLERANCE = 1e-6


class _Sums(Metric):
    """Sums over rows, so that batches and processes combine exactly."""

    is_differentiable = False
    full_state_update = False
    totals: Tensor

    def __init__(self, oracle: Oracle, count: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.oracle = require_oracle(oracle, Oracle).exact
        self._stopped_before = self.oracle.stopped_early
        self.add_state("totals", torch.zeros(count, dtype=torch.float64), dist_reduce_fx="sum")

    @property
    def is_approximate(self) -> bool:
        """Whether a solve of the oracle has stopped early since this metric was made."""
        return self.oracle.stopped_early > self._stopped_before

    def _apply(self, fn: Callable[..., Any], exclude_state: Sequence[str] = "") -> nn.Module:
        """Follow a move to another device, but no cast: sums in half precision stop growing."""

        def move(tensor: Tensor) -> Tensor:
            moved = fn(tensor)
            return moved if moved.dtype == tensor.dtype else tensor.to(moved.device)

        # `set_dtype` raises this flag, and is the one way to ask for another precision.
        return super()._apply(fn if self._dtype_convert else move, exclude_state)


class _DecisionMetric(_Sums):
    latest_regrets: Tensor

    def __init__(self, oracle: Oracle, tol: float, **kwargs: Any) -> None:
        super().__init__(oracle, 4, **kwargs)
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
        """Add rows of costs, (..., dim). Passing `oracle(true)` saves one solve.

        For a log, pass the direct estimates as `true` and the doubly robust ones as `estimates`.
        The former then choose the decisions to compare with, and the latter say what each costs.
        Such a regret is an estimate, and can be negative.
        """
        problem = self.oracle.bind(given, predicted)
        with checked_together():
            predicted, true = problem.lift_pair(predicted, true)
            problem = problem.with_best(true, true_decisions)
        if estimates is None:
            paid, lowest = problem.objectives(predicted, true, self.tol)
            regret = (paid - lowest).clamp(min=0)
        else:
            judge, best = problem.lift(estimates, "estimates").double(), problem.best(true)
            paid = (judge * problem.worst_tied(predicted, true, self.tol)).sum(-1)
            regret, lowest = paid - (judge * best).sum(-1), (true.double() * best).sum(-1)
        self.latest_regrets = regret
        rows = torch.stack([regret, lowest.abs(), problem.sign * paid, torch.ones_like(paid)], -1)
        self.totals += rows.reshape(-1, 4).sum(0).to(self.totals.device)

    def _summary(self) -> dict[str, Tensor]:
        regret, size, cost, rows = self.totals
        return {
            # No regret is no regret even where every best objective is zero.
            "regret": torch.where((regret == 0) & (rows > 0), 0.0, regret / size),
            "mean_regret": regret / rows,
            "cost": cost / rows,
        }


class Regret(_DecisionMetric):
    """The true cost of the predicted decisions, beyond that of the best ones.

    >>> from cilo_torch.oracles import Simplex
    >>> Regret(Simplex(2))(torch.zeros(1, 2), torch.tensor([[4.0, 5.0]])).item()
    0.25

    Args:
        oracle: The problem to decide.
        normalize: True gives Σ regret / Σ |best objective|, and False the mean regret of a row.
        tol: The relative tolerance of a tie, as in `Oracle.worst_tied`.
    """

    higher_is_better = False

    def __init__(
        self, oracle: Oracle, normalize: bool = True, *, tol: float = _TIE_TOLERANCE, **kwargs: Any
    ) -> None:
        super().__init__(oracle, tol, **kwargs)
        self.normalize = normalize

    def compute(self) -> Tensor:
        return self._summary()["regret" if self.normalize else "mean_regret"]


class DecisionCost(_DecisionMetric):
    """The mean true objective of the predicted decisions: a reward, if the oracle maximises.

    Args:
        oracle: The problem to decide.
        tol: The relative tolerance of a tie, as in `Oracle.worst_tied`.
    """

    def __init__(self, oracle: Oracle, *, tol: float = _TIE_TOLERANCE, **kwargs: Any) -> None:
        super().__init__(oracle, tol, **kwargs)

    def compute(self) -> Tensor:
        return self._summary()["cost"]


class Scores(_DecisionMetric):
    """All the figures from one solve: a dict of `regret` (normalised), `mean_regret` and `cost`.

    Args:
        oracle: The problem to decide.
        tol: The relative tolerance of a tie, as in `Oracle.worst_tied`.

    Attributes:
        latest_regrets: The regret of each row in the latest update.
    """

    def __init__(self, oracle: Oracle, *, tol: float = _TIE_TOLERANCE, **kwargs: Any) -> None:
        super().__init__(oracle, tol, **kwargs)

    def compute(self) -> dict[str, Tensor]:
        return self._summary()


class OffPolicyCost(_Sums):
    """What a model's decisions would have paid in a log's rows, against what was paid.

    It gives a dict of means for one row. `cost` is the model's estimated objective, with a
    confidence interval from `low` to `high`. `paid` is what the log paid. `change` is the first
    less the second, with the interval `change_low` to `change_high`. Rows must be independent.

    >>> from cilo_torch.oracles import Simplex
    >>> estimates, paid = torch.tensor([[2.0, 9.0], [4.0, 7.0]]), torch.tensor([5.0, 7.0])
    >>> scores = OffPolicyCost(Simplex(2))(torch.tensor([[0.0, 1.0]] * 2), estimates, paid)
    >>> scores["cost"].item(), scores["change"].item()
    (3.0, -3.0)

    Args:
        oracle: The problem to decide.
        level: The chance that an interval holds the true mean.
    """

    def __init__(self, oracle: Oracle, level: float = 0.95, **kwargs: Any) -> None:
        super().__init__(oracle, 6, **kwargs)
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
        """Add rows of predicted costs and of `logs.Estimates.doubly_robust`, both (..., dim).

        Without `paid`, of shape (...), the figures that compare with it are NaN.
        """
        problem = self.oracle.bind(given, predicted)
        predicted, estimates = problem.lift_pair(predicted, estimates.to(predicted.device))
        cost = problem.sign * (estimates.double() * problem.minimize(predicted)).sum(-1)
        if paid is not None and paid.shape != cost.shape:
            raise ValueError(f"paid must have shape {tuple(cost.shape)}, got {tuple(paid.shape)}")
        paid = torch.full_like(cost, torch.nan) if paid is None else paid.to(cost)
        change = cost - paid
        rows = torch.stack([torch.ones_like(cost), paid, cost, cost**2, change, change**2], -1)
        self.totals += rows.reshape(-1, 6).sum(0).to(self.totals.device)

    def compute(self) -> dict[str, Tensor]:
        rows, (paid, *means) = self.totals[0], self.totals[1:] / self.totals[0]
        factor = float(stdtrit(rows.item() - 1, (1 + self.level) / 2))
        scores = {"paid": paid}
        for name, prefix, (mean, square) in (
            ("cost", "", means[:2]),
            ("change", "change_", means[2:]),
        ):
            margin = factor * ((square - mean**2).clamp(min=0) / (rows - 1)).sqrt()
            scores |= {name: mean, f"{prefix}low": mean - margin, f"{prefix}high": mean + margin}
        return scores
