"""Adaptive implicit maximum likelihood estimation."""

import torch
from torch import Tensor

from cilo_torch._autograd import untracked
from cilo_torch._checks import positive_number
from cilo_torch.layers._implicit_mle import ImplicitMLE
from cilo_torch.oracles import Oracle, Problem


class AdaptiveImplicitMLE(ImplicitMLE):
    """`ImplicitMLE` with a step that tunes itself (Minervini et al., 2023).

    The step is λ = α‖c‖/‖g‖, for the batch's costs c and incoming gradient g. After each backward
    pass, α rises if a running mean of the gradient's non-zero entries in a row is below `target`,
    and otherwise falls. `state_dict` holds both numbers.

    >>> from cilo_torch.oracles import Simplex
    >>> layer = AdaptiveImplicitMLE(Simplex(2), sigma=0.01, seed=0)
    >>> costs = torch.tensor([3.0, 4.0], requires_grad=True)
    >>> layer(costs)[0].backward()
    >>> costs.grad
    tensor([-0.2000,  0.2000])

    Args:
        oracle: The problem to decide.
        sigma: σ, in the units of the costs.
        samples: How many draws of noise a row gets.
        alpha: The first α.
        target: The number of non-zero entries that a row's gradient should have.
        adaptation: How much α changes after each backward pass.
        seed: Fixes the noise. By default `torch.manual_seed` does.
    """

    def __init__(
        self,
        oracle: Oracle,
        sigma: float = 1.0,
        samples: int = 10,
        alpha: float = 1.0,
        target: float = 1.0,
        adaptation: float = 1e-3,
        *,
        seed: int | None = None,
    ) -> None:
        super().__init__(oracle, sigma, samples, seed=seed)
        self.alpha, self.target = positive_number("alpha", alpha), positive_number("target", target)
        self.adaptation, self._entries = positive_number("adaptation", adaptation), self.target

    def get_extra_state(self) -> Tensor:
        return torch.tensor([self.alpha, self._entries], dtype=torch.float64, device="cpu")

    def set_extra_state(self, state: Tensor) -> None:
        self.alpha, self._entries = state.tolist()

    def _difference(
        self, problem: Problem, gradient: Tensor, costs: Tensor, samples: Tensor, mean: Tensor
    ) -> Tensor:
        dim = self.oracle.dim
        step = self.alpha * costs[..., :dim].detach().norm() / gradient[..., :dim].norm()
        step = step.where(step.isfinite() & (step > 0), 1.0)
        change = problem.minimize(samples + step * gradient).mean(0) - mean
        if change.numel():
            untracked(self._adapt, change[..., :dim])
        return change / step

    def _adapt(self, change: Tensor) -> None:
        entries = (change.abs() > 1e-6).sum(-1).double().mean().item()
        self._entries = 0.9 * self._entries + 0.1 * entries
        rise = self.adaptation if self._entries < self.target else -self.adaptation
        self.alpha = max(self.alpha + rise, self.adaptation)
