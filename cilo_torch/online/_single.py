"""One run on the CPU, round by round. torch's overhead would be most of such a round."""

import math
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from cilo_torch._kernel import kernel

Array = NDArray[np.floating]
# Far past any weight that a float holds, and far short of overflow.
LARGEST_SCORE = 1e30
_DRAWS_AT_ONCE = 256


class SingleRun:
    """NumPy views of a policy's tensors, with a buffer of random draws made in advance."""

    def __init__(self, scores: Tensor, rate: Tensor, generator: torch.Generator) -> None:
        self.scores, self.rate, self.generator = scores, rate, generator
        self.array, self.rates = scores.numpy().reshape(-1), rate.numpy().reshape(1)
        self.shape, self.batch_shape = tuple(scores.shape), tuple(scores.shape[1:])
        self._draws: list[float] = []
        self._state_before: Tensor | None = None

    def sample(self, root: float) -> tuple[Tensor, Tensor]:
        """`root` is what the rate is divided by in this round."""
        if not self._draws:
            self._state_before = self.generator.get_state()
            self._draws = self._draw(_DRAWS_AT_ONCE).tolist()[::-1]
        action = np.empty(self.batch_shape, np.int64)
        chance = np.empty(self.batch_shape, self.array.dtype)
        _sample(self.array, self.rates, root, self._draws.pop(), action, chance)
        return torch.from_numpy(action), torch.from_numpy(chance)

    def return_draws(self) -> None:
        """Leave the generator where drawing one at a time would have."""
        if self._draws and self._state_before is not None:
            self.generator.set_state(self._state_before)
            self._draw(_DRAWS_AT_ONCE - len(self._draws))
            self._draws = []

    def after_one(self, root: float, share: float, *feedback: float) -> Tensor | None:
        """The scores after a bandit's round, or None if the action had no chance."""
        scores = np.empty_like(self.array)
        is_valid = _learn_one(self.array, scores, self.rates, root, share, *feedback)
        return self._keep(scores) if is_valid else None

    def after_all(self, share: float, rewards: Array, low: float, high: float) -> Tensor | None:
        """The scores after a round of full feedback, or None if a reward is out of range."""
        scores = np.empty_like(self.array)
        is_valid = _learn_all(self.array, scores, self.rates, share, rewards, low, high)
        return self._keep(scores) if is_valid else None

    def _keep(self, scores: Array) -> Tensor:
        self.array, self.scores = scores, torch.from_numpy(scores.reshape(self.shape))
        return self.scores

    def _draw(self, count: int) -> Tensor:
        return torch.rand(count, generator=self.generator, dtype=self.scores.dtype, device="cpu")


def number(value: Any, shape: tuple[int, ...]) -> tuple[Any, bool]:
    """One run's value as a Python number (or None), and whether it has the batch's shape."""
    if isinstance(value, Tensor):
        if value.ndim == 0:
            return value.item(), not shape
        return value.item() if value.shape == shape else None, True
    return value.item() if isinstance(value, np.generic) else value, not shape


@kernel
def _sample(
    scores: Array, rates: Array, root: float, draw: float, action: NDArray[np.int64], chance: Array
) -> None:
    real = scores.dtype.type
    weights = np.exp(scores * (rates[0] / real(root)))
    # torch's cumsum adds in float64, and rounds each sum.
    total = cumulative = 0.0
    for weight in weights:
        total += weight
    threshold, taken = (real(1) - real(draw)) * real(total), 0
    for weight in weights:
        cumulative += weight
        taken += int(real(cumulative) < threshold)
    action.flat[0], chance.flat[0] = taken, weights[taken] / real(total)


@kernel
def _learn_one(
    old: Array,
    scores: Array,
    rates: Array,
    root: float,
    share: float,
    action: int,
    reward: float,
    chance: float,
    baseline: float,
    optimism: float,
) -> bool:
    """A `chance` of NaN stands for the action's present one."""
    real = scores.dtype.type
    rate = rates[0] / real(root)
    if math.isnan(chance):
        weights = np.exp(old * rate)
        chance = weights[action] / weights.sum()
    divisor = max(real(chance), real(1 / LARGEST_SCORE)) + real(optimism) * rate
    for each in range(len(old)):
        scores[each] = old[each]
    scores[action] += (real(reward) - real(baseline)) / divisor
    _settle(scores, rates[0], share)
    return chance > 0


@kernel
def _learn_all(
    old: Array, scores: Array, rates: Array, share: float, rewards: Array, low: float, high: float
) -> bool:
    is_valid = True
    for action in range(len(old)):
        is_valid &= low <= rewards[action] <= high
        unit = min(max((rewards[action] - low) / (high - low), 0.0), 1.0)
        scores[action] = old[action] + scores.dtype.type(unit)
    _settle(scores, rates[0], share)
    return is_valid


@kernel
def _settle(scores: Array, rate: float, share: float) -> None:
    """Spread any fixed share, and put the leader at zero."""
    real = scores.dtype.type
    if share:
        weights = np.exp((scores - scores.max()) * rate)
        floor = real(share / (1 - share)) * real(weights.mean())
        for action in range(len(scores)):
            scores[action] = np.log(weights[action] + floor) / rate
    top = scores.max()
    for action in range(len(scores)):
        scores[action] = max(scores[action] - top, real(-LARGEST_SCORE))
