"""The perturbed optimiser."""

from typing import get_args

import torch
from torch import Tensor

from cilo_torch._autograd import WithGradient
from cilo_torch._checks import one_of
from cilo_torch._noise import Noise, NormalNoise
from cilo_torch.oracles import Layer, Oracle, Problem


class Perturbed(Layer):
    """The mean decision under normal noise, which is smooth in the costs (Berthet et al., 2020).

    `layer(costs)` maps costs of shape `(..., dim)` to decisions of the same shape. It estimates
    both of these without bias:

        output = E[w(c + σz)]
        Jacobian = E[w(c + σz) zᵀ] / σ

    Here c is the costs, w(c) the best decision for them, and E the mean over standard normal noise
    z. Noise is drawn in `eval()` mode too, so call the oracle itself for a decision to carry out.

    Args:
        oracle: The optimisation problem, which maps costs to the best decisions.
        sigma: σ, the size of the noise. It has the units of the costs for additive noise, and no
            units for multiplicative noise.
        samples: The number of draws of z for each row. Each draw takes one solve.
        noise: "additive" is as above. "multiplicative" solves for c·exp(σz − σ²/2), which keeps
            each cost's sign (Dalle et al., 2022). A cost of zero then gets no gradient.
        seed: The seed of the noise. None draws one from torch's global generator, so
            `torch.manual_seed` fixes it.

    Examples:
        Two equally cheap options are each chosen half of the time:

        >>> import torch
        >>> from cilo_torch import layers, oracles
        >>> layer = layers.Perturbed(oracles.Simplex(3), samples=10_000)
        >>> layer(torch.tensor([1.0, 1.0, 20.0])).round(decimals=1)
        tensor([0.5000, 0.5000, 0.0000])
    """

    def __init__(
        self,
        oracle: Oracle,
        sigma: float = 1.0,
        samples: int = 10,
        noise: NormalNoise = "additive",
        *,
        seed: int | None = None,
    ) -> None:
        super().__init__(oracle)
        one_of("noise", noise, get_args(NormalNoise))
        self._noise = Noise(noise, oracle.dim, sigma, samples, seed)

    def decide(self, problem: Problem, costs: Tensor) -> Tensor:
        """Average the decisions over fresh noise, with a gradient. See `Layer.decide`."""
        noise = self._noise.draw(costs)
        decisions = problem.minimize(self._noise.perturb(costs.detach(), noise))
        return WithGradient.apply(decisions.mean(0), self._backward, costs, noise, decisions)

    def _backward(
        self, gradient: Tensor, costs: Tensor, noise: Tensor, decisions: Tensor
    ) -> Tensor:
        outcomes = (decisions * gradient).sum(-1, keepdim=True)
        if (samples := len(outcomes)) > 1:
            # Each outcome less the mean of the others has the same expectation, and less variance.
            outcomes = (outcomes - outcomes.mean(0)) * (samples / (samples - 1))
        estimate = (outcomes * noise).mean(0) / self._noise.sigma
        if self._noise.kind == "multiplicative":
            return torch.where(costs == 0, 0.0, estimate / costs)
        return estimate
