"""Predictors of joint scenarios, around any network that predicts their centre."""

from typing import Any, Self

import torch
from torch import Tensor, nn

from cilo_torch.predictors._forecaster import BASELINE, HAS_BASELINE, RECENT_MEAN, Forecaster
from cilo_torch.predictors._scaled import Scaled

# The place of an item's usual size among the features of a series of uncertain quantities.
_SIZE = 3
_LOG_SPREADS, _RECENT_ROWS = (-6.0, 3.0), 364


class Quantiles(nn.Module):
    """A network's prediction as the centre of evenly spaced quantiles, `(..., items, count)`.

        quantiles = centre + spread × shape

    The log of the spread is linear in the features and the centre, with a constant for each item.
    The shape is `count` learned numbers that all items share, and starts as a normal distribution.
    `Scenarios.from_data` builds one for you.

    Args:
        network: Any module that maps features to the centres, `(..., items)`.
        items: The number of items.
        count: The number of quantiles.
        features: The shape of one row's features. If it is empty, the spread does not use them.

    Examples:
        >>> import torch
        >>> from cilo_torch import predictors
        >>> predictors.Quantiles(predictors.Linear(3, 2), 2, 10, [3])(torch.ones(5, 3)).shape
        torch.Size([5, 2, 10])
    """

    def __init__(self, network: nn.Module, items: int, count: int, features: list[int]) -> None:
        super().__init__()
        self.network, self.items, self.count, self.features = network, items, count, features
        self.shape, self.spread_bias = (nn.Parameter(torch.zeros(n)) for n in (count, items))
        self.by_centre = nn.Parameter(torch.zeros(()))
        sizes = (features[-1], items if len(features) == 1 else 1) if features else (0, 0)
        self.by_features = nn.Parameter(torch.zeros(sizes))

    def forward(self, features: Tensor) -> Tensor:
        """Map features to rising quantiles, `(..., items, count)`."""
        centre = self.network(features)
        if centre.shape[-1] != self.items:
            raise RuntimeError(
                f"it gives {centre.shape[-1]} values, but there are {self.items} items"
            )
        log_spread = self.spread_bias + self.by_centre * centre.detach()
        if self.features:
            # A step in each of many weights would otherwise move the spread far.
            effects = features @ self.by_features / self.features[-1] ** 0.5
            log_spread = log_spread + effects.reshape(centre.shape)
        normal = torch.special.ndtri(_levels(self.count, self.shape)).to(self.shape)
        shape = (normal + self.shape).sort().values
        return centre.unsqueeze(-1) + log_spread.clamp(*_LOG_SPREADS).exp().unsqueeze(-1) * shape


class Scenarios(Scaled):
    """A wrapper that maps raw features to joint scenarios for an `oracles.Plan`, `(..., items, S)`.

    Its inner predictor gives each item's `Quantiles`. The wrapper restores their units, and keeps
    them at zero or above if no training value was negative. It then deals them out to the scenarios
    in the order of the errors on S past rows, so that items move together as they have before. That
    is the Schaake shuffle (Clark and others, 2004). `search` and `backtest` build and train one.

    Attributes:
        ranks: For each item and scenario, which of the item's quantiles it gets.

    Examples:
        >>> import torch
        >>> from cilo_torch import predictors
        >>> features, demand = torch.randn(50, 3), 9 * torch.rand(50, 2)
        >>> network = predictors.Linear(3, 2)
        >>> model = predictors.Scenarios.from_data(network, features, demand, count=5)
        >>> model(features).shape
        torch.Size([50, 2, 5])
    """

    level: Tensor
    size: Tensor
    ranks: Tensor
    is_nonnegative: Tensor

    def __init__(self, predictor: nn.Module, *scaling: Any) -> None:
        super().__init__(predictor, *scaling)
        inner = next(each for each in predictor.modules() if isinstance(each, Quantiles))
        like = self.cost_scale
        self.register_buffer("level", like.new_zeros(inner.items))
        self.register_buffer("size", like.new_ones(inner.items))
        self.register_buffer("is_nonnegative", like.new_zeros((), dtype=torch.bool))
        self.register_buffer(
            "ranks", torch.arange(inner.count, device=like.device).repeat(inner.items, 1)
        )

    @classmethod
    def from_data(
        cls,
        predictor: nn.Module,
        features: Tensor,
        costs: Tensor,
        *,
        count: int = 20,
        **options: Any,
    ) -> Self:
        """Wrap a network, with scaling statistics from training data.

        Args:
            predictor: The network that gives the centre. It is not copied.
            features: The training features.
            costs: The true quantities, `(rows, items)`.
            count: The number of scenarios.
            **options: The other keywords of `Scaled.from_data`.
        """
        wrapper = Forecaster if issubclass(cls, Forecaster) else Scaled
        plain = wrapper.from_data(predictor, features, costs, **options)
        inputs = plain.inputs(features[:1])
        is_by_item = inputs.ndim == 3 and inputs.shape[1] == costs.shape[1]
        is_usable = inputs.is_floating_point() and (inputs.ndim == 2 or is_by_item)
        inner = Quantiles(plain.predictor, costs.shape[1], count, [*inputs.shape[1:]] * is_usable)
        inner.to(features.device, plain.input_dtype)
        model = cls(inner, plain.shift, plain.feature_scale, plain.cost_scale, plain.flatten)
        available = options.get("available")
        known = costs.double() if available is None else costs.double().where(available, torch.nan)
        model.is_nonnegative.fill_(not (known < 0).any())
        if wrapper is Forecaster or options.get("rescale", True):
            model._scale_to(features, known)
        model.fit_ranks(features, known.to(plain.cost_scale))
        return model

    @property
    def has_closed_form(self) -> bool:
        """Always false, since the quantiles need training."""
        return False

    def forward(self, features: Tensor) -> Tensor:
        """Map raw features to scenarios in their raw units, `(..., items, S)`."""
        quantiles = self._quantiles(torch.as_tensor(features))
        # The gradient passes the floor, so that a quantile below it can still rise.
        quantiles = quantiles + (-quantiles.detach()).relu() * self.is_nonnegative
        return quantiles.gather(-1, self.ranks.expand_as(quantiles))

    @torch.no_grad()
    def fit_ranks(self, features: Tensor, true: Tensor) -> None:
        """Learn how the items move together, from the errors on the last 364 of these rows.

        Args:
            features: The raw features of some training rows.
            true: Their true quantities, `(rows, items)`.
        """
        quantiles = self._quantiles(features[-_RECENT_ROWS:])
        spread = (quantiles[..., -1] - quantiles[..., 0]).clamp(min=1e-12)
        errors = ((true[-_RECENT_ROWS:] - quantiles.mean(-1)) / spread).nan_to_num()
        places = _ranked(errors, 0).double() / len(errors) - 0.5
        chosen = _most_typical(places / (places.shape[1] / 12) ** 0.5, self.ranks.shape[1])
        self.ranks.copy_(_ranked(errors[chosen].T, 1))

    def _quantiles(self, features: Tensor) -> Tensor:
        return self.level[:, None] + self.size[:, None] * Scaled.forward(self, features)

    def _centre(self, features: Tensor) -> Tensor:
        return self(features)[..., 0]

    def _scale_to(self, features: Tensor, known: Tensor) -> None:
        self.level.copy_(known.nanmean(0).nan_to_num())
        sizes = (known - self.level).square().nanmean(0).sqrt().nan_to_num()
        self.cost_scale.fill_(sizes.mean() if sizes.any() else 1.0)
        self.size.copy_(sizes / self.cost_scale)


