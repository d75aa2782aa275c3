"""Backtest a battery against your own forecast. See docs/prices.md."""

from pathlib import Path

import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np

from cilo_torch import data, oracles, training

# 1. Write down one day of the battery, with a Parameter for the prices.
price = cp.Parameter(24)
charge = cp.Variable(24, name="charge", bounds=[0, 1])
discharge = cp.Variable(24, name="discharge", bounds=[0, 1])
stored = cp.cumsum(0.9 * charge - discharge)
profit = price @ (discharge - charge) - 2 * cp.sum(discharge)
battery = oracles.from_cvxpy(cp.Problem(cp.Maximize(profit), [stored >= 0, stored <= 3]), price)

# 2. Make up 400 days of hourly history. The forecast underrates the wind.
random = np.random.default_rng(0)
hours = np.arange(400 * 24)
load = 50 + 12 * np.sin((hours - 9) * np.pi / 12) + 5 * np.sin(hours * np.pi / 6)
wind = 80 * np.convolve(random.normal(size=len(hours) + 11), np.ones(12) / 12, "valid") ** 2
prices = load - wind + random.normal(0, 2, len(hours))
forecast = load - wind / 3 + random.normal(0, 2, len(hours))
times = np.datetime64("2025-01-01T00:00") + hours.astype("timedelta64[h]")
lines = map("{},{:.2f},{:.2f},{:.2f},{:.2f}\n".format, times, prices, load, wind, forecast)
Path("hourly.csv").write_text("time,price,load,wind,our_forecast\n" + "".join(lines))

table = data.read_table(
    "hourly.csv",
    time="time",
    period="day",
    costs="price",
    features=["load", "wind"],
    baseline="our_forecast",
)

# 3. Replay the last 2 x 45 days, training afresh before each block.
result = training.backtest(
    table, battery, folds=2, test_size=45, seeds=1, unit="EUR", directory="battery"
)

# 4. Draw the gain over the forecast, day by day.
figure, axes = plt.subplots(figsize=(7.5, 3.6), layout="constrained")
dates = np.array(result.dates, dtype="datetime64[D]")
for name, label in (("perfect", "Perfect foresight"), ("best", "The winner")):
    axes.plot(dates, result.gains(name, against="baseline").cumsum(0), label=label)
axes.set(ylabel="Total gain over your forecast (EUR)")
axes.legend()
figure.autofmt_xdate()
figure.savefig("battery-backtest.png")
