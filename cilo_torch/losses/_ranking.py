"""The losses that learn to rank a pool's decisions."""

import math

from torch import Tensor

from cilo_torch._checks import positive_number
from cilo_torch.losses._base import Reduction
from cilo_torch.losses._pooled import Objectives, PoolLoss
from cilo_torch.oracles import Oracle


class PointwiseRankingLoss(PoolLoss):
    """The squared error of each decision's objective, for slow solvers (Mandi et al., 2022).

        ℓ = mean of (ĉ·w − c·w)² over the decisions w in the pool

    Here ĉ is a row's predicted costs, c its true costs, and the *pool* is the set of decisions
    found so far. Call it as `loss(predicted, true)`, with both of shape `(..., dim)`.

    Args:
        oracle: An `oracles.Pool`, which remembers the decisions found so far. Any other oracle is
            wrapped in a pool that solves a tenth of the rows.
        reduction: Whether to return the "mean" of the rows' losses, their "sum", or with "none" the
            loss of each row.

    Examples:
        The pool holds both options, whose errors are 3 and −1:

        >>> import torch
        >>> from cilo_torch import losses, oracles
        >>> loss = losses.PointwiseRankingLoss(oracles.Pool(oracles.Simplex(2), share=1))
        >>> loss(torch.tensor([[4.0, 1.0]]), torch.tensor([[1.0, 2.0]]))
        tensor(5.)
    """

    cost_power = 2

    def _compare(self, objectives: Objectives) -> Tensor:
        return objectives.mean((objectives.predicted - objectives.true).square())


class PairwiseRankingLoss(PoolLoss):
    """A hinge loss on pairs of decisions, for slow solvers (Mandi et al., 2022).

    It asks the truly best decision to look cheaper, by a margin, than each other one in a *pool*,
    the set of decisions found so far:

        ℓ = mean of max(0, margin + ĉ·w(c) − ĉ·w) over the other decisions w in the pool

    Here ĉ is a row's predicted costs, c its true costs, and w(c) the best decision for c. Call it
    as `loss(predicted, true)`, with both of shape `(..., dim)`.

    Args:
        oracle: An `oracles.Pool`, which remembers the decisions found so far. Any other oracle is
            wrapped in a pool that solves a tenth of the rows.
        margin: How much cheaper the best decision should look, in the units of the objective. With
            0, predictions of zero minimise the loss.
        reduction: Whether to return the "mean" of the rows' losses, their "sum", or with "none" the
            loss of each row.

    Examples:
        The best option is predicted to cost 4 and the other 1, so the loss is 0.5 + 4 − 1:

        >>> import torch
        >>> from cilo_torch import losses, oracles
        >>> pool = oracles.Pool(oracles.Simplex(2), share=1)
        >>> loss = losses.PairwiseRankingLoss(pool, margin=0.5)
        >>> loss(torch.tensor([[4.0, 1.0]]), torch.tensor([[1.0, 2.0]]))
        tensor(3.5000)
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
    """A cross-entropy between rankings of decisions, for slow solvers (Mandi et al., 2022).

    The true costs c and the predicted costs ĉ of a row each give a softmax distribution over the
    decisions w in a *pool*, the set of decisions found so far:

        ℓ = −Σ p(w | c) log p(w | ĉ),  with p(w | c) proportional to exp(−c·w / temperature)

    Call it as `loss(predicted, true)`, with both of shape `(..., dim)`.

    Args:
        oracle: An `oracles.Pool`, which remembers the decisions found so far. Any other oracle is
            wrapped in a pool that solves a tenth of the rows.
        temperature: The softmax temperature, in the units of the objective. A lower one puts more
            weight on the best decisions.
        reduction: Whether to return the "mean" of the rows' losses, their "sum", or with "none" the
            loss of each row.

    Examples:
        The pool holds both options. A prediction that cannot tell them apart has a loss of log 2:

        >>> import torch
        >>> from cilo_torch import losses, oracles
        >>> loss = losses.ListwiseRankingLoss(oracles.Pool(oracles.Simplex(2), share=1))
        >>> round(loss(torch.ones(2, 2), torch.tensor([[1.0, 2.0], [2.0, 1.0]])).item(), 2)
        0.69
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
