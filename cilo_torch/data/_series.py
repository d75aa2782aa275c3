"""From a time series to instances, one for each day or week."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from cilo_torch._names import how_many
from cilo_torch.data import _history
from cilo_torch.data._encoding import (
    Categories,
    Names,
    declared_categories,
    encode,
    feature_dtype,
    given_columns,
    listed,
)
from cilo_torch.data._given_columns import (
    GivenColumns,
    Request,
    find_given,
    in_order_of_costs,
    patterns,
)
from cilo_torch.data._given_values import for_each_item, of_instances, read_given
from cilo_torch.data._groups import ordered
from cilo_torch.data._header import choose
from cilo_torch.data._notation import Notation
from cilo_torch.data._opening import open_sheet
from cilo_torch.data._period_columns import Grid, Roles, Series
from cilo_torch.data._periods import lay_out, slot_names
from cilo_torch.data._sheets import Sheet
from cilo_torch.data._table import Table
from cilo_torch.data._times import read_times
from cilo_torch.data._values import as_labels
from cilo_torch.oracles import match_names

_log = logging.getLogger("cilo_torch")


def read_series(
    path: Path,
    names: Roles,
    series: Series,
    notation: Notation,
    encoding: str,
    *,
    given: tuple[Request, Names, Names],
    items: Sequence[str] | None,
    categories: Categories,
    drop_incomplete: bool,
    dtype: torch.dtype | None,
) -> Table:
    request, *stated = given
    wanted = [name for role in names for name in role]
    wanted += [pattern for pair in request.items() for pattern in patterns(*pair)]
    with open_sheet(path, wanted, notation, encoding) as sheet:
        roles = _checked(sheet, Roles(*(choose(path, role, sheet.header) for role in names)))
        givens = find_given(sheet, request, *(None if n is None else listed(n) for n in stated))
        givens = [in_order_of_costs(sheet, each, request, roles.costs) for each in givens]
        known = given_columns(sheet, givens, roles.costs, is_grouped=len(roles.costs) == 1)
        numeric = list(dict.fromkeys(roles.features + roles.costs + roles.baseline))
        raw, _ = sheet.read(numeric + known, [])
        if not len(raw[0]):
            raise ValueError(f"{path} has a header but no rows")
        columns, found = encode(
            sheet,
            dict(zip(numeric, raw, strict=False)),
            [] if isinstance(categories, Mapping) else roles.features,
            declared_categories(sheet, categories, roles.features),
            False,
            torch.float32,
            dict.fromkeys(numeric, np.ones(len(raw[0]), bool)),
        )
        raw_given = dict(zip(known, raw[len(numeric) :], strict=True))
        values = read_given(sheet, givens, raw_given) if known else {}

        labels, numbers = _labels(sheet, roles, items, len(raw[0]))
        times = read_times(sheet, roles.time, series.time_format, series.time_zone)
        layout = lay_out(sheet, times, numbers, series.period, series.repeats, drop_incomplete)
        width = sum(map(len, columns.values()))
        sheet.limit(int(np.prod(layout.shape)) * len(roles.costs), _history.most_features(width))
        grid = Grid(sheet, layout, roles, columns)
        periods, dropped, filled, undecided = grid.usable_periods(
            series, givens, values, drop_incomplete
        )

        item_names = _item_names(labels, slot_names(layout.slots, series.period))
        if items is not None and list(items) != item_names:
            odd = next(iter(sorted(set(items) ^ set(item_names))), item_names[0])
            raise ValueError(
                f"each {series.period} of {path} has {how_many(len(item_names), 'item')}, which "
                f"should match the {len(items)} expected from the model or `items`, but they "
                f"differ in {odd!r}"
            )
        members = grid.members[periods].reshape(len(periods), -1)
        of_names = {
            g.name: _of_periods(sheet, g, values[g.name], members, len(roles.costs)) for g in givens
        }
        places = [f"the {series.period} of {layout.date(period)}" for period in periods]

    baseline = grid.baseline() if roles.baseline else None
    features, derived_names = _history.features(
        grid.history(),
        {
            sheet.header[column]: grid.each_item(grid.filled[column][0])
            for column in roles.features
            if sheet.header[column] not in found
        },
        {
            f"{name} = {category}": grid.each_item(flags)
            for column in roles.features
            for name in [sheet.header[column]]
            for category, flags in zip(found.get(name, ()), grid.filled[column], strict=False)
        },
        baseline,
        _history.Calendar(series.period, series.delay, layout.starts, periods),
    )
    costs = np.where(periods[:, None] < grid.first_pending, grid.history()[periods], np.nan)
    if dropped:
        _log.warning("Dropped %s in %s", how_many(dropped, f"incomplete {series.period}"), path)
    raw_features = {sheet.header[c]: columns[c][0] for c in roles.features}
    wide, dtype = feature_dtype(path, raw_features, dtype, False), dtype or torch.float32
    return Table(
        features=torch.stack([torch.tensor(each, dtype=wide) for each in features], -1),
        costs=torch.tensor(costs, dtype=dtype),
        keys=[(layout.date(period),) for period in periods],
        key_names=[series.period],
        feature_names=[sheet.header[column] for column in roles.features],
        cost_names=[sheet.header[column] for column in roles.costs],
        item_names=item_names,
        dropped=dropped,
        filled=filled,
        undecided=undecided,
        categories=found,
        given=for_each_item(of_names, _row_names(labels * bool(roles.item), len(layout.slots))),
        given_names={each.name: each.names(sheet) for each in givens},
        places=places,
        period=series.period,
        delay=series.delay,
        derived_names=derived_names,
        baseline=None if baseline is None else torch.tensor(baseline[periods], dtype=dtype),
        baseline_names=[sheet.header[column] for column in roles.baseline],
    )


def _checked(sheet: Sheet, roles: Roles) -> Roles:
    for column in set(roles.costs) & {*roles.features, *roles.baseline}:
        raise ValueError(
            f"column {sheet.header[column]!r} holds the costs, so it cannot be a feature or the "
            "baseline; past costs are always used as features"
        )
    if len(roles.time) > 2:
        raise ValueError("`time` must name one column, or a column of dates and one of clock times")
    if len(roles.item) > 1 or (roles.item and len(roles.costs) > 1):
        raise ValueError("with `item`, `costs` and `item` must each name one column")
    if not roles.baseline:
        return roles
    if len(roles.baseline) != len(roles.costs):
        raise ValueError(
            f"`baseline` needs a column for each cost column, but it names {len(roles.baseline)} "
            f"and `costs` names {len(roles.costs)}"
        )
    order = match_names(
        *([sheet.header[c] for c in role] for role in (roles.costs, roles.baseline))
    )
    return roles._replace(baseline=[roles.baseline[place] for place in order])


def _labels(
    sheet: Sheet, roles: Roles, items: Sequence[str] | None, rows: int
) -> tuple[list[str], NDArray[np.int64]]:
    """The names of the series, and which of those in the `item` column each row belongs to."""
    if not roles.item:
        return [sheet.header[column] for column in roles.costs], np.zeros(rows, np.int64)
    (column,) = roles.item
    cells = as_labels(sheet, column, sheet.cells(column))
    for row in np.flatnonzero(cells == "")[:1]:
        raise sheet.missing_value(row, column, "every row needs its item")
    labels = ordered(sorted(set(cells)))  # The rows' order must not matter.
    places = {label: place for place, label in enumerate(labels)}
    return labels, np.array([places[cell] for cell in cells])


def _item_names(labels: list[str], slots: list[str]) -> list[str]:
    if len(labels) == 1 and len(slots) > 1:
        return slots
    return [label if len(slots) == 1 else f"{label} {slot}" for label in labels for slot in slots]


def _row_names(labels: list[str], slots: int) -> list[str]:
    """What the * in a name of `given` stands for, in each of a period's rows."""
    if len(labels) < 2:
        return [str(slot) for slot in range(slots)]
    return labels if slots == 1 else [f"{label}_{n}" for label in labels for n in range(slots)]


def _of_periods(
    sheet: Sheet, given: GivenColumns, values: NDArray[Any], members: NDArray[np.int64], costs: int
) -> Any:
    if not (given.is_per_item and len(given.columns) == costs > 1):
        return of_instances(sheet, given, values, members)
    # There is a column for each cost column, and the items run through them in turn.
    one = replace(given, is_vector=False)
    parts = (of_instances(sheet, one, values[:, [place]], members) for place in range(costs))
    return torch.cat([*map(torch.as_tensor, parts)], 1)
