"""How this library sets Lightning up."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import torch
from lightning import Trainer
from lightning.fabric.utilities.warnings import PossibleUserWarning
from lightning.pytorch.loggers import TensorBoardLogger
from lightning.pytorch.trainer import trainer as trainer_module
from lightning.pytorch.utilities.seed import isolate_rng


class Unchosen(str):
    """The name of an accelerator that the user did not choose, so a faster one may replace it."""


def default_accelerator() -> str:
    # Not "auto", which would pick Apple's MPS: regret and CILO need float64.
    return Unchosen("cuda" if torch.cuda.is_available() else "cpu")


def run_logger(folder: Path) -> TensorBoardLogger:
    """A logger whose run is named by `folder` alone, with no version_0."""
    return TensorBoardLogger(folder.parent, name="", version=folder.name, default_hp_metric=False)


def log_settings(logger: TensorBoardLogger, settings: dict[str, Any], regret: float) -> None:
    logger.log_hyperparams(settings, {"best/val_regret": regret})
    logger.finalize("success")


@contextmanager
def quiet_lightning() -> Iterator[None]:
    """Silence the banner, tips and advice on DataLoaders that each Trainer would print.

    It also keeps a fit from reading every GPU's random state, which would start CUDA.
    """
    loggers = [logging.getLogger(f"lightning.{part}") for part in ("pytorch", "fabric")]
    # The user asked for any output of callbacks and profilers, so it stays.
    asked = [logging.getLogger(f"lightning.pytorch.{part}") for part in ("callbacks", "profilers")]
    levels = {logger: logger.level for logger in loggers + asked}
    for logger in asked:
        logger.setLevel(logger.getEffectiveLevel())
    for logger in loggers:
        logger.setLevel(logging.WARNING)
    earlier, trainer_module.isolate_rng = (
        trainer_module.isolate_rng,
        partial(isolate_rng, include_cuda=False),
    )
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", PossibleUserWarning)
            warnings.filterwarnings("ignore", ".*LeafSpec|Checkpoint directory .* not empty")
            warnings.filterwarnings("ignore", ".*Found .* module.s. in eval mode")
            yield
    finally:
        trainer_module.isolate_rng = earlier
        for logger, level in levels.items():
            logger.setLevel(level)


def build_trainer(**options: Any) -> Trainer:
    try:
        return Trainer(**options)
    except ImportError as error:  # Some precisions and strategies need a package of their own.
        asked = (name for name in ("precision", "strategy", "model_registry") if name in options)
        settings = ", ".join(f"trainer.{name}={options[name]}" for name in asked)
        reason = " ".join(str(error).split())
        raise ValueError(f"a trainer with {settings} cannot be built: {reason}") from error
