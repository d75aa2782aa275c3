"""Several predictors as one."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn


class Average(nn.Module):
    """The mean prediction of several models, such as one network trained from several seeds.

    If the members are of one class and size, a checkpoint holds them as it would hold one.

    >>> from cilo_torch.predictors import Linear
    >>> Average([Linear(3, 2), Linear(3, 2)])(torch.ones(3)).shape
    torch.Size([2])
    """

    def __init__(self, members: Iterable[nn.Module]) -> None:
        super().__init__()
        self.members = nn.ModuleList(members)
        if not self.members:
            raise ValueError("an Average needs at least one member")

    def forward(self, features: Tensor) -> Tensor:
        return torch.stack([member(features) for member in self.members]).mean(0)
