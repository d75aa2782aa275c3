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
    dtype: torch.dtype | None = None,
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
    r"""Read a CSV, Parquet or NPZ file into tensors of features and costs.

    An *instance* is one decision to make, with a cost for each of its *items*. A file can hold
    instances in three layouts:

    - By default, each row is an instance, and each item has its own cost column.
    - With `group_by`, each row is an item, and a group of rows is an instance.
    - With `time`, the file is a time series. Each *period*, a day or a week, is an instance, and
      each time within it is an item. The features are built from earlier periods, so the first 28
      days or 8 weeks do not become instances.

    In the first two layouts the table may be a *log*: a record of past decisions that shows only
    what those decisions cost. Read one with `decisions` and `paid`, or with `costs` and `unseen`.

    Name columns by a string, a pattern such as `"cost_*"`, or a list of these. Case and spacing are
    ignored, unless two columns differ in nothing else. A cell that cannot be read raises a
    `ValueError` that says where it is.

    Args:
        path: A `.parquet` or `.npz` file, or a text file whose cells are separated by commas,
            semicolons, tabs or vertical bars.
        features: The columns to predict from, which must be known before deciding. A column of
            words becomes a feature of 0 or 1 for each category. Only a time series may have None.
        costs: A column for each item, in the order that the oracle (the solver) takes them, or the
            one cost column with `group_by`. None reads no costs, as for instances that are still to
            be decided. A time series always needs them.
        group_by: The columns, such as a date, whose values are the same in all the rows of one
            instance. None does not group rows.
        item: With `group_by` or `time`, the column that says which item a row describes. Items that
            are numbers are sorted, and so are names such as `h2` if the groups list them in
            different orders. Other names keep the order of the first complete group, or are sorted
            in a time series. With None, a group's rows are taken in the file's order.
        items: The names of the items that every instance must have, in order, such as the
            `item_names` of an earlier table. None takes those that most instances have.
        pad: With `group_by`, whether groups may lack items. Those items are then False in the
            table's `given["available"]`. True makes room for `items` and every other item in the
            file, and a number for exactly that many. None pads only if `given` names `"available"`
            and `drop_incomplete` is False.
        given: The columns of problem data that differs between instances and is known before
            deciding. It maps names that the oracle takes to columns, as in
            `{"capacity": "truck_kg"}`, or lists names that are also columns. A list or pattern of
            columns gives a vector for each instance. `{"demand_*": "load_*"}` gives a separate name
            for each column. With `group_by`, `{"demand_*": "load"}` gives a name for each item,
            with the value from its row. In a time series, its `*` is the row's `item`, or else the
            row's place in the period from 0, or both as in `Acme_0`. None reads no such data.
        given_per_item: With `group_by`, the names in `given` that have a value for each item. Any
            other name has one value for the whole group. None means `available`, `weights`, `lower`
            and `upper`.
        given_labels: The names in `given` whose cells are labels, to be kept as strings. All others
            are then read as numbers. With None, a column holds labels if it holds words, or codes
            such as `007`.
        keys: The columns that identify a row, such as an ID. With None, instances are identified by
            their `group_by` columns or their row number. With `group_by`, keys need `pad` and no
            `item`.
        categories: Feature columns to read as categories even though they hold numbers. With None,
            only columns of words are categories. A mapping from columns to their categories fixes
            both: pass an earlier table's `categories` to get the same features.
        drop_incomplete: Whether to leave out instances that lack a value or a row. Otherwise such
            an instance is an error.
        keep_missing: Whether a missing feature or an unknown category becomes NaN, for you to fill
            in.
        missing: More cell contents that mean a missing value. An empty cell, `?`, `NA`, `N/A`,
            `NaN` and `null` always do, and None adds nothing to those.
        decimal: The decimal mark, `"."` or `","`.
        thousands: The mark that groups digits: `","`, `"."`, `" "` or `"'"`. None allows no such
            mark.
        encoding: The file's text encoding.
        dtype: The dtype of the features and costs. None means float32, but keeps the features in
            float64 if float32 would round away the differences in a column, such as seconds since
            1970.
        time: The column of timestamps, or a list of a date column and a clock column. With None,
            the table is not a time series.
        period: For a time series, the span that one decision covers: `"day"`, or `"week"` from
            Monday.
        baseline: For a time series, the column of the cost forecast that you already have, or one
            for each cost column. Its early rows may be empty. None means that you have no forecast.
        delay: For a time series, how many of the periods just before a period still have unknown
            costs when you decide it. With 0, you know all of today's costs when you decide
            tomorrow.
        fill_gaps: For a time series, whether to fill in a missing row or value from earlier ones.
            Otherwise a gap is an error, unless you set `drop_incomplete`.
        repeats: For a time series, whether to use the `"mean"`, the `"first"` or the `"last"` of
            several rows that have the same time. With None, a repeated time is an error.
        time_zone: For a time series, the time zone whose midnight starts a day, such as
            `"Europe/Berlin"`. None takes the times as the file shows them.
        time_format: For a time series, the format of the timestamps, as for `datetime.strptime`.
            None recognises the common formats.
        decisions: For a log, the decisions that were taken: a column for each item, or the one
            column of amounts with `group_by`, or one column that names the chosen option. If the
            options are numbers, list that column in `categories` too. With `unseen` it may be None,
            if each decision is 1 for the items whose costs were seen and 0 for the others.
        paid: For a log, the column of the total cost or reward of each decision. It may be None
            only with `unseen`.
        probabilities: For a log, the column of the probability with which each decision was chosen,
            or a column for each item. With None, training estimates them from the log.
        unseen: Whether an empty cost is one that was never seen, which makes the table a log.
            Otherwise it counts as a missing value.

    Returns:
        A `Table`. Its `costs` have shape `(instances, items)`. Its `features` have shape
        `(instances, n_features)`, or `(instances, items, n_features)` with `group_by` or `time`.
        For a log, train on its `log`.

    Examples:
        The same costs, first with a row for each instance, and then with a row for each item:

        >>> from pathlib import Path
        >>> from tempfile import TemporaryDirectory
        >>> from cilo_torch import data
        >>> with TemporaryDirectory() as folder:
        ...     path = Path(folder, "prices.csv")
        ...     _ = path.write_text("wind,cost_a,cost_b\n3,5,7\n4,8,6\n")
        ...     wide = data.read_table(path, features="wind", costs="cost_*")
        ...     _ = path.write_text("day,wind,cost\n1,3,5\n1,3,7\n2,4,8\n2,4,6\n")
        ...     long = data.read_table(path, features="wind", costs="cost", group_by="day")
        >>> wide.features.shape, wide.costs.tolist()
        (torch.Size([2, 1]), [[5.0, 7.0], [8.0, 6.0]])
        >>> long.features.shape, long.costs.tolist()
        (torch.Size([2, 2, 1]), [[5.0, 7.0], [8.0, 6.0]])
    """
    path, series = Path(path), Series(period, delay, fill_gaps, repeats, time_zone, time_format)
    log = LogColumns(listed(decisions), listed(paid), listed(probabilities), unseen)
    log.check(has_costs=bool(costs))
    if time:
        if log.is_log:
            raise ValueError(
                "a log cannot be read with `time`, since the features of a time series need all "
                "past costs"
            )
        for name, value in {"group_by": group_by, "keys": keys, "pad": pad}.items():
            if value:
                raise ValueError(
                    f"`{name}` cannot be used with `time`, since the instances of a time series "
                    "are always its days or weeks"
                )
        if keep_missing:
            raise ValueError(
                "a time series cannot use `impute` or `keep_missing`; set `fill_gaps` to fill in "
                "its missing values"
            )
        if not costs:
            raise ValueError(
                "a time series needs `costs`, since its features are built from past costs"
            )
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
            "`keys` cannot be used with `group_by`, whose columns already identify each "
            "instance, unless you set `pad` and leave `item` out"
        )
    for name in [name for name, columns in request.items() if names_each_item(name, columns)]:
        if not group_by:
            raise ValueError(
                f"the given name {name!r} is a pattern, so without `group_by` its columns must be "
                f"one pattern with the same number of *, got {request[name]!r}"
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
                "with `group_by` a row is one item, so `costs` and `item` must each name one column"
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
                advice = (
                    DROP_ADVICE
                    + ", or `impute` (in Python, `keep_missing`) to go on without it"
                    * (column in inputs and column not in known)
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
        _log.warning("Dropped %d of the %d instances in %s as incomplete", dropped, total, path)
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
