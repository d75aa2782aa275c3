"""Draws docs/plant.png, and prints the regrets of the README's backtest on several tables."""

import argparse
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from matplotlib.figure import Figure

from cilo_torch import data, oracles, predictors, training
from experiments.example_data import plant, write

LINES = {"mse": ("Trained for accuracy", "#c2570a"), "cilo": ("Trained for decisions", "#1558b0")}


def backtest(options: argparse.Namespace, seed: int) -> tuple[training.BacktestResult, np.ndarray]:
    """The result, and the load in each tested hour."""
    columns = plant(options.days, np.random.default_rng(seed))
    with TemporaryDirectory() as folder:
        write(path := Path(folder, "plant.csv"), columns)
        table = data.read_table(path, "load", "margin", time="time")
    linear = partial(predictors.SharedLinear, table.features.shape[-1], 24, bias=True)
    result = training.backtest(
        table,
        oracles.Box(0, 1, dim=24, maximize=True),
        None if options.network else linear,
        folds=options.folds,
        seeds=1,
        progress=False,
        trainer={"max_steps": options.steps},
    )
    return result, columns["load"][-result.costs.numel() :]


def draw(result: training.BacktestResult, load: np.ndarray) -> Figure:
    figure = Figure(figsize=(8, 3.8), layout="constrained")
    axes, span = figure.subplots(), np.array([30, 80])
    axes.axhline(0, color="0.2", linewidth=0.8)
    axes.plot(load[::4], result.costs.flatten()[::4], ".", ms=2, color="0.6", label="True margins")
    for method, (label, colour) in LINES.items():
        line = np.polynomial.Polynomial.fit(load, result.predictions[method].flatten(), 1)
        label += f": loses {result.regret(method):.1%} of the best profit"
        axes.plot(span, line(span), color=colour, linewidth=2, label=label)
        axes.plot(line.roots(), 0, "o", color=colour)
    axes.set(xlim=span, ylim=(-90, 130), xlabel="Load (GW)", ylabel="Margin (EUR)")
    axes.set_title("The plant runs where its forecast is above zero (made-up data)", fontsize=11)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="upper left", markerscale=4)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5, help="the picture shows the first")
    parser.add_argument("--network", action="store_true", help="in place of the linear model")
    parser.add_argument("--days", type=int, default=1500)
    parser.add_argument("--folds", type=int, default=4)
    parser.add_argument("--steps", type=int, default=-1, help="in place of the default")
    parser.add_argument("--output", type=Path, default=Path(__file__).parents[2] / "docs/plant.png")
    options = parser.parse_args()
    for seed in range(options.seeds):
        result, load = backtest(options, seed)
        print(*(f"{name} {result.regret(name):.2%}" for name in result.predictions), flush=True)
        if seed == 0 and not options.network:
            draw(result, load).savefig(options.output, dpi=130)


if __name__ == "__main__":
    main()
