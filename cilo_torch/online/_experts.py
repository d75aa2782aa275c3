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
        """Predict the outcome by a weighted vote of the experts.

        Args:
            advice: Each expert's prediction of 0 or 1, `(*batch_shape, n_experts)`, or
                `(n_experts,)` for all runs alike.

        Returns:
            The side with more weight in each run, or 0 on a tie, of shape `batch_shape`.
        """
        return self._vote(self._binary("advice", advice, self.n_actions)).long()

    def update(self, advice: Values, outcome: Values) -> None:
        """Penalise the experts whose advice was wrong.

        Args:
            advice: Each expert's prediction, as for `predict`.
            outcome: The true 0 or 1, of shape `batch_shape`, or one number for all runs alike.
        """
        advice = self._binary("advice", advice, self.n_actions)
        self._learn(self._by_action(advice) != self._binary("outcome", outcome))

    def mistake_bound(self, best_mistakes: Values) -> Tensor:
        """Return the most mistakes that the policy can make, or infinity if there is no bound.

        Args:
            best_mistakes: The number of mistakes that the best expert makes, or a tensor of such
                numbers.
        """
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
    """Predicts 0 or 1 by a majority vote of experts, and drops each expert that makes a mistake.

    If one of the n experts is always right,

        mistakes ≤ ⌈log₂ n⌉

    In `simulate`, an expert's reward is 1 where it is right and 0 where it is wrong, and a tied
    vote counts as a mistake.

    Args:
        n_experts: n, the number of experts.
        batch_shape: The shape of the batch of independent runs. `()` is a single run.
        restarts: Whether to bring back all the experts when none is left. The policy then makes at
            most M⌈log₂(n+1)⌉ + ⌈log₂ n⌉ mistakes if the best expert makes M. Without restarts, the
            last experts stay even when they are wrong, and there is no guarantee.

    Examples:
        The first two experts are wrong, so only the third has a vote afterwards:

        >>> from cilo_torch import online
        >>> halving = online.Halving(3)
        >>> halving.update([1, 1, 0], outcome=0)
        >>> halving.predict([0, 0, 1])
        tensor(1)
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
    """Predicts 0 or 1 by a weighted vote of experts (Littlestone and Warmuth, 1994).

    Each mistake halves an expert's weight. If the best of the n experts makes M mistakes,

        mistakes ≤ (ln n + M ln 2) / ln(4/3)

    In `simulate`, an expert's reward is 1 where it is right and 0 where it is wrong, and a tied
    vote counts as a mistake.

    Args:
        n_experts: n, the number of experts.
        batch_shape: The shape of the batch of independent runs. `()` is a single run.

    Examples:
        The first two experts are wrong, and their weights are halved:

        >>> from cilo_torch import online
        >>> majority = online.WeightedMajority(3)
        >>> majority.update([1, 1, 0], outcome=0)
        >>> majority.probabilities.tolist()
        [0.25, 0.25, 0.5]
    """

    def _weights(self) -> Tensor:
        return self.scores.exp2()

    def _learn(self, wrong: Tensor) -> None:
        self._advance(self.scores - wrong.to(self.scores.dtype))

    def _mistake_bound(self, best: Tensor) -> Tensor:
        return (math.log(self.n_actions) + best * math.log(2)) / math.log(4 / 3)
