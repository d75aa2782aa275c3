"""Fitting a module's models, and keeping the best weights of each."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from lightning import Callback, Trainer
from torch import Tensor, nn

from cilo_torch._checks import NotFiniteError
from cilo_torch._modules import copy_of, weight_dtype
from cilo_torch.losses import CollapseError, RowLoss
from cilo_torch.metrics import Scores
from cilo_torch.training._averaging import Scored, average, rivals
from cilo_torch.training._batches import unpacked
from cilo_torch.training._data import DecisionData
from cilo_torch.training._deadlines import EndBy
from cilo_torch.training._module import DecisionModule
from cilo_torch.training._options import TrainerOptions

DIVERGENCE = (NotFiniteError, CollapseError)
# A model is hopeless if, past half of its steps, it has this many times its rival's regret and
# has not improved for this many validations.
_HOPELESS, _PATIENCE = 1.5, 3
# Any model is done once none of this many validations has come close to its best.
_STALLED = 10


class Goal(NamedTuple):
    """How one model is judged: on its own data, and against the mean regret of its start."""

    data: DecisionData
    rival: float = math.inf


def fit(
    module: DecisionModule,
    data: DecisionData,
    goals: Sequence[Goal],
    steps: int,
    options: TrainerOptions,
    timer: EndBy,
    judge: RowLoss | None = None,
) -> list[nn.Module]:
    """Train, and return for each model the mean of its states with about the lowest regret.

    With a `judge`, it is instead the one state with the lowest validation loss. Training ends
    early when `timer` runs out, or when every model is hopeless.
    """
    data = options.training_rows(data)
    keeper = _KeepBest(weight_dtype(module.predictor), goals, judge)
    timers = [timer] if timer.deadline < math.inf else []
    try:
        options.trainer(data, steps, keeper, *timers).fit(module, data)
    except DIVERGENCE:  # A single model loses only what came after its best weights.
        if len(goals) > 1 or not keeper.kept[0]:
            raise
    if not keeper.kept[0]:
        return [*map(keeper.copied, module._trained_predictors())]
    return [
        average(kept, partial(validate, data=goal.data, rows=len(kept[0].regrets)))[0].predictor
        for kept, goal in zip(keeper.kept, goals, strict=True)
    ]


def validate(predictor: nn.Module, data: DecisionData, rows: int | None = None) -> Scored:
    scores, regrets = Scores(data.oracle, is_checked=True), []
    for predicted, targets, given in data._predictions(predictor, "val"):
        scores.update(predicted, *targets, **given)
        regrets.append(scores.latest_regrets)
    return Scored(predictor, torch.cat(regrets)[:rows].cpu())


class _KeepBest(Callback):
    def __init__(self, dtype: torch.dtype, goals: Sequence[Goal], judge: RowLoss | None) -> None:
        self.dtype, self.goals, self.judge = dtype, goals, judge
        self.history: list[Tensor] = []
        self.last_kept = 0
        self.kept: list[list[Scored]] = [[] for _ in goals]
        self.regrets: list[Tensor] = []
        self.losses: list[Tensor] = []

    def on_validation_batch_end(
        self, trainer: Trainer, pl_module: Any, outputs: Any, batch: Any, *_: Any, **__: Any
    ) -> None:
        self.regrets.append(pl_module._scores.latest_regrets.reshape(len(self.goals), -1))
        if self.judge is not None:
            targets, given = unpacked(batch)[1:]
            losses = self.judge(outputs, *targets[:2], **given)
            self.losses.append(losses.reshape(len(self.goals), -1))

    def on_validation_end(self, trainer: Trainer, pl_module: Any) -> None:
        regrets = torch.cat(self.regrets, 1).cpu()
        # With one figure for a state, no other comes close to the best.
        marks = torch.cat(self.losses, 1).mean(1, keepdim=True).cpu() if self.losses else regrets
        self.regrets, self.losses = [], []
        if trainer.sanity_checking:
            return
        for kept, model, own in zip(self.kept, pl_module._trained_predictors(), marks, strict=True):
            states = [*kept, Scored(model, own)]
            places = sorted(rivals(states))
            if places[-1] == len(kept):
                states[-1], self.last_kept = Scored(self.copied(model), own), len(self.history) + 1
            kept[:] = [states[place] for place in places]
        self.history.append(regrets.mean(1))
        trainer.should_stop |= len(self.history) - self.last_kept >= _STALLED
        trainer.should_stop |= 2 * trainer.global_step >= trainer.max_steps and self._is_hopeless()

    def _is_hopeless(self) -> bool:
        if len(self.history) <= _PATIENCE:
            return False
        history = torch.stack(self.history)
        earlier, recent = history[:-_PATIENCE].amin(0), history[-_PATIENCE:].amin(0)
        limits = earlier.new_tensor([_HOPELESS * goal.rival for goal in self.goals])
        return bool(((recent >= earlier) & (earlier > limits)).all())

    def copied(self, predictor: nn.Module) -> nn.Module:
        """A copy, in the precision that the predictor had before the trainer cast it."""
        with torch.inference_mode(False):
            state = copy_of(predictor).cpu().eval()
            state.zero_grad()
            return state if weight_dtype(state) == self.dtype else state.to(self.dtype)
