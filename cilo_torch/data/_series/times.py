"""From a column's cells to the times that a clock showed."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import numpy as np
from numpy.typing import NDArray

from cilo_torch.data._schema import Schema
from cilo_torch.data._series.zones import (
    DAY,
    HOUR,
    Seconds,
    checked_zone,
    fixed_offset,
    offsets_at,
    offsets_of_shown,
    zone_named,
)
from cilo_torch.data._sheets.sheet import Sheet
from cilo_torch.data._values import joined

_EPOCH = datetime(1970, 1, 1)
# A date, then perhaps a clock, an offset, the name of a zone, and the end of an interval.
_STAMP = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(?P<date>.+?)"
    r"(?:(?:T|,? +)(?P<hour>\d\d?)(?::(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,]\d+)?)?)? ?"
    r"(?P<half>[AP]M)? ?(?P<utc>Z|UTC|GMT(?=[+-]))? ?(?P<offset>[+-]\d\d(?::?\d\d)?)?"
    r"(?: \(?[A-Z]{2,5}\)?)?(?: - .+)?)?",
    re.IGNORECASE,
)
# GMT/BST is British local time.
_SAYS_UTC = re.compile(
    r"(?<![a-z])(?:utc|gmt|(?<=\d)z)(?![a-z]|\s*/\s*bst)(?:\s*([+-]\d\d?)(?::?(\d\d))?)?",
    re.IGNORECASE,
)
_MIDNIGHT = re.compile(r"[T ]0?0:00(:00)?$")
_SAYS_END = re.compile(r"(?<![a-z])end(ing)?(?![a-z])", re.IGNORECASE)
_SINCE_1970 = re.compile(r"(1\d{9}|\d{9})(000){0,3}(\.0+)?")
_SPREADSHEET_DAYS, _SPREADSHEET_EPOCH = re.compile(r"[2-6]\d{4}(\.\d+)?"), datetime(1899, 12, 30)
_DATE_FORMS = [
    *("%Y %m %d", "%Y%m%d", "%Y %b %d", "%G W%V", "%GW%V"),
    *(
        f"{order} {year}"
        for order in ("%d %m", "%m %d", "%d %b", "%b %d", "%d %B", "%B %d")
        for year in ("%Y", "%y")
    ),
]
_MONTH_FORMS = ["%Y %m", "%Y%m", "%YM%m", "%m %Y", "%b %Y", "%B %Y", "%Y %b", "%b %y"]
_INTERVALS_IN_A_DAY = (24, 48, 96, 288)
_ADVICE = "set `time_format`, as in '%d/%m/%Y %H:%M'"
_WEEK_ADVICE = "set `period` to month, or for ISO weeks `time_format` to '%G %V'"

Fault = Callable[[int, str], ValueError]
Texts = NDArray[np.object_]


@dataclass(frozen=True)
class Times:
    """When each row's interval starts.

    Attributes:
        clock: What the local clock showed, in seconds since it showed 1970.
        offsets: How many seconds that clock was ahead of UTC, if the table says.
        zone: The time zone, if the user or the table named one.
        date_form: The form that the dates were found to have.
    """

    clock: Seconds
    offsets: Seconds | None
    zone: str | None
    date_form: str


def as_datetime(clock: int) -> datetime:
    return _EPOCH + timedelta(seconds=int(clock))


def usual_step(moments: Seconds) -> int:
    """The commonest gap from one time to the next, or 0 if there is only one time."""
    steps, uses = np.unique(np.diff(np.unique(moments)), return_counts=True)
    return int(steps[uses.argmax()]) if len(steps) else 0


def read_times(sheet: Sheet, columns: Sequence[int], items: Sequence[int], schema: Schema) -> Times:
    """The times in these columns. The columns `items` tell apart the rows of one time."""
    texts, header = sheet.read([], columns)[1], " ".join(sheet.header[c] for c in columns)
    zone, numbers = _zone(sheet, columns[0], schema), None
    if len(texts) > 1 and not schema.time_format:
        texts = _date_and_clock(texts, zone, schema.period)
        numbers = _interval_numbers(texts)
    cells = [*map(" ".join, zip(*(texts if numbers is None else texts[:1]), strict=True))]

    def fault(row: int, problem: str) -> ValueError:
        if not cells[row].strip():
            return sheet.missing_value(row, columns[0], "every row needs its time")
        return sheet.fault(row, columns[0], f"{cells[row][:50]!r} {problem}")

    dates, clocks, offsets = _split(cells, schema.time_format, fault)
    days, form = _days(dates, schema, fault)
    if offsets is None and not schema.is_migrated:
        ahead = _stated_offset(header, cells)
        # With no zone to convert to, "UTC+1" may just be a loose name for local time.
        offsets = np.full_like(days, ahead) if ahead == 0 or (ahead and zone) else None
    if numbers is not None:
        return Times(*_numbered(days, numbers, offsets, zone, fault), zone, form)

    clock = days * DAY + clocks
    if clocks.any() and _are_ends(clock, clocks, header, schema):
        if offsets is None and zone is not None:
            labels = joined(sheet.read([], items)[1]) if items else np.zeros(len(clock))
            offsets = offsets_of_shown(clock, np.unique(labels, return_inverse=True)[1], zone)
        clock, offsets = _starts(clock, offsets)
    return Times(*_local(clock, offsets, zone), zone, form)


def _date_and_clock(texts: list[Texts], zone: str | None, period: str) -> list[Texts]:
    """A column of dates, and one of times of day if there is one, from any list of columns."""
    if all(re.fullmatch(r"[12]\d{3}", cell) for cell in set(texts[0])):
        if len(texts) == 2 and period != "month" and texts[1][0].isdecimal():
            raise ValueError(f"a year and a number may be a month or a week; {_WEEK_ADVICE}")
        texts = [np.array([*map("-".join, zip(*texts[:3], strict=True))]), *texts[3:]]
    if len(texts) > 2:
        raise ValueError(
            "`time` must name one column, or the columns of a date and then one of its times"
        )
    dates = {cell: _without_midnight(cell, zone) for cell in set(texts[0])}
    clocks = {cell: cell for each in texts[1:] for cell in set(each)}
    if all(re.fullmatch(r"\d?\d?[0-5]?\d", c) for c in clocks) and any(len(c) > 3 for c in clocks):
        clocks = {cell: f"{cell.zfill(4)[:2]}:{cell.zfill(4)[2:]}" for cell in clocks}  # As 1330.
    pairs = zip((dates, clocks), texts, strict=False)
    return [np.array([written[cell] for cell in cells], object) for written, cells in pairs]


def _without_midnight(date: str, zone: str | None) -> str:
    """A date is often stored as its midnight, which a zoned column shows in UTC."""
    with suppress(ValueError):
        if (moment := datetime.fromisoformat(date)).tzinfo is not None:
            local = moment.astimezone(zone_named(zone)) if zone else moment
            date = date if local.hour or local.minute else str(local.date())
    return _MIDNIGHT.sub("", date)


def _stated_offset(header: str, cells: list[str]) -> int | None:
    """The offset from UTC that a header such as HourUTC or "Time (UTC+1)" names, or every cell."""
    if not (said := _SAYS_UTC.search(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", header))):
        return 0 if all(map(_SAYS_UTC.search, set(cells))) else None
    return fixed_offset(f"{(said[1] or '+0').zfill(3)}{said[2] or ''}")


def _zone(sheet: Sheet, column: int, schema: Schema) -> str | None:
    if schema.time_zone is not None:
        return checked_zone(schema.time_zone)
    zones = set() if schema.is_migrated else sheet.zones(column)
    if len(zones) > 1:
        raise ValueError(f"{sheet.path} has times in {sorted(zones)}; choose with `time_zone`")
    return next(iter(zones), None)


def _local(
    clock: Seconds, offsets: Seconds | None, zone: str | None
) -> tuple[Seconds, Seconds | None]:
    if zone is None or offsets is None:
        return clock, offsets
    local = offsets_at(clock - offsets, zone)
    return clock - offsets + local, local


def _are_ends(clock: Seconds, clocks: Seconds, header: str, schema: Schema) -> bool:
    if schema.stamps == "end" or (DAY in clocks and 0 not in clocks):
        return True
    step = usual_step(clock)
    looks_so = clock.min() % DAY == step and not clock.max() % DAY
    if (
        step < DAY
        and (looks_so or _SAYS_END.search(header))
        and not (schema.stamps or schema.is_migrated)
    ):
        raise ValueError(
            f"the times in {header!r}, from {as_datetime(clock.min())} to "
            f"{as_datetime(clock.max())}, may mark the ends of their intervals; set `stamps` to "
            "end or start"
        )
    return False


def _starts(ends: Seconds, offsets: Seconds | None) -> tuple[Seconds, Seconds | None]:
    if offsets is None:
        return ends - usual_step(ends), None
    # Across a change of the clock, an interval starts under the offset of the row before.
    instants, rows = np.unique(ends - offsets, return_index=True)
    starts = ends - offsets - usual_step(instants)
    earlier = offsets[rows[np.searchsorted(instants, starts)]]
    return starts + earlier, earlier


def _interval_numbers(texts: list[Texts]) -> Seconds | None:
    """A second column's numbers, if they count the day's hours or shorter intervals."""
    if len(texts) < 2 or not all(re.fullmatch(r"\d{1,3}(\.0)?", cell) for cell in set(texts[1])):
        return None
    numbers = texts[1].astype(float).astype(int)
    _, days = np.unique(texts[0].astype(str), return_inverse=True)
    numbers -= min(numbers.min(), 1)
    usual = _usual_count(days, numbers)[0]
    return numbers if usual in _INTERVALS_IN_A_DAY and len(set(numbers)) >= usual else None


def _usual_count(days: Seconds, numbers: Seconds) -> tuple[int, Seconds]:
    """The number of intervals in most days, and in each row's own day."""
    _, places = np.unique(days, return_inverse=True)
    np.maximum.at(counts := np.zeros(places.max() + 1, int), places, numbers + 1)
    return int(np.bincount(counts).argmax()), counts[places]


