"""What `search` needs to know about one way of training."""

import inspect
import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from numbers import Real
from typing import Any, Literal

from torch import Tensor, nn

from cilo_torch._checks import one_of, positive_number, whole_number
from cilo_torch.losses import Loss
from cilo_torch.oracles import Problem
from cilo_torch.training._module import DecisionModule
from cilo_torch.training._module_choice import module_for

Settings = Mapping[str, Any]

# A method's name becomes part of folder names.
_NAME = re.compile(r"\w[\w+.-]{0,63}")


@dataclass(frozen=True)
class Method:
    """One way of training for `search` to try: a loss, and a list of settings for it.

    The search trains one model, a *candidate*, for each entry of `plan`. For a network, the
    entries take its seeds in turn, and are repeated until every seed has one.

    Attributes:
        name: Its name in the results and in TensorBoard: up to 64 letters, digits and `_+.-`.
        loss: A loss class, or a function that builds a loss. It is called as
            `loss(oracle, **settings)`, with all of a candidate's settings except `rate`.
        plan: A dict of settings for each candidate. Each dict must have `rate`, the learning rate
            relative to the size of the weights. The other settings may be of any type.
        units: The settings to rescale before the loss gets them, so that one plan suits any data.
            A setting marked "cost" is multiplied by the standard deviation of the training costs.
            One marked "regret" is multiplied by the starting model's mean training regret.
        warm_start: Whether it runs before the methods without this flag. Later methods then start
            from its model, if that is clearly better on validation data than their current start.
        step_share: The number of steps that a candidate takes, as a multiple of the usual number.
        min_batch_size: The batch size to use if that of the search is smaller.
        stops_on_loss: Whether a candidate keeps the weights with the lowest validation loss, which
            is less noisy than regret. The loss must be a `RowLoss` that takes `reduction`.
        module: Builds the Lightning module that trains a candidate. It is called as
            `module(predictor, loss, train, rate)`, where `train` is `(features, costs, problem)`
            and `problem` is the `oracles.Problem` of the training rows.
        exact: An optional direct fit, such as exact least squares. It is called as
            `exact(predictor, features, costs, problem)` on a copy of the untrained predictor. If
            it returns a model, that is the only candidate. If it returns None, `plan` is run.
        report: An optional function that returns a dict of numbers to list with a candidate's
            settings. It is called as `report(problem, settings, scores)`, with the settings that
            the loss received. A number named "beta" is also plotted against regret in TensorBoard.

    Examples:
        >>> from cilo_torch import data, losses, predictors, training
        >>> plan = [{"sigma": sigma, "rate": 0.1} for sigma in (0.1, 1.0)]
        >>> noisy = training.Method("noisy", losses.FenchelYoungLoss, plan, units={"sigma": "cost"})
        >>> task = data.hinge(rows=40, test_rows=10)
        >>> result = training.search(
        ...     predictors.Linear(1, 1), task.oracle, task.train, task.val,
        ...     methods=[noisy], trainer={"max_steps": 2}, progress=False,
        ... )
        >>> [candidate.name for candidate in result.candidates]
        ['mse', 'noisy_sigma=0.1_rate=0.1', 'noisy_sigma=1_rate=0.1']
    """

    name: str
    loss: Callable[..., Loss]
    plan: Sequence[Settings]
    _: KW_ONLY
    units: Mapping[str, Literal["cost", "regret"]] = field(default_factory=dict)
    warm_start: bool = False
    step_share: float = 1.0
    min_batch_size: int = 1
    stops_on_loss: bool = False
    module: Callable[[nn.Module, Loss, Any, float], DecisionModule] = module_for
    exact: Callable[[Any, Tensor, Tensor, Problem], nn.Module | None] | None = None
    report: Callable[[Problem, Settings, Mapping[str, float]], Mapping[str, float]] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not _NAME.fullmatch(self.name):
            raise ValueError(
                "a method's name must be 1 to 64 letters, digits and the marks _ + . -, and start "
                f"with a letter or digit, since it names a folder; got {self.name!r}"
            )
        if isinstance(self.loss, nn.Module) or not callable(self.loss):
            raise TypeError(
                f"the loss of {self.name!r} must be a class or a function that makes a loss from "
                f"an oracle, got an instance of {type(self.loss).__name__}"
            )
        if not isinstance(self.plan, list | tuple) or not self.plan:
            raise ValueError(
                f"the plan of {self.name!r} must be a list with at least one candidate's settings, "
                f"such as [{{'rate': 0.1}}], got {self.plan!r}"
            )
        for name, unit in self.units.items():
            one_of(f"units[{name!r}]", unit, ("cost", "regret"))
        for number, settings in enumerate(self.plan):
            self._check(f"plan[{number}] of {self.name!r}", settings)
        positive_number("step_share", self.step_share)
        whole_number("min_batch_size", self.min_batch_size)
        object.__setattr__(self, "plan", [dict(settings) for settings in self.plan])

    def _check(self, where: str, settings: Settings) -> None:
        if not isinstance(settings, Mapping) or "rate" not in settings:
            raise ValueError(
                f"{where} must be a dict with a learning rate under 'rate', got {settings!r}"
            )
        rate = settings["rate"]
        if isinstance(rate, bool) or not isinstance(rate, Real) or not 0 < float(rate) < math.inf:
            raise ValueError(f"the rate in {where} must be a positive number, got {rate!r}")
        for name in self.units.keys() & settings.keys():
            if not isinstance(settings[name], Real | Tensor):
                raise ValueError(
                    f"{name} in {where} must be a number, since `units` lists it for rescaling; "
                    f"got {settings[name]!r}"
                )
        try:
            inspect.signature(self.loss).bind("the oracle", **without_rate(settings))
        except TypeError as error:
            raise ValueError(f"the loss cannot be built from {where}: {error}") from None


def without_rate(settings: Settings) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if name != "rate"}
