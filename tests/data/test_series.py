"""Tables with a column of times."""

from datetime import UTC, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import duckdb
import numpy as np
import pytest
import torch
from torch.testing import assert_close

from cilo_torch.data import read_table

DAYS, START = 40, datetime(2021, 1, 1)
BERLIN = ZoneInfo("Europe/Berlin")


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def series(hours=6, days=DAYS):
    """Rows of [time, price, load, forecast]."""
    count = days * 24 // hours
    numbers = np.random.default_rng(0).integers(1, 99, (count, 3)).tolist()
    return [[START + timedelta(hours=hours * n), *numbers[n]] for n in range(count)]


def read(rows, form=str, header="time,price,load,forecast", **options):
    lines = (",".join([f'"{form(time)}"', *map(str, rest)]) for time, *rest in rows)
    Path("t.csv").write_text("\n".join([header, *lines]) + "\n")
    return read_table("t.csv", **{"features": "load", "costs": "price", "time": "time"} | options)


def feature(table, name):
    return table.features[..., table.derived_names.index(name)]


def assert_same(first, second):
    assert_close((first.features, first.costs), (second.features, second.costs), atol=0, rtol=0)
    assert (first.keys, first.item_names) == (second.keys, second.item_names)


@pytest.mark.parametrize("delay", [0, 2])
def test_features_are_what_their_names_say(delay):
    rows = series()
    table = read(rows, delay=delay, baseline="forecast")
    price, load, forecast = torch.tensor([row[1:] for row in rows]).float().T.view(3, DAYS, 4)
    assert table.item_names == ["00:00", "06:00", "12:00", "18:00"]
    assert table.keys[0] == (f"2021-01-{29 + delay}",)
    assert table.costs.equal(price[28 + delay :])
    assert table.baseline.equal(forecast[28 + delay :])
    recent = price[-8 - delay : -1 - delay].mean(0)
    expected = {
        "recent mean cost": recent,
        "baseline": forecast[-1],
        f"cost {1 + delay} days ago − recent mean": price[-2 - delay] - recent,
        "mean cost at this point of the cycle − recent mean": price[[-8, -15, -22, -29]].mean(0)
        - recent,
        "load, centred": load[-1] - load[-1].mean(),
        "Tue": torch.ones(4),  # 9 February 2021.
        "Wed": torch.zeros(4),
    }
    for name, values in expected.items():
        assert_close(feature(table, name)[-1], values)


@pytest.mark.parametrize("delay", [0, 1])
def test_no_feature_depends_on_a_cost_that_is_not_known_yet(delay):
    rows = series()
    del rows[4 * 33]  # Nor may a gap be filled from the future.
    before = read(rows, delay=delay, fill_gaps=True)
    for row in rows[4 * 34 - 1 :]:
        row[1] += 100
    after = read(rows, delay=delay, fill_gaps=True)
    changed = (before.features != after.features).any((1, 2)).tolist()
    assert changed.index(True) + 28 + delay == 34 + 1 + delay


def test_more_history_changes_no_feature():
    assert read(series()).features[-1].equal(read(series()[4 * 11 :]).features[-1])


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%dT%H:%M:%SZ",
        "%Y-%m-%d %H:%M:%S.000-05:00",
        "%Y-%m-%dT%H:%M+0530",
        "%Y/%m/%d %H:%M",
        "%d/%m/%Y %H:%M",
        "%d.%m.%y %H:%M",
        "%m/%d/%Y %I:%M %p",
        "%d-%b-%Y %H:%M",
        "%a, %d %B %Y %H:%M:%S GMT",
        "%b %d, %Y %H:%M",
        "%Y%m%d %H",
        "%d.%m.%Y %H:%M - 01.01.2030 00:00 (CET)",
    ],
)
def test_the_usual_spellings(form):
    assert_same(read(series(), lambda time: time.strftime(form)), read(series()))


