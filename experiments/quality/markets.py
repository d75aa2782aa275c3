"""The market study: backtests on real electricity prices, against LightGBM and published forecasts.

Every finished run is kept in the output folder, so repeating the command continues the study.
"""

import argparse
import json
import logging
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple

import lightgbm
import numpy as np
import torch
from matplotlib.figure import Figure
from torch import Tensor

from cilo_torch import data, metrics, oracles, predictors, training

CONFIGS = Path(__file__).parents[1] / "configs"
ROUNDS, ROUNDS_BETWEEN_LOOKS = 600, 50


class Market(NamedTuple):
    file: str
    reading: dict[str, Any]
    battery: str = "market.lp"
    folds: int = 4
    test_size: int = 91


HOURLY: dict[str, Any] = {"time": "time", "costs": "price", "baseline": "published_forecast"}
HOURLY["features"] = ["load_forecast", "[gw]*_forecast"]
IRISH: dict[str, Any] = {
    "time": "DateTime",
    "costs": "SMPEP2",
    "baseline": "SMPEA",
    "drop_incomplete": True,
}
IRISH["features"] = ["ForecastWindProduction", "SystemLoadEA", "SMPEA"]
MARKETS = {
    "Belgium": Market("prices_BE.csv", HOURLY),
    "Germany": Market("prices_DE.csv", HOURLY),
    "Nord Pool": Market("prices_NP.csv", HOURLY),
    "Ireland": Market("semo_electricity_prices.csv", IRISH, "battery.lp", 3, 118),
}
RUNS = ("network", "linear", "lightgbm")
# Each row of the table: its label, its run, and its forecast in that run.
ROWS = [
    ("Each hour's mean over the last 7 days", "network", "recent mean"),
    ("The published forecast", "network", "baseline"),
    ("LightGBM", "lightgbm", "best"),
    ("Linear, absolute error", "linear", "mse"),
    ("Linear, SPO+", "linear", "spo+"),
    ("Linear, SPO+ and then CILO", "linear", "cilo"),
    ("ItemNet, absolute error", "network", "mse"),
    ("ItemNet, SPO+", "network", "spo+"),
    ("ItemNet, SPO+ and then CILO", "network", "cilo"),
    ("The winner, with no baseline", "network", "unmixed"),
    ("The winner, with the published forecast as baseline", "network", "best"),
]


def boosted(table: data.Table, oracle: oracles.Oracle, start: int, size: int) -> Tensor:
    """Predictions for one block, from the settings and rounds with the lowest validation regret.

    It has our features and each item's place, and like our models it corrects the recent mean.
    """
    recent = table.features[..., table.derived_names.index("recent mean cost")]
    places = torch.arange(oracle.dim).expand_as(recent).unsqueeze(-1)
    is_ours = ["baseline" not in name for name in table.derived_names]
    features = torch.cat([table.features[..., is_ours], places], -1)
    train, val, test = slice(start - size), slice(start - size, start), slice(start, start + size)

    def predict(model: Any, rounds: int, rows: slice) -> Tensor:
        correction = model.predict(features[rows].flatten(0, 1).numpy(), num_iteration=rounds)
        return recent[rows] + torch.tensor(correction).view_as(recent[rows])

    candidates = []
    for objective, leaves in product(("l1", "l2"), (7, 31, 127)):
        rows = (
            features[train].flatten(0, 1).numpy(),
            (table.costs - recent)[train].flatten().numpy(),
        )
        settings = {"objective": objective, "num_leaves": leaves, "learning_rate": 0.05}
        settings |= {"feature_fraction": 0.7, "num_threads": 1, "verbose": -1}
        model = lightgbm.train(settings, lightgbm.Dataset(*rows), ROUNDS)
        for rounds in range(ROUNDS, 0, -ROUNDS_BETWEEN_LOOKS):
            regret = metrics.Regret(oracle)(predict(model, rounds, val), table.costs[val]).item()
            candidates.append((regret, model, rounds))
    _, model, rounds = min(candidates, key=lambda candidate: candidate[0])
    return predict(model, rounds, test)


def with_unmixed(result: training.BacktestResult) -> dict[str, Tensor]:
    """Adds the winner before its mix. No model sees the baseline, so this is that without one."""
    methods = [result.predictions[name] for name in training.DEFAULT_SERIES_METHODS]
    recent = result.table.features[-len(result.dates) :, :, 0]
    models = {"the average of the methods": torch.stack(methods).mean(0), "the recent mean": recent}
    models |= result.predictions
    parts = (
        models[fold.model][block] for fold, block in zip(result.folds, result.blocks, strict=True)
    )
    return result.predictions | {"unmixed": torch.cat([*parts]), "recent mean": recent}


