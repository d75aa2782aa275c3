"""Fitting one candidate, and averaging its best weights."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any

import torch
from lightning import Callback, LightningModule, Trainer
from lightning.fabric.utilities.warnings import PossibleUserWarning
from torch import Tensor, nn

from cilo_torch._checks import NotFiniteError
from cilo_torch._modules import copy_of, evaluating
from cilo_torch.losses import CollapseError
from cilo_torch.metrics import Scores
from cilo_torch.oracles import Oracle
from cilo_torch.training._averaging import Scored, average, rivals
from cilo_torch.training._data import DecisionData, unpacked
from cilo_torch.training._module import DecisionModule
from cilo_torch.training._options import TrainerOptions
from cilo_torch.training._precision import weight_dtype

DIVERGENCE = (NotFiniteError, CollapseError)


def weight_size(predictor: nn.Module) -> float:
    """The weights' root mean square. Biases mostly hold the costs' level, so they do not count."""
    trained = {name: p for name, p in predictor.named_parameters() if p.requires_grad}
    if not trained:
        raise ValueError("the predictor has no parameters to train")
    weights = [p for name, p in trained.items() if "bias" not in name] or list(trained.values())
    size = torch.cat([p.detach().flatten() for p in weights]).abs().square().mean().sqrt().item()
    return size or 0.1


def fit(
    module: DecisionModule, data: DecisionData, steps: int, options: TrainerOptions
) -> nn.Module:
    """Train, and return the mean of the states that came close to the lowest validation regret."""
    data = options.training_rows(data)
    keeper = _KeepBest(weight_dtype(module.predictor))
    try:
        options.trainer(data, steps, keeper).fit(module, data)
    except DIVERGENCE:  # Only what came after the best weights is lost.
        if not keeper.kept:
            raise
    if not keeper.kept:
        return keeper.state_of(module)

    def on_the_same_rows(predictor: nn.Module) -> Scored:
        regrets = validate(predictor, module.loss.oracle, data).regrets
        return Scored(predictor, regrets[: len(keeper.kept[0].regrets)])

    return average(keeper.kept, on_the_same_rows)[0].predictor


@torch.no_grad()
def score(
    predictor: nn.Module, oracle: Oracle, data: DecisionData, split: str, batches: int | None = None
) -> dict[str, float]:
    scores = Scores(oracle, sync_on_compute=False)  # Each process has all the rows.
    with evaluating(predictor):
        for features, targets, given in map(
            unpacked, islice(data._evaluation_batches(split), batches)
        ):
            scores.update(predictor.to(features.device)(features), *targets, **given)
    return {f"{split}_{name}": value.item() for name, value in scores.compute().items()}


@torch.no_grad()
def validate(predictor: nn.Module, oracle: Oracle, data: DecisionData) -> Scored:
    scores, regrets = Scores(oracle), []
    with evaluating(predictor):
        for features, targets, given in map(unpacked, data._evaluation_batches("val")):
            scores.update(predictor.to(features.device)(features), *targets, **given)
            regrets.append(scores.latest_regrets)
    return Scored(predictor, torch.cat(regrets).cpu())


@contextmanager
def quiet_lightning() -> Iterator[None]:
    """Silence the banner, tips and advice on DataLoaders that each Trainer would print."""
    loggers = [logging.getLogger(f"lightning.{part}") for part in ("pytorch", "fabric")]
    # What callbacks and profilers print was asked for.
    asked = [logging.getLogger(f"lightning.pytorch.{part}") for part in ("callbacks", "profilers")]
    levels = {logger: logger.level for logger in loggers + asked}
    for logger in asked:
        logger.setLevel(logger.getEffectiveLevel())
    for logger in loggers:
        logger.setLevel(logging.WARNING)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", PossibleUserWarning)
            warnings.filterwarnings("ignore", ".*LeafSpec|Checkpoint directory .* not empty")
            warnings.filterwarnings("ignore", ".*Found .* module.s. in eval mode")
            yield
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)


class _KeepBest(Callback):
    def __init__(self, dtype: torch.dtype) -> None:
        self.dtype = dtype
        self.kept: list[Scored] = []
        self.regrets: list[Tensor] = []

    def on_validation_batch_end(self, trainer: Trainer, pl_module: Any, *_: Any, **__: Any) -> None:
        self.regrets.append(pl_module._scores.latest_regrets)

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        assert isinstance(pl_module, DecisionModule)
        regrets, self.regrets = torch.cat(self.regrets).cpu(), []
        if not trainer.sanity_checking:
            self.kept.append(Scored(self.state_of(pl_module), regrets))
            self.kept = [self.kept[place] for place in sorted(rivals(self.kept))]

    def state_of(self, module: DecisionModule) -> nn.Module:
        """A copy of the predictor, in the precision that it had before the trainer cast it."""
        with torch.inference_mode(False):
            state = copy_of(module._trained_predictor()).cpu().eval()
            state.zero_grad()
            return state if weight_dtype(state) == self.dtype else state.to(self.dtype)
