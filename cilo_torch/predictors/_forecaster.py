"""A predictor for time series, which corrects a simple forecast."""

from typing import Self

import torch
from torch import Tensor, nn

from cilo_torch.predictors._scaled import Scaled

# The places of the first features of a time series.
RECENT_MEAN, BASELINE, HAS_BASELINE = range(3)
_MOST_DEVIATIONS = 5.0


class Forecaster(Scaled):
    """A predictor for time series, which learns a correction to each item's recent mean cost.

        own = recent mean + correction
        costs = (1 − baseline_weight) × own + baseline_weight × baseline

    The *baseline* is a forecast that you already have, and periods without one use `own` alone. The
    features are those that `read_table` builds for a time series, of shape
    `(..., items, features)`. The first three are the recent mean, the baseline, and a flag for
    whether there is a baseline.

    The inner predictor gives the correction. It sees zeros for those three features, and sees the
    others standardised and clamped to ±5, so that a spike cannot throw it far. Build one with
    `from_data`.

    Args:
        predictor: The inner model.
        shift: What is subtracted from the features, `(features,)`.
        feature_scale: What the features are then divided by, of the same shape.
        cost_scale: The scalar that the inner model's output is multiplied by.
        flatten: Whether the inner model takes the features of all a period's items as one vector.

    Attributes:
        baseline_weight: The share of the baseline in the prediction, as a scalar buffer. It starts
            at 0.

    Examples:
        One period has one item, with a recent mean of 10 and a baseline of 20. A new `ItemNet`
        makes no correction:

        >>> import torch
        >>> from cilo_torch import predictors
        >>> features, costs = torch.tensor([[[10.0, 20.0, 1.0]]]), torch.tensor([[12.0]])
        >>> model = predictors.Forecaster.from_data(predictors.ItemNet(3, 1), features, costs)
        >>> model(features).item()
        10.0
        >>> model.around(model.predictor, baseline_weight=0.5)(features).item()
        15.0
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
        rescale: bool = True,
        dtype: torch.dtype | None = None,
        available: Tensor | None = None,
    ) -> "Forecaster":
        """Wrap a predictor, with scaling statistics from the training periods.

        Args:
            predictor: The model that gives the correction. It is not copied, and is cast to the
                dtype of the features.
            features: The training features, `(periods, items, features)`.
            costs: The training costs, `(periods, items)`.
            flatten: Whether the predictor takes the features of all a period's items as one vector.
            rescale: Ignored. It is accepted because `Scaled.from_data` takes it.
            dtype: Ignored, likewise.
            available: A bool for each cost. Items marked False are left out of the statistics.
        """
        if available is not None:
            features, costs = (each[available.to(each.device)] for each in (features, costs))
        deviation, mean = torch.std_mean(features.flatten(0, -2).double(), 0, correction=0)
        # Unlike a root mean square, the mean size of the error is not set by a few spikes.
        error = (costs.double() - features[..., RECENT_MEAN]).abs().mean()
        # What varies by rounding alone, as a centred constant does, must not be blown up.
        deviation = deviation.where(deviation > 1e-12 * features.abs().max(), 1.0)
        scales = [each.to(features.dtype) for each in (mean, deviation, error + (error == 0))]
        return cls(predictor.to(features.dtype), scales[0], scales[1], scales[2], flatten)

    @property
    def has_closed_form(self) -> bool:
        """Always false, since `fit_least_squares` does not apply to a `Forecaster`."""
        return False

    def forward(self, features: Tensor) -> Tensor:
        """Map raw features `(..., items, features)` to predicted costs `(..., items)`."""
        features = torch.as_tensor(features)
        recent, correction = self.parts(features)
        own = correction + recent.to(correction.dtype)
        weight = self.baseline_weight * features[..., HAS_BASELINE]
        return own.lerp(features[..., BASELINE].to(own.dtype), weight.to(own.dtype))

    def parts(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Return the recent mean and the correction, each `(..., items)`, without the baseline."""
        return features[..., RECENT_MEAN], super().forward(features)

    def inputs(self, features: Tensor, dtype: torch.dtype | None = None) -> Tensor:
        """Scale the features as `Scaled.inputs` does, clamp them, and zero the first three."""
        scaled = super().inputs(features, dtype).clamp(-_MOST_DEVIATIONS, _MOST_DEVIATIONS)
        scaled.view(features.shape)[..., : HAS_BASELINE + 1] = 0
        return scaled

    def around(self, predictor: nn.Module, baseline_weight: float = 0.0) -> Self:
        """Make a new `Forecaster` with the same scaling, around another inner predictor.

        Args:
            predictor: The new inner model, which is not copied.
            baseline_weight: The share of the baseline in the new forecaster's predictions.

        Returns:
            The new forecaster, in `eval()` mode.
        """
        other = super().around(predictor)
        other.baseline_weight.fill_(baseline_weight)
        return other

    def uncorrected(self, baseline_weight: float = 0.0) -> Self:
        """Return the forecaster that makes no correction.

        Args:
            baseline_weight: 0 gives the recent mean, and 1 the baseline wherever there is one.
        """
        plain = self.around(self.predictor, baseline_weight)
        plain.cost_scale.zero_()
        return plain

    def baselines(self, features: Tensor, true: Tensor) -> dict[str, Self]:
        """Return the forecasts that need no training, by name. The last is the one to beat.

        Args:
            features: The features of the periods that are known.
            true: Their true values.
        """
        return {"baseline": self.uncorrected(1.0)}
