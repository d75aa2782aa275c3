"""Policies that see only the reward of the action that they took."""

import math
from typing import Any, Literal

import torch
from torch import Tensor

from cilo_torch.online._exponential import ExponentialWeights
from cilo_torch.online._policy import Shape, Values, require
from cilo_torch.online._single import LARGEST_SCORE, number


class Bandit(ExponentialWeights):
    """A policy that sees only the reward of the action that it took."""

    # The taken action's score gains (reward − _baseline) / (probability + _optimism × η).
    _baseline, _optimism = 1.0, 0.0

    def update(self, action: Values, reward: Values, probability: Values | None = None) -> None:
        """Learn from the reward of one action in each run.

        Args:
            action: The index of the action that was taken, of shape `batch_shape`.
            reward: The reward that it earned, of the same shape.
            probability: The probability that the action had when it was taken, of the same shape.
                Pass it for delayed or logged feedback. None uses the policy's present probability.
        """
        if self._updated_single_run(action, reward, probability):
            return
        action, reward = self._shaped("action", action), self._shaped("reward", reward)
        chance = None if probability is None else self._shaped("probability", probability)
        if reward.shape != action.shape or (chance is not None and chance.shape != action.shape):
            raise ValueError(
                f"reward and probability must have the action's shape, {tuple(action.shape)}"
            )
        if action.is_floating_point():
            raise ValueError(f"action must hold whole numbers, got {action.dtype}")
        rule = f"action must lie between 0 and {self.n_actions - 1}"
        require((action >= 0) & (action < self.n_actions), action, rule)
        self._check_rewards(reward)
        action = action.long().expand(self.batch_shape)
        if chance is None:
            chance = self.probabilities.gather(-1, action[..., None])[..., 0]
        require((chance > 0) & (chance <= 1), chance, "probability must be above 0 and at most 1")
        self._learn(action, reward, chance)

    def _updated_single_run(self, action: Values, reward: Values, chance: Values | None) -> bool:
        if (run := self._single_run()) is None:
            return False
        taken, form = number(action, run.batch_shape)
        earned, its_form = number(reward, run.batch_shape)
        had, last_form = (math.nan, form) if chance is None else number(chance, run.batch_shape)
        low, high = self.reward_range
        is_valid = (
            form == its_form == last_form
            and type(taken) is int
            and isinstance(earned, int | float)
            and 0 <= taken < self.n_actions
            and low <= earned <= high
            and (chance is None or (isinstance(had, int | float) and 0 < had <= 1))
        )
        if not is_valid:
            return False
        feedback = taken, (earned - low) / (high - low), float(had), self._baseline, self._optimism
        return self._took_single_step(run.after_one(self._root(), self.share, *feedback))

    def _learn(self, action: Tensor, reward: Tensor, probability: Tensor) -> None:
        divisor = probability.to(self.scores.dtype).clamp(min=1 / LARGEST_SCORE)
        if self._optimism:
            divisor = divisor + self._optimism * self.rate
        gain = ((self._unit(reward) - self._baseline) / divisor).expand(self.batch_shape)
        self._advance(self.scores.scatter_add(0, action[None], gain[None]))

    def _play(self, rewards: Tensor) -> tuple[Tensor, Tensor]:
        action, probability = self.sample()
        reward = rewards.gather(-1, action[..., None])[..., 0]
        self._learn(action, reward, probability)
        return action, reward


