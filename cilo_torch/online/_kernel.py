"""Many rounds of exponential weights at once on the CPU, for rewards that are fixed in advance."""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from cilo_torch.online._exp3 import Bandit
from cilo_torch.online._exponential import LARGEST_SCORE, ExponentialWeights
from cilo_torch.oracles._kernel import kernel, over_rows

Array = NDArray[np.floating]


def play_block(policy: ExponentialWeights, rewards: Tensor) -> Tensor:
    """Play rewards of shape (rounds, 1 or runs, n_actions), and return each run's earnings."""
    rounds, runs = len(rewards), policy.batch_shape.numel()
    scores = policy.scores.reshape(-1, runs).T.clone(memory_format=torch.contiguous_format)
    draws = policy._draw(rounds).reshape(rounds, runs).numpy()
    rates, earned = policy._rate.reshape(runs).numpy(), np.zeros(runs)
    tables = rewards.double().contiguous().numpy(), policy._unit(rewards).contiguous().numpy()
    bandit = (policy._baseline, policy._optimism) if isinstance(policy, Bandit) else (math.nan, 0.0)
    rule = policy.steps if policy._anytime else -1, policy.share, *bandit

    def play(part: slice) -> None:
        first, last, _ = part.indices(runs)
        _play(scores.numpy(), rates, draws, *tables, earned, first, last, *rule)

    over_rows(play, runs, 10 * rounds * policy.n_actions)
    policy.scores = scores.T.reshape(policy.scores.shape).contiguous()
    policy.steps += rounds
    return torch.from_numpy(earned)


@kernel
def _play(
    all_scores: Array,
    rates: Array,
    draws: Array,
    rewards: Array,
    unit_rewards: Array,
    earned: Array,
    first_run: int,
    last_run: int,
    anytime_steps: int,
    share: float,
    baseline: float,
    optimism: float,
) -> None:
    """A `baseline` of NaN is full feedback, and `anytime_steps` of −1 a constant rate."""
    count, real = all_scores.shape[1], all_scores.dtype.type
    weights, exponents = np.ones(count, all_scores.dtype), np.zeros(count, all_scores.dtype)
    for run in range(first_run, last_run):
        scores, rate = all_scores[run], rates[run]
        table = run if rewards.shape[1] > 1 else 0
        for step in range(len(draws)):
            if anytime_steps >= 0:
                rate = rates[run] / real(math.sqrt(anytime_steps + step + 1))
            total = real(0)
            for action in range(count):
                # A bandit's round mostly changes one weight.
                if rate * scores[action] != exponents[action]:
                    exponents[action] = rate * scores[action]
                    weights[action] = np.exp(exponents[action])
                total += weights[action]
            threshold, cumulative, taken = (real(1) - draws[step, run]) * total, real(0), 0
            for action in range(count - 1):
                cumulative += weights[action]
                taken += cumulative < threshold
            earned[run] += rewards[step, table, taken]

            if math.isnan(baseline):
                for action in range(count):
                    scores[action] += unit_rewards[step, table, action]
            else:
                divisor = max(weights[taken] / total, 1 / LARGEST_SCORE) + optimism * rate
                scores[taken] += (unit_rewards[step, table, taken] - baseline) / divisor
            top = scores[0]
            for action in range(count):
                top = max(top, scores[action])
            if share:
                floor = 0.0
                for action in range(count):
                    scores[action] = np.exp(rate * (scores[action] - top))
                    floor += share / (1 - share) / count * scores[action]
                for action in range(count):
                    scores[action] = np.log((scores[action] + floor) / (1 + floor)) / rate
                top = real(0)
            for action in range(count):
                scores[action] = max(scores[action] - top, real(-LARGEST_SCORE))
