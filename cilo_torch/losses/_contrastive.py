"""The contrastive losses."""

from torch import Tensor

from cilo_torch.losses._pooled import Objectives, PoolLoss


class NCELoss(PoolLoss):
    """Noise-contrastive estimation (Mulamba et al., 2021).

    ℓ is the mean of ĉ·(w(c) − w) over the decisions w in the pool. It has no lower bound, so choose
    the model on validation regret.

    >>> import torch
    >>> from cilo_torch.oracles import Pool, Simplex
    >>> NCELoss(Pool(Simplex(2), share=1))(torch.tensor([[4.0, 1.0]]), torch.tensor([[1.0, 2.0]]))
    tensor(1.5000)
    """

    def _compare(self, objectives: Objectives) -> Tensor:
        return objectives.mean(objectives.of_best - objectives.predicted)


class ContrastiveMAPLoss(PoolLoss):
    """The contrast with the pool's best decision for the predicted costs (Mulamba et al., 2021).

    ℓ is the largest ĉ·(w(c) − w) over the decisions w in the pool.

    >>> import torch
    >>> from cilo_torch.oracles import Pool, Simplex
    >>> loss = ContrastiveMAPLoss(Pool(Simplex(2), share=1))
    >>> loss(torch.tensor([[4.0, 1.0]]), torch.tensor([[1.0, 2.0]]))
    tensor(3.)
    """

    def _compare(self, objectives: Objectives) -> Tensor:
        lowest = objectives.only_allowed(objectives.predicted).min(-1).values
        return objectives.of_best.squeeze(-1) - lowest
