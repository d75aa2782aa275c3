"""Policies that see only the reward of the action that they took."""

import math
from typing import Any, Literal

import torch
from torch import Tensor

from cilo_torch.online._exponential import ExponentialWeights
from cilo_torch.online._policy import Shape, Values, require
from cilo_torch.online._single import LARGEST_SCORE, number


class Bandit(ExponentialWeights):
    # The taken action's score gains (reward − _baseline) / (probability + _optimism × η).
    _baseline, _optimism = 1.0, 0.0

    def update(self, action: Values, reward: Values, probability: Values | None = None) -> None:
        """Learn from one action's reward in each run.

        Args:
            action: The action taken, (*batch_shape,).
            reward: Its reward.
            probability: The probability that it had when taken. Give it for delayed or logged
                feedback; the default is the policy's present one.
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
    """Hedge on unbiased estimates of the rewards (Auer et al., 2002). Regret ≤ 2√(T(n+1) ln n).

    >>> exp3 = EXP3(3, horizon=1000, batch_shape=(50,), seed=0)
    >>> action, probability = exp3.sample()
    >>> exp3.update(action, reward=action == 2, probability=probability)

    It takes the arguments of `Hedge`, and:

    Args:
        estimator: "loss" is r̂ₐ = 1 − 1[aₜ = a](1 − r)/pₐ, which is at most 1 and so needs no forced
            exploration. "reward" is r̂ₐ = 1[aₜ = a] r/pₐ, which has no guarantee on regret.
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
    """EXP3 with implicit exploration (Neu, 2015): losses are divided by p + η/2.

    The small bias buys a guarantee with high probability, which also holds against an adaptive
    adversary. For a horizon, η = √(2 ln n / (nT)). It takes the arguments of `Hedge`.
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
