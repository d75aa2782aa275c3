"""Zones, the ends of intervals, numbered intervals, and changes of the clock."""

from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from cilo_torch import data, oracles

HOUR, DAY = timedelta(hours=1), timedelta(days=1)
NEW_YORK = ZoneInfo("America/New_York")
# The clock skips 02:00 on 10 March, and shows 01:00 twice on 3 November.
SPRING, AUTUMN = datetime(2024, 2, 1, tzinfo=NEW_YORK), datetime(2024, 9, 25, tzinfo=NEW_YORK)


def hours(first, days=45):
    """Moments in UTC. The price at 13:00 on the local 20th of a month is 2013."""
    moments = (first.astimezone(UTC) + n * HOUR for n in range(24 * days))
    return [
        (at, 100 * at.astimezone(NEW_YORK).day + at.astimezone(NEW_YORK).hour) for at in moments
    ]


def on(table, day):
    return table[table.keys.index((day,))]


def costs_on(table, day):
    return on(table, day).costs[0].tolist()


@pytest.mark.parametrize(
    ("header", "form", "options"),
    [
        ("time", "%Y-%m-%dT%H:%M:%SZ", {}),
        ("time", "%Y-%m-%d %H:%M%z", {}),
        ("time", "%a, %d %b %Y %H:%M:%S GMT", {}),
        ("Time (UTC)", "%Y-%m-%d %H:%M", {}),
        ("time", "%Y%m%d%H%MZ", {"time_format": "%Y%m%d%H%MZ"}),
        ("time", "%d/%m/%Y %Hh UTC", {"time_format": "%d/%m/%Y %Hh %Z"}),
    ],
)
def test_utc_stamps_give_the_days_of_the_stated_zone(series, header, form, options):
    rows = [(f'"{at.strftime(form)}"', price) for at, price in hours(SPRING)]
    table = series(f"{header},price", rows, time_zone="America/New_York", **options)
    assert costs_on(table, "2024-03-09") == list(range(900, 924))
    assert costs_on(table, "2024-03-11") == list(range(1100, 1124))


@pytest.mark.parametrize("in_zone", [UTC, NEW_YORK])
def test_stamps_at_the_end_give_the_same_table_as_stamps_at_the_start(series, in_zone):
    zone = {"time_zone": "America/New_York"}
    for first in (SPRING, AUTUMN):
        right = series("time,price", hours(first), **zone)
        rows = [((at + HOUR).astimezone(in_zone), price) for at, price in hours(first)]
        table = series("time,price", rows, stamps="end", **zone)
        assert (table.keys, table.costs.tolist()) == (right.keys, right.costs.tolist())


def test_times_that_look_like_ends_are_a_question_and_24_00_is_the_answer(series):
    starts = [datetime(2024, 1, 1) + n * HOUR for n in range(24 * 40)]
    with pytest.raises(ValueError, match="set `stamps`"):
        series("time,price", [(at + HOUR, at.hour) for at in starts])
    table = series("time,price", [(f"{at.date()} {at.hour + 1}:00", at.hour) for at in starts])
    assert costs_on(table, "2024-02-09") == list(range(24))


@pytest.mark.parametrize("first", [0, 1])
def test_numbered_half_hours_count_the_time_since_midnight(series, first):
    days = [date(2024, 9, 20) + n * DAY for n in range(45)]
    counts = {date(2024, 10, 27): 50}  # In London, 01:00 and 01:30 come twice.
    rows = [(day, first + n, n) for day in days for n in range(counts.get(day, 48))]
    with pytest.raises(ValueError, match=r"has 50 intervals.*`time_zone`"):
        series("day,n,price", rows, time=["day", "n"])
    table = series("day,n,price", rows, time=["day", "n"], time_zone="Europe/London")
    assert costs_on(table, "2024-10-27") == [0, 1, 3, 4, *range(6, 50)]
    assert costs_on(table, "2024-10-28") == list(range(48))


