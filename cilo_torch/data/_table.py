"""From a user's table to instances: one for each row, or one for each group of rows."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from cilo_torch.data import _values
from cilo_torch.data._arrays import Arrays
from cilo_torch.data._groups import DROP_ADVICE, Key, gather
from cilo_torch.data._header import choose
from cilo_torch.data._notation import Notation
from cilo_torch.data._precision import needs_float64
from cilo_torch.data._sheets import Column, Sheet, limit_bytes
from cilo_torch.data._totals import refuse_totals

_log = logging.getLogger("cilo_torch")

Names = str | Sequence[str] | None
Categories = Names | Mapping[str, Sequence[str]]


@dataclass(frozen=True)
class Table:
    """The instances of a table.

    Attributes:
        features: (instances, features), or (instances, items, features) with `group_by`.
        costs: (instances, items). It has no columns if none were asked for.
        keys: What identifies each instance, as text.
        key_names: The columns of a key: `group_by`, `keys`, or else the row's number.
        feature_names: The feature columns. A column of categories gives a feature for each.
        cost_names: The cost columns.
        item_names: A name for each item: its cost column, its `item` cell, or its place in a group.
        dropped: How many incomplete instances were left out.
        categories: Each text column's categories, in the order of their features.
    """

    features: Tensor
    costs: Tensor
    keys: list[Key]
    key_names: list[str]
    feature_names: list[str]
    cost_names: list[str]
    item_names: list[str]
    dropped: int
    categories: dict[str, list[str]] = field(default_factory=dict)


def read_table(
    path: str | Path,
    features: str | Sequence[str],
    costs: Names = None,
    group_by: Names = None,
    *,
    item: str | None = None,
    items: Sequence[str] | None = None,
    keys: Names = None,
    categories: Categories = None,
    drop_incomplete: bool = False,
    keep_missing: bool = False,
    missing: Names = None,
    decimal: str = ".",
    thousands: str | None = None,
    encoding: str = "utf-8",
    dtype: torch.dtype | None = torch.float32,
) -> Table:
    """Read a table. Columns are chosen by name or by a pattern such as "cost_*", in any case.

    Args:
        path: A .parquet or .npz file, or text separated by commas, semicolons, tabs or bars.
        features: The columns known before deciding. One of words becomes categories.
        costs: A column for each item, or the one cost column with `group_by`.
        group_by: Rows that agree on these columns are the items of one instance.
        item: With `group_by`, the column that says which item a row is. Numbers are sorted, and
            names keep their first order. Without it, a group's rows count in the file's order.
        items: The items that every group must have, in order. By default, what most groups have.
        keys: Without `group_by`, the columns that identify a row.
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
    """
    path = Path(path)
    if not features:
        raise ValueError("`features` must name at least one column")
    if group_by and keys:
        raise ValueError("`keys` does not go with `group_by`, whose columns are the keys")
    if (item or items) and not group_by:
        raise ValueError("`item` and `items` need `group_by`")
    notation = Notation(decimal, thousands, _listed(missing))
    roles = [_listed(names) for names in (features, costs, group_by or keys, item)]
    wanted = [name for names in roles for name in names]
    with _open(path, wanted, notation, encoding) as sheet:
        inputs, targets, key_columns, labels = (choose(path, role, sheet.header) for role in roles)
        for column in set(inputs) & set(targets):
            raise ValueError(f"column {sheet.header[column]!r} cannot be both a feature and a cost")
        if group_by and (len(targets) > 1 or len(labels) > 1):
            raise ValueError(
                "with `group_by` a row is one item, so `costs` and `item` name one column"
            )

        raw, texts = sheet.read(inputs + targets, key_columns + labels)
        total = len(raw[0])
        if not total:
            raise ValueError(f"{path} has a header but no rows")
        declared = _declared(sheet, categories, inputs)
        refuse_totals(
            sheet,
            raw[len(inputs) :] or raw,
            labels_are_features=0 in inputs,
            labels_are_declared=0 in declared,
        )
        columns, found = _encode(
            sheet,
            dict(zip(inputs + targets, raw, strict=True)),
            [] if isinstance(categories, Mapping) else inputs,
            declared,
            keep_missing,
            dtype or torch.float32,
        )
        has_gap = np.zeros(total, bool)
        for column in targets if keep_missing else inputs + targets:
            has_gap |= np.isnan(columns[column][0])
            if not drop_incomplete and has_gap.any():
                advice = DROP_ADVICE + ", or `impute` to fill it in" * (column in inputs)
                raise sheet.missing_value(int(has_gap.argmax()), column, advice)

        row_keys = list(zip(*texts[: len(key_columns)], strict=True))
        item_names = [sheet.header[column] for column in targets]
        if group_by:
            row_labels = list(texts[-1]) if labels else None
            members, instance_keys, item_names, total = gather(
                sheet, key_columns, row_keys, row_labels, items, drop_incomplete
            )
        else:
            members = np.arange(total)
            instance_keys = row_keys or [(str(row + 1),) for row in range(total)]

    kept = np.flatnonzero(~has_gap[members].any(tuple(range(1, members.ndim))))
    if not len(kept):
        raise ValueError(f"{path} has no complete instance")
    if dropped := total - len(kept):
        _log.warning("Dropped %d incomplete of the %d instances in %s", dropped, total, path)
    rows = members[kept]
    numeric = {sheet.header[c]: columns[c][0] for c in inputs if sheet.header[c] not in found}

    def tensor(role: list[int], dtype: torch.dtype) -> Tensor:
        parts = [torch.from_numpy(part[rows]).to(dtype) for c in role for part in columns[c]]
        return torch.stack(parts, -1) if parts else torch.empty(len(rows), 0, dtype=dtype)

    return Table(
        features=tensor(inputs, _feature_dtype(path, numeric, dtype, is_for_deciding=not targets)),
        costs=tensor(targets, dtype or torch.float32).flatten(1),
        keys=[instance_keys[index] for index in kept],
        key_names=[sheet.header[column] for column in key_columns] or ["row"],
        feature_names=[sheet.header[column] for column in inputs],
        cost_names=[sheet.header[column] for column in targets],
        item_names=item_names,
        dropped=dropped,
        categories=found,
    )


def _listed(names: Categories) -> list[str]:
    return [names] if isinstance(names, str) else list(names or ())


@contextmanager
def _open(path: Path, wanted: list[str], notation: Notation, encoding: str) -> Iterator[Sheet]:
    suffix = path.suffix.lower()
    if suffix in (".xls", ".xlsx", ".ods"):
        raise ValueError(f"{path} is a workbook; save the sheet as CSV")
    if suffix in (".gz", ".bz2", ".xz", ".zst", ".zip", ".7z"):
        raise ValueError(f"{path} is compressed; unpack it first")
    limit_bytes(path, path.stat().st_size)
    if suffix == ".npz":
        yield Arrays(path, notation)
        return
    # Built-in tasks need no DuckDB.
    from cilo_torch.data._parquet import Parquet
    from cilo_torch.data._queried import connect
    from cilo_torch.data._text import Text

    with connect(path) as (database, folder):
        if suffix in (".parquet", ".pq"):
            yield Parquet(path, notation, database, wanted)
        else:
            yield Text(path, notation, database, wanted, encoding, folder)


def _feature_dtype(
    path: Path, columns: dict[str, Column], given: torch.dtype | None, is_for_deciding: bool
) -> torch.dtype:
    if given == torch.float64:
        return given
    for name, column in columns.items():
        if needs_float64(column, is_for_deciding):
            remedy = "; pass dtype=torch.float64, or subtract an offset from the column"
            outcome = ", so the features are kept in float64" if given is None else remedy
            _log.warning("float32 would blur column %r of %s%s", name, path, outcome)
            return given or torch.float64
    return given or torch.float32


def _declared(
    sheet: Sheet, categories: Categories, features: list[int]
) -> dict[int, Sequence[str] | None]:
    """The columns that the user lists as categories, each with its categories if they are fixed."""
    declared = {
        column: categories[name] if isinstance(categories, Mapping) else None
        for name in _listed(categories)
        for column in choose(sheet.path, [name], sheet.header)
    }
    for column in declared.keys() - features:
        raise ValueError(f"`categories` names {sheet.header[column]!r}, which is not a feature")
    return declared


def _encode(
    sheet: Sheet,
    raw: dict[int, Column],
    words_allowed: list[int],
    declared: dict[int, Sequence[str] | None],
    allow_unknown: bool,
    dtype: torch.dtype,
) -> tuple[dict[int, list[Column]], dict[str, list[str]]]:
    """Each column's numbers or indicators, and the categories behind the latter."""
    columns, found, width = {}, {}, len(raw)
    for column, numbers in raw.items():
        may_be_text = column in words_allowed
        if column in declared or (may_be_text and _values.is_text(sheet, column, numbers)):
            found[sheet.header[column]], columns[column] = _values.indicators(
                sheet, column, declared.get(column), column in declared, allow_unknown, width - 1
            )
            width += len(columns[column]) - 1
        else:
            largest = torch.finfo(dtype).max
            columns[column] = [_values.checked(sheet, column, numbers, largest, may_be_text)]
    return columns, found
