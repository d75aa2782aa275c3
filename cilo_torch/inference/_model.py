"""A model that is ready to decide."""

import warnings
from collections.abc import Mapping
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
        given_names: The columns of each name in `given`, which `read_table` takes as `given`.
    """

    predictor: nn.Module
    oracle: Oracle
    feature_names: list[str] = field(default_factory=list)
    categories: dict[str, list[str]] = field(default_factory=dict)
    given_names: dict[str, str | list[str]] = field(default_factory=dict)
    _any_size: bool = field(default=False, repr=False)

    @torch.no_grad()
    def decide(self, features: Tensor, given: GivenValues = None) -> Tensor:
        """The best decisions under the predicted costs.

        Padded groups may have another number of items than in training, if neither the predictor
        nor the oracle holds anything for each item.
        """
        costs, oracle = self.predictor(torch.as_tensor(features)), self.oracle
        if given is None and (names := [n for n in self.given_names if n != "available"]):
            warnings.warn(
                f"the model was trained with {', '.join(names)} in `given`; without them, the "
                "decisions are for the values that the oracle was built with",
                stacklevel=3,
            )
        is_padded = self._any_size or (isinstance(given, Mapping) and "available" in given)
        if is_padded and costs.shape[-1] != oracle.dim:
            oracle = oracle.resized(costs.shape[-1])
        return oracle(costs, given)
