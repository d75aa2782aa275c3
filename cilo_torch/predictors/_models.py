"""The built-in models."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from cilo_torch._checks import whole_number


class Predictor(nn.Module):
    """The base class of the built-in models, which a checkpoint can rebuild without your code.

    A model of your own need not subclass it, since any `nn.Module` can be trained.

    Attributes:
        in_features: The size of the last dimension of the features.

    Examples:
        >>> from cilo_torch import predictors
        >>> model = predictors.MLP(3, 2)
        >>> isinstance(model, predictors.Predictor), model.in_features
        (True, 3)
    """

    in_features: int

    def _arguments(self) -> dict[str, Any]:
        raise NotImplementedError

    def _check(self, features: Tensor) -> Tensor:
        if features.shape[-1:] != (self.in_features,):
            raise ValueError(
                f"{type(self).__name__} takes {self.in_features} features in the last dimension, "
                f"but the shape is {tuple(features.shape)}"
            )
        return features


class Linear(nn.Linear, Predictor):
    """A linear model from an instance's features to all of its costs.

        ĉ = Wx + b

    Here x is the features and ĉ the predicted costs, and W and b are learned. It is an `nn.Linear`
    that also checks the size of its input.

    Args:
        in_features: The number of features.
        out_features: The number of costs.
        bias: Whether to learn the constant b.

    Examples:
        >>> import torch
        >>> from cilo_torch import predictors
        >>> predictors.Linear(3, 2)(torch.ones(10, 3)).shape
        torch.Size([10, 2])
    """

    def __init__(self, in_features: int, out_features: int, bias: bool = True) -> None:
        sizes = whole_number("in_features", in_features), whole_number("out_features", out_features)
        super().__init__(*sizes, bias=bias)

    def forward(self, features: Tensor) -> Tensor:
        """Map features `(..., in_features)` to costs `(..., out_features)`."""
        return super().forward(self._check(features))

    def _arguments(self) -> dict[str, Any]:
        sizes = {"in_features": self.in_features, "out_features": self.out_features}
        return {**sizes, "bias": self.bias is not None}


class SharedLinear(Predictor):
    """A linear model in which each item has its own features, and all share the weights.

        ĉᵢ = xᵢ·θ

    Here an *item* is anything that has one cost, such as a road or an hour. xᵢ is the features of
    item i, ĉᵢ its predicted cost, and θ the learned weights.

    Args:
        in_features: The number of features of one item.
        out_features: The number of items. With None, the model takes any number.
        bias: Whether to add a learned constant. Each item has its own if `out_features` is set, and
            otherwise all share one.

    Examples:
        Ten instances, each of 48 items with 3 features:

        >>> import torch
        >>> from cilo_torch import predictors
        >>> predictors.SharedLinear(3)(torch.ones(10, 48, 3)).shape
        torch.Size([10, 48])
    """

    def __init__(
        self, in_features: int, out_features: int | None = None, bias: bool = False
    ) -> None:
        super().__init__()
        self.in_features = whole_number("in_features", in_features)
        self.out_features = None
        if out_features is not None:
            self.out_features = whole_number("out_features", out_features)
        bound = in_features**-0.5
        self.weight = nn.Parameter(torch.empty(in_features).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.zeros(self.out_features or 1)) if bias else None

    def forward(self, features: Tensor) -> Tensor:
        """Map features `(..., items, in_features)` to costs `(..., items)`."""
        if features.ndim < 2 or self.out_features not in (None, features.shape[-2]):
            raise ValueError(
                f"SharedLinear takes features of shape (..., {self.out_features or 'items'}, "
                f"{self.in_features}), got {tuple(features.shape)}"
            )
        costs = self._check(features) @ self.weight
        return costs if self.bias is None else costs + self.bias

    def _arguments(self) -> dict[str, Any]:
        sizes = {"in_features": self.in_features, "out_features": self.out_features}
        return {**sizes, "bias": self.bias is not None}


class MLP(Predictor):
    """A fully connected ReLU network from an instance's features to all of its costs.

    Args:
        in_features: The number of features.
        out_features: The number of costs.
        hidden: The width of the one hidden layer, or a list with the width of each hidden layer.

    Examples:
        >>> import torch
        >>> from cilo_torch import predictors
        >>> predictors.MLP(3, 2, hidden=[16, 16])(torch.ones(10, 3)).shape
        torch.Size([10, 2])
    """

    def __init__(
        self, in_features: int, out_features: int, hidden: int | Sequence[int] = 64
    ) -> None:
        super().__init__()
        self.in_features = whole_number("in_features", in_features)
        self.out_features = whole_number("out_features", out_features)
        widths = hidden if isinstance(hidden, Sequence) else [hidden]
        self.hidden = [whole_number("hidden", width) for width in widths]
        layers: list[nn.Module] = []
        for inputs, outputs in pairwise([self.in_features, *self.hidden, self.out_features]):
            layers += [nn.Linear(inputs, outputs), nn.ReLU()]
        self.layers = nn.Sequential(*layers[:-1])

    def forward(self, features: Tensor) -> Tensor:
        """Map features `(..., in_features)` to costs `(..., out_features)`."""
        return self.layers(self._check(features))

    def _arguments(self) -> dict[str, Any]:
        sizes = {"in_features": self.in_features, "out_features": self.out_features}
        return {**sizes, "hidden": self.hidden}
