"""Half precision for the predictor alone.

Lightning's own plugin also rounds the batch, so the true costs would lose all but three digits, and
regret would be measured against the wrong numbers.
"""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from lightning.pytorch.plugins import HalfPrecision
from torch import Tensor, nn

from cilo_torch._modules import weight_dtype
from cilo_torch.predictors import Scaled

HALF_PRECISIONS = ("16-true", "bf16-true")


class HalfPredictor(HalfPrecision):
    """Casts a `DecisionModule`'s predictor, and leaves its loss and its batches as they are."""

    def convert_module(self, module: Any) -> nn.Module:
        super().convert_module(module.predictor)
        return module

    def convert_input(self, data: Any) -> Any:
        return data

    def forward_context(self) -> AbstractContextManager[None]:  # type: ignore[override]
        return nullcontext()


def features_for(predictor: nn.Module, features: Tensor) -> Tensor:
    """Features in the predictor's precision. `Scaled` narrows them itself, after centring."""
    if isinstance(predictor, Scaled) or not features.is_floating_point():
        return features
    return features.to(weight_dtype(predictor))


def predict(predictor: nn.Module, features: Tensor) -> Tensor:
    """Call a predictor in its own precision, which the tensors that it creates also get."""
    default = torch.get_default_dtype()
    torch.set_default_dtype(weight_dtype(predictor))
    try:
        return predictor(features_for(predictor, features))
    finally:
        torch.set_default_dtype(default)
