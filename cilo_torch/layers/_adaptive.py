"""Adaptive implicit maximum likelihood estimation."""

import torch
from torch import Tensor

from cilo_torch._autograd import untracked
from cilo_torch._checks import positive_number
from cilo_torch.layers._implicit_mle import ImplicitMLE
from cilo_torch.oracles import Oracle, Problem


class AdaptiveImplicitMLE(ImplicitMLE):
    """`ImplicitMLE` with a step that tunes itself (Minervini et al., 2023).

    `layer(costs)` maps costs of shape `(..., dim)` to decisions of the same shape. The step of its
    finite difference is

        λ = α‖c‖ / ‖g‖

    where c is the batch's costs and g the gradient that arrives at the layer's output. Too short a
    step changes no decision and gives a gradient of zero. So the layer keeps a running mean of the
    number of non-zero entries in a row's gradient. After each backward pass, α rises if that mean
    is below `target`, and otherwise falls.

    Args:
        oracle: The optimisation problem, which maps costs to the best decisions.
        sigma: The size of the Gumbel noise, in the units of the costs.
        samples: The number of draws of noise for each row.
        alpha: The initial value of α.
        target: The number of non-zero entries that a row's gradient should have on average.
        adaptation: How much α changes after each backward pass. It is also the lowest α.
        seed: The seed of the noise. None draws one from torch's global generator, so
            `torch.manual_seed` fixes it.

    Examples:
        Here ‖c‖ is 5 and ‖g‖ is 1, so the first step is 5:

        >>> import torch
        >>> from cilo_torch import layers, oracles
        >>> layer = layers.AdaptiveImplicitMLE(oracles.Simplex(2), sigma=0.01)
        >>> costs = torch.tensor([3.0, 4.0], requires_grad=True)
        >>> layer(costs)[0].backward()
        >>> costs.grad
        tensor([-0.2000,  0.2000])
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
        """Give `state_dict` the present α and the running mean of non-zero entries."""
        return torch.tensor([self.alpha, self._entries], dtype=torch.float64, device="cpu")

    def set_extra_state(self, state: Tensor) -> None:
        """Restore what `get_extra_state` returned. `load_state_dict` calls this."""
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
