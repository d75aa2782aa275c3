"""Choosing the final forecast of a time series, on validation regret."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import torch

from cilo_torch.predictors import Forecaster
from cilo_torch.training._averaging import Scored, comes_close, mean_prediction, rivals

RECENT_MEAN, ALL_METHODS = "the recent mean", "the average of the methods"
_WEIGHTS = [step / 10 for step in range(11)]

Validate = Callable[[Mapping[str, Forecaster]], dict[str, Scored]]


class Blend(NamedTuple):
    """A model, with the share of the user's own forecast that is mixed into it."""

    model: str
    baseline_weight: float

    def applied_to(self, models: Mapping[str, Forecaster]) -> Forecaster:
        """The same choice and mix, made from other models of the same methods."""
        model = _choices(models)[self.model]
        return model.around(model.predictor, self.baseline_weight)

    def __str__(self) -> str:
        if self.baseline_weight == 1:
            return "the baseline alone"
        mixed = f", mixed with {self.baseline_weight:.0%} of the baseline"
        return self.model + mixed * (self.baseline_weight > 0)


def blend(models: Mapping[str, Forecaster], validate: Validate, baseline: Scored | None) -> Blend:
    """The result is never worse on validation than the baseline, or else than the recent mean."""
    name, model = _choose_model(models, validate)
    if baseline is None:
        return Blend(name, 0.0)
    shares = {f"{name} with {w:.0%} of the baseline": w for w in _WEIGHTS[:-1]}
    mixes = [*validate({n: model.around(model.predictor, w) for n, w in shares.items()}).values()]
    mixes.append(baseline)
    # The lowest of a few months' regrets is partly luck, so aim at the middle of those near it.
    middle = torch.tensor(rivals(mixes)).double().mean().item()
    safe = [n for n, mix in enumerate(mixes) if mix.regrets.mean() <= mixes[-1].regrets.mean()]
    place = min(reversed(safe), key=lambda n: abs(n - middle))
    return Blend(name, _WEIGHTS[place])


def _choices(models: Mapping[str, Forecaster]) -> dict[str, Forecaster]:
    first, choices = next(iter(models.values())), dict(models)
    if len(models) > 1:
        choices[ALL_METHODS] = mean_prediction([*models.values()])
    return choices | {RECENT_MEAN: first.uncorrected()}


def _choose_model(models: Mapping[str, Forecaster], validate: Validate) -> tuple[str, Forecaster]:
    """The average of the methods is the least noisy choice, so it wins unless clearly beaten."""
    choices = _choices(models)
    scored = validate(choices)
    regrets = {name: each.regrets.mean() for name, each in scored.items()}
    best = min(regrets, key=regrets.__getitem__)
    is_safe = ALL_METHODS in regrets and regrets[ALL_METHODS] <= regrets[RECENT_MEAN]
    if is_safe and comes_close(scored[ALL_METHODS], scored[best]):
        best = ALL_METHODS
    return best, choices[best]
