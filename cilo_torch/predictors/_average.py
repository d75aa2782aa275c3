"""Several predictors as one."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn


class Average(nn.Module):
    """The mean prediction of several models, such as one network trained from several seeds.

    If the members all have the same class and sizes, a checkpoint can save and rebuild the average
    just as it would a single member.

    Args:
        members: One or more models, which take the same features and give costs of the same shape.

    Attributes:
        members: Those models, as an `nn.ModuleList`.

    Examples:
        >>> import torch
        >>> from cilo_torch import predictors
        >>> average = predictors.Average([torch.nn.Identity(), torch.nn.ReLU()])
        >>> average(torch.tensor([-2.0, 4.0]))
        tensor([-1.,  4.])
    """

    def __init__(self, members: Iterable[nn.Module]) -> None:
        super().__init__()
        self.members = nn.ModuleList(members)
        if not self.members:
            raise ValueError("an Average needs at least one member")

    def forward(self, features: Tensor) -> Tensor:
        """Pass the features to every member, and return the mean of their predicted costs."""
        return torch.stack([member(features) for member in self.members]).mean(0)
