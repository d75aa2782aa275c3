"""From a user's file or data frame to instances."""

from dataclasses import replace
from typing import Any

import torch

from cilo_torch.data._roles import Roles, wanted_columns
from cilo_torch.data._rows import read_rows
from cilo_torch.data._schema import Schema, Settled, listed
from cilo_torch.data._series.reading import read_series
from cilo_torch.data._sheets.notation import Notation
from cilo_torch.data._sheets.opening import open_sheet
from cilo_torch.data._table import Table


def read_table(
    path: Any,
    features: Any = None,
    costs: Any = None,
    group_by: Any = None,
    *,
    schema: Schema | None = None,
    dtype: torch.dtype | None = None,
    keep_missing: bool = False,
    **settings: Any,
) -> Table:
    r"""Read a file or a data frame into tensors of features and costs.

    An *instance* is one decision to make, with a cost for each of its *items*. A table can hold
    instances in three layouts:

    - By default, each row is an instance, and each item has its own cost column.
    - With `group_by`, each row is an item, and a group of rows is an instance.
    - With `time`, it is a time series. Each *period*, such as a day, is an instance, and each time
      within it is an item. The first periods only supply the features of later ones.

    In the first two layouts the table may be a *log*: a record of past decisions that shows only
    what those decisions cost. Read one with `decisions` and `paid`, or with `costs` and `unseen`.

    Name columns by a string, a pattern such as `"cost_*"`, or a list of these. Case and spacing are
    ignored, unless two columns differ in nothing else. A cell that cannot be read raises a
    `ValueError` that says where it is.

    Args:
        path: A pandas, Polars or Arrow table, a `.parquet` file or a folder of them, a `.npz` file,
            or a text file whose cells are separated by commas, semicolons, tabs or vertical bars.
        features: The columns to predict from, as in `Columns`.
        costs: The columns of true costs, as in `Columns`.
        group_by: The columns that the rows of one instance share, as in `Columns`.
        schema: The `schema` of an earlier table or of a model, to read this table in the same way.
            Any settings that you pass replace its own.
        dtype: The dtype of the features and costs. None means float32, but keeps the features in
            float64 if float32 would round away the differences in a column, such as seconds since
            1970.
        keep_missing: Another name for the setting `impute`.
        **settings: Any other settings of `Columns`, `Parsing`, `Series` and `Log`.

    Returns:
        A `Table`. Its `costs` have shape `(instances, items)`. Its `features` have shape
        `(instances, n_features)`, or `(instances, items, n_features)` with `group_by` or `time`.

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
    named = {"features": features, "costs": costs, "group_by": group_by}
    settings |= {name: value for name, value in named.items() if value is not None}
    settings |= {"impute": True} if keep_missing else {}
    schema = Schema(**settings) if schema is None else schema.changed(**settings)
    notation = Notation(schema.decimal, schema.thousands, listed(schema.missing))
    with open_sheet(path, wanted_columns(schema), notation, schema.encoding) as sheet:
        roles = Roles(sheet, schema)
        table, facts = (read_series if schema.time else read_rows)(sheet, schema, roles, dtype)
    if schema.settled is not None:
        return table
    settled = Settled(
        columns=roles.names(),
        given=table.given_names,
        items=table.item_names,
        categories=table.categories,
        is_wide=table.features.dtype == torch.float64 != dtype,
        decimal=sheet.notation.decimal if sheet.notation.is_formatted else None,
        **facts,
    )
    return replace(table, schema=replace(schema, settled=settled))
