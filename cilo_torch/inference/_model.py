"""A model that is ready to decide."""

from dataclasses import dataclass, field

import torch
from torch import Tensor, nn

from cilo_torch.oracles import GivenValues, Oracle


@dataclass(frozen=True)
class DecisionModel:
    """A trained predictor, from raw features to costs, and the oracle that decides on them.

    Attributes:
        feature_names: The columns that the `cilo` command trained it on, if any.
        categories: Their categories. `read_table` takes both, to give the same features again.
    """

    predictor: nn.Module
    oracle: Oracle
    feature_names: list[str] = field(default_factory=list)
    categories: dict[str, list[str]] = field(default_factory=dict)

    @torch.no_grad()
    def decide(self, features: Tensor, given: GivenValues = None) -> Tensor:
        """The best decisions under the predicted costs."""
        return self.oracle(self.predictor(torch.as_tensor(features)), given)
