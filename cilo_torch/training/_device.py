"""Choosing between a GPU and the CPU by trying both."""

import copy
import logging
import time
from collections.abc import Mapping, Sequence
from statistics import median
from typing import Any

import torch
from torch import nn

from cilo_torch._lightning import Unchosen
from cilo_torch._modules import copy_of
from cilo_torch.losses import Loss, ProximalLoss, SPOPlusLoss
from cilo_torch.training._batches import unpacked
from cilo_torch.training._data import DecisionData

_WARM_UP_STEPS, _TIMED_STEPS = 2, 5


def choose_accelerator(
    predictor: nn.Module,
    losses: Sequence[Loss],
    data: DecisionData,
    trainer: Mapping[str, Any],
    stored: str | None = None,
) -> str | None:
    """The faster of "cuda" and "cpu", for `accelerator="auto"`. It logs the choice and why.

    With a GPU present, it times a few steps on copies of the predictor and the losses, and changes
    no random state. It gives None if the `trainer` arguments name an accelerator.

    Args:
        predictor: The model to train.
        losses: The losses to train it on. Their times are added.
        data: The data, whose first batch is used.
        trainer: Arguments for Lightning's Trainer. Several devices, or a strategy, mean the GPU.
        stored: The choice of the run that this one continues, which is then kept.
    """
    asked = trainer.get("accelerator")
    if not (asked in (None, "auto") or isinstance(asked, Unchosen)):
        return None
    if not _has_gpu():  # Apple's MPS lacks the float64 that regret needs.
        return "cpu"
    is_alone = trainer.get("devices") in (None, 1, "1") and trainer.get("num_nodes") in (None, 1)
    is_usual = trainer.get("precision") in (None, 32, "32", "32-true", 64, "64", "64-true")
    if not (is_alone and is_usual and trainer.get("strategy") in (None, "auto")):
        return "cuda"
    log = logging.getLogger("cilo_torch").warning
    if stored is not None:
        log("Training on %s, as this run did before", stored)
        return stored
    times = {device: _step_time(predictor, losses, data, device) for device in ("cpu", "cuda")}
    faster = min(times, key=times.__getitem__)
    log(
        "Training on %s: a step takes %.2f ms on the CPU and %.2f ms on the GPU. To choose for "
        "yourself, set the trainer's accelerator",
        *(faster, 1e3 * times["cpu"], 1e3 * times["cuda"]),
    )
    return faster


def _has_gpu() -> bool:
    return torch.cuda.is_available()


def _step_time(
    predictor: nn.Module, losses: Sequence[Loss], data: DecisionData, device: str
) -> float:
    batch = next(iter(data.train_dataloader()))
    features, targets, given = unpacked(tuple(part.to(device) for part in batch))
    total = 0.0
    with torch.random.fork_rng([] if device == "cpu" else [torch.cuda.current_device()]):
        model = copy_of(predictor).to(device)
        for loss in losses:
            # A prox is many passes and solves of the kind that SPO+ makes once.
            own = (
                SPOPlusLoss(loss.oracle) if isinstance(loss, ProximalLoss) else copy.deepcopy(loss)
            )
            own, times = own.to(device), []
            for _ in range(_WARM_UP_STEPS + _TIMED_STEPS):
                start = time.perf_counter()
                own(model(features), *targets, **given).backward()
                if device == "cuda":
                    torch.cuda.synchronize()
                times.append(time.perf_counter() - start)
            total += median(times[_WARM_UP_STEPS:])
    return total / len(losses)
