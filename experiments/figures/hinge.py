"""Draws docs/hinge.png: where each method's line crosses zero on the hinge task."""

import argparse
from pathlib import Path

import torch
from matplotlib.figure import Figure

from cilo_torch import data, predictors
from cilo_torch.training import search


@torch.no_grad()
def draw(task: data.Task, lines: dict[str, torch.nn.Module], regrets: dict[str, float]) -> Figure:
    figure = Figure(figsize=(7.5, 3.8), layout="constrained")
    axes = figure.subplots()
    order = task.test[0][:, 0].argsort()
    x, expected = (column[order] for column in task.test)
    axes.scatter(task.train[0], task.train[1], s=3, color="0.8", label="training costs")
    axes.plot(x, expected, color="black", label="E[c | x]")
    axes.axhline(0, color="0.4", linewidth=0.6)
    for method, name in (("mse", "least squares"), ("spo+", "SPO+"), ("cilo", "CILO")):
        costs = lines[method](x)
        (line,) = axes.plot(x, costs, label=f"{name}: {regrets[method]:.1%} regret")
        axes.plot(x[costs.abs().argmin()], 0, "o", color=line.get_color())
    axes.set(xlabel="feature x", ylabel="cost", xlim=(0, 2), ylim=(-2.2, 1.5))
    axes.set_title("Only the sign decides, and the true sign changes at x = 0.5")
    axes.legend(loc="lower right")
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=Path(__file__).parents[2] / "docs/hinge.png")
    parser.add_argument("--steps", type=int, default=-1, help="for each candidate")
    options = parser.parse_args()
    task, line, trainer = data.hinge(), predictors.Linear(1, 1), {"max_steps": options.steps}
    result = search(line, task.oracle, task.train, task.val, test=task.test, trainer=trainer)
    regrets = {method: winner.scores["test_regret"] for method, winner in result.winners.items()}
    draw(task, result.predictors, regrets).savefig(options.output)


if __name__ == "__main__":
    main()
