"""Tables with a row for each arc of a graph."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cilo_torch.data._sheets.header import choose
from cilo_torch.data._sheets.notation import MISSING_MARKS, Notation
from cilo_torch.data._sheets.opening import open_sheet
from cilo_torch.data._values import as_labels


def read_edges(
    path: Any,
    tail: str = "tail",
    head: str = "head",
    *,
    missing: Sequence[str] = MISSING_MARKS,
    encoding: str = "utf-8",
) -> list[tuple[str, str]]:
    r"""Read a graph from a table that has a row for each edge.

    Args:
        path: The table, in any format that `read_table` takes.
        tail: The column of the node where each edge starts.
        head: The column of the node where each edge ends.
        missing: Cell contents that mean a missing value, and so are an error. Pass `[]` if a name
            in the table looks like one, such as `NA`. An empty cell is always an error.
        encoding: The file's text encoding.

    Returns:
        A `(tail, head)` pair for each row, in the file's order, as `oracles.ShortestPath` takes
        them. Nodes are strings, so `007` and `7` are different nodes.

    Examples:
        >>> from pathlib import Path
        >>> from tempfile import TemporaryDirectory
        >>> from cilo_torch import data
        >>> with TemporaryDirectory() as folder:
        ...     path = Path(folder, "roads.csv")
        ...     _ = path.write_text("from,to\nMill,Inn\nInn,Market\n")
        ...     data.read_edges(path, tail="from", head="to")
        [('Mill', 'Inn'), ('Inn', 'Market')]
    """
    tails, heads = _read(path, [tail, head], missing, encoding)
    return list(zip(tails, heads, strict=True))


def read_named_edges(
    path: Any,
    name: str,
    tail: str = "tail",
    head: str = "head",
    *,
    missing: Sequence[str] = MISSING_MARKS,
    encoding: str = "utf-8",
) -> dict[str, tuple[str, str]]:
    r"""Read a graph from a table that has a row and a name for each edge.

    Args:
        path: The table, in any format that `read_table` takes.
        name: The column of the edges' names, which must all differ.
        tail: The column of the node where each edge starts.
        head: The column of the node where each edge ends.
        missing: Cell contents that mean a missing value, and so are an error. Pass `[]` if a name
            in the table looks like one, such as `NA`. An empty cell is always an error.
        encoding: The file's text encoding.

    Returns:
        A dict from each edge's name to its `(tail, head)` pair, in the file's order. Names and
        nodes are strings.

    Examples:
        >>> from pathlib import Path
        >>> from tempfile import TemporaryDirectory
        >>> from cilo_torch import data
        >>> with TemporaryDirectory() as folder:
        ...     path = Path(folder, "roads.csv")
        ...     _ = path.write_text("road,tail,head\nA1,Mill,Inn\nB2,Inn,Market\n")
        ...     data.read_named_edges(path, "road")
        {'A1': ('Mill', 'Inn'), 'B2': ('Inn', 'Market')}
    """
    tails, heads, names = _read(path, [tail, head, name], missing, encoding)
    return dict(zip(names, zip(tails, heads, strict=True), strict=True))


def _read(path: Any, names: list[str], missing: Sequence[str], encoding: str) -> list[list[str]]:
    marks = {"", *(mark.lower() for mark in ([missing] if isinstance(missing, str) else missing))}
    with open_sheet(path, names, Notation(), encoding) as sheet:
        path = sheet.path
        columns = choose(path, names, sheet.header)
        if len(columns) != len(names):
            found = ", ".join(sheet.header[column] for column in columns)[:200]
            raise ValueError(
                f"{names} must each name a different column of {path}, but they match {found}"
            )
        texts = sheet.read([], columns)[1]
        if not len(texts[0]):
            raise ValueError(f"{path} has a header but no rows")
        labels = [as_labels(sheet, *pair) for pair in zip(columns, texts, strict=True)]
        for column, cells in zip(columns, labels, strict=True):
            for row in np.flatnonzero([cell.lower() in marks for cell in cells])[:1]:
                as_name = f"if {cells[row]!r} is a name, set `missing` to []"
                raise sheet.missing_value(row, column, as_name if cells[row] else "fill it in")
        first_use: dict[str, int] = {}
        for row, name in enumerate(labels[2] if len(labels) > 2 else ()):
            if (first := first_use.setdefault(name, row)) != row:
                problem = f"{name!r} already names the edge on {sheet.place(first)}"
                raise sheet.fault(row, columns[2], problem)
    return [cells.tolist() for cells in labels]
