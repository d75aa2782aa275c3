"""Random perturbations of costs, which resume from a checkpoint on any device."""

from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn

from cilo_torch._checks import positive_number, seed_or_drawn, whole_number

NormalNoise = Literal["additive", "multiplicative"]


class Noise(nn.Module):
    """A source of noise, whose whole state is a seed and a count of draws, kept in `state_dict`.

    Args:
        kind: c + σz or c·exp(σz − σ²/2) for a normal z, or c − σz for a centred Gumbel z.
        dim: How many leading entries of a lifted row to perturb. A known cost is left alone.
    """

    def __init__(
        self,
        kind: NormalNoise | Literal["gumbel"],
        dim: int,
        sigma: float,
        samples: int,
        seed: int | None,
    ) -> None:
        super().__init__()
        self.kind, self.dim = kind, dim
        self.sigma, self.samples = positive_number("sigma", sigma), whole_number("samples", samples)
        self.seed, self.draws = seed_or_drawn(seed), 0

    def draw(self, costs: Tensor) -> Tensor:
        """A fresh z, of shape (samples, *costs.shape)."""
        seed = np.random.SeedSequence([self.seed, self.draws]).generate_state(1, np.uint64)
        generator = torch.Generator(costs.device).manual_seed(int(seed[0]))
        self.draws += 1
        # Always drawing in float32 gives costs of every dtype the same noise.
        shape, dtype = (self.samples, *costs.shape), torch.float32
        if self.kind == "gumbel":
            uniform = torch.rand(shape, generator=generator, dtype=dtype, device=costs.device)
            noise = -(-uniform.clamp(min=2**-25).log()).log() - np.euler_gamma
        else:
            noise = torch.randn(shape, generator=generator, dtype=dtype, device=costs.device)
        return noise.to(costs.dtype)

    def perturb(self, costs: Tensor, noise: Tensor) -> Tensor:
        if self.kind == "multiplicative":
            perturbed = costs * (self.sigma * noise - self.sigma**2 / 2).exp()
        else:
            perturbed = costs.add(noise, alpha=-self.sigma if self.kind == "gumbel" else self.sigma)
        if costs.shape[-1] > self.dim:
            perturbed[..., self.dim :] = costs[..., self.dim :]
        return perturbed

    def get_extra_state(self) -> Tensor:
        return torch.tensor([self.seed, self.draws], device="cpu")

    def set_extra_state(self, state: Tensor) -> None:
        self.seed, self.draws = state.tolist()

    def extra_repr(self) -> str:
        return f"{self.kind}, sigma={self.sigma}, samples={self.samples}"
