"""The instances that a command works on, and binding them to an oracle."""

import logging
import math
import re
from dataclasses import dataclass, field, replace
from typing import Any, Self

import torch
from lightning.pytorch.utilities import rank_zero_only
from torch import Tensor

from cilo_torch.data import Table
from cilo_torch.oracles import InfeasibleError, Oracle, Problem

BoundSplit = tuple[Tensor, Tensor, Problem]


@dataclass(frozen=True)
class Instances:
    """A table or a built-in task, with the rows of each part that is in use.

    Attributes:
        origin: The table's path, or the task's name.
        drop_infeasible: Whether `bind` leaves out the instances that allow no decision.
    """

    table: Table
    parts: dict[str, Tensor]
    origin: str
    drop_infeasible: bool = False

    @classmethod
    def of_splits(cls, name: str, splits: dict[str, tuple[Any, ...]]) -> Self:
        features, costs, *givens = zip(*splits.values(), strict=True)
        rows = torch.arange(sum(map(len, costs))).split([len(part) for part in costs])
        keys: list[tuple[str, ...]] = [
            (str(row + 1),) for part in costs for row in range(len(part))
        ]
        given = {key: torch.cat([part[key] for part in each]) for each in givens for key in each[0]}
        table = Table(
            torch.cat(features), torch.cat(costs), keys, ["row"], [], [], [], 0, {}, given
        )
        return cls(table, dict(zip(splits, rows, strict=True)), name)

    def only(self, part: str) -> Self:
        return replace(self, parts={part: self.parts[part]})

    def bind(self, oracle: Oracle) -> "Bound":
        """Each instance's problem. Errors name an instance by its place in the file."""
        rows = torch.cat([*self.parts.values()]).sort().values
        given = {name: _chosen(values, rows) for name, values in self.table.given.items()}
        problem = self._problem(oracle, given, rows)
        if problem.kept is not None and (dropped := len(rows) - len(problem.kept)):
            if dropped == len(rows):
                replace(self, drop_infeasible=False)._problem(oracle, given, rows)
            rank_zero_only(logging.getLogger("cilo_torch").warning)(
                "Dropped %d infeasible of the %d instances in %s", dropped, len(rows), self.origin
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
        return bound

    def _problem(self, oracle: Oracle, given: dict[str, Any], rows: Tensor) -> Problem:
        def place(row: int) -> str:
            return self.table.places[rows[row]] if self.table.places else f"row {row}"

        for name, wanted in oracle.accepts.items():
            # A table holds a matrix as its entries, row by row.
            flat = (len(rows), math.prod(wanted.shape or ()))
            if wanted.shape and getattr(given.get(name), "shape", None) == flat:
                given[name] = given[name].reshape(-1, *wanted.shape)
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
    """For each part, its rows in the table, and their features, costs and problem."""

    rows: dict[str, Tensor] = field(default_factory=dict)
    splits: dict[str, BoundSplit] = field(default_factory=dict)


def _chosen(values: Tensor | list[Any], rows: Tensor) -> Tensor | list[Any]:
    return values[rows] if isinstance(values, Tensor) else [values[row] for row in rows.tolist()]
