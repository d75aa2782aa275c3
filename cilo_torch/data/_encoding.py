"""Turning a table's chosen columns into numbers, whatever its layout."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from cilo_torch.data import _values
from cilo_torch.data._given_columns import (
    GivenColumns,
)
from cilo_torch.data._header import choose
from cilo_torch.data._precision import needs_float64
from cilo_torch.data._sheets import Column, Sheet

_log = logging.getLogger("cilo_torch")

Names = str | Sequence[str] | None
Categories = Names | Mapping[str, Sequence[str]]


def listed(names: Categories) -> list[str]:
    return [names] if isinstance(names, str) else list(names or ())


def given_columns(
    sheet: Sheet, givens: list[GivenColumns], costs: list[int], is_grouped: bool
) -> list[int]:
    columns = dict.fromkeys(column for given in givens for column in given.columns)
    for column in columns.keys() & costs:
        raise ValueError(f"column {sheet.header[column]!r} cannot be both given and a cost")
    for given in givens:
        if given.name == "available" and is_grouped and len(given.columns) > 1:
            raise ValueError(
                "with `group_by` a row is one item, so `available` must name one column"
            )
    return list(columns)


def feature_dtype(
    path: Path, columns: dict[str, Column], given: torch.dtype | None, is_for_deciding: bool
) -> torch.dtype:
    if given == torch.float64:
        return given
    for name, column in columns.items():
        if needs_float64(column, is_for_deciding):
            remedy = "; pass dtype=torch.float64, or subtract an offset from the column"
            outcome = ", so the features are kept in float64" if given is None else remedy
            _log.warning(
                "float32 would round away differences in column %r of %s%s", name, path, outcome
            )
            return given or torch.float64
    return given or torch.float32


def declared_categories(
    sheet: Sheet, categories: Categories, features: list[int]
) -> dict[int, Sequence[str] | None]:
    """The columns that the user lists as categories, each with its categories if they are fixed."""
    declared = {
        column: categories[name] if isinstance(categories, Mapping) else None
        for name in listed(categories)
        for column in choose(sheet.path, [name], sheet.header)
    }
    for column in declared.keys() - features:
        raise ValueError(f"`categories` names {sheet.header[column]!r}, which is not a feature")
    return declared


def encode(
    sheet: Sheet,
    raw: dict[int, Column],
    words_allowed: list[int],
    declared: dict[int, Sequence[str] | None],
    allow_unknown: bool,
    dtype: torch.dtype,
    counted: dict[int, NDArray[np.bool_]],
) -> tuple[dict[int, list[Column]], dict[str, list[str]]]:
    """Each column's numbers or indicators, and the categories behind the latter."""
    columns, found, width = {}, {}, len(raw)
    for column, numbers in raw.items():
        may_be_text = column in words_allowed
        rows = counted[column]
        if column in declared or (may_be_text and _values.is_text(sheet, column, numbers, rows)):
            found[sheet.header[column]], columns[column] = _values.indicators(
                sheet,
                column,
                declared.get(column),
                column in declared,
                allow_unknown,
                width - 1,
                rows,
            )
            width += len(columns[column]) - 1
        else:
            largest = torch.finfo(dtype).max
            if not rows.all():
                numbers = np.where(rows | (np.abs(numbers) <= largest), numbers, np.nan)
            if_labels = "; if the column holds labels, list it in `categories`" * may_be_text
            columns[column] = [_values.checked(sheet, column, numbers, largest, if_labels)]
    return columns, found
