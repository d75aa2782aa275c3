"""The file that `cilo predict` writes."""

import csv
import logging
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, cast

import torch
from torch import Tensor

from cilo_torch._files import replacing
from cilo_torch._names import how_many
from cilo_torch.data import Table
from cilo_torch.inference import DecisionModel
from cilo_torch.oracles import (
    LimitWarning,
    Problem,
    ShortestPath,
    TravellingSalesman,
    variable_names,
)

_ROWS_AT_ONCE = 8192
_FORMULA = re.compile(r"(?![+-]?\d+(\.\d+)?$)[=+\-@\t\r]")


class _Decision(NamedTuple):
    row: int
    variables: list[float]
    predicted: list[float]
    objective: float
    route: list[object] | None


def write_decisions(
    path: Path,
    model: DecisionModel,
    features: Tensor,
    problem: Problem,
    table: Table,
    rows: list[int],
) -> None:
    """Write the decisions for the table's `rows`, to which `features` and `problem` belong."""
    with torch.no_grad():
        predicted = torch.cat([model.predictor(batch) for batch in features.split(_ROWS_AT_ONCE)])
    model.problem_for(predicted, problem)
    if not (is_forecast := model.calibration is not None):
        logging.getLogger("cilo_torch").warning(
            "The decisions come without their predicted cost, since the checkpoint has no "
            "calibration, and a model that is trained for decisions can be far off. Train the "
            "model again to get one"
        )
    # In float64 a decision at a bound such as 0.1 is written as that bound.
    lifted = problem.lift(predicted.double(), "predicted costs")
    unbounded, cause = problem.unbounded_rows(lifted)
    if stopped := [rows[row] for row in unbounded]:
        with warnings.catch_warnings(action="ignore", category=LimitWarning):
            problem.require_bounded(lifted, "predicted costs")  # With no limits, it is an error.
        logging.getLogger("cilo_torch").warning(
            "The predicted costs of %s have no best decision, because the problem is unbounded: "
            "for %s, %s. The decisions that are written stop at an artificial limit that was set "
            "for training, and are marked in the column stopped_at_limit. Check the features of "
            "those rows, or give the variables bounds",
            how_many(len(stopped), "instance"),
            " ".join([*table.key_names, *table.keys[stopped[0]]]),
            cause,
        )
    decisions = _decide(model, predicted, lifted, problem, rows)
    lines = (
        _by_item(table, decisions, is_forecast)
        if table.item_keys
        else _by_instance(table, problem, decisions, set(stopped), is_forecast)
    )
    with replacing(path) as temporary, temporary.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(lines)


def _by_instance(
    table: Table,
    problem: Problem,
    decisions: Iterator[_Decision],
    stopped: set[int],
    is_forecast: bool,
) -> Iterator[list[str]]:
    """A line for each instance: its key, its decisions, and their predicted objective."""
    names, places = zip(*variable_names(problem.oracle, table.item_names), strict=True)
    more = ["route"] * _has_routes(problem) + ["stopped_at_limit"] * bool(stopped)
    yield [
        *map(_as_text, [*table.key_names, *names]),
        *["predicted_objective"] * is_forecast,
        *more,
    ]
    for decision in decisions:
        values = [*decision.variables, 0.0]  # A variable at index −1 is always zero.
        cells = [_exact(values[place]) for place in places]
        if table.present is not None and len(cells) == table.present.shape[1]:
            present = table.present[decision.row].tolist()
            cells = [cell if has_row else "" for cell, has_row in zip(cells, present, strict=True)]
        cells += [_rounded(decision.objective)] * is_forecast
        if decision.route is not None:
            cells.append(_as_text(" > ".join(map(str, decision.route))))
        if stopped:
            cells.append(str(int(decision.row in stopped)))
        yield [*map(_as_text, table.keys[decision.row]), *cells]


def _by_item(
    table: Table, decisions: Iterator[_Decision], is_forecast: bool
) -> Iterator[list[str]]:
    """A line for each row of the table, for when every group has different items."""
    yield [
        *map(_as_text, [*table.key_names, *table.item_key_names]),
        "decision",
        *["predicted_cost"] * is_forecast,
    ]
    for row, variables, predicted, *_ in decisions:
        for key, value, cost in zip(table.item_keys[row], variables, predicted, strict=False):
            yield [
                *map(_as_text, (*table.keys[row], *key)),
                _exact(value),
                *[_rounded(cost)] * is_forecast,
            ]


def _exact(value: float) -> str:
    return f"{value + 0.0:.15g}"


def _rounded(value: float) -> str:
    return f"{value + 0.0:.7g}"


def _as_text(cell: str) -> str:
    """An apostrophe stops a spreadsheet from running a cell as a formula."""
    return f"'{cell}" if _FORMULA.match(cell) else cell


def _has_routes(problem: Problem) -> bool:
    oracle = problem.oracle
    is_route = isinstance(oracle, ShortestPath) and (problem.varies or oracle.has_cycles)
    return is_route or isinstance(oracle, TravellingSalesman)


def _decide(
    model: DecisionModel, predicted: Tensor, whole: Tensor, problem: Problem, rows: list[int]
) -> Iterator[_Decision]:
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        batch = slice(start, start + _ROWS_AT_ONCE)
        part, lifted = problem[batch], whole[batch]
        variables = part.variables(lifted)
        costs, objectives = predicted[batch], lifted.new_zeros(len(lifted))
        if model.calibration is not None:
            objectives = model.calibration.objectives(costs, part.from_variables(variables))
            costs = model.calibration.item_costs(costs)
        routes = [None] * len(lifted)
        if isinstance(part.oracle, TravellingSalesman):
            routes = part.oracle.tours(variables)
        elif _has_routes(part):
            routes = cast(ShortestPath, part.oracle).routes(variables, part)
        numbers = variables.tolist(), costs.tolist(), objectives.tolist()
        yield from map(_Decision, rows[batch], *numbers, routes)
