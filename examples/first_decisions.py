"""Plan a bakery's day from a table and an LP file. See docs/first-decisions.md."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import torch

from cilo_torch import data, inference, oracles, predictors, training

# 1. Write down the problem. The zeros stand for the profits that we will predict.
Path("bakery.lp").write_text("""\
Maximize
 profit: 0 bread + 0 pies + 0 tarts + 0 sorbet
Subject To
 oven: 2 bread + 3 pies + 1 tarts <= 60
 staff: 1 bread + 2 pies + 2 tarts + 2 sorbet <= 50
Bounds
 bread <= 25
 pies <= 15
 tarts <= 15
 sorbet <= 15
End
""")
oracle = oracles.from_file("bakery.lp", predicted=["bread", "pies", "tarts", "sorbet"])
print(oracle(torch.tensor([10.0, 30.0, 20.0, 5.0])))

# 2. Make up a history, and read it as you would read your own.
random = np.random.default_rng(0)
temperature, rain = random.uniform(0, 32, 1500), random.uniform(0, 1, 1500)
typical = [
    10 + 2 * rain,  # bread
    14 + 40 * np.exp(-temperature / 5) + 6 * rain,  # pies
    22 - 6 * rain,  # tarts
    4 + np.exp(temperature / 6.5) * (1 - rain / 2),  # sorbet
]
history = np.column_stack([temperature, rain, *(typical * random.uniform(0.9, 1.1, (4, 1500)))])
header = "temperature,rain,profit_bread,profit_pies,profit_tarts,profit_sorbet"
np.savetxt("bakery.csv", history, fmt="%.2f", delimiter=",", header=header, comments="")

table = data.read_table("bakery.csv", features=["temperature", "rain"], costs="profit_*")
days = torch.arange(1500).split([900, 300, 300])
train, val, test = ((table.features[rows], table.costs[rows]) for rows in days)

# 3. Train by every default method, and keep the best.
result = training.search(predictors.Linear(2, 4), oracle, train, val, test=test, directory="bakery")

# 4. Decide a new day: 27 degrees, with a 10% chance of rain.
model = inference.load("bakery/best.ckpt")
print(model.decide(torch.tensor([27.0, 0.1])))

# 5. Draw the profit that each model lost on the test days.
weather, profits = test
figure, axes = plt.subplots(figsize=(7.5, 3.6), layout="constrained")
for method, label in (("mse", "Least squares"), (result.best_method, "The winner")):
    earned = (profits * oracle(result.predictors[method](weather))).sum(1)
    lost = oracle.value(profits) - earned
    axes.scatter(weather[:, 0], lost, s=12, alpha=0.7, label=f"{label}: {lost.mean():.1f} a day")
axes.set(xlabel="Temperature (°C)", ylabel="Profit lost against perfect foresight")
axes.legend()
figure.savefig("first-decisions.png")
