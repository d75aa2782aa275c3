"""How good the decisions are. Ties in the predicted costs go to the worst decision."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torchmetrics import Metric

from cilo_torch._checks import checked_together
from cilo_torch.oracles import GivenValues, Oracle

__all__ = ["DecisionCost", "Regret", "Scores"]

_TIE_TOLERANCE = 1e-6


class _DecisionMetric(Metric):
    """Sums over rows, so that batches and processes combine exactly."""

    is_differentiable = False
    full_state_update = False
    totals: Tensor
    latest_regrets: Tensor

    def __init__(self, oracle: Oracle, tol: float, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.oracle, self.tol = oracle, tol
        self.add_state("totals", torch.zeros(4, dtype=torch.float64), dist_reduce_fx="sum")

    def update(
        self,
        predicted: Tensor,
        true: Tensor,
        true_decisions: Tensor | None = None,
        *,
        given: GivenValues = None,
    ) -> None:
        """Add rows of costs, (..., dim). Passing `oracle(true)` saves one solve."""
        problem = self.oracle.bind(given, predicted)
        with checked_together():
            predicted, true = problem.lift_pair(predicted, true)
            problem = problem.with_best(true, true_decisions)
        paid, lowest = problem.objectives(predicted, true, self.tol)
        self.latest_regrets = regret = (paid - lowest).clamp(min=0)
        rows = torch.stack([regret, lowest.abs(), problem.sign * paid, torch.ones_like(paid)], -1)
        self.totals += rows.reshape(-1, 4).sum(0).to(self.totals.device)

    def _apply(self, fn: Callable[..., Any], exclude_state: Sequence[str] = "") -> nn.Module:
        """Follow a move to another device, but no cast: sums in half precision stop growing."""

        def move(tensor: Tensor) -> Tensor:
            moved = fn(tensor)
            return moved if moved.dtype == tensor.dtype else tensor.to(moved.device)

        # `set_dtype` raises this flag, and is the one way to ask for another precision.
        return super()._apply(fn if self._dtype_convert else move, exclude_state)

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
