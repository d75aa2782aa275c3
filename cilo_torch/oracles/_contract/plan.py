"""Problems whose unknowns are quantities, such as demand, and not costs."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from cilo_torch._autograd import untracked
from cilo_torch._checks import require_finite
from cilo_torch.oracles._contract.oracle import Oracle
from cilo_torch.oracles._contract.problem import GivenValues, Problem
from cilo_torch.oracles._contract.ties import TIE_TOLERANCE

Keywords = Mapping[str, Any]


class Linearised(NamedTuple):
    """A plan as a problem with linear costs, and the `predicted` and `true` costs of its rows."""

    problem: Problem
    predicted: Tensor
    true: Tensor


class PlanProblem(Problem):
    """A lifted forecast is `(..., dim, S)`. Lifting changes no sign, and decisions stay plain."""

    oracle: "Plan"

    @property
    def width(self) -> int:
        return self.oracle._variable_count

    def lift(self, costs: Tensor, name: str = "true values") -> Tensor:
        return self.sign * super().lift(costs, name.replace("costs", "values"))

    def lift_forecast(self, predicted: Tensor) -> Tensor:
        if predicted.ndim < 2 or predicted.shape[-2] != self.oracle.dim or not predicted.shape[-1]:
            raise ValueError(
                f"the scenarios must have shape (..., {self.oracle.dim}, S), with S values for "
                f"each item, but their shape is {tuple(predicted.shape)}. One value is S = 1"
            )
        by_scenario = predicted.movedim(-1, 0)
        if self.shape is not None:
            self._require_rows(by_scenario, "scenarios")
        lifted = self.masked(by_scenario).movedim(0, -1)
        untracked(lambda each: require_finite("scenarios", each.flatten(-2)), lifted)
        return lifted if lifted.dtype == torch.float64 else lifted.float()

    def lift_pair(self, predicted: Tensor, true: Tensor) -> tuple[Tensor, Tensor]:
        if predicted.shape[:-1] != true.shape:
            raise ValueError(
                f"the scenarios have shape {tuple(predicted.shape)}, but the true values have "
                f"shape {tuple(true.shape)}; they must be (..., items, S) and (..., items)"
            )
        return self.lift_forecast(predicted), self.lift(true).detach()

    def as_forecast(self, values: Tensor) -> Tensor:
        return values.unsqueeze(-1)

    def minimize(self, costs: Tensor) -> Tensor:
        return self.variables(costs.detach())

    def variables(self, costs: Tensor) -> Tensor:
        """The decisions. They have a gradient if the plan `is_differentiable`."""
        rows = costs.reshape(-1, *costs.shape[-2:])
        if not len(rows):
            return costs.new_zeros(*costs.shape[:-2], self.width)
        decisions = self.oracle._plan(rows.double(), self._keywords_for(rows))
        return decisions.to(costs.dtype).reshape(*costs.shape[:-2], -1)

    def realised(self, decisions: Tensor, true: Tensor) -> Tensor:
        if decisions.shape != (*true.shape[:-1], self.width):
            raise ValueError(
                f"for true values of shape {tuple(true.shape)}, the decisions must have shape "
                f"{(*true.shape[:-1], self.width)}, but theirs is {tuple(decisions.shape)}"
            )
        untracked(lambda each: require_finite("decisions", each), decisions)
        return self.sign * self._paid(decisions, self.lift(true))

    def outcome(self, variables: Tensor, true: Tensor) -> dict[str, Tensor]:
        rows = self.lift(true).double().reshape(-1, self.oracle.dim)
        left = self.oracle._left(variables.reshape(len(rows), -1), rows, self._keywords_for(rows))
        return self.named(variables) | {name: each.view_as(true) for name, each in left.items()}

    def expected(self, scenarios: Tensor) -> Tensor:
        rows = self.lift_forecast(scenarios.double()).reshape(-1, *scenarios.shape[-2:])
        return self.oracle._expected(rows, self._keywords_for(rows)).reshape(scenarios.shape[:-2])

    def worst_tied(self, predicted: Tensor, true: Tensor, tol: float = TIE_TOLERANCE) -> Tensor:
        """No forecast of quantities can gain by tying decisions, so this is the real decision."""
        return self.minimize(predicted.double())

    def _paid(self, decisions: Tensor, true: Tensor) -> Tensor:
        rows, made = true.double().reshape(-1, self.oracle.dim), decisions.reshape(-1, self.width)
        if not len(rows):
            return rows.new_zeros(true.shape[:-1])
        objectives = self.oracle._realise(made.to(rows), rows, self._keywords_for(rows))
        return self.sign * objectives.reshape(true.shape[:-1])


class Plan(Oracle):
    """The base class of oracles that decide before some quantities, such as demand, are known.

    A *scenario* is one way that those quantities could turn out, with a value for each item. A plan
    is called on S equally likely scenarios, `(..., items, S)`, and returns the decision whose mean
    objective over them is best. `realised` then gives its objective for the values that came true.
    `search` and `backtest` train a model that forecasts the scenarios.

    Attributes:
        dim: The number of items.
        scenarios: How many scenarios a model that is trained for this plan forecasts.
        item_names: The items' names in the problem, or None if they have none.
        is_differentiable: Whether `Problem.variables` passes gradients back to the scenarios.

    Examples:
        >>> from cilo_torch import oracles
        >>> isinstance(oracles.Newsvendor(short=3, over=1), oracles.Plan)
        True
    """

    scenarios: int
    item_names: list[str] | None = None
    is_differentiable = False
    _is_built_in = True
    _problem_type = PlanProblem

    def forward(self, scenarios: Tensor, given: GivenValues = None) -> Tensor:
        """Find the best decision for each row's scenarios.

        Args:
            scenarios: The scenarios, `(..., items, S)`. With S = 1 it is a point forecast.
            given: Each row's own problem data, as a dict or from `bind`.

        Returns:
            The decisions, `(..., variables)`, with no gradient.
        """
        problem = self._bound(scenarios := torch.as_tensor(scenarios), given)
        return problem.minimize(problem.lift_forecast(scenarios))

    def value(self, scenarios: Tensor, given: GivenValues = None) -> Tensor:
        """Return the best decision's mean objective over the scenarios, `(...)`.

        Args:
            scenarios: The scenarios, as in `forward`.
            given: Each row's own problem data.
        """
        return self._bound(scenarios, given).expected(scenarios)

    def variables(self, scenarios: Tensor, given: GivenValues = None) -> dict[str, Tensor]:
        """Return the decisions under the problem's own names, or else under "decision".

        Args:
            scenarios: The scenarios, as in `forward`.
            given: Each row's own problem data.
        """
        return self.bind().named(self(scenarios, given))

    def realised(self, decisions: Tensor, true: Tensor, given: GivenValues = None) -> Tensor:
        """Return each decision's objective for the true quantities, `(..., items)`."""
        true = torch.as_tensor(true)
        return Oracle.realised(self.sized_for(true.shape[-1]), decisions, true, given)

    def point(self, forecast: Tensor) -> Tensor:
        """Return the mean of the scenarios, `(..., items)`."""
        return forecast.mean(-1)

    def stakes(self, problem: Problem, like: Tensor) -> Tensor:
        """Return how much an error of one unit matters in each item, relative to the others.

        Args:
            problem: The plan, bound to some rows.
            like: Those rows' true values, whose shape the result has.
        """
        return torch.ones_like(like)

    def service(self, decisions: Tensor, true: Tensor, problem: Problem) -> dict[str, float]:
        """Return any shares that describe the decisions besides their cost, such as a fill rate.

        Args:
            decisions: The decisions of some rows.
            true: Those rows' true values.
            problem: The plan, bound to those rows.
        """
        return {}

    def linearised(self, scenarios: Tensor, true: Tensor, problem: Problem) -> Linearised:
        """Restate some rows with linear costs, so that SPO+ and CILO can train on them.

        Args:
            scenarios: The lifted scenarios, `(rows, items, S)`. Gradients flow through.
            true: The true values, `(rows, items)`.
            problem: The plan, bound to those rows.
        """
        raise ValueError(
            f"a {type(self).__name__} is not linear in its unknowns, so it can be trained only by "
            "the methods mse and realised"
        )

    def with_objective(self, *_: Any, **__: Any) -> Self:
        """Raise a `ValueError`, since a plan's costs are all stated when it is built."""
        raise ValueError("a plan has no predicted costs, so it takes no other objective")

    def _bound(self, scenarios: Tensor, given: GivenValues) -> Any:
        if scenarios.ndim < 2:
            return self.bind()  # Lifting names the fault.
        return self.sized_for(scenarios.shape[-2]).bind(given, scenarios[..., :1].squeeze(-1))

    def _plan(self, scenarios: Tensor, keywords: Keywords) -> Tensor:
        """From float64 `(rows, items, S)` to `(rows, variables)`."""
        raise NotImplementedError

    def _realise(self, decisions: Tensor, true: Tensor, keywords: Keywords) -> Tensor:
        raise NotImplementedError

    def _left(self, decisions: Tensor, true: Tensor, keywords: Keywords) -> dict[str, Tensor]:
        return {}

    def _expected(self, scenarios: Tensor, keywords: Keywords) -> Tensor:
        decisions = self._plan(scenarios, keywords)
        each = [self._realise(decisions, true, keywords) for true in scenarios.unbind(-1)]
        return torch.stack(each).mean(0)

    def _reordered(self, order: Sequence[int]) -> Self:
        """The same plan, whose item i is this one's item `order[i]`."""
        raise NotImplementedError
