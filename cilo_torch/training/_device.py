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
    """Choose between the CPU and the GPU, by timing a few training steps on each.

    A small model often trains faster on the CPU. The timing uses copies of the predictor and the
    losses, and changes no random state. Its outcome is logged. With no CUDA GPU, the answer is
    "cpu" at once.

    Args:
        predictor: The model to train.
        losses: The losses that it will be trained on. Their step times are averaged.
        data: The data, of which the first training batch is used.
        trainer: The arguments for Lightning's `Trainer`. If they ask for several devices, a
            strategy, or a half or mixed precision, an available GPU is chosen without timing.
        stored: When resuming a run, the choice that it made, which is kept in place of a new
            timing. None is for a new run.

    Returns:
        "cpu" or "cuda", or None if `trainer` already names an accelerator other than "auto".

    Examples:
        >>> from cilo_torch import data, losses, predictors, training
        >>> task = data.hinge(rows=40, test_rows=10)
        >>> model, loss = predictors.Linear(1, 1), losses.SPOPlusLoss(task.oracle)
        >>> splits = training.DecisionData(task.oracle, task.train)
        >>> training.choose_accelerator(model, [loss], splits, trainer={}) in ("cpu", "cuda")
        True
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
            # A proximal step repeats the passes and solves of one SPO+ step, so time that instead.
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