def test_other_ways_to_write_a_time():
    clean = read(series())
    for factor in (1, 1000):
        assert_same(
            read(series(), lambda t, f=factor: f * int(t.replace(tzinfo=UTC).timestamp())), clean
        )
    assert_same(read(series(), lambda time: 44197 + (time - START) / timedelta(1)), clean)
    odd = "%H h on day %j of %Y"
    assert_same(read(series(), lambda time: time.strftime(odd), time_format=odd), clean)
    with pytest.raises(ValueError, match=r"line 2, column 'time': .* set `time_format`"):
        read(series(), lambda time: time.strftime(odd))
    ends = [[time.date(), time.hour + 6, *rest] for time, *rest in series()]
    assert_same(read(ends, header="day,hour,price,load,forecast", time=["day", "hour"]), clean)

    read(series())
    duckdb.sql("SELECT timezone('UTC', time) AS time, price, load FROM 't.csv'").write_parquet(
        "t.pq"
    )
    assert_same(read_table("t.pq", "load", "price", time="time"), clean)
    with pytest.raises(ValueError, match="day or the month first"):
        read(series(days=5), lambda time: time.strftime("%d/%m/%Y %H:%M"))


def test_the_order_of_the_rows_does_not_matter():
    rows = series()
    assert_same(read([rows[n] for n in np.random.default_rng(1).permutation(160)]), read(rows))


@pytest.mark.parametrize("how", ["offsets", "bare", "bare in a zone", "UTC in a zone"])
def test_days_of_23_and_25_hours(how):
    first = datetime(2021, 2, 20, tzinfo=BERLIN).astimezone(UTC)
    instants = [first + timedelta(hours=n) for n in range(24 * 260)]
    rows = [[each.astimezone(BERLIN), n, 0, 0] for n, each in enumerate(instants)]
    forms = {"offsets": str, "UTC in a zone": lambda time: time.astimezone(UTC)}
    form = forms.get(how, lambda time: time.replace(tzinfo=None))
    zone = {"time_zone": "Europe/Berlin"} if "zone" in how else {}
    table = read(rows[::-1], form, **zone)
    hours = {
        key: (costs - costs[0]).tolist()
        for (key,), costs in zip(table.keys, table.costs, strict=True)
    }
    assert hours.pop("2021-03-28") == [0, 1, 1, *range(2, 23)]
    assert hours.pop("2021-10-31") == [0, 1, 2.5, *range(4, 25)]
    assert set(map(tuple, hours.values())) == {tuple(range(24))}
    # On any other day the same holes and repeats are faults.
    with pytest.raises(ValueError, match="no row at 2021-02-21 02:00"):
        read(rows[:26] + rows[27:], form, **zone)
    with pytest.raises(ValueError, match="the time 2021-02-21 02:00 is also on line 28"):
        read(rows[:27] + rows[26:], form, **zone)


def test_gaps_are_named_and_then_filled_or_dropped_on_request(caplog):
    rows, clean = series(), read(series())
    rows[4 * 30 + 2][2] = ""
    with pytest.raises(ValueError, match=r"line 124, column 'load': .* gap at 2021-01-31 12:00"):
        read(rows)
    del rows[4 * 35 : 4 * 36], rows[4 * 29 + 1]
    with pytest.raises(ValueError, match=r"no row at 2021-01-30 06:00; .* 6 times have a gap"):
        read(rows)
    dropped = read(rows, drop_incomplete=True)
    assert set(clean.keys) - set(dropped.keys) == {
        ("2021-01-30",),
        ("2021-01-31",),
        ("2021-02-05",),
    }
    filled = read(rows, fill_gaps=True)
    assert "Filled in 2 values of 'load', between 2021-01-30 06:00 and 2021-01-31" in caplog.text
    assert (filled.filled, filled.dropped) == (3, 1)
    assert set(clean.keys) - set(filled.keys) == {("2021-02-05",)}
    assert filled.costs[1, 1] == clean.costs[1, 0]
    assert feature(filled, "load")[2, 2] == feature(clean, "load")[2, 1]


@pytest.mark.parametrize(("repeats", "cost"), [("first", 10), ("last", 20), ("mean", 15)])
def test_repeated_times_count_as_asked(repeats, cost):
    rows = series()
    rows[-1][1] = 10
    assert read([*rows, [rows[-1][0], 20, 0, 0]], repeats=repeats).costs[-1, -1] == cost


def test_a_file_may_begin_and_end_within_a_day_and_lack_its_last_costs(caplog):
    rows, clean = series(), read(series())
    assert read(rows[1:-1]).keys == clean.keys[1:-1]
    assert "Starting at 2021-01-02" in caplog.text
    for row in rows[-8:]:
        row[1] = ""
    table = read(rows)
    assert "from 2021-02-09 on, since their features need earlier costs" in caplog.text
    assert table.features.equal(clean.features[:-1])
    assert table.costs.isnan().all(1).tolist() == [False] * 10 + [True]
    assert read(rows, delay=1).features.equal(read(series(), delay=1).features)