def _numbered(
    days: Seconds, numbers: Seconds, offsets: Seconds | None, zone: str | None, fault: Fault
) -> tuple[Seconds, Seconds | None]:
    """On a day of 23 or 25 hours, numbers count the time that has passed since midnight."""
    usual, counts = _usual_count(days, numbers)
    step, midnight = DAY // usual, days * DAY
    clock, is_counted = midnight + numbers * step, np.zeros(len(days), bool)
    if zone is not None and offsets is None:
        ahead = [
            offsets_at(each - offsets_at(each, zone), zone) for each in (midnight, midnight + DAY)
        ]
        is_counted = (counts != usual) & (counts * step == DAY + ahead[0] - ahead[1])
        clock[is_counted] = _local(clock[is_counted], ahead[0][is_counted], zone)[0]
    for row in np.flatnonzero((numbers >= usual) & ~is_counted)[:1]:
        advice = "set `time_zone` if the clock was put back on that day"
        raise fault(row, f"has {counts[row]} intervals, where other days have {usual}; {advice}")
    return _local(clock, offsets, zone)


def _split(
    cells: list[str], time_format: str | None, fault: Fault
) -> tuple[list[str], Seconds, Seconds | None]:
    """Each date as it is written, the seconds since its midnight, and any offset from UTC."""
    parts = {}
    for cell in dict.fromkeys(cells):
        try:
            parts[cell] = _parts(cell, time_format)
        except ValueError:
            wanted = f"cannot be read as a time; {_ADVICE}"
            wanted = f"does not match `time_format` {time_format!r}" if time_format else wanted
            raise fault(cells.index(cell), wanted) from None
        if (parts[cell][2] is None) != (parts[cells[0]][2] is None):
            problem = f"and {cells[0]!r} cannot be compared, as only one has a UTC offset"
            raise fault(cells.index(cell), problem)
    dates, clocks, offsets = zip(*map(parts.__getitem__, cells), strict=True)
    starts, ahead = np.array(clocks), None if offsets[0] is None else np.array(offsets)
    # In 13:00-14:00, what looks like an offset is the interval's end, and moves with its start.
    if ahead is not None and _most_alike((starts + ahead) % DAY) > _most_alike(ahead):
        ahead = None
    return list(dates), starts, ahead


