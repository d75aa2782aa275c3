"""Ordering under uncertain demand: real sales against LightGBM, a depot, speed and size.

FOLDER holds the CSV files of the PyPI package ddop 0.7.6, from its ddop/datasets/data.
"""

import argparse
import logging
import resource
import time
from pathlib import Path
from typing import Any, NamedTuple

import cvxpy as cp
import highspy
import numpy as np
import pandas as pd
import torch
from torch import Tensor

from cilo_torch import data, oracles, predictors, training
from experiments.speed.timing import race

QUANTILES = (np.arange(10) + 0.5) / 10


class Shop(NamedTuple):
    table: data.Table
    plan: oracles.Plan
    folds: int


def joined(folder: Path, name: str) -> Any:
    return pd.concat(
        [pd.read_csv(folder / f"{name}_{part}.csv") for part in ("data", "target")], axis=1
    )


def restaurant(folder: Path) -> Shop:
    items = ["calamari", "fish", "shrimp", "chicken", "koefte", "lamb", "steak"]
    features = ["is_holiday", "is_closed", "temperature", "rain", "sunshine"]
    frame = joined(folder, "yaz")
    table = data.read_table(frame, features, uncertain=items, time="date")
    return Shop(
        table, oracles.Newsvendor([6, 6, 7, 4, 4, 6, 8], [3, 3, 3, 1.5, 1.5, 2.5, 4], 140), 2
    )


def bakery(folder: Path) -> Shop:
    frame = joined(folder, "bakery").query("store in (2, 3, 17, 19, 20, 21, 24, 26)")
    features = ["is_*holiday*", "promotion_currentweek", "rain", "temperature"]
    table = data.read_table(
        frame, features, uncertain="demand", time="date", item=["store", "product"]
    )
    return Shop(table, oracles.Newsvendor([0.3, 1.2, 0.8] * 8, [0.1, 0.5, 0.4] * 8, 3000), 4)


def boosted(shop: Shop, start: int, size: int, objectives: list[dict[str, Any]]) -> Tensor:
    """A block's scenarios from one model for each objective, on our features and each item's place.

    Validation chooses each one's leaves and rounds, and it is then refitted with those rows too.
    """
    import lightgbm

    features, sales = shop.table.features, shop.table.costs
    level, scale = features[..., 0], features[..., 3]
    places = torch.arange(sales.shape[1]).expand_as(sales).unsqueeze(-1)
    inputs, target = torch.cat([features[..., 3:], places], -1), (sales - level) / scale

    def rows(part: slice) -> Any:
        x, y, weight = (each[part].flatten(0, 1).numpy().copy() for each in (inputs, target, scale))
        return lightgbm.Dataset(x, y, weight=weight)

    def predicted(objective: dict[str, Any]) -> Tensor:
        tried: list[Any] = []
        for leaves in (7, 31):
            settings = objective | {"num_leaves": leaves, "learning_rate": 0.05, "verbose": -1}
            settings |= {"feature_fraction": 0.7, "num_threads": 1, "early_stopping_round": 30}
            parts = rows(slice(start - size)), 600, [rows(slice(start - size, start))]
            model = lightgbm.train(settings, *parts)
            tried.append((*model.best_score["valid_0"].values(), model.best_iteration, settings))
        _, rounds, settings = min(tried, key=lambda each: each[0])
        model = lightgbm.train(settings | {"early_stopping_round": 0}, rows(slice(start)), rounds)
        return torch.tensor(model.predict(inputs[test].flatten(0, 1).numpy())).view(size, -1)

    test = slice(start, start + size)
    return torch.stack([level[test] + scale[test] * predicted(each) for each in objectives], -1)


def shops(options: argparse.Namespace) -> None:
    for build in [each for each in (restaurant, bakery) if each.__name__ in options.shops]:
        shop, size = build(options.folder), 91
        trainer = {"max_steps": options.steps}
        result = training.backtest(
            shop.table,
            shop.plan,
            None,
            shop.folds,
            size,
            options.methods,
            progress=False,
            trainer=trainer,
        )
        costs = dict(result.objectives)
        for name, objectives in (
            ("LightGBM's point forecast", [{"objective": "l2"}]),
            ("its quantiles", [{"objective": "quantile", "alpha": each} for each in QUANTILES]),
        ):
            starts = range(len(shop.table) - shop.folds * size, len(shop.table), size)
            scenarios = torch.cat([boosted(shop, start, size, objectives) for start in starts])
            costs[name] = shop.plan.realised(shop.plan(scenarios), result.costs)
        print(
            f"{build.__name__}:", ", ".join(f"{n} {each.mean():.1f}" for n, each in costs.items())
        )
        print(f"  {result.service['best']}, 80% intervals held {result.coverage:.0%}", flush=True)


