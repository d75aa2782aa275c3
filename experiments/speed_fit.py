"""A whole Lightning fit against the same steps in a plain torch loop, on one thread."""

from functools import partial

import torch
from lightning import Trainer
from timing import race

from cilo_torch import data, losses
from cilo_torch.training import DecisionData, DecisionModule
from cilo_torch.training._fitting import quiet_lightning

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


if __name__ == "__main__":
    torch.set_num_threads(1)
    task = data.polynomial(16_384, test_rows=1)
    for size in (256, 1024):
        with quiet_lightning():
            times = race({fit.__name__: partial(fit, task, size) for fit in (plain, lightning)}, 5)
        loop, whole = times.values()
        print(
            f"Batches of {size}: {loop:.2f} s plain, and {whole / loop:.2f} times that in Lightning"
        )
