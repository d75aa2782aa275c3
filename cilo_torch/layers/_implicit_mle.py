"""Implicit maximum likelihood estimation."""

from torch import Tensor

from cilo_torch._noise import Noise
from cilo_torch.layers._blackbox import Blackbox
from cilo_torch.oracles import Oracle


class ImplicitMLE(Blackbox):
    """The mean decision under Gumbel noise, with a finite difference as its gradient.

    This is implicit maximum likelihood estimation (Niepert et al., 2021). `layer(costs)` maps costs
    of shape `(..., dim)` to decisions of the same shape.

        output = mean of w(c̃),  with c̃ = c − σz
        gradient = mean of (w(c̃ + λg) − w(c̃)) / λ

    Here c is the costs, w(c̃) the best decision for c̃, and g the gradient that arrives at the
    layer's output. Both means are over the same draws of centred Gumbel noise z.

    Args:
        oracle: The optimisation problem, which maps costs to the best decisions.
        sigma: σ, the size of the noise, in the units of the costs.
        samples: The number of draws of z for each row. With 1, the output is a single feasible
            decision and not an average.
        step: λ. As in `Blackbox`, the gradient is zero unless λg is large enough to change a
            decision.
        seed: The seed of the noise. None draws one from torch's global generator, so
            `torch.manual_seed` fixes it.

    Examples:
        With one sample, the layer picks one of three equally cheap options at random:

        >>> import torch
        >>> from cilo_torch import layers, oracles
        >>> layer = layers.ImplicitMLE(oracles.Simplex(3), samples=1)
        >>> sorted(layer(torch.ones(3)).tolist())
        [0.0, 0.0, 1.0]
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
