"""A policy against an adversary."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from cilo_torch._checks import whole_number
from cilo_torch.online._adversaries import CoinFlips
from cilo_torch.online._exp3 import EXP3, EXP3IX
from cilo_torch.online._hedge import Hedge
from cilo_torch.online._kernel import play_block
from cilo_torch.online._policy import Policy, Values, as_tensor

_BLOCK_ENTRIES = 2**18
# A subclass may change the rule, which the kernel would not know.
_COMPILED = Hedge, EXP3, EXP3IX

Rewards = Values | CoinFlips | Callable[[int, Tensor, Tensor | None], Values]


@dataclass(frozen=True)
class Simulation:
    """The result of `simulate` for each run of the policy, in the units of the rewards.

    *Regret* is the total reward of the best fixed action so far, minus the policy's total. Rewards,
    regrets and bounds are float64.

    Attributes:
        reward: The total that the policy earned, of shape `batch_shape`.
        action_rewards: The total that always playing each action would have earned,
            `(*batch_shape, n_actions)`.
        rounds: The number of rounds played at each point of the curves, `(points,)`.
        regret_curve: The regret at each of those points, `(points, *batch_shape)`.
        bound_curve: The theoretical bound on the mean regret, of the same shape. It is infinite
            where there is no guarantee, as for a policy that had been updated before the
            simulation.

    Examples:
        The policy takes the wrong action in the first round only:

        >>> from cilo_torch import online
        >>> result = online.simulate(online.FollowTheLeader(2), [[0.0, 1.0]] * 3)
        >>> result.reward.item(), result.action_rewards.tolist(), result.regret_curve.tolist()
        (2.0, [0.0, 3.0], [1.0, 1.0, 1.0])
    """

    reward: Tensor
    action_rewards: Tensor
    rounds: Tensor
    regret_curve: Tensor
    bound_curve: Tensor

    @property
    def regret(self) -> Tensor:
        """The regret after the last round, of shape `batch_shape`."""
        return self.regret_curve[-1]

    @property
    def bound(self) -> Tensor:
        """The bound on the mean regret after the last round, of shape `batch_shape`."""
        return self.bound_curve[-1]


def simulate(
    policy: Policy, rewards: Rewards, horizon: int | None = None, *, points: int = 100
) -> Simulation:
    """Play every run of a policy against a table of rewards or an adversary.

    Args:
        policy: The policy, which is updated in place and keeps what it learns. A bandit policy,
            such as `EXP3`, is shown only the reward of the action that it takes.
        rewards: A table of every action's reward in each of T rounds, `(T, n_actions)` or
            `(T, *batch_shape, n_actions)`. Or `Stochastic`, `Switching`, `LowerBound`, an
            `Adversary`, or a function with the arguments of `Adversary.__call__`.
        horizon: The number of rounds to play. None takes the length of the table, or else the
            adversary's horizon, or else the policy's.
        points: The most points to record, evenly spaced, on the curves of regret and its bound.

    Returns:
        A `Simulation` with each run's rewards and regret.

    Examples:
        The mean regret of 20 runs stays below the theoretical bound:

        >>> import torch
        >>> from cilo_torch import online
        >>> table = torch.tensor([[0.9, 0.1]]).expand(1000, 2)
        >>> result = online.simulate(online.Hedge(2, horizon=1000, batch_shape=20, seed=0), table)
        >>> bool(result.regret.mean() < result.bound.mean())
        True
    """
    if not isinstance(policy, Policy):
        raise TypeError(f"policy must come from cilo_torch.online, got {type(policy).__name__}")
    is_new, game = policy.steps == 0, _Game(policy, rewards, horizon)
    points = min(whole_number("points", points), game.horizon)
    rounds = [game.horizon * (point + 1) // points for point in range(points)]
    regrets, bounds = [], []
    for stop in rounds:
        game.play_until(stop)
        best = game.totals.amax(-1)
        regrets.append(best - game.earned)
        bounds.append(policy._bound(stop, best) if is_new else torch.full_like(best, math.inf))
    curves = torch.tensor(rounds), torch.stack(regrets), torch.stack(bounds)
    return Simulation(game.earned, game.totals, *curves)


class _Game:
    """Plays in blocks of rounds, so that memory does not grow with the horizon."""

    def __init__(self, policy: Policy, rewards: Rewards, horizon: int | None) -> None:
        self.policy, self.step = policy, 0
        self.last_action: Tensor | None = None
        self.shape = (*policy.batch_shape, policy.n_actions)
        self.totals = policy.scores.new_zeros(self.shape, dtype=torch.float64)
        self.earned = torch.zeros_like(self.totals[..., 0])
        self.adversary = rewards if callable(rewards) else None
        self.block_size = max(_BLOCK_ENTRIES // math.prod(self.shape), 16)
        if callable(rewards) or isinstance(rewards, CoinFlips):
            own = getattr(rewards, "horizon", None) or getattr(policy, "horizon", None)
        else:
            self.table = self._checked(as_tensor(rewards))
            own = len(self.table)
            if horizon is not None and horizon > own:
                raise ValueError(f"the horizon is {horizon}, but the table has {own} rounds")
        if horizon is None and own is None:
            raise ValueError("say how many rounds to play, with horizon=")
        self.horizon = whole_number("horizon", own if horizon is None else horizon)
        self.coins = rewards if isinstance(rewards, CoinFlips) else None
        if self.coins is not None:
            if self.coins.n_actions != policy.n_actions:
                raise ValueError(
                    f"the adversary has {self.coins.n_actions} actions, and the policy "
                    f"{policy.n_actions}"
                )
            policy._check_rewards(torch.tensor([0.0, 1.0]))
            self.random = np.random.default_rng(self.coins.seed)

    def play_until(self, stop: int) -> None:
        policy = self.policy
        compiled = policy.scores.is_cpu and type(policy) in _COMPILED and self.adversary is None
        while self.step < stop:
            block = self._block(min(self.block_size, stop - self.step))
            self.totals += block.sum(0, dtype=torch.float64)
            self.step += len(block)
            if compiled and isinstance(policy, _COMPILED):
                if block.ndim > 2:
                    block = block.expand(-1, *self.shape)
                earned = play_block(policy, block.reshape(len(block), -1, policy.n_actions))
                self.earned += earned.view(policy.batch_shape)
                continue
            for rewards in block:
                self.last_action, earned = policy._play(rewards.expand(self.shape))
                self.earned += earned

    def _block(self, rounds: int) -> Tensor:
        policy = self.policy
        if self.adversary is not None:
            chosen = self.adversary(self.step, policy.probabilities, self.last_action)
            rewards = policy._shaped("the adversary's rewards", chosen, policy.n_actions)
            policy._check_rewards(rewards)
            return rewards[None]
        if self.coins is None:
            return self.table[self.step : self.step + rounds].to(policy.scores.device)
        runs = policy.batch_shape.numel()
        means = self.coins._means(np.arange(self.step, self.step + rounds), runs)
        heads = self.random.random((rounds, runs, policy.n_actions), np.float32) < means
        return torch.from_numpy(heads).to(policy.scores).view(rounds, *self.shape)

    def _checked(self, table: Tensor) -> Tensor:
        """The whole table is checked first, so that a bad reward leaves the policy as it was."""
        if table.shape[1:] not in (self.shape, self.shape[-1:]) or not len(table):
            raise ValueError(
                f"a table of rewards must have at least one round, each of shape {self.shape[-1:]} "
                f"or {self.shape}, but its shape is {tuple(table.shape)}"
            )
        self.policy._check_rewards(table)
        return table
