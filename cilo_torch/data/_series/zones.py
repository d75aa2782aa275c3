"""Time zones, which DuckDB converts."""

import re
from datetime import timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
from numpy.typing import NDArray

DAY, HOUR = 86_400, 3600
Seconds = NDArray[np.int64]


def checked_zone(name: str) -> str:
    try:
        return name if fixed_offset(name) is not None else ZoneInfo(name).key
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError(
            f"`time_zone` must be a name such as Europe/Berlin, got {name!r}"
        ) from None


def zone_named(name: str) -> tzinfo:
    ahead = fixed_offset(name)
    return ZoneInfo(name) if ahead is None else timezone(timedelta(seconds=ahead))


def fixed_offset(text: str) -> int | None:
    """The seconds that an offset such as +05:30 stands for."""
    if not (parts := re.fullmatch(r"([+-])(\d\d):?(\d\d)?", text)):
        return None
    return int(parts[1] + "1") * (HOUR * int(parts[2]) + 60 * int(parts[3] or 0))


def offsets_at(instants: Seconds, zone: str) -> Seconds:
    """How far the zone's clock is ahead of UTC at each instant."""
    import duckdb

    if not len(instants) or fixed_offset(zone) is not None:
        return np.full(len(instants), fixed_offset(zone) or 0)
    with duckdb.connect() as database:
        database.register("instants", {"at_": np.ascontiguousarray(instants)})
        query = "SELECT epoch(timezone($1, to_timestamp(at_)))::BIGINT - at_ AS ahead FROM instants"
        return np.asarray(database.execute(query, [zone]).fetchnumpy()["ahead"])


def times_shown(clock: Seconds, zone: str) -> NDArray[np.int64]:
    """How often the zone's clock shows each time: 0 if it skips it, and 2 if it is put back."""
    before, after = (offsets_at(clock + shift, zone) for shift in (-DAY, DAY))
    first, second = (offsets_at(clock - each, zone) == each for each in (before, after))
    return first.astype(int) + (second & (before != after))


def offsets_of_shown(clock: Seconds, series: Seconds, zone: str) -> Seconds | None:
    """The offsets of times that were read off the zone's clock, or None if they cannot have been.

    Of two rows of a series with the same time, only their order tells which came first.
    """
    shown, rows = times_shown(clock, zone), np.argsort(series, kind="stable")
    rows = rows[:: 1 if clock[0] <= clock[-1] else -1]
    pairs = np.stack([series, clock])[:, rows]
    is_second = np.ones(len(clock), bool)
    is_second[rows[np.unique(pairs, axis=1, return_index=True)[1]]] = False
    before, after = (offsets_at(clock + shift, zone) for shift in (-DAY, DAY))
    offsets = np.where(is_second | (offsets_at(clock - before, zone) != before), after, before)
    rises = (np.diff((clock - offsets)[rows]) > 0) | (np.diff(series[rows]) != 0)
    return offsets if shown.all() and (rises.all() or not is_second.any()) else None