class ScenarioForecaster(Scenarios, Forecaster):
    """`Scenarios` for a time series that was read with `uncertain`.

    As in a `Forecaster`, the network corrects each item's recent level, which is its first feature.
    The correction is in proportion to the item's recent size, so that large and small items can
    share one network. The baseline is mixed in together with the quantiles of its own past errors.

    Examples:
        >>> import torch
        >>> from cilo_torch import predictors
        >>> features, demand = 1 + torch.rand(50, 2, 6), 9 * torch.rand(50, 2)
        >>> network = predictors.ItemNet(6, 2)
        >>> predictors.ScenarioForecaster.from_data(network, features, demand)(features).shape
        torch.Size([50, 2, 20])
    """

    errors: Tensor

    def __init__(self, predictor: nn.Module, *scaling: Any) -> None:
        super().__init__(predictor, *scaling)
        self.register_buffer("errors", self.cost_scale.new_zeros(self.ranks.shape))

    def baselines(self, features: Tensor, true: Tensor) -> dict[str, Self]:
        """Return the baseline as a point forecast, and with a safety stock from its past errors."""
        point, safe = self.uncorrected(1.0), self.uncorrected(1.0)
        point.errors.zero_()
        safe._fit_errors(features, true)
        safe.fit_ranks(features, true)
        return {"baseline": point, "safety stock": safe}

    def _quantiles(self, features: Tensor) -> Tensor:
        level, baseline, has_baseline, size = features[..., None, : _SIZE + 1].unbind(-1)
        own = level + size * self.size[:, None] * Scaled.forward(self, features)
        weight = (self.baseline_weight * has_baseline).to(own)
        # With no correction, the errors are all the spread that there is.
        return own.lerp(baseline.to(own), weight) + self.errors * weight.where(
            self.cost_scale > 0, 1
        )

    def _scale_to(self, features: Tensor, known: Tensor) -> None:
        errors = (known - features[..., RECENT_MEAN]).abs()
        relative = (
            errors.nanmean() / features[..., _SIZE].where(errors.isfinite(), torch.nan).nanmean()
        )
        self.size.fill_((relative if relative > 0 else 1.0) / self.cost_scale)
        self._fit_errors(features, known)

    def _fit_errors(self, features: Tensor, true: Tensor) -> None:
        errors, has_baseline = true - features[..., BASELINE], features[:, 0, HAS_BASELINE] > 0
        if 2 * has_baseline.sum() >= self.errors.shape[1]:
            errors = errors[has_baseline]
        levels = _levels(self.errors.shape[1], errors)
        self.errors.copy_(errors[-_RECENT_ROWS:].to(levels).nanquantile(levels, 0).T.nan_to_num())


def _levels(count: int, like: Tensor) -> Tensor:
    return (torch.arange(count, device=like.device) + 0.5) / count


def _ranked(values: Tensor, dim: int) -> Tensor:
    return values.argsort(dim=dim, stable=True).argsort(dim=dim)


def _most_typical(rows: Tensor, count: int) -> list[int]:
    """Some rows whose distribution comes nearest to that of all the rows.

    A few random rows would show correlations that are only chance. This is kernel herding.
    """
    likeness = (-2 * torch.cdist(rows, rows).square()).exp()
    wanted, total = likeness.mean(1), likeness.diagonal() / 2
    chosen: list[int] = []
    for taken in range(1, count + 1):
        gains = taken * wanted - total
        gains[chosen[len(chosen) // len(rows) * len(rows) :]] = -torch.inf
        chosen.append(int(gains.argmax()))
        total = total + likeness[chosen[-1]]
    return chosen
