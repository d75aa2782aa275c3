"""From a table of sales to tomorrow's orders. docs/demand.md explains it."""

from datetime import date, timedelta
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from cilo_torch import data, oracles, training

random, lines = np.random.default_rng(0), ["day,product,rain,margin,sales"]
for number in range(301):
    day, rain = date(2025, 1, 1) + timedelta(number), int(random.random() < 0.3)
    for product, usual, margin in (("bread", 90, 1.2), ("buns", 40, 0.8), ("cake", 8, 4.0)):
        expected = usual * (1.4 if day.weekday() > 4 else 1) * (1 - 0.3 * rain)
        sales = random.poisson(expected * random.lognormal(0, 0.15)) if number < 300 else ""
        lines.append(f"{day},{product},{rain},{margin},{sales}")
Path("sales.csv").write_text("\n".join(lines))

table = data.read_table(
    "sales.csv", "rain", uncertain="sales", time="day", item="product", given={"short": "margin"}
)
plan = oracles.Newsvendor(over=0.5, capacity=190)

result = training.backtest(table, plan, folds=1, test_size=56, seeds=1, directory="orders")

orders = result.model.decide("sales.csv")
for place, item in enumerate(orders["item"]):
    order, expected = orders["order"][place], orders["expected"][place]
    print(f"{item}: order {order:.0f}, and expect to sell {expected:.0f}")

assert result.intervals is not None
figure = Figure(figsize=(8, 3.5), layout="constrained")
axes, days = figure.subplots(), np.arange(56)
axes.fill_between(days, *result.intervals[:, 0].T, alpha=0.2, label="80% interval")
axes.plot(days, result.decisions["best"][:, 0], label="Our order")
axes.plot(days, result.decisions["baseline"][:, 0], ":", label="The recent level")
axes.plot(days, result.costs[:, 0], "k.", label="Sales")
axes.set(xlabel="Day of the test", ylabel="Loaves of bread")
figure.legend(loc="outside upper center", ncols=4)
figure.savefig("tomorrows-orders.png", dpi=110)
