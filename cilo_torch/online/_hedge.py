"""Policies that see every action's reward."""

import numpy as np
import torch
from torch import Tensor

from cilo_torch.online._exponential import ExponentialWeights
from cilo_torch.online._policy import Policy, Shape, Values


class FullFeedback(Policy):
    def sample(self) -> tuple[Tensor, Tensor]:
        raise NotImplementedError

    def update(self, rewards: Values) -> None:
        """Learn from every action's reward: (*batch_shape, n_actions), or (n_actions,) for all."""
        rewards = self._shaped("rewards", rewards, self.n_actions)
        self._check_rewards(rewards)
        self._learn(rewards)

    def _learn(self, rewards: Tensor) -> None:
        self._advance(self.scores + self._by_action(self._unit(rewards)))

    def _play(self, rewards: Tensor) -> tuple[Tensor, Tensor]:
        action, _ = self.sample()
        self._learn(rewards)
        return action, rewards.gather(-1, action[..., None])[..., 0]


class Hedge(ExponentialWeights, FullFeedback):
    """wₐ ← wₐ exp(η rₐ) for every action (Freund and Schapire, 1997). Regret ≤ 2√(T ln n).

    >>> hedge = Hedge(2, rate=1.0)
    >>> hedge.update([1, 0])
    >>> hedge.probabilities
    tensor([0.7311, 0.2689])

    Args:
        n_actions: The number of actions.
        horizon: The number of rounds T, for the theory's rate.
        rate: A constant η, or a tensor with one for each run. With neither this nor a horizon,
            round t takes the rate for a horizon of t.
        batch_shape: The shape of the batch of independent runs. By default that of `rate`.
        seed: For the policy's own generator.
        share: The part of the weight that is spread evenly after each round, so that the policy
            follows a best action that changes. About the number of changes over T.
        reward_range: The lowest and the highest reward.
    """

    def update(self, rewards: Values) -> None:
        """Learn from every action's reward: (*batch_shape, n_actions), or (n_actions,) for all."""
        if (run := self._single_run()) is not None:
            array = _as_array(rewards)
            fits = array.shape in ((self.n_actions,), (*run.batch_shape, self.n_actions))
            if fits and array.dtype.kind in "biuf":
                row = np.ascontiguousarray(array, np.float64).reshape(-1)
                if self._took_single_step(run.after_all(self.share, row, *self.reward_range)):
                    return
        super().update(rewards)


class FollowTheLeader(FullFeedback):
    """Plays the first action with the highest total: a baseline that an adversary can exploit."""

    def __init__(
        self,
        n_actions: int,
        batch_shape: Shape = (),
        *,
        reward_range: tuple[float, float] = (0.0, 1.0),
    ) -> None:
        super().__init__(n_actions, batch_shape, 0, reward_range)

    def sample(self) -> tuple[Tensor, Tensor]:
        """The leader of each run, and its probability of 1."""
        return self.scores.argmax(0), torch.ones_like(self.scores[0])

    def _weights(self) -> Tensor:
        return torch.zeros_like(self.scores).scatter_(0, self.scores.argmax(0, keepdim=True), 1)


def _as_array(values: Values) -> np.ndarray:
    if not isinstance(values, Tensor):
        return np.asarray(values)
    return (values.float() if values.dtype == torch.bfloat16 else values).numpy(force=True)
