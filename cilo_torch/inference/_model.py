"""A model that is ready to decide."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field

import torch
from torch import Tensor, nn

from cilo_torch.oracles import GivenValues, Oracle


@dataclass(frozen=True)
class DecisionModel:
    """A trained predictor and its oracle, which together turn features into decisions.

    `load` returns one. The last three attributes are empty unless the `cilo` command trained the
    model on a table. Pass them to `data.read_table` to read new rows in the same way.

    Attributes:
        predictor: The module that maps raw, unscaled features to predicted costs.
        oracle: The optimisation problem, which maps those costs to the best decisions.
        feature_names: The feature columns of the training table, for `read_table(features=...)`.
        categories: The values of each categorical column, for `read_table(categories=...)`.
        given_names: The columns that held problem data which changes from row to row, such as a
            capacity, by the oracle's name for that data. It is for `read_table(given=...)`.

    Examples:
        Here the features are the costs themselves, and each row chooses its `k` cheapest items:

        >>> import torch
        >>> from cilo_torch import inference, oracles
        >>> model = inference.DecisionModel(torch.nn.Identity(), oracles.TopK(3, maximize=False))
        >>> model.decide(torch.tensor([[3.0, 1.0, 2.0]]), given={"k": torch.tensor([2])})
        tensor([[0., 1., 1.]])
    """

    predictor: nn.Module
    oracle: Oracle
    feature_names: list[str] = field(default_factory=list)
    categories: dict[str, list[str]] = field(default_factory=dict)
    given_names: dict[str, str | list[str]] = field(default_factory=dict)
    _any_size: bool = field(default=False, repr=False)

    @torch.no_grad()
    def decide(self, features: Tensor, given: GivenValues = None) -> Tensor:
        """Predict the costs, and return the decisions that are best for them.

        If the model was trained on groups of items that were padded to one size, new groups may
        have a different number of items. Neither the predictor nor the oracle may then store
        anything per item, such as a bias or a knapsack weight.

        Args:
            features: The raw features, `(rows, ...)`, in the same form as in training.
            given: Problem data that changes from row to row, as a dict from a name such as
                "capacity" to a tensor `(rows, ...)`. With None, the oracle uses the values that
                it was built with.

        Returns:
            The decisions, `(rows, dim)`, where `dim` is the number of costs in a row.
        """
        costs, oracle = self.predictor(torch.as_tensor(features)), self.oracle
        if given is None and (names := [n for n in self.given_names if n != "available"]):
            warnings.warn(
                f"the model was trained with {', '.join(names)} in `given`, but decide() got no "
                "`given`, so the decisions use the values that the oracle was built with",
                stacklevel=3,
            )
        is_padded = self._any_size or (isinstance(given, Mapping) and "available" in given)
        if is_padded and costs.shape[-1] != oracle.dim:
            oracle = oracle.resized(costs.shape[-1])
        return oracle(costs, given)
