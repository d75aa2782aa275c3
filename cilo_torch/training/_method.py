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

# A method's name begins the names of folders.
_NAME = re.compile(r"\w[\w+.-]{0,63}")


@dataclass(frozen=True)
class Method:
    """A loss, and the settings that `search` tries it with.

    >>> from cilo_torch.losses import FenchelYoungLoss
    >>> plan = [{"sigma": sigma, "rate": 0.1} for sigma in (0.1, 1.0)]
    >>> wide = Method("wide-noise", FenchelYoungLoss, plan, units={"sigma": "cost"})

    Attributes:
        name: Its name in the results and in TensorBoard: up to 64 letters, digits and `_+.-`.
        loss: A class or function, which is called as `loss(oracle, **settings)` without the rate.
        plan: Each candidate's settings. All have a `rate`, the learning rate relative to the size
            of the weights. The others may be of any type.
        units: The settings that are relative. A "cost" is multiplied by the standard deviation of
            the training costs, and a "regret" by the starting model's mean training regret.
        warm_start: Whether it runs before the other methods, which then start from its model if
            validation can tell that it is better than their present start.
        step_share: The share of the usual number of steps that a candidate takes.
        min_batch_size: The search's batch size is raised to this.
        module: `module(predictor, loss, train, rate)` gives the Lightning module to train, where
            `train` is (features, costs, problem).
        exact: `exact(predictor, features, costs, problem)` may fit a copy of the untrained
            predictor directly and return it, as the only candidate. After None, the plan runs.
        report: `report(problem, settings, scores)` gives numbers to list beside a candidate's
            settings. It gets the settings as the loss did. One called "beta" is also plotted.
    """

    name: str
    loss: Callable[..., Loss]
    plan: Sequence[Settings]
    _: KW_ONLY
    units: Mapping[str, Literal["cost", "regret"]] = field(default_factory=dict)
    warm_start: bool = False
    step_share: float = 1.0
    min_batch_size: int = 1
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
            raise ValueError(f"{where} must be a dict with a learning 'rate', got {settings!r}")
        rate = settings["rate"]
        if isinstance(rate, bool) or not isinstance(rate, Real) or not 0 < float(rate) < math.inf:
            raise ValueError(f"the rate in {where} must be a positive number, got {rate!r}")
        for name in self.units.keys() & settings.keys():
            if not isinstance(settings[name], Real | Tensor):
                raise ValueError(
                    f"{name} has a unit, so in {where} it must be a number, got {settings[name]!r}"
                )
        try:
            inspect.signature(self.loss).bind("the oracle", **without_rate(settings))
        except TypeError as error:
            raise ValueError(f"the loss cannot be built from {where}: {error}") from None


def without_rate(settings: Settings) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if name != "rate"}