def test_a_baseline_may_cover_only_the_recent_history():
    rows = series()
    for row in rows[: 4 * 35 + 1]:
        row[3] = ""
    table = read(rows, baseline="forecast")
    assert table.baseline.isfinite().all(1).tolist() == [False] * 8 + [True] * 4
    assert feature(table, "has a baseline").bool().equal(table.baseline.isfinite())
    rows[-6][3] = ""
    with pytest.raises(ValueError, match=r"column 'forecast': .* gap at 2021-02-08 12:00"):
        read(rows, baseline="forecast")


def test_weeks_of_working_days_for_several_items_with_given_values():
    days = [row for row in series(hours=24, days=87)[3:] if row[0].weekday() < 5]
    long = [
        [time, name, cost, time.isocalendar().week]
        for time, a, b, _ in days
        for name, cost in (("tea", a), ("jam", b))
    ]
    options = {"features": None, "period": "week", "given": {"k": "week"}}
    table = read(long, header="time,product,price,week", item="product", **options)
    assert table.item_names[::5] == ["jam Mon", "tea Mon"]
    assert table.keys[0] == ("2021-03-01",)
    assert table.given["k"].tolist() == [9, 10, 11, 12]
    assert table.costs[-1].tolist() == [row[n] for n in (2, 1) for row in days[-5:]]
    wide = [[time, a, b, time.isocalendar().week] for time, a, b, _ in days]
    assert_same(read(wide, header="time,tea,jam,week", costs=["jam", "tea"], **options), table)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"features": "price"}, "holds the costs"),
        ({"baseline": "price"}, "holds the costs"),
        ({"period": "year"}, "period must be one of"),
        ({"delay": 20}, "too short"),
        ({"time_zone": "Mars"}, "such as Europe/Berlin"),
        ({"group_by": "load"}, "`group_by` cannot be used with `time`"),
        ({"time": None, "baseline": "forecast"}, "`baseline` needs `time`"),
        ({"items": ["00:00", "12:00"]}, "differ in '06:00'"),
    ],
)
def test_bad_settings_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        read(series(), **options)


def test_a_time_off_the_grid_is_named():
    rows = series()
    rows[9][0] += timedelta(minutes=7)
    with pytest.raises(
        ValueError, match="line 11: most days have no row at the time of 2021-01-03 06:07"
    ):
        read(rows)


def test_weekdays_that_the_series_never_has_are_no_gaps():
    rows = [row for row in series(days=39) if row[0].weekday() < 5]
    for row in rows[-4:]:
        row[1] = ""
    table = read(rows)
    assert table.keys[-2:] == [("2021-02-05",), ("2021-02-08",)]
    assert_close(feature(table, "recent mean cost")[-1], table.costs[-6:-1].mean(0))


@pytest.mark.parametrize("column", [1, 2, 3])
def test_a_day_that_is_mostly_gaps_is_not_made_up(column):
    rows = series()
    for row in rows[-7:-4]:
        row[column] = ""
    table = read(rows, baseline="forecast", fill_gaps=True)
    assert (table.keys[-2:], table.dropped) == ([("2021-02-07",), ("2021-02-09",)], 1)


@pytest.mark.parametrize(("delay", "undecided"), [(0, ["2021-02-09"]), (1, [])])
def test_a_day_with_no_rows_is_never_decided(delay, undecided):
    rows = [[*row[:3], 2] for row in series()]
    del rows[-8:-4]
    for row in rows[-4:]:
        row[1] = ""
    table = read(rows, fill_gaps=True, given={"k": "forecast"}, delay=delay)
    assert ("2021-02-08",) not in table.keys
    assert table.undecided == undecided


def test_a_star_in_given_stands_for_the_item_and_the_place_in_the_period():
    rows = [
        [time, site, price, load + 100 * n, forecast]
        for time, price, load, forecast in series(12)
        for n, site in enumerate("ab")
    ]
    table = read(rows, header="time,site,price,load,forecast", item="site", given={"d_*": "load"})
    assert [*table.given] == ["d_a_0", "d_a_1", "d_b_0", "d_b_1"]
    assert [values[-1] for values in table.given.values()] == [rows[n][3] for n in (-4, -2, -3, -1)]
    wide = read(series(12), costs=["price", "forecast"], given={"d_*": "load"})
    assert [values[-1] for values in wide.given.values()] == [row[2] for row in series(12)[-2:]]
