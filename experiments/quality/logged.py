"""Learning from logs: regret, the coverage of the intervals, deciding online, and size."""

import argparse
import logging
import math
import re
import resource
import time
from collections.abc import Callable
from functools import partial
from statistics import fmean
from typing import Any

import torch
from torch import Tensor, nn

from cilo_torch import data, logs, metrics, online, oracles, predictors, training


def suppliers(rows: int = 1600, *, test_rows: int = 10_000, seed: int = 0) -> data.Task[Any]:
    """Buy from 3 of 12 suppliers, whose prices rise steeply under their own mix of four features.

    Seven times in ten the buyer follows a rule that knows one feature, and otherwise picks at
    random.
    """
    random, oracle = torch.Generator().manual_seed(seed), oracles.TopK(12, 3, maximize=False)
    mixing, base = torch.randn(4, 12, generator=random) / 2, 2 + torch.rand(12, generator=random)

    def draw(count: int) -> tuple[Tensor, Tensor]:
        features = torch.randn(count, 4, generator=random)
        return features, base + 2 * nn.functional.softplus(features @ mixing - 0.5, 3) ** 2

    def log(count: int) -> data.Logged:
        features, costs = draw(count)
        costs = costs + 0.3 * torch.randn(count, 12, generator=random)
        follows = torch.rand(count, 1, generator=random) < 0.7
        rule = base + features[:, :1] @ mixing[:1]
        taken = oracle(rule.where(follows, torch.rand(count, 12, generator=random)))
        return data.Logged(features, taken, (costs * taken).sum(1))

    return data.Task(oracle, log(rows), log(rows // 4), draw(test_rows))


def clicks(rows: int = 3000, *, test_rows: int = 10_000, seed: int = 0) -> data.Task[Any]:
    """Show one of 30 banners at random. Each is clicked once in 200 times."""
    random = torch.Generator().manual_seed(seed)

    def log(count: int) -> data.Logged:
        features = torch.randn(count, 1, generator=random)
        shown = torch.randint(30, (count,), generator=random)
        clicked = torch.rand(count, generator=random) < 0.005
        return data.Logged(features, shown, clicked, probabilities=torch.full([count], 1 / 30))

    test = torch.randn(test_rows, 1, generator=random), torch.full([test_rows, 30], 0.005)
    return data.Task(oracles.Simplex(30, maximize=True), log(rows), log(rows // 4), test)


Tasks = dict[str, Callable[..., data.Task[Any]]]
TASKS: Tasks = {
    "Routes, totals": data.logged_routes,
    "Routes, arc by arc": partial(data.logged_routes, arcs_seen=True),
    "Routes, cautious policy": partial(data.logged_routes, caution=1.0),
    "Suppliers": suppliers,
}


def searched(task: data.Task[Any], seed: int) -> training.SearchResult:
    predictor = predictors.Linear(task.train.features.shape[1], task.oracle.dim)
    return training.search(
        predictor, task.oracle, task.train, task.val, test=task.test, seed=seed, progress=False
    )


def _chosen(options: argparse.Namespace, tasks: Tasks = TASKS) -> Tasks:
    return {name: draw for name, draw in tasks.items() if re.search(options.tasks, name)}


def regret(options: argparse.Namespace) -> None:
    print("| Log | Plain regression |", *(f"{m} |" for m in training.DEFAULT_METHODS), "Winner |")
    for name, draw in _chosen(options).items():
        rows = []
        for seed in range(options.seeds):
            result = searched(draw(options.rows or 1600, seed=seed), seed)
            assert result.log_report is not None
            winners = [*result.winners.values(), result.winners[result.best_method]]
            scores = [result.log_report.regression_scores, *(each.scores for each in winners)]
            rows.append([100 * each["test_regret"] for each in scores])
        print(f"| {name} |", *(f"{fmean(c):.2f} |" for c in zip(*rows, strict=True)), flush=True)


def coverage(options: argparse.Namespace) -> None:
    """Each log is a new world, with a fixed linear model whose true cost is known."""
    print("| Log | Hold the true cost | Infinite | Mean half-width of the rest, over that cost |")
    for name, draw in _chosen(options, TASKS | {"Clicks": clicks}).items():
        covered, widths = [], []
        for seed in range(options.logs):
            task = draw(options.rows or 1600, test_rows=100_000, seed=seed)
            model = logs.plain_regression(task.oracle, task.val)
            features, costs = task.test
            true = (task.oracle(model(features)) * costs).sum(1).mean().item()
            estimates = logs.Estimator(task.oracle, task.train, seed=seed).estimates
            found = training.evaluate_on_log(model, estimates, warn=False)
            covered.append(found["low"] <= true <= found["high"])
            widths.append((found["high"] - found["low"]) / 2 / true)
        finite = [width for width in widths if math.isfinite(width)]
        held, width = f"{sum(covered)} of {len(covered)}", fmean(finite or [math.nan])
        print(f"| {name} | {held} | {len(widths) - len(finite)} | {width:.1%} |", flush=True)


def deciding(options: argparse.Namespace) -> None:
    """EXP3 has one action for each route, and is told the range that 98% of the totals lie in."""
    rounds, curves = options.rows or 5000, {"Explorer": [], "EXP3": []}  # type: ignore[var-annotated]
    for seed in range(options.seeds):
        task = data.logged_routes(test_rows=rounds, seed=seed)
        (features, means), routes = task.test, task.train.decisions.unique(dim=0).float()
        noise = torch.rand(means.shape, generator=torch.Generator().manual_seed(seed)) - 0.5
        totals, best = (means + noise) @ routes.T, task.oracle.value(means)
        policy, taken = online.Explorer(task.oracle, seed=seed), []
        for row, costs in zip(features, means + noise, strict=True):
            choice = policy.decide(row)
            policy.update(choice, paid=costs @ choice.decision)
            taken.append(choice.decision)
        curves["Explorer"].append((torch.stack(taken) * means).sum(1) - best)

        low, high = totals.quantile(torch.tensor([0.01, 0.99])).tolist()
        bandit, actions = online.EXP3(len(routes), horizon=rounds, seed=seed), []
        for rewards in ((high - totals) / (high - low)).clamp(0, 1):
            action, chance = bandit.sample()
            bandit.update(action, rewards[action], chance)
            actions.append(action)
        curves["EXP3"].append((routes[torch.stack(actions)] * means).sum(1) - best)
    print("| Policy | Regret a round, in each fifth of the rounds | Total |")
    for name, runs in curves.items():
        mean = torch.stack(runs).mean(0)
        fifths = ", ".join(f"{part.mean():.3f}" for part in mean.chunk(5))
        print(f"| {name} | {fifths} | {mean.sum():,.0f} |")


def size(options: argparse.Namespace) -> None:
    task, start = data.logged_routes(options.rows or 100_000), time.perf_counter()
    best, seconds = searched(task, 0).best, time.perf_counter() - start
    features, costs = task.test
    print(
        f"{len(task.train):,} rows: {seconds:.0f} s, "
        f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GB, "
        f"{metrics.Regret(task.oracle)(best(features), costs):.2%} regret"
    )


def main() -> None:
    studies = {study.__name__: study for study in (regret, coverage, deciding, size)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=studies)
    parser.add_argument("--rows", type=int, help="or rounds; each study has its own default")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--logs", type=int, default=200, help="for coverage")
    parser.add_argument("--tasks", default="", help="a pattern for the names of the logs")
    options = parser.parse_args()
    torch.set_num_threads(1)
    logging.getLogger("cilo_torch").setLevel(logging.ERROR)
    studies[options.study](options)


if __name__ == "__main__":
    main()
