"""The perturbed Fenchel-Young loss."""

from typing import get_args

from torch import Tensor

from cilo_torch._checks import one_of
from cilo_torch._noise import Noise, NormalNoise
from cilo_torch.losses._base import Reduction, RowLoss, non_negative
from cilo_torch.oracles import Oracle, Problem


class FenchelYoungLoss(RowLoss):
    """A convex loss that imitates the true decisions (Berthet et al., 2020).

    With c̃ = ĉ + σz, ℓ = E[c̃·(w(c) − w(c̃))], and its gradient is w(c) − E[w(c̃)].

    Args:
        oracle: The problem to decide.
        sigma: σ. Additive noise has the units of the costs, and multiplicative noise has none.
        samples: How many draws of the normal z a row gets.
        noise: "multiplicative" takes c̃ = ĉ·exp(σz − σ²/2). Zero predictions minimise that loss, so
            the predictor must keep their size.
        seed: Fixes the noise. By default `torch.manual_seed` does.
        reduction: Whether to return the rows' mean, their sum, or each row's loss.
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
        perturbed = self._noise.perturb(predicted, self._noise.draw(predicted))
        losses = (perturbed * (problem.best(true) - problem.minimize(perturbed))).sum(-1).mean(0)
        self.diagnostics["oracle_calls"] = self._noise.samples + 1 - problem.knows_best
        return non_negative(losses)