def run(options: argparse.Namespace, job: tuple[str, str]) -> dict[str, list[float]]:
    """Each forecast's true objective on each day of the test."""
    name, kind = job
    path, market = options.output / f"{name}_{kind}.json", MARKETS[name]
    if path.exists():
        return json.loads(path.read_text())
    logging.getLogger("cilo_torch").setLevel(logging.ERROR)
    torch.set_num_threads(1)
    table = data.read_table(options.data / market.file, **market.reading)
    oracle = oracles.from_file(CONFIGS / market.battery, "net_*")
    size, tested = market.test_size, market.folds * market.test_size
    if kind == "lightgbm":
        starts = range(len(table.costs) - tested, len(table.costs), size)
        predictions = {"best": torch.cat([boosted(table, oracle, start, size) for start in starts])}
    else:
        linear = partial(predictors.SharedLinear, table.features.shape[-1], oracle.dim, bias=True)
        result = training.backtest(
            table, oracle, linear if kind == "linear" else None, market.folds, size,
            seeds=1 if kind == "linear" else 4, progress=False,
            trainer={"accelerator": "cpu", "max_steps": options.steps},
        )  # fmt: skip
        predictions = with_unmixed(result)
    problem, objectives = oracle.bind(), {}
    true = table.costs[-tested:].double()
    for forecast, predicted in (predictions | {"perfect": true}).items():
        decisions = problem.minimize(problem.lift(predicted.double()))
        objectives[forecast] = (problem.lift(true) * decisions).sum(-1)
    record = {forecast: each.tolist() for forecast, each in objectives.items()}
    temporary = path.with_suffix(".tmp")  # A run that is cut short leaves no half result.
    temporary.write_text(json.dumps(record))
    temporary.replace(path)
    return record


Results = dict[tuple[str, str], dict[str, np.ndarray]]


def comparison(results: Results, markets: list[str]) -> str:
    def size(market: str) -> float:
        return np.abs(results[market, "network"]["perfect"]).sum() / 100

    lines = [["Forecast", *markets], ["---"] * (1 + len(markets))]
    for label, kind, forecast in ROWS:
        runs = [results[market, kind] for market in markets]
        regrets = [(each[forecast] - each["perfect"]).sum() for each in runs]
        lines.append(
            [label, *(f"{r / size(m):.2f}" for r, m in zip(regrets, markets, strict=True))]
        )
    for label, ours, theirs in (
        ("Winner with no baseline − LightGBM", ("network", "unmixed"), ("lightgbm", "best")),
        ("Winner with baseline − published", ("network", "best"), ("network", "baseline")),
    ):
        cells = []
        for market in markets:
            gaps = results[market, ours[0]][ours[1]] - results[market, theirs[0]][theirs[1]]
            cells.append(
                "{:+.2f} ({:+.2f} to {:+.2f})".format(*training.total_gain(gaps / size(market)))
            )
        lines.append([label, *cells])
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def draw(results: Results, markets: list[str]) -> Figure:
    figure = Figure(figsize=(8, 3.2), layout="constrained")
    axes, places = figure.subplots(), np.arange(len(markets))
    bars = [
        ("LightGBM", "lightgbm", "best", "#8b95a3"),
        ("Published forecast", "network", "baseline", "#c2570a"),
        ("cilo backtest", "network", "unmixed", "#7fa9de"),
        ("cilo backtest, with that forecast", "network", "best", "#1558b0"),
    ]
    for number, (label, kind, forecast, colour) in enumerate(bars):
        runs = [results[market, kind] for market in markets]
        heights = [
            100 * (r[forecast] - r["perfect"]).sum() / np.abs(r["perfect"]).sum() for r in runs
        ]
        drawn = axes.bar(places + 0.21 * (number - 1.5), heights, 0.2, label=label, color=colour)
        axes.bar_label(drawn, fmt="%.1f", fontsize=8)
    axes.set_xticks(places, markets)
    axes.set_ylabel("regret in % (lower is better)")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="upper left", ncols=2)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder of the price files")
    parser.add_argument("--markets", nargs="+", choices=MARKETS, default=list(MARKETS))
    parser.add_argument(
        "--steps", type=int, default=-1, help="for each fit, in place of the default"
    )
    parser.add_argument("--output", type=Path, default=Path("runs/markets"))
    parser.add_argument("--processes", type=int, default=2)
    options = parser.parse_args()
    options.output.mkdir(parents=True, exist_ok=True)
    jobs = [(market, kind) for kind in RUNS for market in options.markets]
    with ProcessPoolExecutor(options.processes, get_context("spawn")) as pool:
        finished = zip(jobs, pool.map(partial(run, options), jobs), strict=True)
        results = {job: {k: np.array(v) for k, v in each.items()} for job, each in finished}
    table = comparison(results, options.markets)
    (options.output / "markets.md").write_text(table, encoding="utf-8")
    draw(results, options.markets).savefig(options.output / "markets.png", dpi=130)
    print(f"{table}\nWrote the results to {options.output}")


if __name__ == "__main__":
    main()
