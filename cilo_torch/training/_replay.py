"""Walking forecasts through consecutive periods, each of which leaves a state to the next."""

import re
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

from cilo_torch._names import some
from cilo_torch.data import Table
from cilo_torch.oracles import InfeasibleError, Oracle, Problem

State = dict[str, Tensor]
CarryFunction = Callable[[dict[str, Tensor], Tensor, dict[str, Any]], Mapping[str, Any]]
CarryRule = Mapping[str, str] | CarryFunction
_START = "`start`"


class Replay:
    """The periods of a table, with the rule that sets each one's state from the one before.

    Attributes:
        names: For each name in the state, its variable. It is empty if the rule is a function.
        start: The first state, under every name that is carried.
    """

    def __init__(
        self, table: Table, oracle: Oracle, rule: CarryRule, start: Mapping[str, Any]
    ) -> None:
        self.table, self.oracle, self.rule = table, oracle, rule
        for name in (name for name in start if name not in oracle.accepts):
            raise ValueError(f"`start` has {name!r}, but {self._accepted}")
        self.start = {name: _as_tensor(value) for name, value in start.items()}
        for name, first in self.start.items():
            if first.numel() == 1 and (shape := oracle.accepts[name].shape):
                self.start[name] = first.reshape(()).expand(shape)
        self.names: dict[str, str] = {}
        # One period on its true values shows which names are carried.
        state = {name: values[None] for name, values in self.start.items()}
        problem = self._problem(slice(1), state, [_START])
        true = table.costs[:1].double()
        variables = problem.variables(problem.lift_forecast(problem.as_forecast(true)))
        if isinstance(rule, Mapping):
            self.names = self._expanded(rule, [*problem.outcome(variables, true)])
        carried = self._next(0, problem, variables, state)
        for name in carried.keys() - oracle.accepts.keys():
            raise ValueError(f"`carry` sets {name!r}, but {self._accepted}")
        for name in self.start.keys() - carried.keys():
            raise ValueError(f"`start` has {name!r}, which `carry` does not set")
        for name, values in carried.items():
            first = self.start[name] if name in self.start else self._own_value(name)
            if first.numel() not in (1, values.numel()):
                raise ValueError(
                    f"{name!r} starts with {first.numel()} values, but then has {values.numel()}"
                )
            self.start[name] = first.flatten().expand(values.numel()).reshape(values.shape[1:])

    def problems(
        self, forecasts: Mapping[str, Tensor], periods: slice, first: State | None = None
    ) -> dict[str, Problem]:
        """Each forecast's problem in these periods, with the states that its decisions leave."""
        names, batch = [*forecasts], torch.stack(torch.broadcast_tensors(*forecasts.values()), 1)
        states = [{n: v.expand(len(names), *v.shape) for n, v in (first or self.start).items()}]
        for period, forecast in enumerate(batch.double(), periods.start):
            problem = self._problem(slice(period, period + 1), states[-1], names)
            variables = problem.variables(problem.lift_forecast(forecast))
            states.append(self._next(period, problem, variables, states[-1]))
        given = {name: values[periods] for name, values in self.table.given.items()}
        stacked = {n: torch.stack([each[n] for each in states[:-1]], 1) for n in self.start}
        like = self.table.costs[periods]
        return {
            name: self.oracle.bind(
                given | {n: values[place] for n, values in stacked.items()}, like
            )
            for place, name in enumerate(names)
        }

    def _problem(self, period: slice, state: State, names: list[str]) -> Problem:
        """One period, with a row for each forecast."""
        given = {n: _repeated(values[period], len(names)) for n, values in self.table.given.items()}
        date = self.table.keys[period][0][0]
        try:
            return self.oracle.bind(given | state, torch.empty(len(names), 0))
        except InfeasibleError as error:
            name = names[error.rows[0]]
            source = name if name == _START else f"the forecast {name!r}"
            raise ValueError(
                f"the state that {source} carries into the {self.table.period} of {date} makes it "
                f"infeasible: {error.cause}"
            ) from None
        except ValueError as error:
            source = _START if names == [_START] else f"the state that is carried into {date}"
            raise ValueError(f"with {source}, {error}") from None

    def _next(self, period: int, problem: Problem, variables: Tensor, state: State) -> State:
        true = self.table.costs[period].double()
        if isinstance(self.rule, Mapping):
            outcome = problem.outcome(variables, true.expand(len(variables), -1))
            return {name: outcome[source] for name, source in self.names.items()}
        known, results = {n: values[period] for n, values in self.table.given.items()}, []
        for row, own in enumerate(variables):
            given = _Given(self._own_value, known | {n: v[row].clone() for n, v in state.items()})
            results.append(self.rule(problem.named(own), true, given))
            if not isinstance(results[-1], Mapping):
                raise TypeError(f"`carry` must return a dict, got {type(results[-1]).__name__}")
        return {
            name: torch.stack([_as_tensor(each[name]) for each in results]) for name in results[0]
        }

    def _expanded(self, rule: Mapping[str, str], variables: list[str]) -> dict[str, str]:
        """A * stands for the same text on both sides, as in {"held_*": "buy_*"}."""
        names: dict[str, str] = {}
        for pattern, source in rule.items():
            fits = re.compile(re.escape(pattern).replace(r"\*", "(.*)")).fullmatch
            if not (found := [*filter(None, map(fits, self.oracle.accepts))]):
                raise ValueError(f"`carry` sets {pattern!r}, but {self._accepted}")
            names |= {each[0]: source.replace("*", "".join(each.groups())) for each in found}
        for source in set(names.values()) - set(variables):
            raise ValueError(f"`carry` reads {source!r}, but the variables are {some(variables)}")
        return names

    def _own_value(self, name: str) -> Tensor:
        try:
            return self.oracle.own_value(name)
        except ValueError as error:
            raise ValueError(f"{error}, so `start` must have it") from None

    @property
    def _accepted(self) -> str:
        return f"the oracle's `given` takes {some([*self.oracle.accepts]) or 'nothing'}"


class _Given(dict[str, Any]):
    """A period's values, which fall back on the oracle's own."""

    def __init__(self, own: Callable[[str], Tensor], values: dict[str, Any]) -> None:
        super().__init__(values)
        self._own = own

    def __missing__(self, name: str) -> Tensor:
        return self._own(name)


def _as_tensor(values: Any) -> Tensor:
    return torch.as_tensor(values, dtype=torch.float64).detach()


def _repeated(values: Any, count: int) -> Any:
    return values * count if isinstance(values, list) else values.expand(count, *values.shape[1:])