def _most_alike(values: Seconds) -> int:
    return int(np.unique(values, return_counts=True)[1].max())


def _parts(cell: str, time_format: str | None) -> tuple[str, int, int | None]:
    if time_format is not None:
        if re.search("%[UVW]", time_format) and not re.search("%[aAdjuw]", time_format):
            # A week's number counts only together with a weekday.
            cell, time_format = f"{cell} {int('%U' not in time_format)}", f"{time_format} %w"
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
    if (clock := HOUR * hour + 60 * minute + second) > DAY or max(minute, second) > 59:
        raise ValueError(cell)
    return stamp["date"], clock, fixed_offset(stamp["offset"] or ("+00" if stamp["utc"] else ""))


def _days(dates: list[str], schema: Schema, fault: Fault) -> tuple[Seconds, str]:
    """The days since 1970, by the one form that all the dates have."""
    import duckdb

    distinct, places = np.unique(dates, return_inverse=True)
    forms = _MONTH_FORMS * (schema.period == "month") + _DATE_FORMS
    written = "regexp_replace(date, '[-/., ]+', ' ', 'g')"
    parsed = (f"try_strptime({written}, '{form}')" for form in forms)
    query = ", ".join(
        f"CASE WHEN year({each}) BETWEEN 1000 AND 2999 THEN epoch({each}) ELSE 'nan' END AS d{n}"
        for n, each in enumerate(parsed)
    )
    with duckdb.connect() as database:
        database.register("dates", {"date": distinct.astype(object)})
        readings = np.stack([*database.sql(f"SELECT {query} FROM dates").fetchnumpy().values()])
    counts = np.isfinite(readings).sum(1)
    fitting = np.flatnonzero(counts == counts.max()).tolist()
    # A short table may not show whether the day comes first, but the first table did.
    fitting = [
        n for n in fitting if schema.settled and forms[n] == schema.settled.date_form
    ] or fitting
    days = readings[fitting[0], places] // DAY
    for row in np.flatnonzero(np.isnan(days))[:1]:
        wanted = "the same format as the others" if counts.any() else "any common format"
        raise fault(row, f"is not a date in {wanted}; {_ADVICE}")
    for row in np.flatnonzero((readings[fitting][:, places] // DAY != days).any(0))[:1]:
        raise fault(row, f"may have the day or the month first; {_ADVICE}")
    return days.astype(np.int64), forms[fitting[0]]
