"""Each item's features, from what is known before its period is decided."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from cilo_torch.data._series.periods import WEEKDAYS, Periods
from cilo_torch.data._series.zones import DAY, HOUR
from cilo_torch.data._sheets.sheet import Column


def windows(period: str, calendar: list[int]) -> tuple[int, int, int]:
    """How many periods make the recent past, the longer past, and one cycle of the pattern."""
    count = len(calendar)
    sizes = {"hour": (min(count, 6), 4 * count, count), "week": (4, 8, 4), "month": (3, 12, 12)}
    return sizes.get(period, (count, 4 * count, count))


def most_features(columns: int) -> int:
    return 55 + 8 * columns


def features(
    costs: Column,
    known: Mapping[str, Column],
    flags: Mapping[str, Column],
    baseline: Column | None,
    calendar: Periods,
    periods: NDArray[np.int64],
    delay: int,
    is_uncertain: bool,
) -> tuple[list[Column], list[str]]:
    """Each feature as (periods, items), and its name. All the arguments are (every period, items).

    The first three are those that `predictors.Forecaster` adds its correction to and mixes with.
    Uncertain quantities differ widely in size, so they are measured against the fourth.
    """
    unit, latest = calendar.unit, delay + 1
    recent, longer, cycle = windows(unit, calendar.calendar)

    def mean(values: Column, lags: Sequence[int]) -> Column:
        # A running sum would round differently with the length of the history.
        return sum((values[periods - lag] for lag in lags[1:]), values[periods - lags[0]]) / len(
            lags
        )

    def with_centred(named: Mapping[str, Column]) -> Iterator[tuple[str, Column]]:
        """Many problems, such as a battery's, see only the differences between items."""
        yield from named.items()
        if not is_uncertain:
            yield from ((f"{name}, centred", _centred(values)) for name, values in named.items())

    last_few = range(latest, latest + recent)
    alike = [lag for lag in range(latest, latest + longer) if lag % cycle == 0]
    usual = mean(costs, last_few)
    size = np.ones_like(usual)
    fourth = ("recent mean cost, centred", _centred(usual))
    if is_uncertain:
        size = _sizes(np.sqrt(mean(costs**2, range(latest, latest + longer))))
        fourth = "recent size", size
        if unit in (
            "hour",
            "day",
        ):  # Demand follows the weekday more than it follows the last days.
            usual = np.median([costs[periods - lag] for lag in alike], 0)
    forecast = np.full_like(usual, np.nan) if baseline is None else baseline[periods]
    built = [
        ("recent mean cost", usual),
        ("baseline", np.where(np.isnan(forecast), usual, forecast)),
        ("has a baseline", ~np.isnan(forecast)),
        fourth,
    ]
    past = {
        **{f"cost {lag} {unit}s ago": costs[periods - lag] for lag in last_few[:3]},
        f"cost {alike[0]} {unit}s ago, in the cycle": costs[periods - alike[0]],
        "recent median cost": np.median([costs[periods - lag] for lag in last_few], 0),
        "longer mean cost": mean(costs, range(latest, latest + longer)),
        "mean cost at this point of the cycle": mean(costs, alike),
    }
    if is_uncertain:
        # The last days are measured against their own usual level, which removes the weekday's.
        for lag in last_few[:3]:
            alike_before = range(lag + cycle, latest + longer, cycle) or [lag]
            surprise = costs[periods - lag] - mean(costs, alike_before)
            built.append((f"surprise {lag} {unit}s ago", surprise / size))
        built.append(("recent level", usual / size))
    built += with_centred({f"{n} − recent mean": (each - usual) / size for n, each in past.items()})
    if not is_uncertain:
        built.append(
            ("last known cost − its recent mean", (costs[periods - latest] - usual)[:, -1:])
        )
    for name, values in known.items():
        now = values[periods]
        built += with_centred(
            {
                name: now,
                f"{name} − its recent mean": now - mean(values, last_few),
                f"{name} − {latest} {unit}s ago": now - values[periods - latest],
                f"{name} − {alike[0]} {unit}s ago, in the cycle": now - values[periods - alike[0]],
            }
        )
    built += [(name, values[periods]) for name, values in flags.items()]
    starts = calendar.starts[periods, None]
    if unit in ("day", "hour"):
        weekdays = (starts // DAY + 3) % 7  # 1970 began on a Thursday.
        built += [(name, weekdays == number) for number, name in enumerate(WEEKDAYS)]
    if unit == "hour":
        built += [(f"hour {hour}", starts // HOUR % 24 == hour) for hour in range(24)]
    if unit == "month":
        months = starts.astype("datetime64[s]").astype("datetime64[M]").astype(int) % 12
        built += [(f"month {month + 1}", months == month) for month in range(12)]
    return [np.broadcast_to(values, usual.shape) for _, values in built], [n for n, _ in built]


def _centred(values: Column) -> Column:
    return values - values.mean(1, keepdims=True)


def _sizes(values: Column) -> Column:
    """An item that has sold nothing lately counts as far smaller than any other."""
    smallest = np.where(values > 0, values, np.inf).min(1, keepdims=True)
    return np.where(values > 0, values, np.where(np.isfinite(smallest), smallest, 1.0) / 100)
