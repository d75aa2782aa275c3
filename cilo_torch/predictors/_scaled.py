"""Scaling that lives inside the predictor."""

from collections.abc import Callable
from typing import Self

import torch
from torch import Tensor, nn

from cilo_torch.predictors._least_squares import fit_layer
from cilo_torch.predictors._models import Linear, SharedLinear

# At this many standard deviations from zero, float32 rounds by about a thousandth of one.
_LARGE_OFFSET = 2**14


class Scaled(nn.Module):
    """Lets a predictor work near unit size while the whole maps raw features to raw costs.

    Costs are scaled and never centred: an offset would make a linear predictor affine in its
    parameters. Casting the module to a lower precision casts the inner predictor alone. The
    statistics keep their precision, and the predicted costs have at least that of float32.

    Attributes:
        predictor: The inner predictor.
        shift: What is subtracted from the features.
        feature_scale: What they are then divided by.
        cost_scale: What the inner predictor's output is multiplied by.
        flatten: Whether it takes the features of an instance's items as one vector.
    """

    shift: Tensor
    feature_scale: Tensor
    cost_scale: Tensor

    def __init__(
        self,
        predictor: nn.Module,
        shift: Tensor,
        feature_scale: Tensor,
        cost_scale: Tensor,
        flatten: bool = False,
    ) -> None:
        super().__init__()
        self.predictor = predictor
        self.flatten = flatten
        self.register_buffer("shift", shift)
        self.register_buffer("feature_scale", feature_scale)
        self.register_buffer("cost_scale", cost_scale)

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
    ) -> "Scaled":
        """Wrap `predictor`, with statistics from training data.

        It takes the data's precision, or `dtype` in place of the features'. A feature with a large
        offset, such as seconds since 1970, is centred in float64 before it is narrowed. Where it
        cannot be centred, the whole predictor is float64. With `available`, a flag for each cost,
        the other costs are left out of the statistics, and so are their items' features.
        """
        dtypes = {dtype or features.dtype, costs.dtype, *(p.dtype for p in predictor.parameters())}
        dtype = torch.float64 if torch.float64 in dtypes else torch.float32
        if not rescale:
            one = torch.ones(1, device=features.device)
            return cls(predictor, 0 * one, one, one[0].clone(), flatten).to(dtype)
        # Rows and items have a feature in each column. Images have one scale.
        width = features.shape[-1] if features.ndim in (2, 3) else 1
        if available is not None and available.any():
            if features.shape[:-1] == available.shape:
                features = features[available.to(features.device)]
            costs = costs[available.to(costs.device)]
        columns = features.reshape(-1, width).double()
        deviation, mean = torch.std_mean(columns, 0, correction=0)
        varies = columns.amax(0) > columns.amin(0)
        is_precise = features.dtype in (torch.float64, torch.int64, torch.int32)
        is_offset = varies & (mean.abs() > _LARGE_OFFSET * deviation) & is_precise
        # Without a bias, centring would change what the predictor can express. So would centring a
        # constant column, which is the user's own intercept and can take up a large offset.
        has_bias = any("bias" in name for name, _ in predictor.named_parameters())
        has_intercept = (~varies & (mean != 0)).any()
        centred = varies if has_bias else is_offset & has_intercept
        shift = torch.where(centred, mean, 0.0)
        scale = torch.where(centred, deviation, deviation.hypot(mean))
        cost_scale = costs.double().square().mean().sqrt()
        scale, cost_scale = (torch.where(size > 0, size, 1.0) for size in (scale, cost_scale))
        if (is_offset & ~centred).any():
            dtype = torch.float64
        shift = shift if is_offset.any() else shift.to(dtype)
        return cls(predictor.to(dtype), shift, scale.to(dtype), cost_scale.to(dtype), flatten)

    def forward(self, features: Tensor) -> Tensor:
        costs = self.predictor(self.inputs(torch.as_tensor(features)))
        # Raw costs can overflow half precision.
        return costs.to(torch.promote_types(costs.dtype, torch.float32)) * self.cost_scale

    @property
    def has_closed_form(self) -> bool:
        """Whether `fit_least_squares` applies: to one linear layer with nothing frozen."""
        is_linear = type(self.predictor) in (Linear, nn.Linear, SharedLinear)
        return is_linear and all(parameter.requires_grad for parameter in self.parameters())

    def fit_least_squares(
        self, features: Tensor, costs: Tensor, available: Tensor | None = None
    ) -> Self:
        """Set the weights, in place, to those with the lowest squared error on available costs."""
        if not self.has_closed_form:
            raise ValueError(
                "exact least squares needs a Linear or SharedLinear with nothing frozen, got "
                f"{type(self.predictor).__name__}"
            )
        assert isinstance(self.predictor, nn.Linear | SharedLinear)
        inputs = self.inputs(features, torch.promote_types(self.input_dtype, torch.float32))
        fit_layer(self.predictor, inputs, costs.double() / self.cost_scale, available)
        return self

    @torch.no_grad()
    def check_output(self, features: Tensor, costs: Tensor) -> None:
        """Refuse a predictor whose sizes do not fit the data, before any training."""
        modes = {module: module.training for module in self.modules()}
        shape = tuple(features.shape[1:])
        try:
            predicted = self.eval()(features[:2])
        except RuntimeError as error:
            raise ValueError(
                f"the predictor fails on features of shape {shape}: {error}"
            ) from error
        finally:
            for module, was_training in modes.items():
                module.training = was_training
        if predicted.shape != costs[:2].shape:
            raise ValueError(
                f"the predictor maps an instance's features {shape} to "
                f"{tuple(predicted.shape[1:])}, but its costs have shape {tuple(costs.shape[1:])}"
            )

    def inputs(self, features: Tensor, dtype: torch.dtype | None = None) -> Tensor:
        """What the inner predictor sees, by default in its own precision."""
        if len(self.shift) > 1 and features.shape[-1:] != self.shift.shape:
            raise ValueError(
                f"the predictor was trained on {len(self.shift)} features, "
                f"but these have shape {tuple(features.shape)}"
            )
        # Integers may be indices for an embedding, but never for a linear map.
        if not features.is_floating_point() and self._looks_up_indices():
            return features
        scaled = ((features - self.shift) / self.feature_scale).to(dtype or self.input_dtype)
        return scaled.flatten(-2) if self.flatten else scaled

    @property
    def input_dtype(self) -> torch.dtype:
        """The inner predictor's precision."""
        weights = (p for p in self.predictor.parameters() if p.is_floating_point())
        return next(weights, self.shift).dtype

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> "Scaled":
        # Every cast goes through this method, also a parent module's, and torch has no public hook.
        statistics = dict(self.named_buffers(recurse=False))
        super()._apply(fn, recurse)
        for name, before in statistics.items():
            if (after := getattr(self, name)).itemsize < before.itemsize:
                setattr(self, name, before.to(after.device))
        return self

    def _looks_up_indices(self) -> bool:
        return any(isinstance(module, nn.Embedding | nn.EmbeddingBag) for module in self.modules())
