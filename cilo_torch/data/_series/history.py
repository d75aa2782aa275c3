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
) -> tuple[list[Column], list[str]]:
    """Each feature as (periods, items), and its name. All the arguments are (every period, items).

    The first three are those that `predictors.Forecaster` adds its correction to and mixes with.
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
        yield from ((f"{name}, centred", _centred(values)) for name, values in named.items())

    last_few = range(latest, latest + recent)
    alike = [lag for lag in range(latest, latest + longer) if lag % cycle == 0]
    usual = mean(costs, last_few)
    forecast = np.full_like(usual, np.nan) if baseline is None else baseline[periods]
    built = [
        ("recent mean cost", usual),
        ("baseline", np.where(np.isnan(forecast), usual, forecast)),
        ("has a baseline", ~np.isnan(forecast)),
        ("recent mean cost, centred", _centred(usual)),
    ]
    past = {
        **{f"cost {lag} {unit}s ago": costs[periods - lag] for lag in last_few[:3]},
        f"cost {alike[0]} {unit}s ago, in the cycle": costs[periods - alike[0]],
        "recent median cost": np.median([costs[periods - lag] for lag in last_few], 0),
        "longer mean cost": mean(costs, range(latest, latest + longer)),
        "mean cost at this point of the cycle": mean(costs, alike),
    }
    built += with_centred({f"{name} − recent mean": each - usual for name, each in past.items()})
    built.append(("last known cost − its recent mean", (costs[periods - latest] - usual)[:, -1:]))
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
