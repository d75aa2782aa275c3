"""Draws docs/online.png: each policy's mean regret against its bound."""

import argparse
from pathlib import Path

import torch
from matplotlib.figure import Figure

from cilo_torch import online

ACTIONS, ROUNDS, RUNS = 10, 20_000, 200


def draw() -> Figure:
    figure = Figure(figsize=(9, 3.2), layout="constrained")
    adversaries: dict[str, online.Stochastic | online.LowerBound | online.Adaptive] = {
        "Stochastic": online.Stochastic(torch.linspace(0.7, 0.3, ACTIONS)),
        "Lower-bound instance": online.LowerBound(ACTIONS, ROUNDS),
        "Adaptive": online.Adaptive(),
    }
    panels = figure.subplots(1, 3, sharey=True)
    for axes, (title, adversary) in zip(panels, adversaries.items(), strict=True):
        for kind in (online.Hedge, online.EXP3, online.EXP3IX):
            result = online.simulate(kind(ACTIONS, ROUNDS, batch_shape=RUNS), adversary, ROUNDS)
            (line,) = axes.plot(result.rounds, result.regret_curve.mean(1), label=kind.__name__)
            axes.plot(result.rounds, result.bound_curve.mean(1), "--", color=line.get_color())
        result = online.simulate(online.FollowTheLeader(ACTIONS, RUNS), adversary, ROUNDS)
        axes.plot(result.rounds, result.regret_curve.mean(1), "0.4", label="FollowTheLeader")
        axes.set(title=title, xlabel="round", ylim=(-50, 2400), xticks=(0, ROUNDS // 2, ROUNDS))
    panels[0].set_ylabel("mean regret (dashed: bound)")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    default = Path(__file__).parents[2] / "docs/online.png"
    parser.add_argument("--output", type=Path, default=default)
    options = parser.parse_args()
    torch.manual_seed(0)
    draw().savefig(options.output)


if __name__ == "__main__":
    main()
