"""The instances that a command works on, and binding them to an oracle."""

import logging
import math
import re
from dataclasses import dataclass, field, replace
from typing import Any, Self

import torch
from lightning.pytorch.utilities import rank_zero_only
from torch import Tensor

from cilo_torch._names import how_many
from cilo_torch.data import Logged, Table
from cilo_torch.oracles import InfeasibleError, Oracle, Problem, match_names

BoundSplit = tuple[Tensor, Tensor, Problem]

_PAIRS_SHOWN = 8
_warn = rank_zero_only(logging.getLogger("cilo_torch").warning)


@dataclass(frozen=True)
class Instances:
    """A table or a built-in task, with the rows of each part that is in use.

    Attributes:
        origin: The table's path, or the task's name.
        drop_infeasible: Whether `bind` leaves out the instances that allow no decision.
        patterns: The names in `given` that contain a *, before they were expanded.
        logs: The parts of a built-in task that are logs.
    """

    table: Table
    parts: dict[str, Tensor]
    origin: str
    drop_infeasible: bool = False
    patterns: tuple[str, ...] = ()
    logs: dict[str, Logged] = field(default_factory=dict)
    _said: set[str] = field(default_factory=set)

    @classmethod
    def of_splits(cls, name: str, splits: dict[str, Any], dim: int) -> Self:
        logs = {part: log for part, log in splits.items() if isinstance(log, Logged)}
        splits = splits | {
            part: (log.features, torch.full((len(log), dim), torch.nan))
            for part, log in logs.items()
        }
        features, costs, *givens = zip(*splits.values(), strict=True)
        rows = torch.arange(sum(map(len, costs))).split([len(part) for part in costs])
        keys: list[tuple[str, ...]] = [
            (str(row + 1),) for part in costs for row in range(len(part))
        ]
        given = {key: torch.cat([part[key] for part in each]) for each in givens for key in each[0]}
        table = Table(
            torch.cat(features), torch.cat(costs), keys, ["row"], [], [], [], 0, {}, given
        )
        return cls(table, dict(zip(splits, rows, strict=True)), name, logs=logs)

    @property
    def given(self) -> dict[str, Any]:
        """The values by name, for building an oracle. A pattern stands for the names it gave."""
        names = dict.fromkeys(self.patterns)
        fits = "|".join(re.escape(name).replace(r"\*", ".*") for name in names)
        return names | {n: v for n, v in self.table.given.items() if not re.fullmatch(fits, n)}

    def only(self, part: str) -> Self:
        return replace(self, parts={part: self.parts[part]})

    def given_for(self, oracle: Oracle) -> dict[str, Any]:
        """Every instance's values, under the names and in the shapes that the oracle takes."""
        given = dict(self.table.given)
        for pattern in self.patterns:
            given = self._paired(pattern, given, oracle)
        for name, wanted in oracle.accepts.items():
            # A table holds a matrix as its entries, row by row.
            flat = (len(self.table.keys), math.prod(wanted.shape or ()))
            if not (wanted.shape and isinstance(values := given.get(name), Tensor)):
                continue
            if values.shape == flat:
                given[name] = values.reshape(-1, *wanted.shape)
            elif (count := values[0].numel()) != flat[1]:
                raise ValueError(
                    f"the oracle's {name!r} takes {how_many(flat[1], 'value')} for each instance, "
                    f"but {self.origin} gives {count}; it needs a column for each value"
                    + f", or a row for each with --data.given_per_item {name}"
                    * (self.table.features.ndim == 3)
                )
        return given

    def bind(self, oracle: Oracle) -> "Bound":
        """Each instance's problem. Errors name an instance by its place in the file."""
        rows = torch.cat([*self.parts.values()]).sort().values
        given = {name: _chosen(values, rows) for name, values in self.given_for(oracle).items()}
        problem = self._problem(oracle, given, rows)
        if problem.kept is not None and (dropped := len(rows) - len(problem.kept)):
            if dropped == len(rows):
                replace(self, drop_infeasible=False)._problem(oracle, given, rows)
            _warn(
                "Dropped %d of the %d instances in %s as infeasible: their constraints allow no "
                "decision",
                dropped,
                len(rows),
                self.origin,
            )
            rows = rows[problem.kept]
        bound = Bound()
        for name, part in self.parts.items():
            if not len(part := part[torch.isin(part, rows)]):
                raise ValueError(
                    f"every instance in the {name} part of {self.origin} is infeasible"
                )
            own = problem[torch.searchsorted(rows, part)]
            bound.rows[name] = part
            bound.splits[name] = self.table.features[part], self.table.costs[part], own
            if self.table.is_log:
                bound.logs[name] = self._checked_log(part, own)
            elif name in self.logs:
                bound.logs[name] = self.logs[name]
        return bound

    def _checked_log(self, rows: Tensor, problem: Problem) -> Logged:
        log = replace(self.table, given={}).log[rows].with_given(problem)
        if self.drop_infeasible and len(kept := log.feasible(problem.oracle)):
            if dropped := len(log) - len(kept):
                decisions = how_many(dropped, "infeasible logged decision")
                _warn("Dropped %s from %s", decisions, self.origin)
            return kept
        if log.decisions is not None:
            try:
                log.decisions = problem.lift_decisions(log.decisions)
            except InfeasibleError as error:
                raise ValueError(
                    f"{self.origin}, {self._place(int(rows[error.rows[0]]))}: the logged decision "
                    f"is infeasible: {error.cause}"
                    ". Set --data.drop_infeasible true to leave such instances out"
                ) from error
        return log

    def _paired(self, pattern: str, given: dict[str, Any], oracle: Oracle) -> dict[str, Any]:
        """The table's values for a pattern, under the oracle's own names for it."""
        fits = re.compile(re.escape(pattern).replace(r"\*", ".*")).fullmatch
        ours, theirs = ([*filter(fits, names)] for names in (given, oracle.accepts))
        if not (unset := [name for name in theirs if name not in given]):
            return given
        if len(ours) != len(theirs):
            raise ValueError(
                f"{pattern} in --data.given also names {', '.join(unset)[:200]}, for which "
                f"{self.origin} has no values. To keep the problem's own values for these, list "
                "only the names that the table does set in --model.oracle.given"
            )
        new = {
            old: theirs[place] for old, place in zip(ours, match_names(ours, theirs), strict=True)
        }
        if any(old in theirs and old != name for old, name in new.items()) or len(unset) == len(
            ours
        ):
            pairs = [f"{old} -> {name}" for old, name in new.items()]
            shown = ", ".join(pairs[:_PAIRS_SHOWN]) + ", ..." * (len(pairs) > _PAIRS_SHOWN)
            if shown not in self._said:
                self._said.add(shown)
                _warn(
                    "The table's names in --data.given differ from the problem's, so check that "
                    "they are paired rightly: %s",
                    shown,
                )
            return {new.get(name, name): values for name, values in given.items()}
        spare = ", ".join(name for name in ours if name not in theirs)[:200]
        raise ValueError(
            f"{self.origin} gives {spare}, but the problem has {', '.join(unset)[:200]}; make the "
            "names in --data.given match the problem's"
        )

    def _place(self, row: int) -> str:
        table = self.table
        if table.features.ndim < 3 or table.period:
            return table.places[row]
        key = ", ".join(map("=".join, zip(table.key_names, table.keys[row], strict=True)))
        return f"the group {key}, which starts on {table.places[row]}"

    def _problem(self, oracle: Oracle, given: dict[str, Any], rows: Tensor) -> Problem:
        def place(row: int) -> str:
            return self._place(int(rows[row])) if self.table.places else f"row {row}"

        try:
            like = torch.empty(len(rows), 0)
            return oracle.bind(given, like, drop_infeasible=self.drop_infeasible)
        except InfeasibleError as error:
            count = len(error.rows)
            others = f" (and {count - 1} more)" * (count > 1)
            advice = ". Set --data.drop_infeasible true to leave such instances out"
            raise ValueError(
                f"{self.origin}, {place(error.rows[0])}{others}: the instance is infeasible: "
                f"{error.cause}{advice * (count < len(rows))}"
            ) from error
        except ValueError as error:
            message = re.sub(r"\brow (\d+)", lambda row: place(int(row[1])), str(error), count=1)
            raise ValueError(f"{self.origin}: {message}") from error


@dataclass(frozen=True)
class Bound:
    """For each part, its rows in the table, their features, costs and problem, and any log."""

    rows: dict[str, Tensor] = field(default_factory=dict)
    splits: dict[str, BoundSplit] = field(default_factory=dict)
    logs: dict[str, Logged] = field(default_factory=dict)

    @property
    def for_training(self) -> dict[str, Any]:
        return self.splits | self.logs


def _chosen(values: Tensor | list[Any], rows: Tensor) -> Tensor | list[Any]:
    return values[rows] if isinstance(values, Tensor) else [values[row] for row in rows.tolist()]
