"""Choosing between a GPU and the CPU, from the size of a training step."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from cilo_torch._lightning import Unchosen
from cilo_torch._modules import copy_of
from cilo_torch.losses import Loss
from cilo_torch.training._data import DecisionData

# A core does this many operations in a few milliseconds, which is about the time that a step
# spends in Python on either device.
_LARGE_STEP = 200_000_000
_OPERATIONS_FOR_A_COST = 200


def choose_accelerator(
    predictor: nn.Module,
    losses: Sequence[Loss],
    data: DecisionData,
    trainer: Mapping[str, Any],
    stored: str | None = None,
    models: int = 1,
) -> str | None:
    """Choose between the CPU and the GPU, from the size of a training step.

    A small model gains nothing from a GPU. So a GPU is chosen if a step takes at least 200 million
    operations, counting the predictor's forward and backward passes, and 200 for each cost that is
    solved for. The choice is logged, and does not depend on the machine's speed. With no CUDA GPU,
    the answer is "cpu".

    Args:
        predictor: The model to train.
        losses: The losses that it will be trained on. Their oracles count towards the size.
        data: The data, of which the first training batch is used.
        trainer: The arguments for Lightning's `Trainer`. If they ask for several devices, a
            strategy, or a half or mixed precision, an available GPU is always chosen.
        stored: When resuming a run, the choice that it made, which is kept. None is for a new run.
        models: How many such models take each step together.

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
    operations = models * _operations(predictor, losses, data)
    device, size = ("cuda", "large") if operations >= _LARGE_STEP else ("cpu", "small")
    log(
        "Training on %s, since a step of %.2g operations is %s. To choose for yourself, set the "
        "trainer's accelerator",
        *(device, operations, size),
    )
    return device


def _has_gpu() -> bool:
    return torch.cuda.is_available()


def _operations(predictor: nn.Module, losses: Sequence[Loss], data: DecisionData) -> float:
    features = next(iter(data.train_dataloader()))[0]
    with FlopCounterMode(display=False) as counter:
        copy_of(predictor).to(features.device).eval()(features[:1])
    solved = max((loss.oracle.dim for loss in losses), default=0)
    # The backward pass takes twice the work of the forward one.
    return len(features) * (3 * counter.get_total_flops() + _OPERATIONS_FOR_A_COST * solved)
