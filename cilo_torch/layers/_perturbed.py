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

    The layer estimates E[w(c + σz)], and its Jacobian E[w(c + σz) zᵀ] / σ, both without bias.

    Args:
        oracle: The problem to decide.
        sigma: σ. Additive noise has the units of the costs, and multiplicative noise has none.
        samples: How many draws of z a row gets.
        noise: "multiplicative" takes c·exp(σz − σ²/2), which keeps each cost's sign (Dalle et al.,
            2022). A cost of zero then gets no gradient.
        seed: Fixes the noise. By default `torch.manual_seed` does.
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
