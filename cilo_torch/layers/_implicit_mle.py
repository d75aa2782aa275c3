"""Implicit maximum likelihood estimation."""

from torch import Tensor

from cilo_torch._noise import Noise
from cilo_torch.layers._blackbox import Blackbox
from cilo_torch.oracles import Oracle


class ImplicitMLE(Blackbox):
    """The mean decision under Gumbel noise, with a finite difference (Niepert et al., 2021).

    With c̃ = c − σz, the layer gives the mean of w(c̃). An incoming gradient g becomes the mean of
    (w(c̃ + λg) − w(c̃)) / λ, over the same z. One sample gives a decision of the oracle's own.

    Args:
        oracle: The problem to decide.
        sigma: σ, in the units of the costs.
        samples: How many draws of z a row gets.
        step: λ, as for `Blackbox`.
        seed: Fixes the noise. By default `torch.manual_seed` does.
    """

    def __init__(
        self,
        oracle: Oracle,
        sigma: float = 1.0,
        samples: int = 10,
        step: float = 10.0,
        *,
        seed: int | None = None,
    ) -> None:
        super().__init__(oracle, step)
        self._noise = Noise("gumbel", oracle.dim, sigma, samples, seed)

    def _samples(self, costs: Tensor) -> Tensor:
        return self._noise.perturb(costs, self._noise.draw(costs))
