"""Hours, weeks and months as periods, and days without business."""

from datetime import date, datetime, timedelta

import pytest
import torch

DAY = timedelta(days=1)
FUELS = {"costs": ["gas", "oil"]}
MONTHS = [date(2019 + n // 12, n % 12 + 1, 1) for n in range(61)]


@pytest.mark.parametrize(
    "labels",
    [
        MONTHS[:-1],
        [month - DAY for month in MONTHS[1:]],
        *([f"{month:{form}}" for month in MONTHS[:-1]] for form in ("%Y-%m", "%b %Y", "%Y%m")),
    ],
)
def test_any_name_for_a_month_stands_for_it(series, labels):
    rows = [(label, n, -n) for n, label in enumerate(labels)]
    table = series("month,gas,oil", rows, period="month", **FUELS)
    assert (table.keys[-2:], table.costs[-1].tolist()) == (
        [("2023-11-01",), ("2023-12-01",)],
        [59, -59],
    )


def test_monthly_rows_without_their_period_get_advice(series):
    with pytest.raises(ValueError, match="set `period` to month"):
        series("month,gas,oil", [(month, 1, 2) for month in MONTHS], **FUELS)


def test_a_month_s_missing_days_are_unavailable(series):
    days = [date(2020, 1, 1) + n * DAY for n in range(366 + 365 + 59)]
    table = series("day,price", [(day, day.day) for day in days], period="month")
    assert table.keys[-1] == ("2022-02-01",)
    assert table.costs[-1, :28].tolist() == list(range(1, 29))
    assert table.given["available"][-3:].sum(1).tolist() == [31, 31, 28]


def test_an_hour_s_items_are_its_quarters(series):
    moments = [datetime(2024, 5, 1) + timedelta(minutes=15 * n) for n in range(96 * 5)]
    table = series("time,price", [(at, at.hour + at.minute / 60) for at in moments], period="hour")
    assert table.keys[-1] == ("2024-05-05 23:00",)
    assert table.costs[-1].tolist() == [23, 23.25, 23.5, 23.75]


@pytest.mark.parametrize(("start", "first"), [("Saturday", 15), ("sunday", 16), ("monday", 17)])
def test_a_week_starts_on_any_day(series, start, first):
    days = [date(2024, 1, 3) + n * DAY for n in range(173)]  # The last is Sunday 23 June.
    table = series("day,price", [(day, day.day) for day in days], period="week", week_start=start)
    assert table.known.keys[-1] == (f"2024-06-{first}",)
    assert table.known.costs[-1].tolist() == list(range(first, first + 7))
    assert table.item_names[0] == start[:3].title()


@pytest.mark.parametrize(("form", "stated"), [("%G-W%V", False), ("%V/%G", True), ("%Y %W", True)])
def test_numbered_weeks_cross_a_new_year(series, form, stated):
    mondays = [date(2025, 9, 1) + 7 * n * DAY for n in range(20)]
    rows = [(f"{day:{form}}", n, 0) for n, day in enumerate(mondays)]
    table = series(
        "week,gas,oil", rows, period="week", time_format=form if stated else None, **FUELS
    )
    assert table.keys[-4:] == [(str(day),) for day in mondays[-4:]]
    assert table.costs[-4:, 0].tolist() == [16, 17, 18, 19]


def business_days():
    days = [date(2024, 9, 2) + n * DAY for n in range(114)]  # The last is 24 December.
    return [(day, n % 7, n % 5) for n, day in enumerate(days) if day.weekday() < 5]


def test_the_day_after_two_holidays_can_be_decided(series):
    rows = [*business_days(), ("2024-12-27", "", "")]
    table = series("day,gas,oil", rows, fill_gaps=True, **FUELS)
    assert table.keys[-2:] == [("2024-12-24",), ("2024-12-27",)]
    assert table.features[-1].isfinite().all()


def test_one_working_sunday_changes_no_other_day(series):
    plain, stray = (
        series("day,gas,oil", business_days() + more, drop_incomplete=True, **FUELS)
        for more in ([], [("2024-12-15", 9, 9)])
    )
    assert plain.keys == stray.keys
    assert torch.equal(plain.features, stray.features)