def depot(options: argparse.Namespace) -> None:
    random = np.random.default_rng(0)
    slopes, mixing = 6 * random.normal(size=(3, 4)), np.linalg.cholesky(1.25 * np.eye(4) - 0.25)

    def drawn(x: np.ndarray, count: int) -> Tensor:
        noise = (
            12 * np.exp(0.4 * x[:, :1, None]) * (mixing @ random.normal(size=(len(x), 4, count)))
        )
        return torch.tensor(60 + (x @ slopes)[..., None] + noise).clamp(min=0)

    stock, sent, short = (cp.Variable(4, nonneg=True) for _ in range(3))
    held, demand = cp.Variable(nonneg=True), cp.Parameter(4)
    cost = cp.sum(stock + 0.3 * sent + 4 * short) + 1.05 * held
    model = cp.Problem(cp.Minimize(cost), [stock + sent + short >= demand, cp.sum(sent) <= held])
    plan = oracles.TwoStage(model, [stock, held], demand)

    x, new = random.normal(size=(options.rows, 3)), random.normal(size=(options.rows * 2 // 3, 3))
    known = (torch.tensor(x).float(), drawn(x, 1)[..., 0].float())
    train, val = zip(*(each.tensor_split([options.rows * 4 // 5]) for each in known), strict=True)
    start, trainer = time.process_time(), {"max_steps": options.steps}
    found = training.search(
        predictors.Linear(3, 4), plan, train, val, progress=False, trainer=trainer
    )
    print(f"The search took {time.process_time() - start:.0f} s")
    forecasts = {
        n: each(torch.tensor(new).float()).detach() for n, each in found.predictors.items()
    }
    forecasts |= {
        "winner": forecasts[found.best_method],
        "its quantiles, all high together": forecasts[found.best_method].sort().values,
        "the true mean": torch.tensor(60 + new @ slopes)[..., None],
        "200 true draws": drawn(new, 200),
    }
    true = drawn(new, 1)[..., 0]
    for name, scenarios in forecasts.items():
        print(f"{name}: {plan.realised(plan(scenarios), true).mean():.1f}")


def speed(options: argparse.Namespace) -> None:
    """24 items share a capacity. The peer changes the demands in one warm HiGHS model."""
    random, items, count = np.random.default_rng(0), 24, 20
    short, over = random.uniform(2, 8, items), random.uniform(1, 4, items)
    scenarios = random.gamma(
        8, random.uniform(1, 5, (options.batch, items, 1)), (options.batch, items, count)
    )
    order, lacking, left = (cp.Variable(items, nonneg=True) for _ in range(3))
    demand = cp.Parameter(items)
    rules = [order + lacking - left == demand, cp.sum(order) <= 550]
    staged = oracles.TwoStage(
        cp.Problem(cp.Minimize(short @ lacking + over @ left), rules), order, demand
    )

    highs: Any = highspy.Highs()
    highs.silent()
    orders = [highs.addVariable(0) for _ in range(items)]
    for item in np.arange(items).repeat(count):
        under, beyond = (highs.addVariable(0, obj=each[item] / count) for each in (short, over))
        highs.addConstr(orders[item] + under - beyond == 0)
    highs.addConstr(sum(orders[1:], orders[0]) <= 550)
    places, batch = np.arange(items * count, dtype=np.int32), torch.tensor(scenarios)

    def loop() -> list[float]:
        values = []
        for row in scenarios.reshape(len(scenarios), -1):
            highs.changeRowsBounds(len(places), places, row, row)
            highs.run()
            values.append(highs.getObjectiveValue())
            highs.getSolution().col_value[:items]
        return values

    plans = {"Newsvendor": oracles.Newsvendor([*short], [*over], 550), "TwoStage": staged}
    for plan in plans.values():
        np.testing.assert_allclose(plan.value(batch[:4]), loop()[:4], rtol=1e-7)
    times = race(
        {"HiGHS": loop} | {n: lambda plan=plan: plan(batch) for n, plan in plans.items()}, 3
    )
    for name in plans:
        each = 1e6 * times[name] / len(batch)
        print(
            f"{name}: {each:.0f} µs a row, {times['HiGHS'] / times[name]:.1f} times HiGHS's speed"
        )


def size(options: argparse.Namespace) -> None:
    """Run it once for each number of items, since a process's peak memory never falls."""
    random, days = np.random.default_rng(0), pd.date_range("2024-01-01", periods=200)
    frame = pd.merge(
        pd.DataFrame({"day": days}), pd.DataFrame({"item": range(options.items)}), "cross"
    )
    frame["sales"] = random.poisson(random.gamma(0.5, 10, options.items)[frame["item"]])
    before, start = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.process_time()
    table = data.read_table(frame, uncertain="sales", time="day", item="item")
    plan, trainer = oracles.Newsvendor(3, 1, 5 * options.items), {"max_steps": 10}
    training.backtest(table, plan, folds=1, test_size=28, seeds=1, trainer=trainer, progress=False)
    grown = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1000
    print(f"{options.items} items: {time.process_time() - start:.1f} s, {grown:.0f} MB")


def main() -> None:
    studies = {each.__name__: each for each in (shops, depot, speed, size)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("study", choices=studies)
    add("--folder", type=Path, default=Path())
    add("--shops", nargs="+", default=["restaurant", "bakery"])
    add("--methods", nargs="+", help="in place of the default")
    add("--steps", type=int, default=-1, help="in place of the default")
    add("--rows", type=int, default=1500, help="for the depot")
    add("--batch", type=int, default=256, help="for speed")
    add("--items", type=int, default=100, help="for size")
    options = parser.parse_args()
    logging.getLogger("cilo_torch").setLevel(logging.ERROR)
    torch.set_num_threads(1)
    torch.manual_seed(0)
    studies[options.study](options)


if __name__ == "__main__":
    main()
