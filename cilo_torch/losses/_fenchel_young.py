"""The perturbed Fenchel-Young loss."""

from typing import get_args

from torch import Tensor

from cilo_torch._checks import one_of
from cilo_torch._noise import Noise, NormalNoise
from cilo_torch.losses._base import Reduction, RowLoss, non_negative
from cilo_torch.oracles import Oracle, Problem


class FenchelYoungLoss(RowLoss):
    """A smooth, convex loss that teaches a model to imitate the best decisions.

    This is the perturbed Fenchel-Young loss (Berthet et al., 2020):

        ℓ = E[c̃·(w(c) − w(c̃))],  with c̃ = ĉ + σz

    Here ĉ is a row's predicted costs, c its true costs, and w(c) the best decision for c. The mean
    E is over standard normal noise z. The gradient in ĉ is w(c) − E[w(c̃)]. Call it as
    `loss(predicted, true)`, with both of shape `(..., dim)`.

    Args:
        oracle: The optimisation problem, which maps costs to the best decisions.
        sigma: σ, the size of the noise. It has the units of the costs for additive noise, and no
            units for multiplicative noise.
        samples: The number of draws of z for each row. Each draw takes one solve.
        noise: "additive" is as above. "multiplicative" takes c̃ = ĉ·exp(σz − σ²/2), which keeps
            each cost's sign. Predictions of zero minimise that loss, so the predictor must stop its
            outputs from shrinking.
        seed: The seed of the noise. None draws one from torch's global generator, so
            `torch.manual_seed` fixes it.
        reduction: Whether to return the "mean" of the rows' losses, their "sum", or with "none" the
            loss of each row.

    Examples:
        With little noise, the loss is near the gap of 3 by which the prediction prefers the
        wrong option:

        >>> import torch
        >>> from cilo_torch import losses, oracles
        >>> loss = losses.FenchelYoungLoss(oracles.Simplex(2), sigma=0.01)
        >>> round(loss(torch.tensor([[4.0, 1.0]]), torch.tensor([[1.0, 2.0]])).item(), 1)
        3.0
    """

    def __init__(
        self,
        oracle: Oracle,
        sigma: float = 1.0,
        samples: int = 10,
        noise: NormalNoise = "additive",
        *,
        seed: int | None = None,
        reduction: Reduction = "mean",
    ) -> None:
        super().__init__(oracle, reduction)
        one_of("noise", noise, get_args(NormalNoise))
        self._noise = Noise(noise, oracle.dim, sigma, samples, seed)

    def row_losses(self, problem: Problem, predicted: Tensor, true: Tensor) -> Tensor:
        """Estimate the loss of each row from fresh noise. See `RowLoss.row_losses`."""
        perturbed = self._noise.perturb(predicted, self._noise.draw(predicted))
        losses = (perturbed * (problem.best(true) - problem.minimize(perturbed))).sum(-1).mean(0)
        self.diagnostics["oracle_calls"] = self._noise.samples + 1 - problem.knows_best
        return non_negative(losses)
