"""Turning a table's chosen columns into numbers, whatever its layout."""

import logging
from collections import defaultdict
from itertools import chain
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from cilo_torch.data import _values
from cilo_torch.data._formatted import reread_formatted
from cilo_torch.data._given_values import names_things, read_given
from cilo_torch.data._log_columns import PAID
from cilo_torch.data._precision import needs_float64
from cilo_torch.data._roles import Roles
from cilo_torch.data._schema import Schema
from cilo_torch.data._sheets.sheet import Column, Sheet
from cilo_torch.data._sheets.totals import leave_out_subtotals, leave_out_totals, refuse_sums

Flags = NDArray[np.bool_]


class Encoded:
    """The cells of every chosen column, row by row.

    Attributes:
        numbers: For each feature, cost or baseline column, its numbers or its categories' flags.
        categories: The categories behind those flags, by the column's name.
        given: For each name of `given` or of a log, its cells as (rows, columns).
        texts: The cells of the columns that identify a row.
        counted: For each column, the rows in which it does not describe an unavailable item.
    """

    def __init__(
        self, sheet: Sheet, schema: Schema, roles: Roles, dtype: torch.dtype | None
    ) -> None:
        self._sheet, self._schema, self._roles, self._dtype = sheet, schema, roles, dtype
        numeric = list(dict.fromkeys(roles.features + roles.costs + roles.baseline))
        givens = roles.givens + roles.logged
        read = list(dict.fromkeys(chain(numeric, *(each.columns for each in givens))))
        raw = self._read(read)
        if not self.rows:
            raise ValueError(f"{sheet.path} has a header but no rows")
        labels = {*roles.categories, *chain(*(g.columns for g in givens if names_things(g)))}
        amounts = {column: raw[column] for column in read if column not in labels}
        earlier = schema.settled.decimal if schema.settled else None
        raw |= reread_formatted(sheet, amounts, roles.costs + roles.baseline, earlier)
        paid = [column for each in roles.logged if each.name == PAID for column in each.columns]
        raw = self._without_totals(raw, roles.costs or paid or numeric)
        self.given: dict[str, Any] = read_given(sheet, givens, raw) if givens else {}
        self.counted = self._counted()
        self.numbers: dict[int, list[Column]] = {}
        self.categories: dict[str, list[str]] = {}
        for column in numeric:
            self.numbers[column] = self._encoded(column, raw[column], len(numeric))

    @property
    def width(self) -> int:
        return sum(map(len, self.numbers.values()))

    def feature_dtype(self) -> torch.dtype:
        """float32, unless that would blur a feature."""
        settled, dtype, roles = self._schema.settled, self._dtype, self._roles
        if dtype == torch.float64 or (dtype is None and settled and settled.is_wide):
            return torch.float64
        for column in () if settled else roles.features:
            values = self.numbers[column][0][self.counted[column]]
            if needs_float64(values, is_for_deciding=not roles.items.names):
                remedy = "; pass dtype=torch.float64, or subtract an offset from the column"
                logging.getLogger("cilo_torch").warning(
                    "float32 would round away differences in column %r of %s%s",
                    *(self._sheet.header[column], self._sheet.path),
                    remedy if dtype else ", so the features are kept in float64",
                )
                return dtype or torch.float64
        return dtype or torch.float32

    def _read(self, columns: list[int]) -> dict[int, Column]:
        named = self._roles.group_by + self._roles.keys + self._roles.item
        numbers, texts = self._sheet.read(columns, named)
        self.rows, self.texts = len(numbers[0]), dict(zip(named, texts, strict=True))
        return dict(zip(columns, numbers, strict=True))

    def _without_totals(self, raw: dict[int, Column], summed: list[int]) -> dict[int, Column]:
        sheet, schema, roles = self._sheet, self._schema, self._roles
        has_labels = 0 in roles.time if schema.time else 0 not in roles.categories
        if has_labels and leave_out_totals(sheet, [raw[c] for c in summed], 0 in roles.features):
            raw = self._read([*raw])
        known = schema.settled.items if schema.settled else None
        if leave_out_subtotals(sheet, [self.texts[c] for c in roles.item], raw[summed[0]], known):
            raw = self._read([*raw])
        if not schema.time:
            refuse_sums(sheet, [raw[column] for column in summed])
        return raw

    def _encoded(self, column: int, numbers: Column, columns: int) -> list[Column]:
        sheet, roles, rows = self._sheet, self._roles, self.counted[column]
        may_be_text = roles.finds_categories and column in roles.features
        is_declared = column in roles.categories
        if is_declared or (may_be_text and _values.is_text(sheet, column, numbers, rows)):
            others = columns + sum(map(len, self.categories.values())) - len(self.categories) - 1
            self.categories[sheet.header[column]], flags = _values.indicators(
                sheet,
                column,
                roles.categories.get(column),
                is_declared,
                self._unknown,
                others,
                rows,
            )
            return flags
        largest = torch.finfo(self._dtype or torch.float32).max
        if not rows.all():
            numbers = np.where(rows | (np.abs(numbers) <= largest), numbers, np.nan)
        if_labels = "; if the column holds labels, list it in `categories`" * may_be_text
        return [_values.checked(sheet, column, numbers, largest, if_labels)]

    @property
    def _unknown(self) -> float | str:
        """What becomes of a category that the model never saw."""
        if self._schema.time:
            return 0.0 if self._schema.fill_gaps else "set `fill_gaps` to go on without it"
        return np.nan if self._schema.impute else "set `impute` to treat it as missing"

    def _counted(self) -> dict[int, Flags]:
        roles, always = self._roles, np.ones(self.rows, bool)
        counted: dict[int, Flags] = defaultdict(lambda: always)
        if "available" not in self.given:
            return counted
        flags, givens = list((self.given["available"] != 0).T), roles.givens + roles.logged
        own = [each.columns for each in givens if each.is_per_item and each.name != "available"]
        is_one_item = bool(roles.group_by) or (bool(roles.time) and len(roles.costs) == 1)
        if is_one_item:
            counted |= dict.fromkeys(
                chain(roles.features, roles.costs, roles.baseline, *own), flags[0]
            )
        for columns in () if is_one_item else (roles.costs, roles.baseline, *own):
            if len(set(columns)) == len(columns) == len(flags):
                counted |= zip(columns, flags, strict=True)
        # A column that is also needed whatever is available is needed in every row.
        needed = [each.columns for each in givens if each.columns not in own]
        return counted | dict.fromkeys(
            chain(*needed, [] if is_one_item else roles.features), always
        )
