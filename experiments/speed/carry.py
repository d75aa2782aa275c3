"""The processor time of a backtest with `carry`, against the same backtest without."""

import argparse
import logging
import time
from typing import Any

import cvxpy as cp
import numpy as np
import pandas as pd
import torch

from cilo_torch import data, oracles, training

Task = tuple[data.Table, oracles.Oracle, dict[str, str]]
ITEMS = [*"abcde"]


def history(mean: float, spread: float) -> Any:
    random = np.random.default_rng(0)
    signal = random.normal(size=(400, 1))
    values = mean + spread * (signal * random.normal(size=5) + random.normal(size=(400, 5)))
    days = pd.date_range("2024-01-01", periods=400)
    return pd.DataFrame(values, columns=ITEMS).assign(day=days, signal=signal)


def stock() -> Task:
    table = data.read_table(history(30, 3), "signal", uncertain=ITEMS, time="day")
    return table, oracles.Newsvendor(3, 1, 160, spoils=0.2), {"stock": "leftover"}


def generator() -> Task:
    price, before = cp.Parameter(5), cp.Parameter(5, name="before", value=np.zeros(5))
    output = cp.Variable(5, name="output", nonneg=True)
    rules = [output <= 10, output - before <= 3, before - output <= 3]
    problem = cp.Problem(cp.Maximize((price - 30) @ output), rules)
    table = data.read_table(history(30, 3), "signal", ITEMS, time="day")
    return table, oracles.from_cvxpy(problem, price, given=[before]), {"before": "output"}


def portfolio() -> Task:
    returns, held = cp.Parameter(5), cp.Parameter(5, name="held", value=np.full(5, 0.2))
    weights = cp.Variable(5, name="weights", nonneg=True)
    gain = returns @ weights - 0.01 * cp.sum_squares(weights) - 0.001 * cp.norm1(weights - held)
    problem = cp.Problem(cp.Maximize(gain), [cp.sum(weights) == 1])
    table = data.read_table(history(0, 0.01), "signal", ITEMS, time="day")
    return table, oracles.from_cvxpy(problem, returns, given=[held]), {"held": "weights"}


def seconds(table: data.Table, oracle: oracles.Oracle, carry: Any, steps: int, size: int) -> float:
    start, trainer = time.process_time(), {"max_steps": steps}
    training.backtest(
        table, oracle, None, 1, size, seeds=1, carry=carry, trainer=trainer, progress=False
    )
    return time.process_time() - start


def main() -> None:
    tasks = {each.__name__: each for each in (stock, generator, portfolio)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", choices=tasks, default=[*tasks])
    parser.add_argument("--steps", type=int, default=-1, help="in place of the default")
    parser.add_argument("--test-size", type=int, default=91)
    options = parser.parse_args()
    logging.getLogger("cilo_torch").setLevel(logging.ERROR)
    torch.set_num_threads(1)
    for name in options.tasks:
        table, oracle, rule = tasks[name]()
        seconds(table, oracle, None, 1, 7)  # Loads the kernels.
        plain, carried = (
            seconds(table, oracle, each, options.steps, options.test_size) for each in (None, rule)
        )
        print(f"{name}: {plain:.1f} s, and {carried:.1f} s with carry: {carried / plain:.2f} times")


if __name__ == "__main__":
    main()
