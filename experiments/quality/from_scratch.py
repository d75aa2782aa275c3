"""Each loss trains a linear predictor from a random start, on degree-6 paths without noise.

Every loss has the six settings that `search` would try, here with Adam's rate taken as it stands.
Validation regret picks the setting and the step.
"""

import argparse
import copy
from collections.abc import Mapping
from statistics import fmean

import torch
from torch import Tensor, nn

from cilo_torch import data, losses, metrics
from cilo_torch.training import METHODS

BATCH = 128


def regret(task: data.Task, model: nn.Module, split: tuple[Tensor, Tensor]) -> float:
    with torch.no_grad():
        return metrics.Regret(task.oracle)(model(split[0]), split[1]).item()


def train(task: data.Task, method: str, settings: Mapping[str, float], steps: int) -> nn.Module:
    features, costs = task.train
    best, model = task.oracle(costs), nn.Linear(features.shape[1], task.oracle.dim)
    arguments = {name: value for name, value in settings.items() if name != "rate"}
    if method == "cilo":  # With no warm start, a slack has nothing to be relative to.
        arguments = {"fraction": next(iter(arguments.values()))}
    loss: losses.Loss = METHODS[method].loss(task.oracle, **arguments)
    optimizer = torch.optim.Adam(model.parameters(), settings["rate"])
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.0, steps)
    kept = []
    for step in range(1, steps + 1):
        rows = torch.randperm(len(costs))[:BATCH]
        optimizer.zero_grad()
        loss(model(features[rows]), costs[rows], best[rows]).backward()
        optimizer.step()
        schedule.step()
        if step % 20 == 0 or step == steps:
            kept.append(copy.deepcopy(model))
    return min(kept, key=lambda model: regret(task, model, task.val))


def tuned_regret(method: str, seed: int, steps: int) -> float:
    task = data.polynomial(degree=6, noise=0, seed=seed)
    torch.manual_seed(seed)
    models = [train(task, method, settings, steps) for settings in METHODS[method].plan]
    return regret(task, min(models, key=lambda model: regret(task, model, task.val)), task.test)


def main() -> None:
    # s-CILO starts from a trained model by definition.
    methods = [method for method in METHODS if method != "s-cilo"]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--methods", nargs="+", choices=methods, default=methods)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--steps", type=int, default=400)
    options = parser.parse_args()
    torch.set_num_threads(1)
    for method in options.methods:
        regrets = [tuned_regret(method, seed, options.steps) for seed in range(options.seeds)]
        print(f"{method}: {fmean(regrets):.2%}", [f"{value:.2%}" for value in regrets], flush=True)


if __name__ == "__main__":
    main()
