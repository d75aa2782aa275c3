"""A training step (forward, backward, Adam) against PyEPO's, with each back end that is installed.

Our grid oracle knows the graph, and PyEPO's back ends are general solvers. So each peer gets two
ratios: against our grid oracle, and against our own general solver, `LinearProgram`.

Both sides are given the true decisions. The `peers` extra brings OR-Tools. Install gurobipy and
mpax for the others.
"""

import argparse
import os
from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import pyepo
import torch
from torch import Tensor, nn

from cilo_torch import data, losses, oracles
from experiments.speed.programs import grid_flow
from experiments.speed.timing import race, stepper

# Each back end's package, and its part of `pyepo.model`.
BACK_ENDS = {"GLOP": ("ortools", "ort"), "Gurobi": ("gurobipy", "grb"), "MPAX": ("mpax", "mpax")}


def peer_models(side: int, names: list[str]) -> dict[str, Any]:
    return {
        name: import_module(f"pyepo.model.{part}").shortestPathModel((side, side))
        for name, (package, part) in BACK_ENDS.items()
        if name in names and find_spec(package)
    }


def compare(side: int, rows: int, options: argparse.Namespace) -> None:
    task = data.polynomial(rows, grid=(side, side), test_rows=1)
    oracle, (features, costs) = task.oracle, task.train
    best, value = oracle(costs), oracle.value(costs).unsqueeze(1)

    def ours(loss: losses.Loss) -> Callable[[Tensor], Tensor]:
        return lambda predicted: loss(predicted, costs, best)

    def theirs(model: Any) -> Callable[[Tensor], Tensor]:
        spo = pyepo.func.SPOPlus(model, processes=options.threads)
        return lambda predicted: spo(predicted, costs, best, value)

    peers = {name: theirs(model) for name, model in peer_models(side, options.back_ends).items()}
    criteria = peers | {
        "ours": ours(losses.SPOPlusLoss(oracle)),
        "general LP": ours(
            losses.SPOPlusLoss(oracles.LinearProgram(**grid_flow(side, rows).arguments))
        ),
        "CILO": ours(losses.CILOLoss(oracle, fraction=0.5)),
        "torch MSE": lambda predicted: nn.functional.mse_loss(predicted, costs),
    }
    steps = {name: stepper(features, oracle.dim, loss) for name, loss in criteria.items()}
    times = race(steps, options.rounds)
    cells = [
        f"{name} {1e3 * times[name]:.2f} ms" for name in ("torch MSE", "ours", "CILO", "general LP")
    ]
    ratios = {name: times[name] / times["ours"] for name in peers}
    for name in peers:
        general = times[name] / times["general LP"]
        cells.append(f"{name} {1e3 * times[name]:.0f} ms ({ratios[name]:.0f}×, {general:.1f}×)")
    print(f"| {side}×{side} | {rows} |", " | ".join(cells), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--back-ends", nargs="+", choices=BACK_ENDS, default=list(BACK_ENDS))
    parser.add_argument("--sides", nargs="+", type=int, default=[5, 12])
    parser.add_argument("--rows", nargs="+", type=int, default=[256])
    parser.add_argument("--threads", type=int, default=1, help="and as many processes for PyEPO")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    if hasattr(os, "sched_setaffinity"):  # JAX and Gurobi would take every core.
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: options.threads])
    for side in options.sides:
        for rows in options.rows:
            compare(side, rows, options)


if __name__ == "__main__":
    main()
