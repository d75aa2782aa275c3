"""Where rewards come from."""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from cilo_torch._checks import finite_array, seed_or_drawn, whole_number
from cilo_torch.online._policy import Values


class Adversary:
    """The base class of opponents in `simulate` that choose rewards by watching the policy.

    An adversary sets each round's rewards before the policy draws its action. Subclass it and write
    `__call__`, or give `simulate` a plain function with the same arguments.

    Attributes:
        horizon: The number of rounds to play, or None to leave that to `simulate` or the policy.

    Examples:
        An adversary whose two actions pay in turn:

        >>> from cilo_torch import online
        >>> class Alternating(online.Adversary):
        ...     def __call__(self, step, probabilities, last_action):
        ...         return [step % 2, 1 - step % 2]
        >>> online.simulate(online.Hedge(2), Alternating(), horizon=4).action_rewards.tolist()
        [2.0, 2.0]
    """

    horizon: int | None = None

    def __call__(self, step: int, probabilities: Tensor, last_action: Tensor | None) -> Values:
        """Choose every action's reward for one round.

        Args:
            step: The number of the round, from 0.
            probabilities: The policy's probability of each action in this round,
                `(*batch_shape, n_actions)`.
            last_action: The action that each run took in the round before, of shape `batch_shape`,
                or None in the first round.

        Returns:
            The rewards, `(*batch_shape, n_actions)`, or `(n_actions,)` for all runs alike.
        """
        raise NotImplementedError


class Adaptive(Adversary):
    """An adversary that pays 0 for the policy's likeliest action, and 1 for every other.

    Args:
        horizon: The number of rounds to play. None leaves that to `simulate` or the policy.

    Examples:
        A policy that does not randomise earns nothing against it:

        >>> from cilo_torch import online
        >>> online.simulate(online.FollowTheLeader(2), online.Adaptive(horizon=10)).reward.item()
        0.0
    """

    def __init__(self, horizon: int | None = None) -> None:
        self.horizon = horizon

    def __call__(self, step: int, probabilities: Tensor, last_action: Tensor | None) -> Tensor:
        """Choose every action's reward for one round. See `Adversary.__call__`."""
        likeliest = probabilities.argmax(-1, keepdim=True)
        return torch.ones_like(probabilities).scatter_(-1, likeliest, 0)


class CoinFlips:
    """Rewards of 0 or 1, drawn separately for each run. Each simulation restarts from the seed."""

    def __init__(self, n_actions: int, horizon: int | None, seed: int | None) -> None:
        self.n_actions = whole_number("n_actions", n_actions)
        self.horizon = None if horizon is None else whole_number("horizon", horizon)
        self.seed = seed_or_drawn(seed)

    def _means(self, steps: NDArray[np.int64], runs: int) -> NDArray[np.floating]:
        """Anything that broadcasts to (steps, runs, n_actions)."""
        raise NotImplementedError


class Stochastic(CoinFlips):
    """Random rewards for `simulate`, in which each action pays 1 with a fixed chance, or else 0.

    Each run of the policy gets draws of its own.

    Args:
        means: Each action's probability of paying 1, `(n_actions,)`.
        horizon: The number of rounds to play. None leaves that to `simulate` or the policy.
        seed: The seed of the rewards, from which every simulation starts again. None draws one from
            torch's global generator.

    Examples:
        The first action never pays, and the second always does:

        >>> from cilo_torch import online
        >>> rewards = online.Stochastic([0.0, 1.0], horizon=10)
        >>> online.simulate(online.Hedge(2), rewards).action_rewards.tolist()
        [0.0, 10.0]
    """

    def __init__(self, means: Values, horizon: int | None = None, seed: int | None = None) -> None:
        self.means = finite_array("means", means)
        if self.means.ndim != 1 or not ((self.means >= 0) & (self.means <= 1)).all():
            raise ValueError(f"means must be a probability for each action, got {self.means}")
        super().__init__(len(self.means), horizon, seed)

    def _means(self, steps: NDArray[np.int64], runs: int) -> NDArray[np.floating]:
        return self.means


class Switching(CoinFlips):
    """Random rewards of 0 or 1 for `simulate`, in which the best action changes over time.

    The rounds are split into `switches + 1` equal stretches, in which actions 0, 1, … take turns to
    be the best. The best action pays 1 with probability ½ + gap/2, and the others with ½ − gap/2.

    Args:
        n_actions: The number of actions.
        horizon: The number of rounds.
        seed: The seed of the rewards, from which every simulation starts again. None draws one from
            torch's global generator.
        switches: The number of times that the best action changes.
        gap: How much higher the best action's mean reward is, above 0 and at most 1.

    Examples:
        With a gap of 1, only action 0 pays for five rounds, and then only action 1:

        >>> from cilo_torch import online
        >>> rewards = online.Switching(3, horizon=10, gap=1.0)
        >>> online.simulate(online.Hedge(3), rewards).action_rewards.tolist()
        [5.0, 5.0, 0.0]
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
    """Random rewards of 0 or 1 for `simulate` that are hard for every bandit (Auer et al., 2002).

    Each of the n actions pays 1 with probability ½, except for one hidden action in each run, whose
    probability is higher by

        gap = ¼ min(√(n/T), 1)

    A bandit policy sees only the reward of the action that it takes, and cannot find the hidden one
    within T rounds. So every such policy has regret of order at least √(nT).

    Args:
        n_actions: n, the number of actions.
        horizon: T, the number of rounds.
        seed: The seed of the rewards, from which every simulation starts again. None draws one from
            torch's global generator.

    Attributes:
        gap: How much higher the hidden action's mean reward is.

    Examples:
        >>> from cilo_torch import online
        >>> rewards = online.LowerBound(4, horizon=64)
        >>> rewards.gap
        0.0625
        >>> online.simulate(online.EXP3(4, batch_shape=10), rewards).regret.shape
        torch.Size([10])
    """

    def __init__(self, n_actions: int, horizon: int, seed: int | None = None) -> None:
        super().__init__(n_actions, horizon, seed)
        self.gap = min(math.sqrt(n_actions / horizon), 1) / 4

    def _means(self, steps: NDArray[np.int64], runs: int) -> NDArray[np.floating]:
        best = np.random.default_rng([self.seed, 1]).integers(self.n_actions, size=(runs, 1))
        return 0.5 + self.gap * (best == np.arange(self.n_actions))
