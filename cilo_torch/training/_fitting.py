"""Fitting one candidate, and averaging its best weights."""

import math
from typing import Any

import torch
from lightning import Callback, LightningModule, Trainer
from torch import Tensor, nn

from cilo_torch._checks import NotFiniteError
from cilo_torch._modules import copy_of, evaluating, weight_dtype
from cilo_torch.losses import CollapseError
from cilo_torch.metrics import Scores
from cilo_torch.oracles import Oracle
from cilo_torch.training._averaging import Scored, average, rivals
from cilo_torch.training._batches import unpacked
from cilo_torch.training._data import DecisionData
from cilo_torch.training._deadlines import EndBy
from cilo_torch.training._module import DecisionModule
from cilo_torch.training._options import TrainerOptions

DIVERGENCE = (NotFiniteError, CollapseError)
# A fit is hopeless if, past half of its steps, it has this many times its rival's regret and
# has not improved for this many validations.
_HOPELESS, _PATIENCE = 1.5, 5


def fit(
    module: DecisionModule,
    data: DecisionData,
    steps: int,
    options: TrainerOptions,
    timer: EndBy | None = None,
    rival: float = math.inf,
) -> nn.Module:
    """Train, and return the mean of the states that came close to the lowest validation regret.

    Training ends early when `timer` runs out, or when the mean validation regret has stalled far
    above `rival`, that of the model to beat.
    """
    data = options.training_rows(data)
    keeper = _KeepBest(weight_dtype(module.predictor), rival)
    timers = [timer] if timer is not None and timer.deadline < math.inf else []
    try:
        options.trainer(data, steps, keeper, *timers).fit(module, data)
    except DIVERGENCE:  # Only what came after the best weights is lost.
        if not keeper.kept:
            raise
    if not keeper.kept:
        return keeper.state_of(module)

    def on_the_same_rows(predictor: nn.Module) -> Scored:
        regrets = validate(predictor, module.oracle, data).regrets
        return Scored(predictor, regrets[: len(keeper.kept[0].regrets)])

    return average(keeper.kept, on_the_same_rows)[0].predictor


@torch.no_grad()
def validate(predictor: nn.Module, oracle: Oracle, data: DecisionData) -> Scored:
    scores, regrets = Scores(oracle, is_checked=True), []
    with evaluating(predictor):
        for features, targets, given in map(unpacked, data._evaluation_batches("val")):
            scores.update(predictor.to(features.device)(features), *targets, **given)
            regrets.append(scores.latest_regrets)
    return Scored(predictor, torch.cat(regrets).cpu())


class _KeepBest(Callback):
    def __init__(self, dtype: torch.dtype, rival: float) -> None:
        self.dtype, self.rival = dtype, rival
        self.history: list[float] = []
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
            self.history.append(regrets.mean().item())
            trainer.should_stop |= (
                2 * trainer.global_step >= trainer.max_steps and self._is_hopeless()
            )

    def _is_hopeless(self) -> bool:
        earlier, recent = self.history[:-_PATIENCE], self.history[-_PATIENCE:]
        return bool(earlier) and min(recent) >= min(earlier) > _HOPELESS * self.rival

    def state_of(self, module: DecisionModule) -> nn.Module:
        """A copy of the predictor, in the precision that it had before the trainer cast it."""
        with torch.inference_mode(False):
            state = copy_of(module._trained_predictor()).cpu().eval()
            state.zero_grad()
            return state if weight_dtype(state) == self.dtype else state.to(self.dtype)
