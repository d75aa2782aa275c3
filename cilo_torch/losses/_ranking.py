"""The losses that learn to rank a pool's decisions."""

import math

from torch import Tensor

from cilo_torch._checks import positive_number
from cilo_torch.losses._base import Reduction
from cilo_torch.losses._pooled import Objectives, PoolLoss
from cilo_torch.oracles import Oracle


class PointwiseRankingLoss(PoolLoss):
    """The squared error of each decision's objective (Mandi et al., 2022).

    ℓ is the mean of (ĉ·w − c·w)² over the decisions w in the pool.

    >>> import torch
    >>> from cilo_torch.oracles import Pool, Simplex
    >>> loss = PointwiseRankingLoss(Pool(Simplex(2), share=1))
    >>> loss(torch.tensor([[4.0, 1.0]]), torch.tensor([[1.0, 2.0]]))
    tensor(5.)
    """

    cost_power = 2

    def _compare(self, objectives: Objectives) -> Tensor:
        return objectives.mean((objectives.predicted - objectives.true).square())


class PairwiseRankingLoss(PoolLoss):
    """The true decision should beat each other one by a margin (Mandi et al., 2022).

    ℓ is the mean of max(0, margin + ĉ·w(c) − ĉ·w) over the other decisions w in the pool.

    >>> import torch
    >>> from cilo_torch.oracles import Pool, Simplex
    >>> loss = PairwiseRankingLoss(Pool(Simplex(2), share=1), margin=0.5)
    >>> loss(torch.tensor([[4.0, 1.0]]), torch.tensor([[1.0, 2.0]]))
    tensor(3.5000)

    Args:
        oracle: A `Pool`. Any other oracle is wrapped in one that solves a tenth of the rows.
        margin: In the units of the objective. With 0, predictions of zero minimise the loss.
        reduction: Whether to return the rows' mean, their sum, or each row's loss.
    """

    def __init__(self, oracle: Oracle, margin: float = 0.0, reduction: Reduction = "mean") -> None:
        super().__init__(oracle, reduction)
        if not 0 <= margin < math.inf:
            raise ValueError(f"margin must be finite and at least 0, got {margin!r}")
        self.margin = margin

    def _compare(self, objectives: Objectives) -> Tensor:
        best = objectives.only_allowed(objectives.true).argmin(-1, keepdim=True)
        shortfalls = self.margin + objectives.predicted.gather(-1, best) - objectives.predicted
        return objectives.mean(shortfalls.relu().scatter(-1, best, 0.0), less=1)


class ListwiseRankingLoss(PoolLoss):
    """The cross-entropy between two softmax rankings of the pool (Mandi et al., 2022).

    With p(w | c) proportional to exp(−c·w / temperature), ℓ = −Σ p(w | c) log p(w | ĉ).

    >>> import torch
    >>> from cilo_torch.oracles import Pool, Simplex
    >>> loss = ListwiseRankingLoss(Pool(Simplex(2), share=1))
    >>> loss(torch.tensor([[4.0, 1.0]]), torch.tensor([[1.0, 2.0]]))
    tensor(2.2418)

    Args:
        oracle: A `Pool`. Any other oracle is wrapped in one that solves a tenth of the rows.
        temperature: In the units of the objective. A lower one cares more for the best decisions.
        reduction: Whether to return the rows' mean, their sum, or each row's loss.
    """

    cost_power = 0

    def __init__(
        self, oracle: Oracle, temperature: float = 1.0, reduction: Reduction = "mean"
    ) -> None:
        super().__init__(oracle, reduction)
        self.temperature = positive_number("temperature", temperature)

    def _compare(self, objectives: Objectives) -> Tensor:
        predicted, true = (
            -objectives.only_allowed(each / self.temperature) for each in objectives[:2]
        )
        return -(true.softmax(-1) * predicted.log_softmax(-1).where(objectives.allowed, 0)).sum(-1)
