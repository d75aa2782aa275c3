"""Laying a time series' rows out as periods, each with the same items."""

import logging
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from cilo_torch._names import how_many
from cilo_torch.data._sheets import Column, Sheet
from cilo_torch.data._times import DAY, Seconds, Times, as_datetime

Period = Literal["day", "week"]
Repeats = Literal["mean", "first", "last"]
Flags = NDArray[np.bool_]

LENGTHS = {"day": DAY, "week": 7 * DAY}
WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
_FIRST_MONDAY = 4 * DAY  # 1970 began on a Thursday.
_HOUR = 3600

_log = logging.getLogger("cilo_torch")


@dataclass(frozen=True)
class Layout:
    """A grid of cells, (periods, series, slots). A slot is a time within the period.

    Attributes:
        starts: Each period's first second, on the local clock.
        slots: The seconds from there to each slot.
        step: The seconds from one row to the next.
        series: How many series run side by side, one for each label in the `item` column.
        rows: The rows that are in use.
        cells: The flat place in the grid of each of those.
    """

    times: Times
    starts: Seconds
    slots: Seconds
    step: int
    series: int
    rows: NDArray[np.int64]
    cells: NDArray[np.int64]

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self.starts), self.series, len(self.slots)

    def values(self, column: Column) -> Column:
        """A column in the grid, with the mean where a cell has several rows and NaN for none."""
        numbers, size = column[self.rows], int(np.prod(self.shape))
        is_known = ~np.isnan(numbers)
        cells = self.cells[is_known]
        counts = np.bincount(cells, minlength=size)
        totals = np.bincount(cells, numbers[is_known], size)
        return (totals / np.where(counts, counts, np.nan)).reshape(self.shape)

    @cached_property
    def members(self) -> NDArray[np.int64]:
        """Each cell's row in the file, or -1. If a clock change gives it two, the later one."""
        members = np.full(self.shape, -1)
        members.flat[self.cells] = self.rows
        return members

    def moment(self, period: int, slot: int) -> str:
        return _written(self.starts[period] + self.slots[slot])

    def date(self, period: int) -> str:
        return as_datetime(self.starts[period]).date().isoformat()

    def skipped(self, is_empty: Flags) -> Flags:
        """Of the empty (periods, slots), those that the clock jumped over."""
        clock = self.starts[:, None] + self.slots
        skipped = np.zeros_like(is_empty)
        skipped[is_empty] = _at_clock_change(self.times, clock[is_empty], self.step, forward=True)
        return skipped


def lay_out(
    sheet: Sheet,
    times: Times,
    series: NDArray[np.int64],
    period: Period,
    repeats: Repeats | None,
    drop_incomplete: bool,
) -> Layout:
    """`series` numbers each row's series from 0."""
    length, count = LENGTHS[period], int(series.max()) + 1
    step = _step(sheet, times.clock, length)
    number, within = np.divmod(times.clock - times.are_ends * step - _FIRST_MONDAY, length)
    # The items are the times that most periods have, which may leave out nights or weekends.
    found, uses = np.unique(np.unique(number * length + within) % length, return_counts=True)
    slots = found[2 * uses > len(np.unique(number))]
    is_usual = np.isin(within, slots)
    if not is_usual.all():
        row = int(is_usual.argmin())
        if not (drop_incomplete and len(slots)):
            problem = f"most {period}s have no row at the time of {_written(times.clock[row])}"
            raise sheet.fault(row, None, f"{problem}; set `drop_incomplete` to leave such rows out")
        unusual = how_many((~is_usual).sum(), "row")
        _log.warning("Left out %s at times that most %ss lack", unusual, period)

    rows = np.flatnonzero(is_usual)
    first, last = number[rows].min(), number[rows].max()
    sheet.limit(int(last - first + 1), count * len(slots))
    calendar = np.arange(first, last + 1)
    if (
        period == "day"
    ):  # A weekday that the series never has, as on a stock exchange, is not a gap.
        calendar = calendar[np.isin(calendar % 7, number[rows] % 7)]
    places = np.searchsorted(calendar, number)
    cells = (places * count + series) * len(slots) + np.searchsorted(slots, within)
    rows = _without_repeats(sheet, times, rows, cells[rows], step, repeats)
    starts = calendar * length + _FIRST_MONDAY
    return Layout(times, starts, slots, step, count, rows, cells[rows])


