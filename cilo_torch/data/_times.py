"""From a column's cells to the times that a clock showed."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
from numpy.typing import NDArray

from cilo_torch.data._sheets import Sheet

DAY = 86_400
Seconds = NDArray[np.int64]

_EPOCH = datetime(1970, 1, 1)
# A date, then perhaps a clock, an offset, the name of a zone, and the end of an interval.
_STAMP = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(?P<date>.+?)"
    r"(?:(?:T|,? +)(?P<hour>\d\d?)(?::(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,]\d+)?)?)? ?"
    r"(?P<half>[AP]M)? ?(?P<utc>Z|UTC|GMT(?=[+-]))? ?(?P<offset>[+-]\d\d(?::?\d\d)?)?"
    r"(?: \(?[A-Z]{2,5}\)?)?(?: - .+)?)?",
    re.IGNORECASE,
)
_SINCE_1970 = re.compile(r"(1\d{9}|\d{9})(000){0,3}(\.0+)?")
_SPREADSHEET_DAYS, _SPREADSHEET_EPOCH = re.compile(r"[2-6]\d{4}(\.\d+)?"), datetime(1899, 12, 30)
_DATE_FORMS = [
    *("%Y %m %d", "%Y%m%d", "%Y %b %d"),
    *(
        f"{order} {year}"
        for order in ("%d %m", "%m %d", "%d %b", "%b %d", "%d %B", "%B %d")
        for year in ("%Y", "%y")
    ),
]
_ADVICE = "set `time_format`, as in '%d/%m/%Y %H:%M'"


@dataclass(frozen=True)
class Times:
    """Each row's time.

    Attributes:
        clock: What the local clock showed, in seconds since it showed 1970.
        offsets: How many seconds that clock was ahead of UTC, if the file says.
        zone: The time zone, if the user named one.
        are_ends: Whether each time is the end of its interval, as a day that runs to 24:00 shows.
    """

    clock: Seconds
    offsets: Seconds | None
    zone: ZoneInfo | None
    are_ends: bool


def as_datetime(clock: int) -> datetime:
    return _EPOCH + timedelta(seconds=int(clock))


def read_times(
    sheet: Sheet, columns: Sequence[int], time_format: str | None, time_zone: str | None
) -> Times:
    """The times in one column, or in a column of dates and one of clock times."""
    zone = None if time_zone is None else _zone(time_zone)
    cells = [" ".join(parts) for parts in zip(*map(sheet.times, columns), strict=True)]

    def fault(row: int, problem: str) -> ValueError:
        if not cells[row].strip():
            return sheet.missing_value(row, columns[0], "every row needs its time")
        return sheet.fault(row, columns[0], f"{cells[row][:50]!r} {problem}")

    dates, clocks, offsets = [], [], []
    for row, cell in enumerate(cells):
        try:
            date, clock, offset = _parts(cell, time_format)
        except ValueError:
            wanted = (
                f"does not match `time_format` {time_format!r}"
                if time_format
                else f"cannot be read as a time; {_ADVICE}"
            )
            raise fault(row, wanted) from None
        dates.append(date)
        clocks.append(clock)
        offsets.append(offset)
        if (offset is None) != (offsets[0] is None):
            raise fault(row, f"and {cells[0]!r} cannot be compared, as only one has a UTC offset")

    readings = [_days(set(dates), form) for form in _DATE_FORMS]
    days = max(readings, key=len)
    for row in [row for row, date in enumerate(dates) if date not in days][:1]:
        raise fault(row, f"is not a date in the same format as the others; {_ADVICE}")
    for other in readings:
        if len(other) == len(days) and other != days:
            row = next(row for row, date in enumerate(dates) if other[date] != days[date])
            raise fault(row, f"may have the day or the month first; {_ADVICE}")

    clock = np.array([days[date] for date in dates]) * DAY + clocks
    known = None if offsets[0] is None else np.array(offsets)
    if zone is not None and known is not None:
        instants = clock - known
        known = np.array([_offset_at(instant, zone) for instant in instants.tolist()])
        clock = instants + known
    return Times(clock, known, zone, are_ends=DAY in clocks and 0 not in clocks)


def _zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError(
            f"`time_zone` must be a name such as Europe/Berlin, got {name!r}"
        ) from None


def _offset_at(instant: int, zone: ZoneInfo) -> int:
    return int((datetime.fromtimestamp(instant, zone).utcoffset() or timedelta()).total_seconds())


def _parts(cell: str, time_format: str | None) -> tuple[str, int, int | None]:
    """The date as it is written, the seconds since midnight, and any offset from UTC."""
    if time_format is not None:
        cell = datetime.strptime(cell, time_format).isoformat()
    elif number := _SINCE_1970.fullmatch(cell):
        cell = datetime.fromtimestamp(int(number[1]), UTC).isoformat()
    elif _SPREADSHEET_DAYS.fullmatch(cell):
        cell = (_SPREADSHEET_EPOCH + timedelta(minutes=round(float(cell) * 1440))).isoformat()
    if not (stamp := _STAMP.fullmatch(cell)):
        raise ValueError(cell)
    hour, minute, second = (int(stamp[part] or 0) for part in ("hour", "minute", "second"))
    if stamp["half"] and hour <= 12:
        hour = hour % 12 + 12 * (stamp["half"].upper() == "PM")
    if (clock := 3600 * hour + 60 * minute + second) > DAY or max(minute, second) > 59:
        raise ValueError(cell)
    if not (offset := stamp["offset"]):
        return stamp["date"], clock, 0 if stamp["utc"] else None
    ahead = 3600 * int(offset[1:3]) + 60 * int(offset[3:].lstrip(":") or 0)
    return stamp["date"], clock, -ahead if offset[0] == "-" else ahead


def _days(dates: set[str], form: str) -> dict[str, int]:
    """The days since 1970 of those dates that have this form."""
    days = {}
    for date in dates:
        try:
            days[date] = (datetime.strptime(re.sub(r"[-/., ]+", " ", date), form) - _EPOCH).days
        except ValueError:
            continue
    return days
