"""Many rounds of exponential weights at once on the CPU, for rewards that are fixed in advance."""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from cilo_torch._kernel import inlined, kernel, over_rows
from cilo_torch.online._exp3 import Bandit
from cilo_torch.online._exponential import ExponentialWeights
from cilo_torch.online._single import LARGEST_SCORE

Array = NDArray[np.floating]
# The scores and weights of this many runs fit in the cache.
_TILE = 512


def play_block(policy: ExponentialWeights, rewards: Tensor) -> Tensor:
    """Play rewards of shape (rounds, 1 or runs, n_actions), and return each run's earnings."""
    rounds, runs = len(rewards), policy.batch_shape.numel()
    scores = policy.scores.reshape(-1, runs).clone(memory_format=torch.contiguous_format)
    draws = policy._draw(rounds).reshape(rounds, runs).numpy()
    rates, earned = policy._rate.reshape(runs).numpy(), np.zeros(runs)
    tables = rewards.double().contiguous().numpy(), policy._unit(rewards).contiguous().numpy()
    bandit = (policy._baseline, policy._optimism) if isinstance(policy, Bandit) else (math.nan, 0.0)
    rule = policy.steps if policy._anytime else -1, policy.share, *bandit

    def play(part: slice) -> None:
        first, last, _ = part.indices(runs)
        for start in range(first, last, _TILE):
            stop = min(start + _TILE, last)
            _play(scores.numpy(), rates, draws, *tables, earned, start, stop, *rule)

    over_rows(play, runs, 10 * rounds * policy.n_actions)
    policy.scores = scores.view(policy.scores.shape)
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
    """A `baseline` of NaN is full feedback, and `anytime_steps` of −1 a constant rate.

    The inner loops go over the runs, which do not wait on each other as one run's rounds do.
    """
    scores, real = all_scores[:, first_run:last_run].copy(), all_scores.dtype.type
    count, runs = scores.shape
    weights, rate = np.empty_like(scores), rates[first_run:last_run].copy()
    total, top, scratch = np.empty_like(rate), np.empty_like(rate), np.empty((2, runs), real)
    taken, stale, stale_count = np.empty(runs, np.int32), np.arange(runs), runs
    is_bandit = not math.isnan(baseline)
    for step in range(len(draws)):
        if anytime_steps >= 0:
            for run in range(runs):
                rate[run] = rates[first_run + run] / real(math.sqrt(anytime_steps + step + 1))
        for action in range(count):
            for index in range(stale_count):
                run = stale[index]
                weights[action, run] = np.exp(rate[run] * scores[action, run])
        _sample(weights, draws[step, first_run:last_run], taken, total, scratch[0], scratch[1])

        for run in range(runs):
            action, table = taken[run], first_run + run if rewards.shape[1] > 1 else 0
            earned[first_run + run] += rewards[step, table, action]
            if is_bandit:
                chance = max(weights[action, run] / total[run], 1 / LARGEST_SCORE)
                gain = unit_rewards[step, table, action] - baseline
                scores[action, run] += gain / (chance + optimism * rate[run])
                weights[action, run] = np.exp(rate[run] * scores[action, run])
            else:
                for action in range(count):
                    scores[action, run] += unit_rewards[step, table, action]
        _put_leaders_at_zero(scores, top)
        if share:
            _spread(scores, rate, share)
        elif is_bandit and anytime_steps < 0:
            # A run's other weights stand unless its leader's score moved.
            stale_count = 0
            for run in range(runs):
                stale[stale_count] = run
                stale_count += top[run] != 0
    all_scores[:, first_run:last_run] = scores


@inlined
def _sample(
    weights: Array,
    draws: Array,
    taken: NDArray[np.int32],
    total: Array,
    threshold: Array,
    cumulative: Array,
) -> None:
    count, runs = weights.shape
    for run in range(runs):
        total[run] = cumulative[run] = taken[run] = 0
    for action in range(count):
        for run in range(runs):
            total[run] += weights[action, run]
    for run in range(runs):
        threshold[run] = (weights.dtype.type(1) - draws[run]) * total[run]
    for action in range(count - 1):
        for run in range(runs):
            cumulative[run] += weights[action, run]
            taken[run] += cumulative[run] < threshold[run]


@inlined
def _put_leaders_at_zero(scores: Array, top: Array) -> None:
    count, runs = scores.shape
    lowest = scores.dtype.type(-LARGEST_SCORE)
    for run in range(runs):
        top[run] = scores[0, run]
    for action in range(1, count):
        for run in range(runs):
            top[run] = max(top[run], scores[action, run])
    for action in range(count):
        for run in range(runs):
            scores[action, run] = max(scores[action, run] - top[run], lowest)


@inlined
def _spread(scores: Array, rate: Array, share: float) -> None:
    count, runs = scores.shape
    for run in range(runs):
        floor = 0.0
        for action in range(count):
            scores[action, run] = np.exp(rate[run] * scores[action, run])
            floor += share / (1 - share) / count * scores[action, run]
        for action in range(count):
            scores[action, run] = np.log((scores[action, run] + floor) / (1 + floor)) / rate[run]
