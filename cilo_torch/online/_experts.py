"""Deterministic votes among experts, on outcomes of 0 or 1."""

import math
from typing import Any

import torch
from torch import Tensor

from cilo_torch.online._policy import Policy, Shape, Values, require


class Vote(Policy):
    """In `simulate`, an expert's reward is 1 where it is right, and a tied vote is a mistake."""

    def __init__(self, n_experts: int, batch_shape: Shape = ()) -> None:
        super().__init__(n_experts, batch_shape, seed=0)

    def predict(self, advice: Values) -> Tensor:
        """The side with more weight, or 0 on a tie. `advice` holds each expert's 0 or 1."""
        return self._vote(self._binary("advice", advice, self.n_actions)).long()

    def update(self, advice: Values, outcome: Values) -> None:
        """Penalise the experts whose advice was not the outcome."""
        advice = self._binary("advice", advice, self.n_actions)
        self._learn(self._by_action(advice) != self._binary("outcome", outcome))

    def mistake_bound(self, best_mistakes: Values) -> Tensor:
        """The most mistakes that it makes, if the best expert makes so many."""
        return self._mistake_bound(torch.as_tensor(best_mistakes, dtype=torch.float64))

    def _mistake_bound(self, best: Tensor) -> Tensor:
        raise NotImplementedError

    def _learn(self, wrong: Tensor) -> None:
        raise NotImplementedError

    def _vote(self, advice: Tensor) -> Tensor:
        weights = self._weights()
        return weights.where(self._by_action(advice), -weights).sum(0) > 0

    def _binary(self, name: str, values: Values, *last: int) -> Tensor:
        values = self._shaped(name, values, *last)
        require((values == 0) | (values == 1), values, f"{name} must be 0 or 1")
        return values.bool()

    def _check_rewards(self, rewards: Tensor) -> None:
        rule = f"{type(self).__name__} takes rewards of 0 (wrong) or 1 (right)"
        require((rewards == 0) | (rewards == 1), rewards, rule)

    def _play(self, rewards: Tensor) -> tuple[Tensor, Tensor]:
        vote = self._vote(rewards.bool())
        self._learn(self._by_action(rewards == 0))
        return vote.long(), vote.to(rewards.dtype)

    def _bound(self, rounds: int, best_total: Tensor) -> Tensor:
        return self._mistake_bound(rounds - best_total) - (rounds - best_total)


class Halving(Vote):
    """Follows the majority, and drops each expert that errs.

    It makes at most ⌈log₂ n⌉ mistakes if one expert is perfect.

    >>> halving = Halving(3)
    >>> halving.update([1, 1, 0], outcome=0)
    >>> halving.predict([0, 0, 1])
    tensor(1)

    Args:
        n_experts: The number of experts.
        batch_shape: The shape of the batch of independent runs.
        restarts: Recall everyone when no expert is left, for at most M⌈log₂(n+1)⌉ + ⌈log₂ n⌉
            mistakes if the best makes M. Without it, the last experts stay, with no guarantee.
    """

    def __init__(self, n_experts: int, batch_shape: Shape = (), *, restarts: bool = False) -> None:
        super().__init__(n_experts, batch_shape)
        self.restarts = bool(restarts)

    def _weights(self) -> Tensor:
        return self.scores.exp()

    def _learn(self, wrong: Tensor) -> None:
        scores = self.scores.masked_fill(wrong, -math.inf)
        self._advance(scores.where(scores.amax(0) == 0, 0.0 if self.restarts else self.scores))

    def _mistake_bound(self, best: Tensor) -> Tensor:
        last_phase = math.ceil(math.log2(self.n_actions))
        if self.restarts:
            return best * math.ceil(math.log2(self.n_actions + 1)) + last_phase
        return torch.full_like(best, last_phase).masked_fill(best > 0, math.inf)

    def _settings(self) -> dict[str, Any]:
        return super()._settings() | {"restarts": self.restarts}


class WeightedMajority(Vote):
    """Halves the weight of each expert that errs (Littlestone and Warmuth, 1994).

    It makes at most (ln n + M ln 2) / ln(4/3) mistakes if the best expert makes M.

    Args:
        n_experts: The number of experts.
        batch_shape: The shape of the batch of independent runs.
    """

    def _weights(self) -> Tensor:
        return self.scores.exp2()

    def _learn(self, wrong: Tensor) -> None:
        self._advance(self.scores - wrong.to(self.scores.dtype))

    def _mistake_bound(self, best: Tensor) -> Tensor:
        return (math.log(self.n_actions) + best * math.log(2)) / math.log(4 / 3)