def slot_names(slots: Seconds, period: Period) -> list[str]:
    """As in "13:30", "Mon 13:30" or "Mon"."""
    form = "%H:%M:%S" if (slots % 60).any() else "%H:%M" if (slots % DAY).any() else ""
    names = [as_datetime(slot).strftime(form) for slot in slots]
    if period == "week":
        return [
            f"{WEEKDAYS[s // DAY]} {name}".strip() for s, name in zip(slots, names, strict=True)
        ]
    return names


def _written(clock: int) -> str:
    return as_datetime(clock).isoformat(" ").removesuffix(":00")


def _step(sheet: Sheet, clock: Seconds, length: int) -> int:
    steps, uses = np.unique(np.diff(np.unique(clock)), return_counts=True)
    step = int(steps[uses.argmax()]) if len(steps) else length
    if length % step:
        raise ValueError(
            f"the rows of {sheet.path} are mostly {timedelta(seconds=step)} apart, which does not "
            f"divide a period of {timedelta(seconds=length)}"
        )
    return step


def _without_repeats(
    sheet: Sheet,
    times: Times,
    rows: NDArray[np.int64],
    cells: NDArray[np.int64],
    step: int,
    repeats: Repeats | None,
) -> NDArray[np.int64]:
    """The rows to use. Both rows of an hour that the clock showed twice always count."""
    order = np.lexsort((rows, *([] if times.offsets is None else [times.offsets[rows]]), cells))
    rows, cells = rows[order], cells[order]
    is_repeat = cells[1:] == cells[:-1]
    if times.offsets is not None:
        is_repeat &= np.diff(times.offsets[rows]) == 0
    else:
        is_double = is_repeat & (np.bincount(cells)[cells[1:]] == 2)
        clock = times.clock[rows[1:][is_double]] - times.are_ends * step
        is_repeat[is_double] = ~_at_clock_change(times, clock, step, forward=False)
    if not is_repeat.any():
        return rows
    earlier, later = rows[is_repeat.argmax() :][:2].tolist()
    moment = _written(times.clock[later])
    if repeats is None:
        raise sheet.fault(
            later,
            None,
            f"the time {moment} is also on {sheet.place(earlier)}; set `repeats` to mean, first "
            "or last to say which value to use, or set `item` if the rows describe different "
            "items",
        )
    repeated = how_many(is_repeat.sum(), "repeated time")
    _log.warning("Took the %s of the rows at %s, from %s on", repeats, repeated, moment)
    is_dropped = {"first": np.r_[False, is_repeat], "last": np.r_[is_repeat, False]}
    return rows if repeats == "mean" else rows[~is_dropped[repeats]]


def _at_clock_change(times: Times, clock: Seconds, step: int, *, forward: bool) -> Flags:
    """Which of these times, all absent or all doubled, a change of the clock explains."""
    if times.zone is not None:
        moments = [as_datetime(each).replace(tzinfo=times.zone) for each in clock]
        shifts = [each.replace(fold=1).timestamp() - each.timestamp() for each in moments]
        return np.array(shifts) * (-1 if forward else 1) > 0
    if times.offsets is not None:
        known, rows = np.unique(times.clock, return_index=True)
        known = known - times.are_ends * step
        before = (np.searchsorted(known, clock) - 1).clip(0)
        after = np.searchsorted(known, clock, "right").clip(max=len(known) - 1)
        jump = times.offsets[rows[after]] - times.offsets[rows[before]]
        return (jump > 0) & (known[after] - known[before] <= jump + step)
    # With nothing else to go by, it is one hour early on a Sunday in spring or autumn.
    distinct = np.unique(clock)
    days, hours = distinct // DAY, distinct // _HOUR
    is_one_hour = step * _uses(hours) == _HOUR
    is_early_sunday = (days % 7 == 3) & (hours % 24 < 4) & (_uses(hours) == _uses(days))
    in_season = np.isin([as_datetime(each).month for each in distinct], (3, 4, 9, 10, 11))
    return np.isin(clock, distinct[is_one_hour & is_early_sunday & in_season])


def _uses(values: Seconds) -> NDArray[np.int64]:
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    return counts[places]
