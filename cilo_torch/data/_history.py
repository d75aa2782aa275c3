"""Each item's features, from what is known before its period is decided."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cilo_torch.data._periods import WEEKDAYS
from cilo_torch.data._sheets import Column
from cilo_torch.data._times import DAY, Seconds


@dataclass(frozen=True)
class Calendar:
    """`starts` has every period's first second, and `periods` those to build features for."""

    period: str
    delay: int
    starts: Seconds
    periods: NDArray[np.int64]


def periods_needed(period: str, delay: int, starts: Seconds) -> int:
    return _windows(period, starts)[1] + delay


def _windows(period: str, starts: Seconds) -> tuple[int, int, int]:
    """How many periods make the recent past, the longer past, and one cycle of the pattern."""
    if period == "week":
        return 4, 8, 4
    weekdays = len(np.unique(starts // DAY % 7))
    return weekdays, 4 * weekdays, weekdays


def most_features(columns: int) -> int:
    return 30 + 8 * columns


def features(
    costs: Column,
    known: Mapping[str, Column],
    flags: Mapping[str, Column],
    baseline: Column | None,
    calendar: Calendar,
) -> tuple[list[Column], list[str]]:
    """Each feature as (periods, items), and its name. All the arguments are (every period, items).

    The first three are those that `predictors.Forecaster` adds its correction to and mixes with.
    """
    (recent, longer, cycle), periods = _windows(calendar.period, calendar.starts), calendar.periods
    unit, latest = calendar.period, calendar.delay + 1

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
    if unit == "day":
        weekdays = (calendar.starts[periods, None] // DAY + 3) % 7  # 1970 began on a Thursday.
        built += [(name, weekdays == number) for number, name in enumerate(WEEKDAYS)]
    return [np.broadcast_to(values, usual.shape) for _, values in built], [n for n, _ in built]


def _centred(values: Column) -> Column:
    return values - values.mean(1, keepdims=True)
