"""From a table to its decisions as named rows, which `cilo predict` writes."""

import logging
import warnings
from dataclasses import asdict, replace
from fnmatch import fnmatchcase
from itertools import count
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cilo_torch._names import how_many
from cilo_torch.data import Log, Schema, Table, read_table
from cilo_torch.inference._calibration import Calibration, Predicted, ScenarioCalibration
from cilo_torch.oracles import (
    LimitWarning,
    Newsvendor,
    Plan,
    Problem,
    ShortestPath,
    TravellingSalesman,
    variable_names,
)

Rows = dict[str, Any]

_warn = logging.getLogger("cilo_torch").warning


def read(stored: Schema | None, source: Any, with_costs: bool, settings: dict[str, Any]) -> Table:
    if isinstance(source, Table):
        return source
    if stored is None and not (settings.get("features") or settings.get("time")):
        raise ValueError("the model was not trained on a table, so name the columns in `features`")
    schema = Schema(**settings) if stored is None else stored.changed(**settings)
    if not with_costs and schema.settled and schema.settled.state:
        # Today's state is in the column of its own name, unless `given` says otherwise.
        stated = schema.given_columns
        unstated = (n for n in schema.settled.state if not any(fnmatchcase(n, e) for e in stated))
        schema = replace(schema, given=stated | {name: name for name in unstated})
    if not (with_costs or schema.time):
        return read_table(
            source, schema=replace(schema, costs=None, uncertain=None, **asdict(Log()))
        )
    try:
        return read_table(source, schema=schema)
    except ValueError:
        if not schema.keys:
            raise
    return read_table(source, schema=schema, keys=None)  # A table to score needs no keys.


def to_decide(table: Table) -> Table:
    """Of a time series, the periods whose costs are still to come, if there are any."""
    if not table.period:
        return table
    if len(pending := table[len(table.known) :]):
        return pending
    for date in table.undecided[:1]:
        raise ValueError(
            f"{date} cannot be decided: {table.source} lacks too many of that {table.period}'s "
            f"features or given values, or the true values of an earlier {table.period}, or the "
            "series seldom has a row at such a time"
        )
    _warn(
        "Every %s in %s has its true values, so all are decided. To decide a new one, add its rows "
        "with those values empty",
        table.period,
        table.source,
    )
    return table


def decided_rows(
    table: Table,
    problem: Problem,
    predicted: Predicted,
    calibration: Calibration | ScenarioCalibration | None,
) -> Rows:
    """A row for each instance, or for each item if every group has its own."""
    # In float64 a decision at a bound such as 0.1 is written as that bound.
    lifted = problem.lift_forecast(predicted.costs.double())
    is_stopped = _stopped_at_limits(table, problem, lifted)
    variables = problem.variables(lifted)
    del lifted  # With a million rows, each such tensor takes hundreds of megabytes.
    if calibration is None:
        _warn(
            "The decisions come without their predicted cost, since the model has no calibration, "
            "and one that is trained for decisions can be far off. Train it again to get one"
        )
    if table.item_keys and not isinstance(problem.oracle, Plan):
        return _item_rows(table, variables, predicted, calibration, is_stopped)
    forecasts, state = {}, _next_state(table, problem, variables, predicted.costs)
    if isinstance(calibration, ScenarioCalibration):
        low, high = calibration.intervals(predicted).unbind(-1)
        forecasts = {"expected": calibration.item_costs(predicted), "low": low, "high": high}
    if isinstance(problem.oracle, Newsvendor):
        carried = {f"next_{name}": each for name, each in state.items()}
        return _order_rows(table, {"order": variables, **forecasts, **carried})

    rows, names = (
        _columns(table.key_names, table.keys),
        variable_names(problem.oracle, table.item_names),
    )
    # A variable at index −1 is always zero.
    amounts = torch.nn.functional.pad(variables.cpu(), (0, 1))[:, [place for _, place in names]]
    if table.present is not None and names[0][0] == f"decision[{table.item_names[0]}]":
        amounts[~table.present] = torch.nan
    for (name, _), column in zip(names, amounts.numpy().T, strict=True):
        _add(rows, name, column)
    if calibration is not None:
        objectives = calibration.objectives(problem, predicted, variables)
        _add(rows, "predicted_objective", objectives.cpu().numpy())
    for kind, values in forecasts.items():
        items = table.item_names or range(values.shape[1])
        for item, column in zip(items, values.cpu().numpy().T, strict=True):
            _add(rows, f"{kind}[{item}]", column)
    for name, values in state.items():
        columns = values.reshape(len(values), -1).cpu().numpy().T
        is_by_item = len(columns) == len(table.item_names)
        for label, column in zip(
            table.item_names if is_by_item else count(), columns, strict=False
        ):
            _add(rows, f"next_{name}" + f"[{label}]" * (values.ndim > 1), column)
    if (routes := _routes(problem, variables)) is not None:
        _add(rows, "route", [" > ".join(map(str, route)) for route in routes])
    if is_stopped.any():
        _add(rows, "stopped_at_limit", is_stopped)
    return rows


