"""What an interval must know about a log, beyond the estimated costs."""

from dataclasses import dataclass, replace
from typing import Any, Self

import torch
from torch import Tensor, nn

from cilo_torch.logs._coverage import Coverage


@dataclass(frozen=True)
class Evidence:
    """How far the rows of a log bear on other decisions. An *outcome* is a total or a single cost.

    Attributes:
        amounts: As in `Seen`.
        weights: Each row's Σ⁺z.
        logged: How much each outcome counts in what its row paid.
        residuals: The lowest and highest outcome less its prediction, here or in the fitted log.
        spread: The highest outcome less the lowest, in the same two logs.
    """

    amounts: Tensor
    weights: Tensor
    logged: Tensor
    is_total: bool
    residuals: Tensor
    spread: float
    coverage: Coverage

    def __getitem__(self, rows: Any) -> Self:
        parts = {name: getattr(self, name)[rows] for name in ("amounts", "weights", "logged")}
        return replace(self, **parts)

    def by_outcome(self, values: Tensor) -> Tensor:
        return values.sum(1, keepdim=True) if self.is_total else values

    def support(self, decisions: Tensor) -> Tensor:
        shared = self.by_outcome(decisions * self.amounts)
        weighted = self.by_outcome(decisions * self.weights)
        return ((weighted * shared).sum(1) / decisions.square().sum(1)).nan_to_num(1.0)


class Traced(Tensor):
    """Estimated costs that keep their `Evidence`, also when rows are picked with brackets.

    A metric is handed only the costs, which do not show the weights behind them. Every other
    operation gives a plain tensor, as it does for a `Parameter`.
    """

    __torch_function__ = nn.Parameter.__torch_function__
    evidence: Evidence

    def __getitem__(self, index: Any) -> Tensor:
        part = super().__getitem__(index)
        is_rows = part.ndim == 2 and not isinstance(index, tuple)
        return traced(part, self.evidence[index]) if is_rows else part

    def __deepcopy__(self, memo: dict[int, Any]) -> Tensor:
        return traced(torch.clone(self), self.evidence)


def traced(costs: Tensor, evidence: Evidence) -> Traced:
    costs = costs.as_subclass(Traced)
    costs.evidence = evidence
    return costs
