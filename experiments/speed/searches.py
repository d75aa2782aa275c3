"""The time of a whole search or backtest, after a short run that loads its kernels.

On one thread the time is the processor's, which other work on the machine disturbs less.
"""

import argparse
import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from cilo_torch import data, oracles, predictors, training
from experiments.quality.real_tasks import knapsack

BATTERY = Path(__file__).parents[1] / "configs/market.lp"


def searching(predictor: Any, oracle: Any, splits: Any, **options: Any) -> Callable[..., float]:
    def run(**more: Any) -> float:
        train, val, test = splits
        found = training.search(predictor, oracle, train, val, test=test, **options, **more)
        return found.winners[found.best_method].scores["test_regret"]

    return run


def work(name: str, folder: Path, seed: int) -> Callable[..., float]:
    if name == "knapsack":
        return searching(*knapsack(folder, seed))
    if name == "backtest":
        columns: dict[str, Any] = {"time": "time", "baseline": "published_forecast"}
        features = ["load_forecast", "wind_forecast"]
        table = data.read_table(folder / "prices_DE.csv", features, "price", **columns)
        battery = oracles.from_file(BATTERY, "net_*")
        return lambda **more: training.backtest(table, battery, **more).regret("best")
    task = data.polynomial(rows=1000, seed=seed)
    methods = ["spo+", "cilo"] if name == "two-methods" else training.DEFAULT_METHODS
    splits = task.train, task.val, task.test
    return searching(predictors.Linear(5, 40), task.oracle, splits, methods=methods)


def measure(name: str, folder: Path, seeds: int) -> dict[str, float]:
    clock = time.process_time if torch.get_num_threads() == 1 else time.perf_counter
    small = {"folds": 1, "seeds": 1} if name == "backtest" else {}
    work(name, folder, 0)(progress=False, trainer={"max_steps": 1}, **small)
    seconds = regret = 0.0
    for seed in range(seeds):
        torch.manual_seed(seed)
        run, start = work(name, folder, seed), clock()
        regret += 100 * run(progress=False, seed=seed) / seeds
        seconds += (clock() - start) / seeds
    return {"seconds": seconds, "regret": regret}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("work", choices=["two-methods", "default", "knapsack", "backtest"])
    parser.add_argument("--folder", type=Path, default=Path(), help="where the real data is")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--threads", type=int, default=1)
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    print(json.dumps(measure(options.work, options.folder, options.seeds)))


if __name__ == "__main__":
    main()
