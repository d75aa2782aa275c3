"""Instances from a table with a row for each of them, or with a group of rows for each."""

import logging
from itertools import chain
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from cilo_torch._matching import counts_up
from cilo_torch.data._encoding import Encoded
from cilo_torch.data._given_values import for_each_item, gaps, of_instances
from cilo_torch.data._groups import DROP_ADVICE, PADDING, Key, gather
from cilo_torch.data._log_columns import DECISIONS, log_fields, with_one_total_a_group
from cilo_torch.data._roles import Roles
from cilo_torch.data._schema import Schema
from cilo_torch.data._sheets.sheet import Sheet
from cilo_torch.data._table import Table
from cilo_torch.data._values import joined


def read_rows(
    sheet: Sheet, schema: Schema, roles: Roles, dtype: torch.dtype | None
) -> tuple[Table, dict[str, Any]]:
    """The instances, and what reading them has settled."""
    cells = Encoded(sheet, schema, roles, dtype)
    key_columns, tags = (roles.group_by, roles.keys) if roles.group_by else (roles.keys, [])
    keys = _tuples(cells, key_columns) or [(str(row + 1),) for row in range(cells.rows)]
    if roles.group_by and roles.logged:
        cells.given = with_one_total_a_group(cells.given, keys)
    has_gap = _gaps(sheet, schema, roles, cells)

    members, total, is_ordered = np.arange(cells.rows), cells.rows, roles.items.is_ordered
    items = (schema.settled and schema.settled.items) or list(roles.items.names)
    if roles.group_by:
        members, keys, items, total = _groups(sheet, schema, roles, cells, keys)
        is_ordered = bool(schema.items) or counts_up(items)
    is_incomplete = has_gap[members] & (members != PADDING)
    kept = np.flatnonzero(~is_incomplete.reshape(len(members), members[:1].size).any(1))
    if not len(kept):
        raise ValueError(f"{sheet.path} has no complete instance")
    if dropped := total - len(kept):
        logging.getLogger("cilo_torch").warning(
            "Dropped %d of the %d instances in %s as incomplete", dropped, total, sheet.path
        )

    rows, givens = members[kept], roles.givens + roles.logged
    given = {each.name: of_instances(sheet, each, cells.given[each.name], rows) for each in givens}
    logged = log_fields(sheet, schema, roles.logged, given, rows, items)
    given, present = for_each_item(given, items), torch.from_numpy(rows != PADDING)
    if schema.pads:
        given.setdefault("available", present.clone())
    costs = _tensor(cells, roles.costs, rows, dtype or torch.float32).flatten(1)
    if schema.is_log and not roles.costs:
        costs = costs.new_full((len(rows), len(items)), torch.nan)
    starts = np.where(rows == PADDING, cells.rows, rows).reshape(len(rows), -1).min(1)
    row_tags = _tuples(cells, tags)
    table = Table(
        features=_tensor(cells, roles.features, rows, cells.feature_dtype()),
        costs=costs,
        keys=[keys[index] for index in kept],
        key_names=roles.headers(key_columns) or ["row"],
        feature_names=roles.headers(roles.features),
        cost_names=roles.headers(roles.costs),
        item_names=items,
        dropped=dropped,
        categories=cells.categories,
        given=given,
        given_names={each.name: each.names(sheet) for each in roles.givens},
        present=present if schema.pads else None,
        places=sheet.places(starts.tolist()) if given or schema.is_log else [],
        item_keys=[[row_tags[n] for n in group if n != PADDING] for group in rows] if tags else [],
        item_key_names=roles.headers(tags),
        schema=schema,
        source=str(sheet.path),
        **logged,  # type: ignore[arg-type]
    )
    return table, {"is_ordered": is_ordered}


def _tuples(cells: Encoded, columns: list[int]) -> list[Key]:
    return list(zip(*(cells.texts[column] for column in columns), strict=True))


def _groups(
    sheet: Sheet, schema: Schema, roles: Roles, cells: Encoded, keys: list[Key]
) -> tuple[NDArray[np.int64], list[Key], list[str], int]:
    labels, known = [*joined([cells.texts[c] for c in roles.item])] or None, schema.known_items
    drops_odd_groups = schema.drop_incomplete and not schema.pads
    if labels and "" in labels and "" not in (known or ()) and not drops_odd_groups:
        raise sheet.missing_value(labels.index(""), roles.item[0], "every row needs its item")
    found = gather(sheet, roles.group_by, keys, labels, known, schema.drop_incomplete, schema.pads)
    sheet.limit(found[0].size, cells.width + sum(len(each.columns) for each in roles.givens))
    for odd in found[2][len(known or ()) :] if schema.settled and labels else ():
        raise ValueError(
            f"{sheet.path} has the item {odd!r}, which the model was not trained on. If each "
            "group has its own items, train with `keys` in place of `item`"
        )
    return found


def _gaps(sheet: Sheet, schema: Schema, roles: Roles, cells: Encoded) -> NDArray[np.bool_]:
    """The rows that lack a value. The first is an error, unless such rows are to be dropped."""
    givens, has_gap = roles.givens + roles.logged, np.zeros(cells.rows, bool)
    needed = roles.features * (not schema.impute) + roles.costs * (not schema.unseen)
    for column, is_missing, given in chain(
        ((column, np.isnan(cells.numbers[column][0]), None) for column in needed),
        (
            (column, is_missing, each)
            for each in givens
            for column, is_missing in zip(each.columns, gaps(cells.given[each.name]).T, strict=True)
        ),
    ):
        has_gap |= is_missing & cells.counted[column]
        if not schema.drop_incomplete and has_gap.any():
            advice = DROP_ADVICE
            if column in roles.costs:
                advice += ", or `unseen` if that cost was never seen"
            elif not any(column in each.columns for each in givens):
                advice += ", or `impute` to go on without it"
            elif given and given.name == DECISIONS and given.is_per_item:
                advice = f"write 0 for an item that was not used, or {advice}"
            raise sheet.missing_value(int(has_gap.argmax()), column, advice)
    return has_gap


def _tensor(cells: Encoded, role: list[int], rows: NDArray[np.int64], dtype: torch.dtype) -> Tensor:
    """The columns' numbers for these rows, with zeros for what an unavailable item lacks."""
    parts = []
    for column in role:
        for numbers in cells.numbers[column]:
            chosen = numbers[rows]
            chosen[(rows == PADDING) | (np.isnan(chosen) & ~cells.counted[column][rows])] = 0
            parts.append(torch.from_numpy(chosen).to(dtype))
    return torch.stack(parts, -1) if parts else torch.empty(len(rows), 0, dtype=dtype)
