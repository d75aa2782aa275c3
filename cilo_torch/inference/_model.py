"""A model that is ready to decide."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn

from cilo_torch import oracles, predictors
from cilo_torch._files import save_whole
from cilo_torch._modules import evaluating
from cilo_torch.inference._calibration import Calibration
from cilo_torch.inference._wrappers import unwrapped
from cilo_torch.oracles import GivenValues, Oracle, Problem

# Version 2 has `wrappers` in place of `scaling`. It adds an oracle's limits for training, and more
# settings for reading data.
FORMAT_VERSION = 2
KEY = "cilo_torch"
_ROWS_AT_ONCE = 256


@dataclass(frozen=True)
class DecisionModel:
    """A trained predictor and its oracle, which together turn features into decisions.

    `load` returns one. The attributes about columns are empty unless the `cilo` command trained the
    model on a table. Pass them to `data.read_table` to read new rows in the same way.

    Attributes:
        predictor: The module that maps raw, unscaled features to predicted costs.
        oracle: The optimisation problem, which maps those costs to the best decisions.
        feature_names: The feature columns of the training table, for `read_table(features=...)`.
        categories: The values of each categorical column, for `read_table(categories=...)`.
        given_names: The columns that held problem data which changes from row to row, such as a
            capacity, by the oracle's name for that data. It is for `read_table(given=...)`.
        needs: The names that `given` had in training, and so must have when deciding.
        calibration: What `calibrated` fitted, or None if the model has no calibration.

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
    needs: tuple[str, ...] = field(default=(), kw_only=True)
    calibration: Calibration | None = field(default=None, kw_only=True, repr=False)

    @torch.no_grad()
    def decide(self, features: Tensor, given: GivenValues = None) -> Tensor:
        """Predict the costs, and return the decisions that are best for them.

        If the model was trained on groups of items that were padded to one size, new groups may
        have a different number of items. Neither the predictor nor the oracle may then store
        anything per item, such as a bias or a knapsack weight.

        Args:
            features: The raw features, `(rows, ...)`, in the same form as in training.
            given: Problem data that changes from row to row, as a dict from a name such as
                "capacity" to a tensor `(rows, ...)`. It must have the names in `needs`. For any
                other name, the oracle uses the value that it was built with.

        Returns:
            The decisions, `(rows, dim)`, where `dim` is the number of costs in a row.
        """
        costs = self.predictor(torch.as_tensor(features))
        problem = self.problem_for(costs, given)
        return problem.oracle(costs, problem)

    @torch.no_grad()
    def predicted_objective(self, features: Tensor, given: GivenValues = None) -> Tensor:
        """Forecast what each row's decision will really cost, or earn.

        A model that was trained for good decisions is not trained to be accurate, so its own
        predictions may be far too high or low. This figure is corrected by the `calibration`. It
        includes any known costs, and is what `cilo predict` writes under the same name.

        Args:
            features: The raw features, as in `decide`.
            given: Each row's own problem data, as in `decide`.

        Returns:
            The forecasts, `(rows,)`, in float64.
        """
        costs = self.predictor(torch.as_tensor(features))
        problem = self.problem_for(costs, given)
        lifted = problem.lift(costs.double(), "predicted costs")
        problem.require_bounded(lifted, "predicted costs")
        return self._calibration().objectives(costs, problem.minimize(lifted))

    @torch.no_grad()
    def predicted_costs(self, features: Tensor) -> Tensor:
        """Forecast each item's cost, corrected as in `predicted_objective`.

        These figures are for people to read. Decisions come from the predictor's own output.

        Args:
            features: The raw features, as in `decide`.

        Returns:
            The forecasts, `(rows, dim)`, in float64.
        """
        return self._calibration().item_costs(self.predictor(torch.as_tensor(features)))

    @torch.no_grad()
    def calibrated(self, features: Tensor, costs: Tensor, given: GivenValues = None) -> Self:
        """Return a copy that can forecast costs, by comparing its predictions with true ones.

        `search`, `backtest` and `cilo fit` do this on their validation rows.

        Args:
            features: The features of rows that the model was not trained on.
            costs: The true costs of those rows, `(rows, dim)`.
            given: Those rows' own problem data.

        Examples:
            This model predicts twice the true costs:

            >>> import torch
            >>> from cilo_torch import inference, oracles
            >>> model = inference.DecisionModel(torch.nn.Identity(), oracles.Simplex(2))
            >>> true = torch.tensor([[1.0, 5.0], [4.0, 3.0], [2.0, 6.0]])
            >>> model = model.calibrated(2 * true, true)
            >>> round(model.predicted_objective(torch.tensor([5.0, 9.0])).item(), 6)
            2.5
        """
        with evaluating(self.predictor):
            parts = torch.as_tensor(features).split(_ROWS_AT_ONCE)
            predicted = torch.cat([self.predictor(part) for part in parts])
        problem = self.problem_for(predicted, given)
        problem.lift_pair(predicted, costs)  # Checks their shapes and values.
        return replace(self, calibration=Calibration.fitted(problem, predicted, costs))

    def problem_for(self, costs: Tensor, given: GivenValues = None) -> Problem:
        """Bind the oracle to some rows' problem data, which must have the names in `needs`.

        Args:
            costs: Costs for those rows, of which only the shape is used.
            given: Their problem data, as in `decide`.
        """
        names = given.given if isinstance(given, Problem) else given or {}
        for name in self.needs:
            if name not in names and not any(fnmatchcase(each, name) for each in names):
                raise ValueError(
                    f"the model was trained with each instance's own {name!r}, so it needs that "
                    "name in `given` to decide"
                )
        oracle = self.oracle
        if (self._any_size or "available" in names) and costs.shape[-1] != oracle.dim:
            oracle = oracle.resized(costs.shape[-1])
        return oracle.bind(given, costs)

    def pack(self, description: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """Return the dict that `save` would write, as `inference.pack` does.

        Args:
            description: Notes about the training data, as in `inference.save`.
        """
        wrappers, network = unwrapped(self.predictor)
        stored = {
            "format_version": FORMAT_VERSION,
            "predictor": predictors.describe(network),
            "wrappers": wrappers,
            "weights": self.predictor.state_dict(),
            "oracle": oracles.describe(self.oracle),
            "data": dict(description or {}),
            "needs": list(self.needs),
            "calibration": self.calibration and asdict(self.calibration),
        }
        return {KEY: stored}

    def save(self, path: str | Path, description: Mapping[str, Any] | None = None) -> None:
        """Write the model, with its calibration, to a checkpoint that `load` can open.

        Args:
            path: The file to write.
            description: Notes about the training data, as in `inference.save`.
        """
        save_whole(path, self.pack(description))

    def _calibration(self) -> Calibration:
        if self.calibration is None:
            raise ValueError(
                "the model has no calibration, so its predictions rank decisions but are no "
                "forecast; call `calibrated` with rows that it was not trained on"
            )
        return self.calibration
