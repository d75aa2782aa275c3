"""Online choice among trained predictors."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import torch
from torch import Tensor, nn

from cilo_torch.online._exp3 import Bandit
from cilo_torch.online._hedge import FullFeedback
from cilo_torch.online._policy import Values, as_tensor
from cilo_torch.oracles import GivenValues, Oracle


class Choice(NamedTuple):
    """One round's pick in each run. `Selector.update` takes it back, at any later time.

    Attributes:
        decision: The decision to carry out, (*batch_shape, dim).
        index: Whose decision it is, (*batch_shape,).
        probability: The probability of that pick.
        predicted: Every predictor's costs, (predictors, dim).
    """

    decision: Tensor
    index: Tensor  # type: ignore[assignment]
    probability: Tensor
    predicted: Tensor


class Selector(nn.Module):
    """Picks whose decision to carry out each round, and learns from what it cost.

    Args:
        predictors: Trained modules from features to costs, such as a search's `predictors`.
        oracle: The problem that they decide.
        policy: A policy with an action for each predictor: `Hedge` if all the costs are revealed
            afterwards, or `EXP3` if only the cost paid is. Its `reward_range` is the range of a
            round's objective, in the oracle's own sense.

    Attributes:
        names: The predictors' names, in the order of the policy's actions.
    """

    def __init__(
        self,
        predictors: Mapping[str, nn.Module] | Iterable[nn.Module],
        oracle: Oracle,
        policy: FullFeedback | Bandit,
    ) -> None:
        super().__init__()
        if not isinstance(predictors, Mapping):
            predictors = {str(index): each for index, each in enumerate(predictors)}
        if not isinstance(policy, FullFeedback | Bandit):
            raise TypeError(f"policy must be like Hedge or EXP3, got {type(policy).__name__}")
        if policy.n_actions != len(predictors):
            raise ValueError(
                f"there are {len(predictors)} predictors, but the policy has {policy.n_actions} "
                "actions"
            )
        self.names, self.predictors = list(predictors), nn.ModuleList(predictors.values())
        self.oracle, self.policy = oracle, policy

    @torch.no_grad()
    def decide(self, features: Tensor, given: GivenValues = None) -> Choice:
        """Decide one instance, whose features and `given` values come with no batch dimension."""
        predicted = torch.cat([predictor(features[None]) for predictor in self.predictors])
        if predicted.shape != (len(self.names), self.oracle.dim):
            raise ValueError(
                f"features of shape {tuple(features.shape)} give costs of shape "
                f"{tuple(predicted.shape[1:])}; decide takes one row of {self.oracle.dim} costs"
            )
        problem = self.oracle.bind(given, predicted[0])
        lifted = problem.lift(predicted)
        problem.require_bounded(lifted)
        decisions = problem.unlift(problem.minimize(lifted), predicted)
        index, probability = self.policy.sample()
        return Choice(decisions[index], index, probability, predicted)

    def update(
        self,
        choice: Choice,
        costs: Values | None = None,
        *,
        paid: Values | None = None,
        given: GivenValues = None,
    ) -> None:
        """Learn from the round's true `costs`, (dim,), or from the objective `paid` in each run.

        With `costs`, pass the same `given` as to `decide`.
        """
        if (costs is None) == (paid is None):
            raise ValueError("give either the true costs, or the objective that was paid")
        if costs is not None:
            true = as_tensor(costs).to(choice.predicted.device)
            if true.shape != (self.oracle.dim,):
                raise ValueError(
                    f"costs must have shape ({self.oracle.dim},), got {tuple(true.shape)}"
                )
            each = objectives(self.oracle, choice.predicted, true, given)
            if isinstance(self.policy, FullFeedback):
                self.policy.update(self._rewards(each))
                return
            paid = each[choice.index]
        if not isinstance(self.policy, Bandit):
            raise ValueError(
                f"{type(self.policy).__name__} needs all the costs; use EXP3 with paid="
            )
        assert paid is not None
        self.policy.update(choice.index, self._rewards(as_tensor(paid)), choice.probability)

    def _rewards(self, objective: Tensor) -> Tensor:
        self.policy._check_rewards(objective)
        low, high = self.policy.reward_range
        rewards = objective if self.oracle.maximize else low + high - objective.double()
        return rewards.clamp(low, high)  # Mirroring may round past an end.


def objectives(
    oracle: Oracle, predicted: Tensor, true: Tensor, given: GivenValues = None
) -> Tensor:
    """The true objective of the decisions for these predictions, known costs included."""
    problem = oracle.bind(given, true)
    decisions = problem.minimize(problem.lift(predicted, "predicted costs").double())
    return problem.sign * (problem.lift(true, "true costs").double() * decisions).sum(-1)
