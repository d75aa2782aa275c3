"""Fitting one candidate, and averaging its best weights."""

import copy
import logging
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from lightning import Callback, LightningModule, Trainer
from lightning.fabric.utilities.warnings import PossibleUserWarning
from torch import Tensor, nn

from cilo_torch._checks import NotFiniteError
from cilo_torch.losses import CollapseError
from cilo_torch.metrics import _Scores
from cilo_torch.oracles import Oracle
from cilo_torch.training._averaging import Scored, average, rivals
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
    """Train, and return the mean of the states that came close to the lowest validation regret."""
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
        if not keeper.kept:
            raise
    if not keeper.kept:
        return module._trained_predictor().eval()
    mean, _ = average(keeper.kept, partial(validate, oracle=module.loss.oracle, data=data))
    return mean.predictor


@torch.no_grad()
def score(predictor: nn.Module, oracle: Oracle, data: DecisionData, split: str) -> dict[str, float]:
    scores = _Scores(oracle)
    for features, *targets in data._evaluation_batches(split):
        scores.update(predictor.to(features.device)(features), *targets)
    return {f"{split}_{name}": value.item() for name, value in scores._summary().items()}


@torch.no_grad()
def validate(predictor: nn.Module, oracle: Oracle, data: DecisionData) -> Scored:
    scores = _Scores(oracle)
    regrets = [
        scores._add(predictor.to(features.device).eval()(features), true, decisions)
        for features, true, decisions in data._evaluation_batches("val")
    ]
    return Scored(predictor, torch.cat(regrets).cpu())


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
        self.kept: list[Scored] = []
        self.regrets: list[Tensor] = []

    def on_validation_batch_end(self, trainer: Trainer, pl_module: Any, *_: Any, **__: Any) -> None:
        self.regrets.append(pl_module._scores.latest_regrets)

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        assert isinstance(pl_module, DecisionModule)
        regrets, self.regrets = torch.cat(self.regrets).cpu(), []
        if not trainer.sanity_checking:
            with torch.inference_mode(False):
                state = copy.deepcopy(pl_module._trained_predictor()).cpu().eval()
            state.zero_grad()
            self.kept.append(Scored(state, regrets))
            self.kept = [self.kept[place] for place in sorted(rivals(self.kept))]
