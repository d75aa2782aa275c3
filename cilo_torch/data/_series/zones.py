"""Time zones, which DuckDB converts."""

import re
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
