"""A time series' columns, period by period, and which periods can be instances."""

import logging
from dataclasses import dataclass
from typing import Any, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from cilo_torch._checks import one_of, whole_number
from cilo_torch.data import _gaps, _history
from cilo_torch.data._given_columns import (
    GivenColumns,
)
from cilo_torch.data._given_values import gaps
from cilo_torch.data._periods import LENGTHS, Layout, Period, Repeats
from cilo_torch.data._sheets import Column, Sheet

_log = logging.getLogger("cilo_torch")


@dataclass(frozen=True)
class Series:
    """The arguments of `read_table` that are about time."""

    period: Period = "day"
    delay: int = 0
    fill_gaps: bool = False
    repeats: Repeats | None = None
    time_zone: str | None = None
    time_format: str | None = None

    def __post_init__(self) -> None:
        one_of("period", self.period, LENGTHS)
        whole_number("delay", self.delay, 0)
        if self.repeats is not None:
            one_of("repeats", self.repeats, get_args(Repeats))


class Roles(NamedTuple):
    """The columns of each kind, first by name and then by number."""

    features: list[Any]
    costs: list[Any]
    time: list[Any]
    item: list[Any]
    baseline: list[Any]


class Usable(NamedTuple):
    """The fields after `periods` are those of a `Table`."""

    periods: NDArray[np.int64]
    dropped: int
    filled: int
    undecided: list[str]


