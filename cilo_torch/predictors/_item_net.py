"""A small network for instances that are made of similar items."""

from typing import Any

import torch
from torch import Tensor, nn

from cilo_torch._checks import whole_number
from cilo_torch.predictors._models import Predictor


class ItemNet(Predictor):
    """A small network for instances made of similar items in a row, such as the hours of a day.

    It predicts each item's cost from that item's features, its neighbours' features and those of
    the whole instance. All items share one hidden layer, to which each adds a learned vector of its
    own. A residual block then mixes in the items on either side and the mean of all items. A linear
    layer gives the cost, with a linear shortcut from the features. Both start at zero, so a new
    network predicts zero.

    With fewer instances than `hidden`, the items' own vectors could only memorise their costs. So
    `Scaled.from_data`, and with it `search`, then holds a new network's vectors at zero.

    Args:
        in_features: The number of features of one item.
        out_features: The number of items, each of which has one cost.
        hidden: The width of the hidden layers.

    Examples:
        Ten days, each of 24 hours with 3 features:

        >>> import torch
        >>> from cilo_torch import predictors
        >>> predictors.ItemNet(3, 24)(torch.ones(10, 24, 3)).shape
        torch.Size([10, 24])
    """

    def __init__(self, in_features: int, out_features: int, hidden: int = 32) -> None:
        super().__init__()
        self.in_features = whole_number("in_features", in_features)
        self.out_features = whole_number("out_features", out_features)
        self.hidden = whole_number("hidden", hidden)
        self.shared = nn.Linear(in_features, hidden)
        self.items = nn.Parameter(torch.empty(out_features, hidden).normal_(std=0.1))
        self.neighbours = nn.Linear(3 * hidden, hidden)
        self.everyone = nn.Linear(hidden, hidden, bias=False)
        self.output = nn.Linear(hidden, 1)
        self.shortcut = nn.Linear(in_features, 1, bias=False)
        for parameter in (*self.output.parameters(), self.shortcut.weight):
            nn.init.zeros_(parameter)

    def forward(self, features: Tensor) -> Tensor:
        """Map features `(..., out_features, in_features)` to costs `(..., out_features)`."""
        if features.shape[-2:] != (self.out_features, self.in_features):
            raise ValueError(
                f"ItemNet takes features of shape (..., {self.out_features}, {self.in_features}), "
                f"got {tuple(features.shape)}"
            )
        own = nn.functional.gelu(self.shared(features) + self.items)
        # A convolution of width 3, which as one matrix product is quicker at these sizes.
        padded = nn.functional.pad(own, (0, 0, 1, 1))
        near = self.neighbours(torch.cat([padded[..., :-2, :], own, padded[..., 2:, :]], -1))
        mixed = own + nn.functional.gelu(near + self.everyone(own.mean(-2, keepdim=True)))
        return (self.output(mixed) + self.shortcut(features)).squeeze(-1)

    def _suit(self, instances: int) -> None:
        if instances < self.hidden and not self.output.weight.any():
            self.items.requires_grad_(False).zero_()

    def _arguments(self) -> dict[str, Any]:
        sizes = {"in_features": self.in_features, "out_features": self.out_features}
        return {**sizes, "hidden": self.hidden}
