"""From a user's table to instances: one for each row, or one for each group of rows."""

import logging
from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from cilo_torch._checks import whole_number
from cilo_torch.data._availability import counted_rows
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
    GivenNames,
    find_given,
    in_order_of_costs,
    names_each_item,
    patterns,
    requested,
)
from cilo_torch.data._given_values import for_each_item, gaps, of_instances, read_given
from cilo_torch.data._groups import DROP_ADVICE, PADDING, gather
from cilo_torch.data._header import choose
from cilo_torch.data._log_columns import (
    DECISIONS,
    PAID,
    LogColumns,
    log_fields,
    with_one_total_a_group,
)
from cilo_torch.data._notation import Notation
from cilo_torch.data._opening import open_sheet
from cilo_torch.data._period_columns import Roles, Series
from cilo_torch.data._periods import Period, Repeats
from cilo_torch.data._series import read_series
from cilo_torch.data._sheets import Column
from cilo_torch.data._table import Table
from cilo_torch.data._totals import refuse_totals

_log = logging.getLogger("cilo_torch")


def read_table(
    path: str | Path,
    features: Names = None,
    costs: Names = None,
    group_by: Names = None,
    *,
    item: str | None = None,
    items: Sequence[str] | None = None,
    pad: bool | int | None = None,
    given: GivenNames = None,
    given_per_item: Names = None,
    given_labels: Names = None,
    keys: Names = None,
    categories: Categories = None,
    drop_incomplete: bool = False,
    keep_missing: bool = False,
    missing: Names = None,
    decimal: str = ".",
    thousands: str | None = None,
    encoding: str = "utf-8",
    dtype: torch.dtype | None = torch.float32,
    time: Names = None,
    period: Period = "day",
    baseline: Names = None,
    delay: int = 0,
    fill_gaps: bool = False,
    repeats: Repeats | None = None,
    time_zone: str | None = None,
    time_format: str | None = None,
    decisions: Names = None,
    paid: str | None = None,
    probabilities: Names = None,
    unseen: bool = False,
) -> Table:
    """Read a table. Columns are chosen by name or by a pattern such as "cost_*", in any case.

    Args:
        path: A .parquet or .npz file, or text separated by commas, semicolons, tabs or bars.
        features: The columns known before deciding. One of words becomes categories.
        costs: A column for each item, or the one cost column with `group_by`.
        group_by: Rows that agree on these columns are the items of one instance.
        item: With `group_by` or `time`, the column that says which item a row is. Numbers are
            sorted, as are names such as h2 if groups differ in their order. Other names keep their
            first order. Without it, a group's rows count in the file's order.
        items: The items that every group must have, in order. By default, what most groups have.
        pad: Whether groups may lack items, which are then False in `given["available"]`. True
            makes room for `items` and all others in the file, and a number for exactly that many.
            By default they may if `given` has `available`, unless you set `drop_incomplete`.
        given: The columns of each instance's problem data, as in {"capacity": "truck_kg"}. A list
            or a pattern gives a vector, and {"demand_*": "load_*"} a name for each column. With
            `group_by`, {"demand_*": "load"} gives a name for each item, from its row.
        given_per_item: With `group_by`, the names that have a value for each item, by default
            `available`, `weights`, `lower` and `upper`. Any other has one value for a group.
        given_labels: The names whose cells are labels, to be kept as text. All others are then
            numbers. By default, a column of words or of codes such as 007 holds labels.
        keys: The columns that identify a row. With `group_by` they need `pad`, and no `item`.
        categories: More feature columns to read as categories, such as numbered ones. A mapping
            also fixes which columns have which: pass an earlier table's, to get its features.
        drop_incomplete: Whether to leave out, rather than refuse, instances that lack a value or
            a row.
        keep_missing: Whether a missing feature or an unknown category gives NaN, for you to impute.
        missing: Marks of a missing value, besides an empty cell, ?, NA, N/A, NaN and null.
        decimal: The decimal mark, "." or ",".
        thousands: The mark that groups digits, if any: ",", ".", " " or "'".
        encoding: The file's text encoding.
        dtype: The precision of the tensors. None means float32, except that the features are
            float64 if float32 would blur one of them, such as seconds since 1970.
        time: The column of times, or a column of dates and one of clock times. It makes the table
            a time series, whose instances are periods and whose features are built from the past.
            `features` may then be left out. The arguments below go with it.
        period: What one decision covers: a "day", or a "week" from Monday.
        baseline: The column of your own forecast of the costs. Its early rows may be empty.
        delay: How many periods just before a period have costs that are not yet known when you
            decide it. With 0, you know all of today's costs when you decide tomorrow.
        fill_gaps: Whether to fill in, rather than refuse, a missing row or value, from the past.
        repeats: What counts if a time has several rows: their "mean", the "first" or the "last".
        time_zone: Whose clock sets the periods, such as "Europe/Berlin". By default, the file's.
        time_format: The form of the times, as for `datetime.strptime`, if it is an unusual one.
        decisions: For a log, the decisions that were taken: a column for each item, or the one
            column with `group_by`, or one column that names the option that was chosen. If the
            options are numbered, list that column in `categories` too.
        paid: For a log, the column of each decision's total. `Table.log` then gives a `Logged`.
        probabilities: For a log, the column of the chance that each decision had, or a column for
            each item.
        unseen: Whether an empty cost means that it was not seen. This also makes the table a log.
    """
    path, series = Path(path), Series(period, delay, fill_gaps, repeats, time_zone, time_format)
    log = LogColumns(listed(decisions), listed(paid), listed(probabilities), unseen)
    log.check(has_costs=bool(costs))
    if time:
        if log.is_log:
            raise ValueError("a log does not go with `time`, whose features need all past costs")
        for name, value in {"group_by": group_by, "keys": keys, "pad": pad}.items():
            if value:
                raise ValueError(
                    f"`{name}` does not go with `time`, whose periods are the instances"
                )
        if keep_missing:
            raise ValueError("a time series fills its gaps with `fill_gaps`, and not with `impute`")
        if not costs:
            raise ValueError("a time series needs `costs`, since its features come from their past")
        return read_series(
            path,
            Roles(*map(listed, (features, costs, time, item, baseline))),
            series,
            Notation(decimal, thousands, listed(missing)),
            encoding,
            given=(requested(given), given_per_item, given_labels),
            items=items,
            categories=categories,
            drop_incomplete=drop_incomplete,
            dtype=dtype,
        )
    if baseline or series != Series():
        changed = [name for name, value in vars(series).items() if value != getattr(Series, name)]
        raise ValueError(f"`{(changed or ['baseline'])[0]}` needs `time`, the column of times")
    if not features:
        raise ValueError("`features` must name at least one column")
    if (item or (items and not decisions)) and not group_by:
        raise ValueError("`item` and `items` need `group_by`")
    if pad and not group_by:
        raise ValueError("`pad` needs `group_by`")
    request = requested(given)
    if pad is None:
        pad = bool(group_by) and "available" in request and not drop_incomplete
    elif not isinstance(pad, bool):
        pad = whole_number("pad", pad)
    if group_by and keys and (item or not pad):
        raise ValueError(
            "`keys` does not go with `group_by`, whose columns are the keys, except to tell apart "
            "the rows of padded groups that have no `item`"
        )
    for name in [name for name, columns in request.items() if names_each_item(name, columns)]:
        if not group_by:
            raise ValueError(
                f"the given name {name!r} is a pattern, so without `group_by` its columns must be "
                f"one pattern with as many *, got {request[name]!r}"
            )
    notation = Notation(decimal, thousands, listed(missing))
    roles = [
        listed(names) for names in (features, costs, group_by or keys, item, group_by and keys)
    ]
    wanted = [name for names in roles for name in names]
    wanted += [pattern for pair in request.items() for pattern in patterns(*pair)]
    with open_sheet(path, wanted + log.wanted, notation, encoding) as sheet:
        inputs, targets, key_columns, labels, tags = (
            choose(path, role, sheet.header) for role in roles
        )
        for column in set(inputs) & set(targets):
            raise ValueError(f"column {sheet.header[column]!r} cannot be both a feature and a cost")
        if group_by and (len(targets) > 1 or len(labels) > 1):
            raise ValueError(
                "with `group_by` a row is one item, so `costs` and `item` name one column"
            )
        stated = (None if n is None else listed(n) for n in (given_per_item, given_labels))
        givens = find_given(sheet, request, *stated)
        has_options = len(items or ()) > 1 or bool({*log.decisions} & {*listed(categories)})
        if has_options and not isinstance(categories, Mapping):
            categories = [name for name in listed(categories) if name not in log.decisions]
        logged = log.find(sheet, inputs, targets, bool(group_by), has_options)
        of_items = targets or next((each.columns for each in logged), [])
        if not group_by:
            givens = [in_order_of_costs(sheet, each, request, of_items) for each in givens]
        givens += logged
        known = given_columns(sheet, givens, targets, bool(group_by))

        raw, texts = sheet.read(inputs + targets + known, key_columns + tags + labels)
        raw, raw_given = raw[: len(inputs + targets)], raw[len(inputs + targets) :]
        total = len(raw[0])
        if not total:
            raise ValueError(f"{path} has a header but no rows")
        declared = declared_categories(sheet, categories, inputs)
        refuse_totals(
            sheet,
            raw[len(inputs) :]
            or [raw_given[known.index(c)] for g in logged if g.name == PAID for c in g.columns]
            or raw,
            labels_are_features=0 in inputs,
            labels_are_declared=0 in declared,
        )
        values = (
            read_given(sheet, givens, dict(zip(known, raw_given, strict=True))) if known else {}
        )
        row_keys = list(zip(*texts[: len(key_columns)], strict=True))
        if group_by and logged:
            values = with_one_total_a_group(values, row_keys)
        counted = counted_rows(values, givens, inputs, targets, total, bool(group_by))
        columns, found = encode(
            sheet,
            dict(zip(inputs + targets, raw, strict=True)),
            [] if isinstance(categories, Mapping) else inputs,
            declared,
            keep_missing,
            dtype or torch.float32,
            counted,
        )
        has_gap = np.zeros(total, bool)
        required = chain(
            (
                (c, np.isnan(columns[c][0]))
                for c in inputs * (not keep_missing) + targets * (not unseen)
            ),
            (pair for g in givens for pair in zip(g.columns, gaps(values[g.name]).T, strict=True)),
        )
        for column, is_missing in required:
            has_gap |= is_missing & counted[column]
            if not drop_incomplete and has_gap.any():
                advice = DROP_ADVICE + ", or `impute` to fill it in" * (
                    column in inputs and column not in known
                )
                advice += ", or `unseen` if that cost was never seen" * (column in targets)
                if any(
                    each.name == DECISIONS and each.is_per_item and column in each.columns
                    for each in logged
                ):
                    advice = f"write 0 for an item that was not used, or {advice}"
                raise sheet.missing_value(int(has_gap.argmax()), column, advice)

        item_names = [sheet.header[column] for column in of_items]
        if group_by:
            row_labels = list(texts[-1]) if labels else None
            members, instance_keys, item_names, total = gather(
                sheet, key_columns, row_keys, row_labels, items, drop_incomplete, pad
            )
            sheet.limit(members.size, sum(map(len, columns.values())) + len(known))
        else:
            members = np.arange(total)
            instance_keys = row_keys or [(str(row + 1),) for row in range(total)]

        is_incomplete = has_gap[members] & (members != PADDING)
        kept = np.flatnonzero(~is_incomplete.any(tuple(range(1, members.ndim))))
        if not len(kept):
            raise ValueError(f"{path} has no complete instance")
        rows = members[kept]
        present = torch.from_numpy(rows != PADDING)
        of_names = {g.name: of_instances(sheet, g, values[g.name], rows) for g in givens}
        of_log, item_names = log_fields(sheet, logged, of_names, rows, item_names, items)
        of_names = for_each_item(of_names, item_names)
        if pad:
            of_names.setdefault("available", present.clone())
        starts = np.where(rows == PADDING, len(has_gap), rows).reshape(len(rows), -1).min(1)
        row_tags = list(zip(*texts[len(key_columns) :], strict=True)) if tags else []
        places = sheet.places(starts.tolist()) if of_names or log.is_log else []

    if dropped := total - len(kept):
        _log.warning("Dropped %d incomplete of the %d instances in %s", dropped, total, path)
    numeric = {
        sheet.header[c]: columns[c][0][counted[c]] for c in inputs if sheet.header[c] not in found
    }

    def cells(part: Column, is_counted: NDArray[np.bool_]) -> Tensor:
        chosen = part[rows]
        if of_names:
            chosen[(rows == PADDING) | (np.isnan(chosen) & ~is_counted[rows])] = 0
        return torch.from_numpy(chosen)

    def tensor(role: list[int], dtype: torch.dtype) -> Tensor:
        parts = [cells(part, counted[c]).to(dtype) for c in role for part in columns[c]]
        return torch.stack(parts, -1) if parts else torch.empty(len(rows), 0, dtype=dtype)

    seen = tensor(targets, dtype or torch.float32).flatten(1)
    if log.is_log and not targets:
        seen = seen.new_full((len(rows), len(item_names)), torch.nan)
    return Table(
        features=tensor(inputs, feature_dtype(path, numeric, dtype, is_for_deciding=not of_items)),
        costs=seen,
        keys=[instance_keys[index] for index in kept],
        key_names=[sheet.header[column] for column in key_columns] or ["row"],
        feature_names=[sheet.header[column] for column in inputs],
        cost_names=[sheet.header[column] for column in targets],
        item_names=item_names,
        dropped=dropped,
        categories=found,
        given=of_names,
        given_names={each.name: each.names(sheet) for each in givens if each not in logged},
        present=present if pad else None,
        places=places,
        item_keys=[[row_tags[row] for row in group if row != PADDING] for group in rows]
        if tags
        else [],
        item_key_names=[sheet.header[column] for column in tags],
        is_log=log.is_log,
        **of_log,
    )
