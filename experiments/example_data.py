"""Write the generated tables that the example configs train on."""

import argparse
import csv
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Columns = dict[str, NDArray[np.generic]]


def trips(rows: int, random: np.random.Generator) -> Columns:
    """Traffic slows each road by its own power of the load, which no linear model can follow."""
    with (Path(__file__).parent / "configs/roads.csv").open(encoding="utf-8") as file:
        roads = list(csv.DictReader(file))
    places = sorted({road[end] for road in roads for end in ("from", "to")})
    ends = np.array([random.choice(places, 2, replace=False) for _ in range(rows)])
    conditions = random.uniform(size=(rows, 3))
    columns = {"trip": np.arange(1, rows + 1), "from": ends[:, 0], "to": ends[:, 1]}
    columns |= dict(zip(("rush", "rain", "event"), conditions.T.round(3), strict=True))
    for road in roads:
        load = conditions @ random.dirichlet(np.full(3, 0.5))
        delay = (1.0 if road["road"].startswith("ring") else 8.0) * load**6
        minutes = float(road["km"]) * (1 + delay) * random.uniform(0.9, 1.1, rows)
        columns[f"minutes_{road['road']}"] = minutes.round(2)
    return columns


def dispatch(rows: int, random: np.random.Generator) -> Columns:
    """Prices spike on cold days with little wind abroad."""
    cold, gas_index, wind_abroad = random.uniform(size=(3, rows)).round(3)
    columns = {"day": np.arange(1, rows + 1), "cold": cold}
    columns |= {"gas_index": gas_index, "wind_abroad": wind_abroad}
    for block, demand in (("night", 300), ("day", 450), ("peak", 600)):
        scarcity = demand * (cold * (1 - wind_abroad)) ** 3
        noise = random.normal(0, 3, (2, rows))
        columns[f"demand_{block}"] = (demand * (0.8 + 0.3 * cold)).round()
        columns[f"wind_mw_{block}"] = random.uniform(0, 150, rows).round()
        columns[f"price_gas_{block}"] = (35 + 30 * gas_index + scarcity / 2 + noise[0]).round(2)
        columns[f"price_imports_{block}"] = (60 - 30 * wind_abroad + scarcity + noise[1]).round(2)
    return columns


def market(days: int, random: np.random.Generator) -> Columns:
    """Hourly prices follow the load that wind leaves unmet. The forecast underrates the wind."""
    hours = np.arange(24 * days)
    load = 50 + 12 * np.sin((hours % 24 - 9) * np.pi / 12) + 5 * np.sin(hours * np.pi / 6)
    load -= 6 * (hours // 24 % 7 > 4)
    wind = 80 * np.convolve(random.normal(size=len(hours) + 11), np.ones(12) / 12, "valid") ** 2
    columns = {
        "price": load
        - wind
        + random.normal(0, 2, len(hours))
        + 80 * (random.random(len(hours)) < 0.002),
        "load_forecast": load,
        "wind_forecast": wind,
        "published_forecast": load - wind / 3 + random.normal(0, 2, len(hours)),
    }
    times = np.datetime64("2020-01-06T00:00") + hours.astype("timedelta64[h]")
    return {"time": times} | {name: values.round(2) for name, values in columns.items()}


def plant(days: int, random: np.random.Generator) -> Columns:
    """A power plant's margin in each hour: a loss in most, and soaring at high load."""
    hours = np.arange(24 * days)
    load = 50 - 8 * np.cos((hours % 24 - 3) * np.pi / 12) + random.normal(0, 10, days).repeat(24)
    margin = 15 * np.exp((load - 50) / 10) - 60 + random.normal(0, 3, len(hours))
    times = np.datetime64("2020-01-06T00:00") + hours.astype("timedelta64[h]")
    return {"time": times, "load": load.round(2), "margin": margin.round(2)}


def shop(days: int, random: np.random.Generator) -> Columns:
    """Sales rise at weekends and fall in the rain. The last day is still to come."""
    day, rain = np.arange(days).repeat(3), (random.random(days) < 0.3).astype(int).repeat(3)
    expected = np.tile([90, 40, 8], days) * np.where(day % 7 > 4, 1.4, 1) * (1 - 0.3 * rain)
    sales = random.poisson(expected * random.lognormal(0, 0.15, len(day))).astype(str)
    sales[-3:] = ""
    products = np.tile(["bread", "buns", "cake"], days)
    dates = np.datetime64("2020-01-06") + day.astype("timedelta64[D]")
    return {"day": dates, "product": products, "rain": rain, "sales": sales}


def carriers(rows: int, random: np.random.Generator) -> Columns:
    """A clerk mostly books by distance alone, and only the booked carrier sends an invoice."""
    distance, weight, urgency = random.uniform([20, 1, 0], [900, 400, 1], (rows, 3)).round(2).T
    prices = {
        "courier": 15 + 0.05 * distance + 0.9 * weight,
        "rail": 90 + 0.04 * distance + 0.05 * weight + 300 * urgency**3,
        "truck": 40 + 0.25 * distance + 0.1 * weight + 20 * urgency,
    }
    habit = np.where(distance > 450, 1, 2)
    booked = np.where(random.random(rows) < 0.6, habit, random.integers(3, size=rows))
    invoice = np.choose(booked, [*prices.values()]) * random.uniform(0.9, 1.1, rows)
    columns = {"shipment": np.arange(1, rows + 1), "distance_km": distance, "weight_kg": weight}
    columns |= {"urgency": urgency, "carrier": np.array([*prices])[booked]}
    return columns | {"invoice": invoice.round(2)}


def write(path: str | Path, columns: Columns) -> None:
    with open(path, "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([list(columns), *zip(*columns.values(), strict=True)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1500, help="or days, for a time series")
    parser.add_argument("--output", type=Path, default=Path(), help="the folder to write to")
    options = parser.parse_args()
    options.output.mkdir(parents=True, exist_ok=True)
    for draw in (trips, dispatch, market, plant, shop, carriers):
        path = options.output / f"{draw.__name__}.csv"
        write(path, draw(options.rows, np.random.default_rng(0)))
        print(f"Wrote {path}")


if __name__ == "__main__":
    main()