def _next_state(
    table: Table, problem: Problem, variables: Tensor, predicted: Tensor
) -> dict[str, Tensor]:
    """What each period leaves to the next. If demand has a part in it, it is the expected value."""
    if not (table.schema and table.schema.settled and (carry := table.schema.settled.carry)):
        return {}
    forecasts = predicted.unbind(-1) if isinstance(problem.oracle, Plan) else [predicted]
    outcomes = [problem.outcome(variables, each) for each in forecasts]
    return {
        name: torch.stack([each[source] for each in outcomes]).mean(0)
        for name, source in carry.items()
    }


def _order_rows(table: Table, columns: dict[str, Tensor]) -> Rows:
    """A row for each item that is on offer."""
    orders = columns["order"]
    items = table.item_names or [*map(str, range(orders.shape[1]))]
    is_offered = table.given.get("available", torch.ones_like(orders, dtype=torch.bool)).cpu()
    own = table.item_keys or [[(item,) for item in items]] * len(table)
    places = is_offered.nonzero().tolist()
    keys = [(*table.keys[row], *own[row][item]) for row, item in places]
    rows = _columns([*table.key_names, *(table.item_key_names or ["item"])], keys)
    columns_of_item = table.schema.item if table.schema else None
    if isinstance(columns_of_item, list) and len(columns_of_item) > 1:
        labels = table.item_labels or items
        parts = [tuple(labels[item].split(" / ")) for _, item in places]
        if {*map(len, parts)} == {len(columns_of_item)}:
            for name, labels in _columns(columns_of_item, parts).items():
                rows.setdefault(name, labels)
    for name, values in columns.items():
        _add(rows, name, values.cpu()[is_offered].numpy())
    return rows


def _item_rows(
    table: Table,
    variables: Tensor,
    predicted: Predicted,
    calibration: Calibration | ScenarioCalibration | None,
    is_stopped: np.ndarray,
) -> Rows:
    groups = zip(table.keys, table.item_keys, strict=True)
    keys = [(*key, *own) for key, group in groups for own in group]
    rows = _columns(table.key_names + table.item_key_names, keys)
    _add(rows, "decision", variables[:, : predicted.costs.shape[1]].cpu()[table.present].numpy())
    if calibration is not None:
        _add(rows, "predicted_cost", calibration.item_costs(predicted).cpu()[table.present].numpy())
    if is_stopped.any():
        _add(rows, "stopped_at_limit", is_stopped.repeat([*map(len, table.item_keys)]))
    return rows


def _add(rows: Rows, name: str, values: Any) -> None:
    """Add a column, under another name if a key or a variable has taken its own."""
    rows[f"decision[{name}]" if name in rows else name] = values


def like(source: Any, rows: Rows) -> Any:
    """The rows in the same kind of data frame as the source, if that is one."""
    if not hasattr(source, "columns"):
        return rows
    return getattr(type(source), "from_pydict", type(source))(rows)


def _columns(names: list[str], keys: list[tuple[str, ...]]) -> Rows:
    return dict(zip(names, map(list, zip(*keys, strict=True)), strict=True))


def _stopped_at_limits(table: Table, problem: Problem, lifted: Tensor) -> np.ndarray:
    rows, cause = problem.unbounded_rows(lifted)
    if rows:
        with warnings.catch_warnings(action="ignore", category=LimitWarning):
            problem.require_bounded(lifted, "predicted costs")  # With no limits, it is an error.
        _warn(
            "The predicted costs of %s have no best decision, because the problem is unbounded: "
            "for %s, %s. The decisions stop at an artificial limit that was set for training, and "
            "are marked in the column stopped_at_limit. Check the features of those rows, or give "
            "the variables bounds",
            how_many(len(rows), "instance"),
            " ".join([*table.key_names, *table.keys[rows[0]]]),
            cause,
        )
    return np.isin(np.arange(len(table)), rows).astype(int)


def _routes(problem: Problem, variables: Tensor) -> list[Any] | None:
    oracle = problem.oracle
    if isinstance(oracle, TravellingSalesman):
        return oracle.tours(variables)
    if isinstance(oracle, ShortestPath) and (problem.varies or oracle.has_cycles):
        return oracle.routes(variables, problem)
    return None
