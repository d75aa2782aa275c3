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
    """What `Selector.decide` picked in one round, for each run of its policy.

    Pass it back to `Selector.update` when the costs are known, which may be many rounds later.

    Attributes:
        decision: The decision to carry out, `(*batch_shape, dim)`.
        index: The index of the predictor that it came from, of shape `batch_shape`.
        probability: The probability that this predictor had of being picked, of the same shape.
        predicted: Every predictor's predicted costs, `(predictors, dim)`.

    Examples:
        >>> import torch
        >>> from cilo_torch import online, oracles
        >>> selector = online.Selector([torch.nn.Identity()], oracles.Simplex(2), online.Hedge(1))
        >>> choice = selector.decide(torch.tensor([2.0, 1.0]))
        >>> choice.decision.tolist(), choice.index.item(), choice.probability.item()
        ([0.0, 1.0], 0, 1.0)
    """

    decision: Tensor
    index: Tensor  # type: ignore[assignment]
    probability: Tensor
    predicted: Tensor


class Selector(nn.Module):
    """Learns, round by round, which of several trained predictors leads to the best decisions.

    In each round, `decide` lets an online policy pick a predictor, and returns that predictor's
    decision. `update` then tells the policy what the decision cost. The predictors are not trained.

    Args:
        predictors: Trained modules from features to costs, as a list or as a dict by name, such as
            the `predictors` of a `training.search` result.
        oracle: The optimisation problem, which maps costs to the best decisions.
        policy: A policy with one action for each predictor. Use `Hedge` if all the costs are
            revealed after each round, and `EXP3` if only the total paid is. Set its `reward_range`
            to the lowest and highest objective that a round can have. Give costs as they are,
            without negating them.

    Attributes:
        names: The predictors' names, in the order of the policy's actions. Those from a list are
            named "0", "1" and so on.
        predictors: The predictors in that order, as an `nn.ModuleList`.
        oracle: The optimisation problem.
        policy: The policy, whose `probabilities` show which predictors it favours.

    Examples:
        The features are the costs themselves, and one of the two predictors negates them:

        >>> import torch
        >>> from cilo_torch import online, oracles
        >>> wrong = torch.nn.Linear(2, 2, bias=False)
        >>> _ = wrong.load_state_dict({"weight": -torch.eye(2)})
        >>> models = {"wrong": wrong, "right": torch.nn.Identity()}
        >>> policy = online.Hedge(2, horizon=10, reward_range=(0, 5))
        >>> selector = online.Selector(models, oracles.Simplex(2), policy)
        >>> costs = torch.tensor([1.0, 4.0])
        >>> selector.update(selector.decide(costs), costs)
        >>> selector.names[policy.probabilities.argmax()]
        'right'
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
            raise TypeError(
                "policy must be one that picks an action, such as Hedge or EXP3, got "
                f"{type(policy).__name__}"
            )
        if policy.n_actions != len(predictors):
            raise ValueError(
                f"there are {len(predictors)} predictors, but the policy has {policy.n_actions} "
                "actions; it needs one action for each predictor"
            )
        self.names, self.predictors = list(predictors), nn.ModuleList(predictors.values())
        self.oracle, self.policy = oracle, policy

    @torch.no_grad()
    def decide(self, features: Tensor, given: GivenValues = None) -> Choice:
        """Pick a predictor, and make its decision for one instance of the problem.

        Args:
            features: The instance's features, with no batch dimension.
            given: The instance's own problem data, such as a capacity, as a dict from a name to a
                tensor with no batch dimension. None uses the values that the oracle was built with.

        Returns:
            A `Choice`, whose `decision` is the one to carry out.
        """
        predicted = torch.cat([predictor(features[None]) for predictor in self.predictors])
        if predicted.shape != (len(self.names), self.oracle.dim):
            raise ValueError(
                f"features of shape {tuple(features.shape)} give costs of shape "
                f"{tuple(predicted.shape[1:])}, but the oracle takes {self.oracle.dim} costs; pass "
                "the features of one instance, with no batch dimension"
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
        """Learn from the outcome of a round. Give exactly one of `costs` and `paid`.

        Args:
            choice: What `decide` returned for that round.
            costs: The round's true costs, `(dim,)`.
            paid: The true objective of the decision in each run, of shape `batch_shape`. This needs
                a policy that learns from its own action alone, such as `EXP3`.
            given: With `costs`, the same `given` that was passed to `decide`.
        """
        if (costs is None) == (paid is None):
            raise ValueError(
                "give either costs= (the round's true costs) or paid= (the decision's total "
                "objective), but not both"
            )
        if costs is not None:
            true = as_tensor(costs).to(choice.predicted.device)
            if true.shape != (self.oracle.dim,):
                raise ValueError(
                    f"costs must have shape ({self.oracle.dim},), got {tuple(true.shape)}"
                )
            problem, predicted = self.oracle.bind(given, true), choice.predicted
            each = problem.realised(problem.decide(predicted), true.expand_as(predicted))
            if isinstance(self.policy, FullFeedback):
                self.policy.update(self._rewards(each))
                return
            paid = each[choice.index]
        if not isinstance(self.policy, Bandit):
            raise ValueError(
                f"{type(self.policy).__name__} needs all the costs, so pass costs=; to learn from "
                "paid= alone, use a policy such as EXP3"
            )
        assert paid is not None
        self.policy.update(choice.index, self._rewards(as_tensor(paid)), choice.probability)

    def _rewards(self, objective: Tensor) -> Tensor:
        self.policy._check_rewards(objective)
        low, high = self.policy.reward_range
        rewards = objective if self.oracle.maximize else low + high - objective.double()
        return rewards.clamp(low, high)  # Mirroring may round past an end.
