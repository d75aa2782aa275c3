"""From a time series to instances, one for each period."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from cilo_torch._matching import Names, counts_up, in_order_of
from cilo_torch._names import how_many
from cilo_torch.data._encoding import Encoded
from cilo_torch.data._given_columns import GivenColumns
from cilo_torch.data._given_values import for_each_item, of_instances
from cilo_torch.data._roles import Roles
from cilo_torch.data._schema import Schema, listed
from cilo_torch.data._series import history
from cilo_torch.data._series.gaps import Usable
from cilo_torch.data._series.grid import Grid
from cilo_torch.data._series.layout import Layout
from cilo_torch.data._series.periods import Periods
from cilo_torch.data._series.times import read_times
from cilo_torch.data._sheets.header import matches
from cilo_torch.data._sheets.sheet import Column, Sheet
from cilo_torch.data._table import Table

# With up to this many cost columns, every item can afford to see every other item's features.
_FEW_COLUMNS = 8


def read_series(
    sheet: Sheet, schema: Schema, roles: Roles, dtype: torch.dtype | None
) -> tuple[Table, dict[str, Any]]:
    """The instances, and what reading them has settled."""
    cells = Encoded(sheet, schema, roles, dtype)
    calendar = Periods(sheet, schema, read_times(sheet, roles.time, roles.item, schema))
    layout = Layout(sheet, schema, roles, cells, calendar)
    items, known = layout.item_names, schema.known_items
    if known not in (None, items, layout.labels):
        odd = next(iter(sorted({*(known or ())} ^ {*items})), items[0])
        raise ValueError(
            f"each {schema.period} of {sheet.path} has {how_many(len(items), 'item')}, which "
            f"should match the {len(known or ())} expected from the model or `items`, but they "
            f"differ in {odd!r}"
        )
    own = schema.settled.own_features if schema.settled else _own_features(schema, roles, cells)
    width = sum(len(cells.numbers[column]) for column in roles.features) - sum(map(len, own))
    sheet.limit(layout.shape[0] * len(items), history.most_features(width + len(own)))
    grid = Grid(sheet, schema, roles, cells, layout, own)
    usable = Usable(sheet, schema, roles, cells, layout, grid)
    periods = usable.periods

    def by_item(values: NDArray[Any]) -> NDArray[Any]:
        return np.broadcast_to(values, grid.present.shape).reshape(len(values), -1)

    numbers: dict[str, Column] = {}
    flags: dict[str, Column] = {}
    for each in grid.features:
        name, parts = sheet.header[each.columns[0]], [*map(by_item, each.filled)]
        if name in cells.categories:
            flags |= {
                f"{name} = {kind}": part
                for kind, part in zip(cells.categories[name], parts, strict=True)
            }
        else:
            numbers[name + " and its like" * (len(each.columns) > 1)] = parts[0]
    baseline = None if usable.baseline is None else by_item(usable.baseline)
    costs, wide = by_item(grid.costs.filled[0]), cells.feature_dtype()
    built, names = history.features(
        costs, numbers, flags, baseline, calendar, periods, schema.delay, bool(schema.uncertain)
    )

    members = grid.members[periods].reshape(len(periods), -1)
    given = {
        each.name: _of_periods(sheet, each, cells, members, len(roles.costs))
        for each in roles.givens
    }
    given = for_each_item(given, _row_names(layout.labels * bool(roles.item), len(calendar.slots)))
    skipped = grid.skipped[:, None] & (not schema.is_migrated)
    on_offer, present = by_item(grid.on_offer)[periods], by_item(grid.present)[periods]
    if (
        not (available := on_offer & ~by_item(skipped)[periods]).all()
        or schema.pads
        or "available" in given
    ):
        given["available"] = torch.from_numpy(available)
    costs = np.where(periods[:, None] < grid.first_pending, costs[periods] * on_offer, np.nan)
    keys = [*map(calendar.key, periods.tolist())]
    table = Table(
        features=torch.stack([torch.tensor(each, dtype=wide) for each in built], -1),
        costs=torch.tensor(costs, dtype=dtype or torch.float32),
        keys=[(key,) for key in keys],
        key_names=[schema.period],
        feature_names=roles.headers(roles.features),
        cost_names=roles.headers(roles.costs),
        item_names=items,
        item_labels=[label for label in layout.labels for _ in calendar.slots],
        dropped=usable.dropped,
        filled=usable.filled,
        undecided=usable.undecided,
        categories=cells.categories,
        given=given,
        given_names={each.name: each.names(sheet) for each in roles.givens},
        present=None if present.all() and not schema.pads else torch.from_numpy(present),
        is_short=torch.from_numpy(skipped[periods].any((1, 2))),
        places=[f"the {schema.period} of {key}" for key in keys],
        derived_names=names,
        baseline=None
        if baseline is None
        else torch.tensor(baseline[periods], dtype=dtype or torch.float32),
        baseline_names=roles.headers(roles.baseline),
        schema=schema,
        source=str(sheet.path),
    )
    return table, {
        "is_ordered": bool(schema.items or counts_up(layout.labels))
        if roles.item
        else roles.items.is_ordered,
        "own_features": own,
        "calendar": calendar.calendar,
        "date_form": calendar.times.date_form,
    }


def _own_features(schema: Schema, roles: Roles, cells: Encoded) -> list[list[int]]:
    """The patterns, such as load_*, that have a column for each of many cost columns."""
    names, groups = roles.headers(roles.features), []
    for pattern in listed(schema.features) * (len(roles.costs) > _FEW_COLUMNS):
        places = [at for at in matches(pattern, names) if names[at] not in cells.categories]
        with suppress(ValueError):  # Otherwise every item sees all of these columns.
            ours = Names(pattern, [names[at] for at in places], counts=False)
            groups.append(
                [places[at] for at in in_order_of(ours, roles.items, schema.stated_pairs)]
            )
    return groups


def _row_names(labels: list[str], slots: int) -> list[str]:
    """What the * in a name of `given` stands for, in each of a period's rows."""
    if len(labels) < 2:
        return [str(slot) for slot in range(slots)]
    return labels if slots == 1 else [f"{label}_{n}" for label in labels for n in range(slots)]


def _of_periods(
    sheet: Sheet, given: GivenColumns, cells: Encoded, members: NDArray[np.int64], costs: int
) -> Any:
    values = cells.given[given.name]
    if not (given.is_per_item and len(given.columns) == costs > 1):
        return of_instances(sheet, given, values, members)
    # There is a column for each cost column, and the items run through them in turn.
    one = replace(given, is_vector=False)
    parts = (of_instances(sheet, one, values[:, [place]], members) for place in range(costs))
    return torch.cat([*map(torch.as_tensor, parts)], 1)
