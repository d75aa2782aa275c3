"""Placing a time series' rows in periods, each with the same times."""

import logging
from datetime import timedelta
from typing import get_args

import numpy as np
from numpy.typing import NDArray

from cilo_torch._names import how_many
from cilo_torch.data._schema import Schema, Weekday
from cilo_torch.data._series.times import Times, as_datetime, usual_step
from cilo_torch.data._series.zones import DAY, HOUR, Seconds, times_shown
from cilo_torch.data._sheets.sheet import Sheet

Flags = NDArray[np.bool_]
Numbers = NDArray[np.int64]

WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
_LENGTHS = {"hour": HOUR, "day": DAY, "week": 7 * DAY}
_CYCLES = {"hour": 24, "day": 7}
_FIRST_MONDAY = 4 * DAY  # 1970 began on a Thursday.

_log = logging.getLogger("cilo_torch")


class Periods:
    """The periods of a series, and the *slots* in them, which are the times that most have.

    Attributes:
        starts: Each period's first second, on the local clock.
        slots: The seconds from there to each slot.
        calendar: The weekdays, or hours of the day, that have periods. Others are no gaps.
        rows: The rows that are in use. One that covers several slots is listed for each.
        places: The period of each of those, and its slot.
    """

    def __init__(self, sheet: Sheet, schema: Schema, times: Times) -> None:
        self.times, self.unit = times, schema.period
        self._origin = _FIRST_MONDAY + DAY * get_args(Weekday).index(schema.week_start) * (
            self.unit == "week"
        )
        rows, clock = self._in_finest_steps(sheet, schema, times.clock)
        number = self._number(clock)
        within, self.step = clock - self._start(number), usual_step(clock) or DAY
        self._require_fit(sheet)
        distinct = np.unique(np.stack([number, within]), axis=1)
        if len(np.unique(number)) == distinct.shape[1] and self.unit in ("week", "month"):
            within, distinct = 0 * within, distinct * [[1], [0]]  # Any date stands for its period.

        cycle = _CYCLES.get(self.unit, 1)
        uses = np.bincount(np.unique(number) % cycle, minlength=cycle)
        self.calendar = np.flatnonzero(4 * uses > uses.max() * (not schema.is_migrated)).tolist()
        self.calendar = (schema.settled and schema.settled.calendar) or self.calendar
        found, uses = np.unique(distinct[1], return_counts=True)
        self.slots = found[2 * uses > len(np.unique(number))]
        is_open = np.isin(number % cycle, self.calendar)
        is_usual = is_open & np.isin(within, self.slots)
        if not is_usual.all():
            may_leave = schema.drop_incomplete | (schema.fill_gaps & ~is_open)
            for at in np.flatnonzero(~is_usual & ~(may_leave & is_usual.any()))[:1]:
                problem = f"most {self.unit}s have no row at the time of {written(clock[at])}"
                problem = (
                    problem
                    if is_open[at]
                    else f"the series seldom has a row on a day like {written(clock[at])}"
                )
                raise sheet.fault(
                    rows[at], None, f"{problem}; set `drop_incomplete` to leave such rows out"
                )
            unusual = how_many((~is_usual).sum(), "row")
            _log.warning("Left out %s at times that the series seldom has", unusual)

        number, self.rows = number[is_usual], rows[is_usual]
        sheet.limit(int(number.max() - number.min() + 1), len(self.slots))
        numbers = np.arange(number.min(), number.max() + 1)
        numbers = numbers[np.isin(numbers % cycle, self.calendar)]
        self.starts, self._ends = self._start(numbers), self._start(numbers + 1)
        self.places = (
            np.searchsorted(numbers, number),
            np.searchsorted(self.slots, within[is_usual]),
        )

    def key(self, period: int) -> str:
        moment = written(self.starts[period])
        return moment if self.unit == "hour" else moment[:10]

    def moment(self, period: int, slot: int) -> str:
        return written(self.starts[period] + self.slots[slot])

    def slot_names(self) -> list[str]:
        """As in "13:30", "Mon 13:30" or "Mon". A month's days go by number."""
        slots = self.slots
        form = "%H:%M:%S" if (slots % 60).any() else "%H:%M" if (slots % DAY).any() else ""
        day = {"week": "{weekday} ", "month": "{0.day} "}.get(self.unit, "")
        weekdays = (WEEKDAYS[(self._origin - _FIRST_MONDAY + slot) // DAY % 7] for slot in slots)
        moments = zip(map(as_datetime, slots), weekdays, strict=True)
        return [(day.format(at, weekday=name) + at.strftime(form)).strip() for at, name in moments]

    def skipped(self, is_empty: Flags) -> Flags:
        """Which empty (periods, slots) never came, since the clock or the month lacks them."""
        clock = self.starts[:, None] + self.slots
        skipped = np.zeros_like(is_empty)
        skipped[is_empty] = self.at_clock_change(clock[is_empty], forward=True)
        return skipped | (clock >= self._ends[:, None])

    def report_impossible(self, has_cost: Flags) -> None:
        """A cost in the hour that the zone skips suggests that the times are not local."""
        if self.times.zone is None or self.times.offsets is not None:
            return
        clock = (self.starts[:, None] + self.slots)[has_cost]
        for moment in clock[self.at_clock_change(clock, forward=True)][:1]:
            _log.warning(
                "The times are read as local, but there is a cost at %s, which the clock skips in "
                "%s. If they are in UTC, add UTC to the name of their column",
                *(written(moment), self.times.zone),
            )

    def at_clock_change(self, clock: Seconds, *, forward: bool) -> Flags:
        """Which of these times, all absent or all doubled, a change of the clock explains."""
        times, step = self.times, self.step
        if times.zone is not None:
            return (times_shown(clock, times.zone) == (0 if forward else 2)) & (step <= HOUR)
        if times.offsets is not None:
            known, rows = np.unique(times.clock, return_index=True)
            before = (np.searchsorted(known, clock) - 1).clip(0)
            after = np.searchsorted(known, clock, "right").clip(max=len(known) - 1)
            jump = times.offsets[rows[after]] - times.offsets[rows[before]]
            return (jump > 0) & (known[after] - known[before] <= jump + step)
        # With nothing else to go by, it is one hour early on a Sunday in spring or autumn.
        distinct = np.unique(clock)
        days, hours = distinct // DAY, distinct // HOUR
        is_one_hour = step * _uses(hours) == HOUR
        is_early_sunday = (days % 7 == 3) & (hours % 24 < 4) & (_uses(hours) == _uses(days))
        in_season = np.isin([as_datetime(each).month for each in distinct], (3, 4, 9, 10, 11))
        return np.isin(clock, distinct[is_one_hour & is_early_sunday & in_season])

    def _number(self, clock: Seconds) -> Numbers:
        if self.unit == "month":
            return clock.astype("datetime64[s]").astype("datetime64[M]").astype(np.int64)
        return (clock - self._origin) // _LENGTHS[self.unit]

    def _start(self, number: Numbers) -> Seconds:
        if self.unit == "month":
            return number.astype("datetime64[M]").astype("datetime64[s]").astype(np.int64)
        return number * _LENGTHS[self.unit] + self._origin

    def _require_fit(self, sheet: Sheet) -> None:
        if _LENGTHS.get(self.unit, self.step) % self.step:
            longer = {7: "week", 30: "month", 31: "month"}.get(self.step // DAY)
            raise ValueError(
                f"the rows of {sheet.path} are mostly {timedelta(seconds=self.step)} apart, which "
                f"does not divide one {self.unit}" + f"; set `period` to {longer}" * bool(longer)
            )

    def _in_finest_steps(
        self, sheet: Sheet, schema: Schema, clock: Seconds
    ) -> tuple[Numbers, Seconds]:
        """If a series moves from hours to quarters, an earlier row stands for each of its four."""
        rows, number = np.arange(len(clock)), self._number(clock)
        first, last = (
            np.unique(clock[at]) for at in (number <= number.min() + 2, number >= number.max() - 2)
        )
        coarse, fine = usual_step(first), usual_step(last)
        is_finer = min(len(first), len(last)) > 3 and fine < coarse < DAY and not coarse % fine
        if not is_finer or (schema.drop_incomplete and not schema.fill_gaps) or schema.is_migrated:
            return rows, clock
        change = self._start(
            number[(clock - first[0]) % coarse > 0].min(initial=number.max())
        ).item()
        if not schema.fill_gaps:
            raise ValueError(
                f"{sheet.path} moves to shorter intervals at {written(change)}; set `fill_gaps` to "
                "use each earlier row for all the shorter intervals that it covers"
            )
        _log.warning("Before %s, each row stands for %d intervals", written(change), coarse // fine)
        counts = np.where(clock < change, coarse // fine, 1)
        rows = rows.repeat(counts)
        return rows, clock[rows] + fine * (np.arange(len(rows)) - (counts.cumsum() - counts)[rows])


def written(clock: int) -> str:
    return as_datetime(clock).isoformat(" ").removesuffix(":00")


def _uses(values: Seconds) -> Numbers:
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    return counts[places]
