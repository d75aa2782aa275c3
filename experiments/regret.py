"""Mean test regret of each method in `search`, with its default settings.

Run `python experiments/regret.py --help`.
"""

import argparse
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from statistics import fmean

import torch

from cilo_torch import data, predictors
from cilo_torch.training import search
from cilo_torch.training._methods import DEFAULT_METHODS, METHODS

TASKS: dict[str, Callable[..., data.Task]] = {
    "hinge": data.hinge,
    "planted": data.planted,
    "degree-8": partial(data.polynomial, degree=8, noise=0),
    "degree-6": partial(data.polynomial, degree=6, noise=0),
    "degree-4-noisy": partial(data.polynomial, degree=4, noise=0.5),
    "missing-features": data.missing_features,
}


def regrets(task: data.Task, seed: int, options: argparse.Namespace) -> dict[str, float]:
    train, val, test = (
        (features * options.feature_unit, costs * options.cost_unit)
        for features, costs in (task.train, task.val, task.test)
    )
    predictor = predictors.Linear(train[0].shape[1], task.oracle.dim)
    result = search(
        predictor,
        task.oracle,
        train,
        val,
        test=test,
        seed=seed,
        methods=options.methods,
        progress=False,
    )
    return {method: winner.scores["test_regret"] for method, winner in result.winners.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=DEFAULT_METHODS)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--feature-unit", type=float, default=1.0, help="multiplies the features")
    parser.add_argument("--cost-unit", type=float, default=1.0, help="multiplies the costs")
    options = parser.parse_args()
    torch.set_num_threads(1)
    for name in options.tasks:
        runs = defaultdict(list)
        for seed in range(options.seeds):
            task = TASKS[name](seed=seed)
            for method, regret in regrets(task, seed, options).items():
                runs[method].append(100 * regret)
        cells = (
            f"{method} {fmean(values):.2f}% ({min(values):.2f} to {max(values):.2f})"
            for method, values in runs.items()
        )
        print(f"{name}:", ", ".join(cells), flush=True)


if __name__ == "__main__":
    main()