class Grid:
    """Each column as (periods, series, slots), with the hours that the clock skipped put in."""

    def __init__(
        self, sheet: Sheet, layout: Layout, roles: Roles, columns: dict[int, list[Column]]
    ) -> None:
        self.sheet, self.layout, self.roles = sheet, layout, roles
        grids = {column: [*map(layout.values, parts)] for column, parts in columns.items()}
        has_cost = np.logical_or.reduce([~np.isnan(grids[c][0]) for c in roles.costs]).any(1)
        has_row: Any = (layout.members >= 0).any(1)
        # A file may leave the skipped hour out, or give it a row with no cost.
        self.skipped = layout.skipped(~np.where(has_cost.any(1, keepdims=True), has_cost, has_row))
        self.grids = {
            column: [_gaps.across_clock_changes(part, self.skipped) for part in parts]
            for column, parts in grids.items()
        }
        self.filled = {column: [*map(_gaps.filled, parts)] for column, parts in self.grids.items()}
        rows = np.where(layout.members < 0, np.nan, layout.members)
        self.members = np.nan_to_num(_gaps.across_clock_changes(rows, ~has_row), nan=-1).astype(int)
        self.has_rows = (has_row | self.skipped).all(1)
        is_unknown = np.logical_or.reduce([np.isnan(self.grids[c][0]) for c in roles.costs])
        self.is_costless: Any = ~has_cost.any(1)
        if not len(whole := np.flatnonzero(~is_unknown.any((1, 2)))):
            raise ValueError(f"{sheet.path} has no period with all of its costs")
        # A file may begin and end within a period, and its last costs may be still to come.
        self.first = int(whole[0]) if is_unknown[: whole[0], :, 0].all() else 0
        self.first_pending = int(np.flatnonzero(~is_unknown[..., -1].all(1))[-1]) + 1

    def history(self) -> Column:
        return np.concatenate([self.filled[c][0] for c in self.roles.costs], 1).reshape(
            len(self.has_rows), -1
        )

    def baseline(self) -> Column:
        """A period has all of the forecast or none of it."""
        grid = np.concatenate([self.filled[column][0] for column in self.roles.baseline], 1)
        own = np.concatenate([self.grids[column][0] for column in self.roles.baseline], 1)
        is_absent = _gaps.is_mostly(np.isnan(own)) | np.isnan(grid).any((1, 2))
        return np.where(is_absent[:, None, None], np.nan, grid).reshape(len(grid), -1)

    def each_item(self, grid: Column) -> Column:
        return np.tile(grid.reshape(len(grid), -1), len(self.roles.costs))

    def usable_periods(
        self, series: Series, givens: list[GivenColumns], values: dict[str, Any], drop: bool
    ) -> Usable:
        """The periods that become instances. A gap is an error unless it is filled or dropped."""
        sheet, layout, roles = self.sheet, self.layout, self.roles
        stop = self._stop(series)
        if self.first:
            _log.warning(
                "Starting at %s, the first whole %s", layout.date(self.first), series.period
            )
        number = np.arange(len(self.has_rows))[:, None, None]
        in_use, is_past = (self.first <= number) & (number < stop), number < self.first_pending
        holes = {column: np.isnan(self.grids[column][0]) & in_use for column in self.grids}
        for column in roles.costs:
            holes[column] &= is_past
        for column in set(roles.baseline) - set(roles.features):
            if holes[column][self.first : stop].all():
                raise ValueError(f"the baseline {sheet.header[column]!r} of {sheet.path} is empty")
            has_begun = np.logical_or.accumulate(~holes[column].any((1, 2)) & in_use[:, 0, 0])
            holes[column] &= has_begun[:, None, None] & is_past
        if not (series.fill_gaps or drop):
            _gaps.refuse(sheet, layout, holes, can_fill=True)
        is_left_out = (layout.members < 0).all((1, 2)) | (
            _gaps.in_periods(holes) & (not series.fill_gaps)
        )
        for cells in holes.values():
            is_left_out |= _gaps.is_mostly(cells)
        if roles.baseline:
            has_forecast = ~np.isnan(self.baseline()[:, 0])
            is_left_out |= np.logical_or.accumulate(has_forecast) & ~has_forecast & is_past[:, 0, 0]
        for each in givens:
            lacks = gaps(values[each.name])[self.members] & in_use[..., None]
            own = dict(zip(each.columns, np.moveaxis(lacks, -1, 0), strict=True))
            own = {column: cells & ~is_left_out[:, None, None] for column, cells in own.items()}
            if not drop:
                _gaps.refuse(sheet, layout, own, can_fill=False)
            is_left_out |= _gaps.in_periods(own)

        start = self.first + _history.periods_needed(series.period, series.delay, layout.starts)
        is_made = np.logical_or.reduce(
            [
                np.isnan(parts[0])
                for c, parts in self.filled.items()
                if c in roles.features + roles.costs
            ]
        )
        if len(unfilled := np.flatnonzero(is_made.any((1, 2)))):  # There was no past to fill from.
            start = max(start, start - self.first + int(unfilled[-1]) + 1)
        if start >= stop:
            raise ValueError(
                f"{sheet.path} is too short: the features of a {series.period} come from the "
                f"{start - self.first} {series.period}s before it, and the file has only "
                f"{stop - self.first} in all"
            )
        periods = np.arange(start, stop)
        if is_left_out[periods].all():
            raise ValueError(f"{sheet.path} has no complete {series.period}")
        kept, has_row = periods[~is_left_out[periods]], (layout.members >= 0).any((1, 2))
        is_kept = np.isin(number, kept)
        filled = _gaps.report_filled(sheet, layout, {c: h & is_kept for c, h in holes.items()})
        undecided = np.flatnonzero(has_row & self.is_costless & ~(is_past | is_kept)[:, 0, 0])
        return Usable(
            kept, len(periods) - len(kept), filled, [*map(layout.date, undecided.tolist())]
        )

    def _stop(self, series: Series) -> int:
        """The end of the periods that can be decided."""
        sheet, stop = self.sheet, len(self.has_rows)
        # The missing rows of a period with no costs are gaps, since it is there to be decided.
        if not (self.has_rows[-1] or self.is_costless[-1]) and stop > self.first_pending:
            stop -= 1
            _log.warning("Left out %s, since %s ends within it", self.layout.date(stop), sheet.path)
        if stop > (most := self.first_pending + series.delay + 1):
            _log.warning(
                "Left out the %ss from %s on, since their features need earlier costs that %s "
                "lacks. If costs always arrive this late, set `delay`",
                *(series.period, self.layout.date(most), sheet.path),
            )
        return min(stop, most)
