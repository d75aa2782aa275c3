"""Fitting one candidate, and keeping its best weights."""

import copy
import logging
import math
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from lightning import Callback, LightningModule, Trainer
from lightning.fabric.utilities.warnings import PossibleUserWarning
from torch import nn

from cilo_torch._checks import NotFiniteError
from cilo_torch.losses import CollapseError
from cilo_torch.metrics import _Scores
from cilo_torch.oracles import Oracle
from cilo_torch.training._data import DecisionData
from cilo_torch.training._module import DecisionModule

DIVERGENCE = (NotFiniteError, CollapseError)
_VALIDATIONS = 20


def default_accelerator() -> str:
    # Not "auto", which would pick Apple's MPS: regret and CILO need float64.
    return "cuda" if torch.cuda.is_available() else "cpu"


def weight_size(predictor: nn.Module) -> float:
    """The weights' root mean square. Biases mostly hold the costs' level, so they do not count."""
    trained = {name: p for name, p in predictor.named_parameters() if p.requires_grad}
    if not trained:
        raise ValueError("the predictor has no parameters to train")
    weights = [p for name, p in trained.items() if "bias" not in name] or list(trained.values())
    size = torch.cat([p.detach().flatten() for p in weights]).square().mean().sqrt().item()
    return size or 0.1


def fit(
    module: DecisionModule, data: DecisionData, steps: int, options: Mapping[str, Any]
) -> nn.Module:
    """Train, and return the predictor as it stood at its lowest validation regret."""
    if options.get("max_epochs") is not None:
        steps = options["max_epochs"] * len(data.train_dataloader())
    steps = options["max_steps"] if options.get("max_steps", -1) >= 0 else steps
    if steps < 1:
        raise ValueError("a search needs `max_epochs` or `max_steps` of at least 1")
    interval = max(steps // _VALIDATIONS, 1)
    keeper = _KeepBest()
    settings = {
        "accelerator": default_accelerator(),
        "devices": 1,
        "val_check_interval": interval,
        "check_val_every_n_epoch": None,
        "log_every_n_steps": interval,
        "num_sanity_val_steps": 0,
        **options,
        "max_steps": steps,
        "max_epochs": -1,
        "callbacks": [keeper, *copy.deepcopy(options.get("callbacks") or [])],
        "enable_checkpointing": False,
        "enable_progress_bar": False,
        "enable_model_summary": False,
    }
    trainer = Trainer(**settings)
    if trainer.world_size > 1:
        raise ValueError("a search runs in one process; set `devices` to 1, or use fit")
    try:
        trainer.fit(module.train(), data)
    except DIVERGENCE:  # Only what came after the best weights is lost.
        if keeper.best is None:
            raise
    return (keeper.best or module._trained_predictor()).eval()


@torch.no_grad()
def score(predictor: nn.Module, oracle: Oracle, data: DecisionData, split: str) -> dict[str, float]:
    scores = _Scores(oracle)
    for features, *targets in data._evaluation_batches(split):
        scores.update(predictor.to(features.device)(features), *targets)
    return {f"{split}_{name}": value.item() for name, value in scores._summary().items()}


@contextmanager
def quiet_lightning() -> Iterator[None]:
    """Silence the banner, tips and advice on DataLoaders that each Trainer would print."""
    loggers = [logging.getLogger(f"lightning.{part}") for part in ("pytorch", "fabric")]
    levels = {logger: logger.level for logger in loggers}
    for logger in loggers:
        logger.setLevel(logging.WARNING)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", PossibleUserWarning)
            warnings.filterwarnings("ignore", ".*LeafSpec|Checkpoint directory .* not empty")
            yield
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)


class _KeepBest(Callback):
    def __init__(self) -> None:
        self.best: nn.Module | None = None
        self.regret = math.inf

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        assert isinstance(pl_module, DecisionModule)
        regret = trainer.callback_metrics["val/mean_regret"].item()
        # Of equals, the later has had more training.
        if regret <= self.regret and not trainer.sanity_checking:
            with torch.inference_mode(False):
                self.regret, self.best = regret, copy.deepcopy(pl_module._trained_predictor())
