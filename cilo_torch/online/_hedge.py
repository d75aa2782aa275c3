"""Policies that see every action's reward."""

import numpy as np
import torch
from torch import Tensor

from cilo_torch.online._exponential import ExponentialWeights
from cilo_torch.online._policy import Policy, Shape, Values


class FullFeedback(Policy):
    """A policy that sees the reward of every action after each round."""

    def sample(self) -> tuple[Tensor, Tensor]:
        """Pick an action for each run, and return it with the probability that it had."""
        raise NotImplementedError

    def update(self, rewards: Values) -> None:
        """Learn from one round.

        Args:
            rewards: Every action's reward, `(*batch_shape, n_actions)`, or `(n_actions,)` for all
                runs alike.
        """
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
    """Exponential weights, for when every action's reward is seen (Freund and Schapire, 1997).

    It draws each action a in proportion to a weight wₐ. After each round, every weight grows with
    that action's reward rₐ, scaled to lie between 0 and 1, at a learning rate η:

        wₐ ← wₐ exp(η rₐ)

    *Regret* is the best fixed action's total reward minus the policy's. With n actions, a `horizon`
    of T rounds and no `share`, its mean is at most 2√(T ln n) times the width of `reward_range`.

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
        A rate of ln 3 triples the weight of an action that earns 1:

        >>> import math
        >>> from cilo_torch import online
        >>> hedge = online.Hedge(2, rate=math.log(3))
        >>> hedge.update([1, 0])
        >>> hedge.probabilities
        tensor([0.7500, 0.2500])
    """

    def update(self, rewards: Values) -> None:
        """Learn from one round.

        Args:
            rewards: Every action's reward, `(*batch_shape, n_actions)`, or `(n_actions,)` for all
                runs alike.
        """
        if (run := self._single_run()) is not None:
            array = _as_array(rewards)
            fits = array.shape in ((self.n_actions,), (*run.batch_shape, self.n_actions))
            if fits and array.dtype.kind in "biuf":
                row = np.ascontiguousarray(array, np.float64).reshape(-1)
                if self._took_single_step(run.after_all(self.share, row, *self.reward_range)):
                    return
        super().update(rewards)


class FollowTheLeader(FullFeedback):
    """Always plays the action with the highest total reward so far, or the first one on a tie.

    It sees every action's reward. It is a baseline with no guarantee, since an adversary can
    foresee its choice.

    Args:
        n_actions: The number of actions.
        batch_shape: The shape of the batch of independent runs. `()` is a single run.
        reward_range: The lowest and the highest possible reward. A reward outside it is an error.

    Examples:
        >>> from cilo_torch import online
        >>> leader = online.FollowTheLeader(3)
        >>> leader.update([0.2, 0.9, 0.5])
        >>> leader.sample()
        (tensor(1), tensor(1.))
    """

    def __init__(
        self,
        n_actions: int,
        batch_shape: Shape = (),
        *,
        reward_range: tuple[float, float] = (0.0, 1.0),
    ) -> None:
        super().__init__(n_actions, batch_shape, 0, reward_range)

    def sample(self) -> tuple[Tensor, Tensor]:
        """Return each run's leading action and its probability, 1, both of shape `batch_shape`."""
        return self.scores.argmax(0), torch.ones_like(self.scores[0])

    def _weights(self) -> Tensor:
        return torch.zeros_like(self.scores).scatter_(0, self.scores.argmax(0, keepdim=True), 1)


def _as_array(values: Values) -> np.ndarray:
    if not isinstance(values, Tensor):
        return np.asarray(values)
    return (values.float() if values.dtype == torch.bfloat16 else values).numpy(force=True)
