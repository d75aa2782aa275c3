"""The contrastive losses."""

from torch import Tensor

from cilo_torch.losses._pooled import Objectives, PoolLoss


class NCELoss(PoolLoss):
    """Noise-contrastive estimation, a loss for slow solvers (Mulamba et al., 2021).

    It makes the truly best decision look cheaper than the others in a *pool*, the set of decisions
    found so far:

        ℓ = mean of ĉ·(w(c) − w) over the decisions w in the pool

    Here ĉ is a row's predicted costs, c its true costs, and w(c) the best decision for c. The loss
    has no lower bound, so choose the model by its regret on validation data. Call it as
    `loss(predicted, true)`, with both of shape `(..., dim)`.

    Args:
        oracle: An `oracles.Pool`, which remembers the decisions found so far. Any other oracle is
            wrapped in a pool that solves a tenth of the rows.
        reduction: Whether to return the "mean" of the rows' losses, their "sum", or with "none" the
            loss of each row.

    Examples:
        The pool holds both options, so the loss is the mean of 4 − 4 and 4 − 1:

        >>> import torch
        >>> from cilo_torch import losses, oracles
        >>> loss = losses.NCELoss(oracles.Pool(oracles.Simplex(2), share=1))
        >>> loss(torch.tensor([[4.0, 1.0]]), torch.tensor([[1.0, 2.0]]))
        tensor(1.5000)
    """

    def _compare(self, objectives: Objectives) -> Tensor:
        return objectives.mean(objectives.of_best - objectives.predicted)


class ContrastiveMAPLoss(PoolLoss):
    """A contrastive loss against the strongest rival, for slow solvers (Mulamba et al., 2021).

    It compares the truly best decision with the one that looks cheapest in a *pool*, the set of
    decisions found so far:

        ℓ = max of ĉ·(w(c) − w) over the decisions w in the pool

    Here ĉ is a row's predicted costs, c its true costs, and w(c) the best decision for c. Call it
    as `loss(predicted, true)`, with both of shape `(..., dim)`.

    Args:
        oracle: An `oracles.Pool`, which remembers the decisions found so far. Any other oracle is
            wrapped in a pool that solves a tenth of the rows.
        reduction: Whether to return the "mean" of the rows' losses, their "sum", or with "none" the
            loss of each row.

    Examples:
        The best option is predicted to cost 4, and its rival 1:

        >>> import torch
        >>> from cilo_torch import losses, oracles
        >>> loss = losses.ContrastiveMAPLoss(oracles.Pool(oracles.Simplex(2), share=1))
        >>> loss(torch.tensor([[4.0, 1.0]]), torch.tensor([[1.0, 2.0]]))
        tensor(3.)
    """

    def _compare(self, objectives: Objectives) -> Tensor:
        lowest = objectives.only_allowed(objectives.predicted).min(-1).values
        return objectives.of_best.squeeze(-1) - lowest
