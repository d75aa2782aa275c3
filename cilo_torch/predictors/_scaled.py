"""Scaling that lives inside the predictor."""

from collections.abc import Callable
from typing import Self

import torch
from torch import Tensor, nn

from cilo_torch._modules import evaluating
from cilo_torch.predictors._item_net import ItemNet
from cilo_torch.predictors._least_squares import fit_layer
from cilo_torch.predictors._models import Linear, SharedLinear

# At this many standard deviations from zero, float32 rounds by about a thousandth of one.
_LARGE_OFFSET = 2**14


class Scaled(nn.Module):
    """A wrapper that takes raw features and gives raw costs, while its model sees numbers near 1.

        costs = predictor((features − shift) / feature_scale) × cost_scale

    Build one with `from_data`, which computes these statistics. Costs are scaled but never centred,
    since an offset would make a linear predictor affine in its parameters.

    Casting the module to a lower precision casts only the inner predictor. The statistics keep
    their precision, and the predicted costs are at least float32.

    Args:
        predictor: The inner model.
        shift: What is subtracted from the features, `(features,)`, or `(1,)` for all alike.
        feature_scale: What the features are then divided by, of the same shape.
        cost_scale: The scalar that the inner model's output is multiplied by.
        flatten: Whether to join the last two dimensions of the features, so that the inner model
            gets the features of all an instance's items as one vector.

    Attributes:
        predictor: The inner model.
        shift: The buffer that is subtracted from the features.
        feature_scale: The buffer that they are then divided by.
        cost_scale: The buffer that the inner model's output is multiplied by.
        flatten: Whether the last two dimensions of the features are joined.

    Examples:
        >>> import torch
        >>> from cilo_torch import predictors
        >>> features, costs = torch.tensor([[100.0], [300.0]]), torch.tensor([[10.0], [30.0]])
        >>> model = predictors.Scaled.from_data(predictors.Linear(1, 1), features, costs)
        >>> model.inputs(features).tolist()
        [[-1.0], [1.0]]
        >>> model = model.fit_least_squares(features, costs)
        >>> round(model(torch.tensor([200.0])).item())
        20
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
        """Wrap a predictor, with scaling statistics from training data.

        Features are centred if the predictor has a bias. A feature with a large offset, such as
        seconds since 1970, is centred in float64 before it is rounded to the predictor's precision.
        If such a feature cannot be centred, the whole predictor becomes float64.

        Args:
            predictor: The model to wrap. It is not copied. It is cast to float64 if it, the
                features or the costs are float64, and otherwise to float32.
            features: The training features, `(rows, features)` or `(rows, items, features)`.
                Features with more dimensions, such as images, get one scale for all their entries.
            costs: The training costs, `(rows, dim)`.
            flatten: Whether the predictor takes the features of all an instance's items as one
                vector.
            rescale: Whether to scale at all. With False, the shift is 0 and both scales are 1.
            dtype: The dtype to count the features as when choosing the precision. None uses their
                own.
            available: A bool for each cost, `(rows, dim)`. Costs marked False are left out of the
                statistics, and so are their items' features. None counts them all.
        """
        dtypes = {dtype or features.dtype, costs.dtype, *(p.dtype for p in predictor.parameters())}
        dtype = torch.float64 if torch.float64 in dtypes else torch.float32
        if not rescale:
            one = torch.ones(1, device=features.device)
            return cls(predictor, 0 * one, one, one[0].clone(), flatten).to(dtype)
        if isinstance(predictor, ItemNet):
            predictor._suit(len(costs))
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
        """Map raw features to predicted costs in their raw units, `(..., dim)`."""
        costs = self.predictor(self.inputs(torch.as_tensor(features)))
        # Raw costs can overflow half precision.
        return costs.to(torch.promote_types(costs.dtype, torch.float32)) * self.cost_scale

    def around(self, predictor: nn.Module) -> Self:
        """Make a new wrapper with the same scaling, in `eval()` mode, around another predictor.

        Args:
            predictor: The new inner model, which is not copied.
        """
        other = type(self)(
            predictor, self.shift, self.feature_scale, self.cost_scale, self.flatten
        ).eval()
        for name, buffer in self.named_buffers(recurse=False):
            setattr(other, name, buffer.clone())
        return other

    @property
    def has_closed_form(self) -> bool:
        """Whether `fit_least_squares` applies. It needs one linear layer with nothing frozen."""
        is_linear = type(self.predictor) in (Linear, nn.Linear, SharedLinear)
        return is_linear and all(parameter.requires_grad for parameter in self.parameters())

    def fit_least_squares(
        self, features: Tensor, costs: Tensor, available: Tensor | None = None
    ) -> Self:
        """Set the weights, in place, to those with the lowest squared error.

        Args:
            features: The raw features, `(rows, ...)`.
            costs: The raw costs, `(rows, dim)`.
            available: A bool for each cost, `(rows, dim)`. Costs marked False are not fitted. None
                fits them all.

        Returns:
            This module.

        Raises:
            ValueError: If `has_closed_form` is false.
        """
        if not self.has_closed_form:
            raise ValueError(
                "exact least squares needs a Linear or SharedLinear predictor with no frozen "
                "parameters, outside a Forecaster; train this "
                f"{type(self.predictor).__name__} by gradient descent instead"
            )
        assert isinstance(self.predictor, nn.Linear | SharedLinear)
        inputs = self.inputs(features, torch.promote_types(self.input_dtype, torch.float32))
        fit_layer(self.predictor, inputs, costs.double() / self.cost_scale, available)
        return self

    @torch.no_grad()
    def check_output(self, features: Tensor, costs: Tensor) -> None:
        """Try the predictor on two rows, to find out before training whether it fits the data.

        Args:
            features: The raw features, `(rows, ...)`.
            costs: The costs, `(rows, dim)`. Only their shape is used.

        Raises:
            ValueError: If the predictor fails on the features, or its output has another shape than
                the costs.
        """
        shape = tuple(features.shape[1:])
        try:
            with evaluating(self):
                predicted = self._centre(features[:2])
        except RuntimeError as error:
            raise ValueError(
                f"the predictor fails on features of shape {shape}: {error}"
            ) from error
        if predicted.shape != costs[:2].shape:
            raise ValueError(
                f"the predictor maps an instance's features {shape} to "
                f"{tuple(predicted.shape[1:])}, but its costs have shape {tuple(costs.shape[1:])}"
            )

    def inputs(self, features: Tensor, dtype: torch.dtype | None = None) -> Tensor:
        """Scale raw features into what the inner predictor sees.

        Integer features are left as they are if the predictor has an embedding layer.

        Args:
            features: The raw features.
            dtype: The dtype of the result. None uses `input_dtype`.
        """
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
        """The dtype of the inner predictor's weights, to which its inputs are cast."""
        weights = (p for p in self.predictor.parameters() if p.is_floating_point())
        return next(weights, self.shift).dtype

    def _centre(self, features: Tensor) -> Tensor:
        return self(features)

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
