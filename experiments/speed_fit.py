"""A whole Lightning fit against a plain torch loop and against PyEPO, on one thread."""

import argparse
import logging
import warnings
from functools import partial
from typing import Any

import pyepo
import torch
from lightning import Trainer
from lightning.fabric.utilities.warnings import PossibleUserWarning
from speed_steps import peer_models
from timing import race
from torch.utils.data import DataLoader

from cilo_torch import data, losses
from cilo_torch.training import DecisionData, DecisionModule

EPOCHS = 10


def plain(task: data.Task, batch_size: int) -> None:
    (features, costs), model = task.train, torch.nn.Linear(5, task.oracle.dim)
    loss, best = losses.SPOPlusLoss(task.oracle), task.oracle(costs)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    for _ in range(EPOCHS):
        for rows in torch.randperm(len(costs)).split(batch_size):
            optimizer.zero_grad()
            loss(model(features[rows]), costs[rows], best[rows]).backward()
            optimizer.step()


def lightning(task: data.Task, batch_size: int) -> None:
    module = DecisionModule(torch.nn.Linear(5, task.oracle.dim), losses.SPOPlusLoss(task.oracle))
    trainer = Trainer(accelerator="cpu", max_epochs=EPOCHS, barebones=True, limit_val_batches=0)
    trainer.fit(module, DecisionData(task.oracle, task.train, batch_size=batch_size))


def peer(task: data.Task, batch_size: int, problem: Any) -> None:
    rows = pyepo.data.dataset.optDataset(problem, *(part.numpy() for part in task.train))
    loss, model = pyepo.func.SPOPlus(problem, processes=1), torch.nn.Linear(5, task.oracle.dim)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    for _ in range(EPOCHS):
        for features, *targets in DataLoader(rows, batch_size, shuffle=True):
            optimizer.zero_grad()
            loss(model(features), *targets).backward()
            optimizer.step()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=16_384, help="PyEPO gets a quarter of them")
    rows = parser.parse_args().rows
    torch.set_num_threads(1)
    task = data.polynomial(rows, test_rows=1)
    for size in (256, 1024):
        times = race({fit.__name__: partial(fit, task, size) for fit in (plain, lightning)}, 5)
        loop, whole = times.values()
        print(f"Batches of {size}: {loop:.2f} s plain, {whole / loop:.2f} times that in Lightning")

    task = data.polynomial(rows // 4, test_rows=1)
    problems = peer_models(5, ["GLOP", "Gurobi"])
    fits = {name: partial(peer, task, 256, problem) for name, problem in problems.items()}
    times = race({"ours": partial(lightning, task, 256), **fits}, 3)
    for name in fits:
        print(
            f"PyEPO with {name}: {times[name]:.1f} s, {times[name] / times['ours']:.0f} times ours"
        )


if __name__ == "__main__":
    logging.getLogger("lightning.pytorch").setLevel(logging.WARNING)
    warnings.simplefilter("ignore", PossibleUserWarning)
    warnings.filterwarnings("ignore", ".*LeafSpec")
    main()