def test_an_hourly_price_holds_for_the_quarters_that_come_later(series):
    moments = [datetime(2024, 1, 1) + n * HOUR for n in range(24 * 40)]
    moments += [datetime(2024, 2, 10) + n * HOUR / 4 for n in range(96 * 4)]
    rows = [(at, 60 * at.hour + at.minute) for at in moments]
    with pytest.raises(ValueError, match="shorter intervals at 2024-02-10"):
        series("time,price", rows)
    table = series("time,price", rows, fill_gaps=True)
    assert costs_on(table, "2024-02-09") == [60 * (n // 4) for n in range(96)]
    assert costs_on(table, "2024-02-10") == [15 * n for n in range(96)]


def test_nothing_is_planned_in_the_hour_that_the_clock_skips(series, caplog):
    table = series("time,price", hours(SPRING), time_zone="America/New_York")
    day = data.bind(on(table, "2024-03-10"), oracle := oracles.TopK(24, 3, maximize=False))
    assert oracle(day.table.costs, day.problem)[0, :5].tolist() == [1, 1, 0, 1, 0]
    assert table.given["available"].sum() == table.costs.numel() - 1

    every_hour = data.bind(table, oracles.TopK(24, 24, maximize=False))
    assert len(every_hour.table) == len(table) - 1
    assert "Left out the day of 2024-03-10" in caplog.text


@pytest.mark.parametrize(
    ("header", "ahead"), [("HourUTC", 0), ("Time (UTC-5)", -5), ("time GMT+05:30", 5.5)]
)
def test_a_header_may_name_the_offset(series, header, ahead):
    rows = [(at.replace(tzinfo=None) + ahead * HOUR, price) for at, price in hours(SPRING)]
    table = series(f"{header},price", rows, time_zone="America/New_York")
    assert costs_on(table, "2024-03-11") == list(range(1100, 1124))


def test_gmt_with_bst_is_local_time(series):
    moments = [datetime(2024, 5, 1) + n * HOUR for n in range(24 * 30)]
    rows = [(at, at.hour) for at in moments]
    table = series("Time (GMT/BST),price", rows, time_zone="Europe/London")
    assert costs_on(table, "2024-05-29") == list(range(24))


def test_a_cost_in_the_skipped_hour_casts_doubt_on_local_times(series, caplog):
    rows = [(at.astimezone(NEW_YORK).replace(tzinfo=None), price) for at, price in hours(SPRING)]
    series("time,price", rows, time_zone="America/New_York")
    assert "add UTC" not in caplog.text
    rows = [(at.replace(tzinfo=None), price) for at, price in hours(SPRING)]
    series("time,price", rows, time_zone="America/New_York")
    assert "a cost at 2024-03-10 02:00" in caplog.text


@pytest.mark.parametrize(
    ("day", "clock"),
    [
        ("%Y-%m-%d", "{0:02}-{1:02}"),
        ("%Y-%m-%d 00:00:00", "{0:02}:00"),
        ("%m/%d/%Y 0:00", "{0:02}:00-{1:02}:00"),
    ],
)
def test_a_column_of_dates_and_one_of_intervals(series, day, clock):
    local = [(at.astimezone(NEW_YORK), price) for at, price in hours(SPRING)]
    rows = [(at.strftime(day), clock.format(at.hour, at.hour + 1), price) for at, price in local]
    table = series("day,at,price", rows, time=["day", "at"], time_zone="America/New_York")
    assert costs_on(table, "2024-03-11") == list(range(1100, 1124))


def test_months_as_a_spreadsheet_saves_them(series):
    rows = [(f"{date(2023 + n // 12, n % 12 + 1, 1):%b-%y}", n) for n in range(15)]
    assert costs_on(series("month,price", rows, period="month"), "2024-03-01") == [14]


@pytest.mark.parametrize("first", [SPRING, AUTUMN])
@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("convention", ["read off the clock", "the start and an hour"])
def test_local_ends_give_the_same_table_as_starts(series, first, order, convention):
    def shown(at):
        return at.astimezone(NEW_YORK).replace(tzinfo=None)

    def end(at):
        return shown(at + HOUR) if convention == "read off the clock" else shown(at) + HOUR

    options = {"time_zone": "America/New_York", "item": "site"}
    rows = [(at, site, site * n) for n, (at, _) in enumerate(hours(first)) for site in (1, 2)]
    right = series("time,site,price", rows, **options)
    rows = [(end(at), *rest) for at, *rest in rows[::order]]
    table = series("time,site,price", rows, stamps="end", **options)
    assert (table.keys, table.costs.tolist()) == (right.keys, right.costs.tolist())


def test_the_hour_that_comes_twice_is_reported(series, caplog):
    series("time,price", hours(AUTUMN), time_zone="America/New_York")
    assert "twice, as at 2024-11-03 01:00" in caplog.text


def test_shuffled_local_ends_do_not_say_which_hour_came_first(series):
    rows = [((at + HOUR).astimezone(NEW_YORK).replace(tzinfo=None), p) for at, p in hours(AUTUMN)]
    with pytest.raises(ValueError, match="set `repeats`"):
        series("time,price", rows[1::2] + rows[::2], stamps="end", time_zone="America/New_York")


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("year,month,day,hour", lambda at: (at.year, at.month, at.day, at.hour)),
        ("day,hhmm", lambda at: (at.date(), 100 * at.hour)),
        ("day,hhmm", lambda at: (at.date(), f"{at:%H%M}")),
        ("day,hour", lambda at: (at.replace(hour=0), at.hour)),
        ("day,hour", lambda at: (at.replace(hour=0).astimezone(UTC), at.hour + 1)),
    ],
)
def test_a_time_may_be_spread_over_columns(series, header, cells):
    rows = [(*cells(at.astimezone(NEW_YORK)), price) for at, price in hours(SPRING)]
    table = series(f"{header},price", rows, time=header.split(","), time_zone="America/New_York")
    assert costs_on(table, "2024-03-11") == list(range(1100, 1124))


def test_a_year_and_a_number_are_a_month_only_in_a_monthly_series(series):
    rows, time = [(2023 + n // 12, n % 12 + 1, n) for n in range(15)], ["year", "n"]
    assert costs_on(series("year,n,price", rows, time=time, period="month"), "2024-03-01") == [14]
    with pytest.raises(ValueError, match="a month or a week"):
        series("year,n,price", rows, time=time, period="week")
