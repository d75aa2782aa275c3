"""The flags `--optimizer` and `--lr_scheduler` of `cilo fit`."""

from functools import partial
from typing import Any

from jsonargparse import Namespace
from lightning.pytorch.cli import LightningArgumentParser, ReduceLROnPlateau, instantiate_class
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from cilo_torch.training import DecisionModule


def add_arguments(parser: LightningArgumentParser) -> None:
    options: Any = {"instantiate": False, "fail_untyped": False}
    parser.add_subclass_arguments(
        Optimizer,
        "optimizer",
        skip={"params"},
        help="A torch optimiser, as in --optimizer AdamW --optimizer.lr 0.01. By "
        "default it is Adam, at --model.learning_rate.",
        **options,
    )
    parser.add_subclass_arguments(
        (ReduceLROnPlateau, LRScheduler),
        "lr_scheduler",
        skip={"optimizer"},
        help="A torch learning rate scheduler, as in --lr_scheduler StepLR "
        "--lr_scheduler.step_size 10. Without one, the learning rate falls to zero over the run, "
        "or stays constant if you set --optimizer.",
        **options,
    )


def configure(
    module: DecisionModule, optimizer: Namespace | None, lr_scheduler: Namespace | None
) -> None:
    if optimizer is not None or lr_scheduler is not None:
        module.optimize_with(
            *(partial(_built, each) if each else None for each in (optimizer, lr_scheduler))
        )


def _built(config: Namespace, first_argument: Any) -> Any:
    try:
        return instantiate_class(first_argument, config.as_dict())
    except TypeError as error:
        raise ValueError(f"{config.class_path} cannot be built: {error}") from error
