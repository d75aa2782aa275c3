"""A CILO training step against an SPO+ step, on one thread."""

import argparse
from pathlib import Path

import torch
from programs import battery
from timing import race, stepper
from torch import Tensor

from cilo_torch import data, losses, oracles


def tasks(rows: int) -> dict[str, tuple[oracles.Oracle, Tensor, Tensor]]:
    grids = {side: data.polynomial(rows, grid=(side, side), test_rows=1) for side in (5, 12)}
    program = battery(48, rows)
    costs = torch.from_numpy(program.costs).float()
    features = costs[:, :48] / 15 - 4 + torch.randn(rows, 48)
    irish = oracles.from_file(Path(__file__).parent / "configs/battery.lp", "net_*")
    return {
        **{f"Grid, {side}×{side}": (task.oracle, *task.train) for side, task in grids.items()},
        "Battery, 48 periods": (oracles.LinearProgram(**program.arguments), features, costs),
        "`battery.lp`": (irish, features, costs[:, :48]),
    }


def compare(oracle: oracles.Oracle, features: Tensor, costs: Tensor, rounds: int) -> list[float]:
    """The times of SPO+, and of CILO at two fractions. Each starts from least squares."""
    best, ones = oracle(costs), torch.ones(len(costs), 1)
    inputs = torch.cat([features, ones], 1)
    fitted = inputs @ torch.linalg.lstsq(inputs, costs).solution
    criteria = [
        losses.SPOPlusLoss(oracle),
        *(losses.CILOLoss(oracle, fraction=f) for f in (0.5, 0.9)),
    ]
    steps = {
        str(number): stepper(
            features,
            oracle.dim,
            lambda change, loss=loss: loss(fitted + 1e-3 * change, costs, best),  # type: ignore[misc]
        )
        for number, loss in enumerate(criteria)
    }
    return [*race(steps, rounds).values()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=256)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    print("| Problem | SPO+ step | CILO, `fraction=0.5` | CILO, `fraction=0.9` |")
    for name, task in tasks(options.rows).items():
        spo, *cilo = compare(*task, options.rounds)
        print(f"| {name} | {1e3 * spo:.2f} ms |", *(f"{each / spo:.1f} |" for each in cilo))


if __name__ == "__main__":
    main()
