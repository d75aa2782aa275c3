"""A predictor for time series, which corrects a simple forecast."""

from typing import Any, Self

import torch
from torch import Tensor, nn

from cilo_torch.predictors._scaled import Scaled

# The places of the first features of a time series.
_RECENT_MEAN, _BASELINE, _HAS_BASELINE = range(3)
_MOST_DEVIATIONS = 5.0


class Forecaster(Scaled):
    """Each item's recent mean cost plus a learned correction, mixed with your own forecast.

    It takes the features that `read_table` builds for a time series. The inner predictor gives the
    correction. It sees the features standardised and held within ±5, so that a spike cannot throw
    it far, and it sees zeros for the first three, which are the two forecasts and a flag.

    Attributes:
        baseline_weight: The share of your own forecast, in the periods that have one.
    """

    baseline_weight: Tensor

    def __init__(
        self,
        predictor: nn.Module,
        shift: Tensor,
        feature_scale: Tensor,
        cost_scale: Tensor,
        flatten: bool = False,
    ) -> None:
        super().__init__(predictor, shift, feature_scale, cost_scale, flatten)
        self.register_buffer("baseline_weight", torch.zeros_like(cost_scale))

    @classmethod
    def from_data(
        cls,
        predictor: nn.Module,
        features: Tensor,
        costs: Tensor,
        *,
        flatten: bool = False,
        **_: Any,
    ) -> "Forecaster":
        """Wrap `predictor`, with statistics from the training periods."""
        deviation, mean = torch.std_mean(features.flatten(0, -2).double(), 0, correction=0)
        # Unlike a root mean square, the mean size of the error is not set by a few spikes.
        error = (costs.double() - features[..., _RECENT_MEAN]).abs().mean()
        # What varies by rounding alone, as a centred constant does, must not be blown up.
        deviation = deviation.where(deviation > 1e-12 * features.abs().max(), 1.0)
        scales = [each.to(features.dtype) for each in (mean, deviation, error + (error == 0))]
        return cls(predictor.to(features.dtype), scales[0], scales[1], scales[2], flatten)

    @property
    def has_closed_form(self) -> bool:
        return False

    def forward(self, features: Tensor) -> Tensor:
        features = torch.as_tensor(features)
        own = super().forward(features)
        own = own + features[..., _RECENT_MEAN].to(own.dtype)
        weight = self.baseline_weight * features[..., _HAS_BASELINE]
        return own.lerp(features[..., _BASELINE].to(own.dtype), weight.to(own.dtype))

    def inputs(self, features: Tensor, dtype: torch.dtype | None = None) -> Tensor:
        scaled = super().inputs(features, dtype).clamp(-_MOST_DEVIATIONS, _MOST_DEVIATIONS)
        scaled.view(features.shape)[..., : _HAS_BASELINE + 1] = 0
        return scaled

    def around(self, predictor: nn.Module, baseline_weight: float = 0.0) -> Self:
        """A copy with the same scaling, around another inner predictor."""
        scaling = self.shift.clone(), self.feature_scale.clone(), self.cost_scale.clone()
        other = type(self)(predictor, *scaling, self.flatten)
        other.baseline_weight.fill_(baseline_weight)
        return other.eval()
