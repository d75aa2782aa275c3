"""Published tasks on real data, under `search` with its default settings.

FOLDER holds three files. knapsack_prices.npz has `features`, `prices` and `weights` for 789 days of
48 items, and knapsack_energy.npz the same with `values` for `prices`. speed_humps.npz has
`train_features` and `train_values`, and the same for `val` and `test`.
"""

import argparse
import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy import stats
from torch import nn

from cilo_torch import oracles, predictors, training

Task = tuple[nn.Module, oracles.Oracle, list[Any]]


def knapsack(folder: Path, _: int) -> Task:
    arrays = np.load(folder / "knapsack_prices.npz")
    parts = (torch.tensor(arrays[name]).split([441, 111, 237]) for name in ("features", "prices"))
    oracle = oracles.Knapsack(arrays["weights"], 30, maximize=True)
    return predictors.ItemNet(8, 48), oracle, [*zip(*parts, strict=True)]


def humps(folder: Path, _: int) -> Task:
    arrays = {
        name: torch.tensor(each) for name, each in np.load(folder / "speed_humps.npz").items()
    }
    splits = [(arrays[f"{n}_features"], arrays[f"{n}_values"]) for n in ("train", "val", "test")]
    return predictors.ItemNet(9, 2107), oracles.TopK(2107, 107, maximize=True), splits


def energy(folder: Path, seed: int) -> Task:
    arrays = np.load(folder / "knapsack_energy.npz")
    days = np.random.default_rng(seed).permutation(789)
    parts = (torch.tensor(arrays[n][days]).split([550, 100, 139]) for n in ("features", "values"))
    oracle = oracles.Knapsack(arrays["weights"], 60, maximize=True)
    return predictors.SharedLinear(8, bias=True), oracle, [*zip(*parts, strict=True)]


TASKS = {each.__name__: each for each in (knapsack, humps, energy)}
# Every rival of the linear model gets a plain grid of six settings, and a second round after SPO+.
_GRID = [{"fraction": value, "rate": rate} for value in (0.5, 0.7, 0.9) for rate in (0.03, 0.3)]
EVEN: list[str | training.Method] = [
    "spo+",
    replace(training.METHODS["spo+"], name="spo+again", warm_start=False),
    replace(training.METHODS["cilo"], name="cilo-plain", plan=_GRID),
    "cilo",
    "perturbation-gradient",
]


def run(name: str, folder: Path, seed: int, steps: int) -> dict[str, float]:
    torch.manual_seed(seed)
    predictor, oracle, (train, val, test) = TASKS[name](folder, seed)
    result = training.search(
        predictor, oracle, train, val, test=test, seed=seed, progress=False,
        methods=EVEN if name == "energy" else training.DEFAULT_METHODS,
        trainer={"max_steps": steps},
    )  # fmt: skip
    regrets = {n: 100 * each.scores["test_regret"] for n, each in result.winners.items()}
    return regrets | {"winner": regrets[result.best_method]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=[*TASKS])
    parser.add_argument("--seeds", type=int, help="by default 3, or 10 splits of the energy task")
    parser.add_argument("--steps", type=int, default=-1, help="in place of the default")
    options = parser.parse_args()
    logging.getLogger("cilo_torch").setLevel(logging.ERROR)
    for name in options.tasks:
        seeds = range(options.seeds or (10 if name == "energy" else 3))
        runs = [run(name, options.folder, seed, options.steps) for seed in seeds]
        found = {method: np.array([each[method] for each in runs]) for method in runs[0]}
        print(f"{name}:", ", ".join(f"{n} {each.mean():.2f}" for n, each in found.items()))
        for rival in ("spo+again", "perturbation-gradient") if name == "energy" else ():
            gaps = found["cilo-plain"] - found[rival]
            width = stats.t.ppf(0.975, len(gaps) - 1) * stats.sem(gaps)
            print(f"  cilo-plain − {rival}: {gaps.mean():+.2f} ± {width:.2f}")


if __name__ == "__main__":
    main()
