"""Where rewards come from."""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from cilo_torch._checks import finite_array, seed_or_drawn, whole_number
from cilo_torch.online._policy import Values


class Adversary:
    """Chooses each round's rewards before the policy draws its action.

    Subclass it, or give `simulate` a function with the signature of `__call__`.

    Attributes:
        horizon: The number of rounds, if it has one.
    """

    horizon: int | None = None

    def __call__(self, step: int, probabilities: Tensor, last_action: Tensor | None) -> Values:
        """Rewards of shape (*batch_shape, n_actions), or (n_actions,) for all runs alike.

        Args:
            step: The round, from 0.
            probabilities: The policy's, which follow from its past play.
            last_action: What each run took in the round before.
        """
        raise NotImplementedError


class Adaptive(Adversary):
    """Pays 0 for the action that past play makes the likeliest, and 1 for every other."""

    def __init__(self, horizon: int | None = None) -> None:
        self.horizon = horizon

    def __call__(self, step: int, probabilities: Tensor, last_action: Tensor | None) -> Tensor:
        likeliest = probabilities.argmax(-1, keepdim=True)
        return torch.ones_like(probabilities).scatter_(-1, likeliest, 0)


class CoinFlips:
    """Rewards of 0 or 1, drawn apart for each run. Every simulation starts again from the seed."""

    def __init__(self, n_actions: int, horizon: int | None, seed: int | None) -> None:
        self.n_actions = whole_number("n_actions", n_actions)
        self.horizon = None if horizon is None else whole_number("horizon", horizon)
        self.seed = seed_or_drawn(seed)

    def _means(self, steps: NDArray[np.int64], runs: int) -> NDArray[np.floating]:
        """Anything that broadcasts to (steps, runs, n_actions)."""
        raise NotImplementedError


class Stochastic(CoinFlips):
    """Each action pays 1 with the probability in `means`, and otherwise 0."""

    def __init__(self, means: Values, horizon: int | None = None, seed: int | None = None) -> None:
        self.means = finite_array("means", means)
        if self.means.ndim != 1 or not ((self.means >= 0) & (self.means <= 1)).all():
            raise ValueError(f"means must be a probability for each action, got {self.means}")
        super().__init__(len(self.means), horizon, seed)

    def _means(self, steps: NDArray[np.int64], runs: int) -> NDArray[np.floating]:
        return self.means


class Switching(CoinFlips):
    """The best action pays ½ + gap/2 on average and the rest ½ − gap/2, and it changes.

    The horizon falls into `switches` + 1 equal stretches, in which actions 0, 1, … are the best.
    """

    def __init__(
        self,
        n_actions: int,
        horizon: int,
        seed: int | None = None,
        *,
        switches: int = 1,
        gap: float = 0.4,
    ) -> None:
        super().__init__(n_actions, horizon, seed)
        if not 0 < gap <= 1:
            raise ValueError(f"gap must be above 0 and at most 1, got {gap}")
        self.switches, self.gap = whole_number("switches", switches, 0), gap

    def _means(self, steps: NDArray[np.int64], runs: int) -> NDArray[np.floating]:
        best = steps * (self.switches + 1) // (self.horizon or 1) % self.n_actions
        return 0.5 + self.gap * ((best[:, None, None] == np.arange(self.n_actions)) - 0.5)


class LowerBound(CoinFlips):
    """Fair coins, but for a hidden one in each run that is better by ¼√(n/T).

    No bandit policy can find that one in time, so each has regret Ω(√(nT)) (Auer et al., 2002).
    """

    def __init__(self, n_actions: int, horizon: int, seed: int | None = None) -> None:
        super().__init__(n_actions, horizon, seed)
        self.gap = min(math.sqrt(n_actions / horizon), 1) / 4

    def _means(self, steps: NDArray[np.int64], runs: int) -> NDArray[np.floating]:
        best = np.random.default_rng([self.seed, 1]).integers(self.n_actions, size=(runs, 1))
        return 0.5 + self.gap * (best == np.arange(self.n_actions))
