"""Which periods of a time series can be instances, given its gaps."""

import logging
from typing import Any

import numpy as np

from cilo_torch._names import how_many
from cilo_torch.data._encoding import Encoded
from cilo_torch.data._given_values import gaps
from cilo_torch.data._roles import Roles
from cilo_torch.data._schema import Schema
from cilo_torch.data._series.grid import Grid, Quantity, lifetimes
from cilo_torch.data._series.history import windows
from cilo_torch.data._series.layout import Layout
from cilo_torch.data._series.periods import Flags, written
from cilo_torch.data._sheets.sheet import Column, Sheet

# For some columns, the cells that need a value and lack it, as (periods, columns or series, slots).
Holes = list[tuple[list[int], Flags]]

_log = logging.getLogger("cilo_torch")


class Usable:
    """The periods that become instances. A gap is an error unless it is filled or dropped.

    Attributes:
        periods: Their numbers. The other attributes are those of a `Table`.
        baseline: The user's forecast, which a period has for all of its items or for none.
    """

    def __init__(
        self, sheet: Sheet, schema: Schema, roles: Roles, cells: Encoded, layout: Layout, grid: Grid
    ) -> None:
        self._sheet, self._schema, self._layout, self._grid = sheet, schema, layout, grid
        key, unit = layout.periods.key, schema.period
        self._has_row: Any = (layout.members >= 0).any((1, 2))
        recent, longer, _ = windows(unit, layout.periods.calendar)
        stop, number = self._stop(recent), np.arange(layout.shape[0])
        if grid.first:
            _log.warning("Starting at %s, the first whole %s", key(grid.first), unit)
        never_came = grid.skipped.all(1)
        in_use = (grid.first <= number) & (number < stop) & ~never_came
        is_past = number < grid.first_pending
        counted = [(each, in_use) for each in grid.features] + [(grid.costs, in_use & is_past)]
        is_left_out = ~self._has_row
        self.baseline: Column | None = None
        if grid.baseline is not None:
            self.baseline = self._forecast(grid.baseline, in_use)
            has_begun = np.logical_or.accumulate(~grid.baseline.holes.any((1, 2)) & in_use)
            counted.append((grid.baseline, in_use & is_past & has_begun))
            lacks = np.isnan(self.baseline[:, 0, 0])
            is_left_out |= np.logical_or.accumulate(~lacks) & lacks & is_past
        holes = [(each.columns, each.holes & when[:, None, None]) for each, when in counted]
        if not (schema.fill_gaps or schema.drop_incomplete):
            self._refuse(holes, can_fill=True)
        for (quantity, _), (_, lacking) in zip(counted, holes, strict=True):
            is_left_out |= (
                quantity.mostly_lacking(lacking) if schema.fill_gaps else lacking.any((1, 2))
            )
        for columns, lacking in self._given_holes(roles, cells):
            lacking &= (in_use & ~is_left_out)[:, None, None]
            if not schema.drop_incomplete:
                self._refuse([(columns, lacking)], can_fill=False)
            is_left_out |= lacking.any((1, 2))

        # A hole at the start has no past to be filled from.
        unfilled = [np.isnan(each.filled[0]).any((1, 2)) for each in (*grid.features, grid.costs)]
        first = max(grid.first, int(np.flatnonzero(np.any(unfilled, 0)).max(initial=-1)) + 1)
        if (start := first + longer + schema.delay) >= stop:
            raise ValueError(
                f"{sheet.path} is too short: the features of each {unit} come from the "
                f"{start - grid.first} {unit}s before it, and it has only {stop - grid.first}"
            )
        is_instance = (start <= number) & in_use
        self.periods = np.flatnonzero(is_kept := is_instance & ~is_left_out)
        if not len(self.periods):
            raise ValueError(f"{sheet.path} has no complete {unit}")
        self.dropped = int(is_instance.sum()) - len(self.periods)
        if self.dropped:
            _log.warning(
                "Dropped %s in %s", how_many(self.dropped, f"incomplete {unit}"), sheet.path
            )
        self.filled = self._report([(c, cells & is_kept[:, None, None]) for c, cells in holes])
        is_undecided = self._has_row & grid.is_costless & ~is_past & ~is_kept
        self.undecided = [*map(key, np.flatnonzero(is_undecided).tolist())]
        clock = layout.periods.times.clock
        if np.isnan(cells.numbers[roles.costs[0]][0][last := clock.argmax()]) and (
            last not in layout.periods.rows
        ):
            self.undecided.append(written(clock[last]))
        if schema.uncertain:
            self._report_absent()

    def _report_absent(self) -> None:
        present = self._grid.present
        has_begun, goes_on = lifetimes(present)
        if absent := int((has_begun & goes_on & ~present).sum()):
            _log.warning(
                "An item has no value at %s, and counts as not on offer. If its quantity was "
                "zero there, enter that, or the forecasts will be too high",
                how_many(absent, "time"),
            )

    def _stop(self, most_holidays: int) -> int:
        """The end of the periods that can be decided."""
        sheet, schema, grid, key = self._sheet, self._schema, self._grid, self._layout.periods.key
        stop = len(grid.has_rows)
        # The missing rows of a period with no costs are gaps, since it is there to be decided.
        if not (grid.has_rows[-1] or grid.is_costless[-1]) and stop > grid.first_pending:
            stop -= 1
            _log.warning("Left out %s, since %s ends within it", key(stop), sheet.path)
        most = grid.first_pending + schema.delay + 1
        # In a series that has days off, a few periods with no rows are holidays, whose costs will
        # never come. In any other, those rows were forgotten.
        has_gaps = not self._has_row[: grid.first_pending].all()
        most_holidays *= has_gaps or (schema.period == "day" and most_holidays < 7)
        pending = np.flatnonzero(self._has_row[grid.first_pending :])[: schema.delay + 1]
        holidays = int(pending.max(initial=-1)) + 1 - len(pending)
        if (schema.fill_gaps or schema.drop_incomplete) and holidays < most_holidays:
            most += holidays
        if stop > most:
            _log.warning(
                "Left out the %ss from %s on, since their features need earlier costs that %s "
                "lacks. If costs always arrive this late, set `delay`. After a holiday, set "
                "`fill_gaps`",
                *(schema.period, key(most), sheet.path),
            )
        return min(stop, most)

    def _forecast(self, baseline: Quantity, in_use: Flags) -> Column:
        if (baseline.holes == baseline.needed)[in_use].all():
            name = self._sheet.header[baseline.columns[0]]
            raise ValueError(f"the baseline {name!r} of {self._sheet.path} is empty")
        (values,) = baseline.filled
        is_absent = baseline.mostly_lacking(baseline.holes) | np.isnan(values).any((1, 2))
        return np.where(is_absent[:, None, None], np.nan, values)

    def _given_holes(self, roles: Roles, cells: Encoded) -> Holes:
        members, on_offer, holes = self._grid.members, self._grid.on_offer, []
        for each in roles.givens:
            for place, (column, lacks) in enumerate(
                zip(each.columns, gaps(cells.given[each.name]).T, strict=True)
            ):
                is_always_read = each.name == "available" or each.is_state
                needed: Any = self._grid.present if is_always_read else on_offer
                if each.is_per_item and len(each.columns) == len(roles.costs) > 1:
                    needed = needed[:, place : place + 1]
                elif needed.shape != members.shape or not each.is_per_item:
                    needed = True
                is_lacking = np.where(members < 0, each.is_per_item, lacks[members])
                is_lacking[: self._grid.first_pending * each.is_state] = False
                holes.append(([column], is_lacking & needed))
        return holes

    def _refuse(self, holes: Holes, *, can_fill: bool) -> None:
        """Name the first of the holes, if there is one."""
        every = np.any([cells.any(1) for _, cells in holes], 0)
        if not every.any():
            return
        sheet, layout = self._sheet, self._layout
        period, slot = np.argwhere(every)[0].tolist()
        moment, count = layout.periods.moment(period, slot), int(every.sum())
        advice = "set `drop_incomplete` to leave its period out"
        advice += (
            ", or `fill_gaps` to fill it in" if can_fill else "; given values are never filled in"
        )
        if not can_fill and period >= self._grid.first_pending:
            advice = "enter the value, which is needed to decide that period"
        advice += f". In all, {count} times have a gap" * (count > 1)
        columns, cells = next(each for each in holes if each[1][period, :, slot].any())
        place, rows = int(cells[period, :, slot].argmax()), layout.members[period, :, slot]
        if (row := int(rows[place % len(rows)])) >= 0:
            gap = f"this is a gap at {moment}, so {advice}"
            raise sheet.missing_value(row, columns[place % len(columns)], gap)
        if (rows >= 0).any():
            problem = f"no row for {layout.labels[place]!r} at {moment}"
            zeros = "if that means a quantity of zero, add such rows. Otherwise "
            raise ValueError(
                f"{sheet.path} has {problem}; {zeros * bool(self._schema.uncertain)}set `pad` if "
                f"items come and go, or {advice}"
            )
        raise ValueError(f"{sheet.path} has no row at {moment}; {advice}")

    def _report(self, holes: Holes) -> int:
        """Say what was filled in, and return the number of values."""
        for columns, cells in holes:
            if len(places := np.argwhere(cells)):
                moments = (self._layout.periods.moment(at, slot) for at, _, slot in places[[0, -1]])
                name = self._sheet.header[columns[places[0, 1] % len(columns)]]
                _log.warning(
                    "Filled in %s of %r, between %s and %s",
                    *(how_many(len(places), "value"), name, *moments),
                )
        return sum(int(cells.sum()) for _, cells in holes)