class EXP3(Bandit):
    """Exponential weights, for when only the chosen action's reward is seen (Auer et al., 2002).

    It runs `Hedge`, with learning rate η, on an unbiased estimate r̂ₐ of each action's reward. If
    the action taken had probability p and earned r, scaled to lie between 0 and 1, the two
    estimators are

        "loss":    r̂ₐ = 1 − (1 − r)/p for the action taken, and 1 for the others
        "reward":  r̂ₐ = r/p for the action taken, and 0 for the others

    *Regret* is the best fixed action's total reward minus the policy's. With n actions, a `horizon`
    of T rounds and no `share`, its mean is at most 2√(T(n+1) ln n) times the width of
    `reward_range`.

    Args:
        n_actions: n, the number of actions.
        horizon: T, the number of rounds, if you know it. It sets η to the rate that the theory
            recommends.
        rate: A constant learning rate η in place of `horizon`, or a tensor with one for each run.
            If both are None, round t uses the rate for a horizon of t, which falls as 1/√t.
        batch_shape: The shape of the batch of independent runs. `()` takes the shape of `rate` if
            that is a tensor, and is otherwise a single run.
        seed: The seed of the policy's own random generator. None draws one from torch's global
            generator.
        share: The part of the total weight that is spread evenly over the actions after each round,
            so that the policy can follow a best action that changes. Use about the number of
            changes divided by T. It needs `horizon` or `rate`.
        reward_range: The lowest and the highest possible reward. A reward outside it is an error.
        estimator: Which estimate to use. "loss" never exceeds 1, and so needs no forced
            exploration. "reward" has no guarantee on regret.

    Examples:
        Only the last of three actions pays, and the policy learns to prefer it:

        >>> from cilo_torch import online
        >>> exp3 = online.EXP3(3, horizon=100, seed=0)
        >>> for _ in range(100):
        ...     action, probability = exp3.sample()
        ...     exp3.update(action, reward=float(action == 2), probability=probability)
        >>> exp3.probabilities.argmax()
        tensor(2)
    """

    def __init__(
        self,
        n_actions: int,
        horizon: int | None = None,
        rate: Values | None = None,
        batch_shape: Shape = (),
        seed: int | None = None,
        *,
        share: float = 0.0,
        reward_range: tuple[float, float] = (0.0, 1.0),
        estimator: Literal["loss", "reward"] = "loss",
    ) -> None:
        if estimator not in ("loss", "reward"):
            raise ValueError(f'estimator must be "loss" or "reward", got {estimator!r}')
        super().__init__(
            n_actions, horizon, rate, batch_shape, seed, share=share, reward_range=reward_range
        )
        self.estimator, self._baseline = estimator, float(estimator == "loss")

    @property
    def _variance(self) -> float:
        return self.n_actions + 1

    def _unit_bound(self, rounds: int, last_rate: Tensor, total_rate: Tensor) -> Tensor:
        if self.estimator == "reward":
            return torch.full_like(last_rate, math.inf)
        return super()._unit_bound(rounds, last_rate, total_rate)

    def _settings(self) -> dict[str, Any]:
        return super()._settings() | {"estimator": self.estimator}


class EXP3IX(Bandit):
    """`EXP3` with implicit exploration, whose regret is low with high probability (Neu, 2015).

    It sees only the reward r of the action taken, scaled to lie between 0 and 1. If that action had
    probability p and the learning rate is η, then

        estimated loss = (1 − r) / (p + η/2)

    for that action, and 0 for the others. The η/2 biases the estimate a little. In return, the
    guarantee holds with high probability and not only on average, even against an adversary that
    adapts to the policy. With n actions, a `horizon` of T rounds and no `share`, η = √(2 ln n /
    (nT)).

    Args:
        n_actions: n, the number of actions.
        horizon: T, the number of rounds, if you know it. It sets η to the rate that the theory
            recommends.
        rate: A constant learning rate η in place of `horizon`, or a tensor with one for each run.
            If both are None, round t uses the rate for a horizon of t, which falls as 1/√t.
        batch_shape: The shape of the batch of independent runs. `()` takes the shape of `rate` if
            that is a tensor, and is otherwise a single run.
        seed: The seed of the policy's own random generator. None draws one from torch's global
            generator.
        share: The part of the total weight that is spread evenly over the actions after each round,
            so that the policy can follow a best action that changes. Use about the number of
            changes divided by T. It needs `horizon` or `rate`.
        reward_range: The lowest and the highest possible reward. A reward outside it is an error.

    Examples:
        The first action earns nothing, so it becomes less likely:

        >>> from cilo_torch import online
        >>> policy = online.EXP3IX(2, rate=1.0)
        >>> policy.update(action=0, reward=0.0)
        >>> policy.probabilities.round(decimals=2)
        tensor([0.2700, 0.7300])
    """

    _optimism = 0.5

    @property
    def _variance(self) -> float:
        return self.n_actions

    def _complexity(self, rounds: int) -> float:
        return super()._complexity(rounds) + math.log(max(self.n_actions, 2))

    def _unit_bound(self, rounds: int, last_rate: Tensor, total_rate: Tensor) -> Tensor:
        # Neu's bound adds (1/η + 1) ln(2/δ), and the mean of ln(2/δ) over δ is 1 + ln 2.
        deviation = (1 / last_rate + 1) * (1 + math.log(2))
        return super()._unit_bound(rounds, last_rate, total_rate) + deviation
