"""A time series' columns period by period: which items are on offer, and filling from the past."""

from typing import Any

import numpy as np

from cilo_torch.data._encoding import Encoded
from cilo_torch.data._roles import Roles
from cilo_torch.data._schema import Schema
from cilo_torch.data._series.layout import Layout
from cilo_torch.data._series.periods import Flags
from cilo_torch.data._sheets.sheet import Column, Sheet


class Quantity:
    """The costs, the baseline or one feature, as (periods, labels or 1, slots).

    Attributes:
        columns: Its column, or one for each label.
        needed: The cells that need a value, since they describe an item that is on offer.
        holes: Those that lack it.
        filled: Its numbers, or each category's flags, with every hole that has a past filled in.
    """

    def __init__(self, columns: list[int], parts: list[Column], needed: Flags, blank: bool) -> None:
        self.columns = columns
        is_shared = parts[0].shape != needed.shape
        self.needed: Flags = np.asarray(needed.any(1, keepdims=True)) if is_shared else needed
        self.holes = np.isnan(parts[0]) & self.needed
        # What stands in for the value of an item that is not on offer, such as 9999, is no history.
        parts = [np.where(self.needed | (not blank), part, np.nan) for part in parts]
        self.filled = [_filled(part, self.needed) for part in parts]

    def mostly_lacking(self, holes: Flags) -> Flags:
        """The periods that lack over half of their values, which is too many to fill."""
        return np.asarray(2 * holes.sum((1, 2)) > self.needed.sum((1, 2)))


class Grid:
    """Each quantity, with the times that never came, such as a skipped hour, put in.

    Attributes:
        skipped: Those times, as (periods, slots).
        members: Each cell's row, or -1. A skipped time has the row before it.
        present: Whether each item exists in each period, as (periods, labels, slots).
        on_offer: Whether it is also available.
        first: The first period, since a table may begin within one.
        first_pending: The first of the last periods, whose costs are still to come.
    """

    def __init__(
        self,
        sheet: Sheet,
        schema: Schema,
        roles: Roles,
        cells: Encoded,
        layout: Layout,
        own: list[list[int]],
    ) -> None:
        self._cells, self._layout = cells, layout
        costs = np.concatenate([layout.values(cells.numbers[c][0]) for c in roles.costs], 1)
        has_cost: Any = ~np.isnan(costs).all(1)
        has_row: Any = (layout.members >= 0).any(1)
        if not has_cost[:, -1].any():
            raise ValueError(
                f"{sheet.path} has no {schema.period} with all of its true values. To decide a new "
                f"{schema.period}, keep the earlier rows in the file, since they give its features"
            )
        # A table may leave the skipped hour out, or give it a row with no cost.
        self.skipped = layout.periods.skipped(
            ~np.where(has_cost.any(1, keepdims=True), has_cost, has_row)
        )
        layout.periods.report_impossible(has_cost)
        rows = np.where(layout.members < 0, np.nan, layout.members)
        self.members = np.nan_to_num(self._closed(rows), nan=-1).astype(int)
        self.has_rows, self.is_costless = (has_row | self.skipped).all(1), ~has_cost.any(1)
        is_known = ~np.isnan(self._closed(costs))
        self.first = int(is_known[..., 0].any(1).argmax())
        self.first_pending = int(np.flatnonzero(is_known[..., -1].any(1))[-1]) + 1

        self.present = self._present(
            schema, self.members >= 0 if roles.item else is_known, bool(roles.item)
        )
        self.on_offer = self.present
        if "available" in cells.given:
            flags = np.concatenate(
                [self._closed(layout.values(f)) for f in cells.given["available"].T], 1
            )
            self.on_offer = self.present & (flags != 0)
        blank = not schema.is_migrated
        self.costs = self._quantity(roles.costs, blank)
        self.baseline = self._quantity(roles.baseline, blank) if roles.baseline else None
        grouped = {place for group in own for place in group}
        groups = [[at] for at in range(len(roles.features)) if at not in grouped] + own
        self.features = [
            self._quantity([roles.features[at] for at in each], blank) for each in groups
        ]

    def _quantity(self, columns: list[int], blank: bool) -> Quantity:
        parts = [
            self._closed(np.concatenate([*map(self._layout.values, each)], 1))
            for each in zip(*(self._cells.numbers[column] for column in columns), strict=True)
        ]
        return Quantity(columns, parts, self.on_offer, blank)

    def _present(self, schema: Schema, exists: Flags, has_own_rows: bool) -> Flags:
        """With `pad` an item may be absent at any time, and with `fill_gaps` before and after."""
        if not has_own_rows:  # An empty cost is absent, unless it is still to come.
            past = exists[: self.first_pending][-(1 if schema.pads else 2) :].any(0)
            exists = np.where(
                np.arange(len(exists))[:, None, None] < self.first_pending, exists, past
            )
        in_period = np.asarray(exists.any(2, keepdims=True))
        has_begun, goes_on = lifetimes(in_period)
        if schema.is_migrated or not (schema.pads or schema.fill_gaps):
            return np.ones_like(exists)
        # A time at which no item has a row is a gap.
        return (exists if schema.pads else has_begun & goes_on) | (
            ~exists.any(1, keepdims=True) & has_begun
        )

    def _closed(self, values: Column) -> Column:
        """A skipped time takes the value before it, or after it at the period's start."""
        if not self.skipped.any():
            return values
        closed = _carried(_carried(values, -1)[..., ::-1], -1)[..., ::-1]
        return np.where(self.skipped[:, None] & np.isnan(values), closed, values)


def lifetimes(exists: Flags) -> tuple[Flags, Flags]:
    """Whether each item has appeared by each period, and whether it appears then or later."""
    return np.logical_or.accumulate(exists), np.logical_or.accumulate(exists[::-1])[::-1]


def _filled(values: Column, needed: Flags) -> Column:
    """A hole takes the value before it in its period, or else its own in the period before.

    An item that has not been on offer yet takes the mean of the others.
    """
    values = _carried(_carried(values, -1), 0)
    counts = (~np.isnan(values)).sum(1, keepdims=True)
    means = np.nansum(values, 1, keepdims=True) / np.where(counts, counts, np.nan)
    return np.where(np.isnan(values) & ~needed, means, values)


def _carried(values: Column, axis: int) -> Column:
    values = np.moveaxis(values, axis, -1)
    latest = np.maximum.accumulate(np.where(np.isnan(values), 0, np.arange(values.shape[-1])), -1)
    return np.moveaxis(np.take_along_axis(values, latest, -1), -1, axis)
