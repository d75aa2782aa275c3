"""A model that is ready to decide."""

import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn

from cilo_torch import data, oracles, predictors
from cilo_torch._files import save_whole
from cilo_torch._modules import evaluating
from cilo_torch.data import Schema, Table
from cilo_torch.inference import _rows
from cilo_torch.inference._calibration import (
    Calibration,
    Predicted,
    ScenarioCalibration,
    calibration_for,
)
from cilo_torch.inference._seen import Seen
from cilo_torch.inference._wrappers import unwrapped
from cilo_torch.oracles import GivenValues, Oracle, Problem

FORMAT_VERSION = 3
KEY = "cilo_torch"
_ROWS_AT_ONCE = 1024


@dataclass(frozen=True)
class DecisionModel:
    """A trained predictor and its oracle, which together turn features or a table into decisions.

    `load` returns one, and a search's result has one as its `model`.

    Attributes:
        predictor: The module that maps raw, unscaled features to predicted costs.
        oracle: The optimisation problem, which maps those costs to the best decisions.
        schema: How the training table was read, or None if the model was trained on tensors.
        needs: The names that `given` had in training, and so must have when deciding.
        calibration: What `calibrated` fitted, or None if the model has no calibration.
        seen: The instances of the training table, which are kept out of later scores.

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
    schema: Schema | None = field(default=None, repr=False)
    needs: tuple[str, ...] = field(default=(), kw_only=True)
    calibration: Calibration | ScenarioCalibration | None = field(
        default=None, kw_only=True, repr=False
    )
    seen: Seen | None = field(default=None, kw_only=True, repr=False)

    @property
    def feature_names(self) -> list[str]:
        """The feature columns of the training table."""
        return self._settled("columns").get("features", [])

    @property
    def categories(self) -> dict[str, list[str]]:
        """The values of each of those columns that holds categories."""
        return self._settled("categories")

    @property
    def given_names(self) -> dict[str, str | list[str]]:
        """The columns that each name in `given` was read from."""
        asked = self.schema.given_columns if self.schema else {}
        return {name: self._settled("given").get(name, each) for name, each in asked.items()}

    @torch.no_grad()
    def decide(self, features: Any, given: GivenValues = None, **settings: Any) -> Any:
        """Predict the costs, and return the decisions that are best for them.

        If the model was trained on groups of items that were padded to one size, new groups may
        have a different number of items. Neither the predictor nor the oracle may then store
        anything per item, such as a bias or a knapsack weight.

        Args:
            features: A tensor of raw features, `(rows, ...)`, in the same form as in training. It
                can instead be a table: a path, a data frame or a `data.Table`. Of a time series,
                only the periods that lack their costs are decided, or all if none does.
            given: For a tensor, problem data that changes from row to row, as a dict from a name
                such as "capacity" to a tensor `(rows, ...)`. It must have the names in `needs`.
                For any other name, the oracle uses the value that it was built with.
            **settings: For a table, `drop_infeasible` and settings of `read`, such as `pairs`.

        Returns:
            For a tensor, the decisions `(rows, dim)`, where `dim` is the number of costs in a row.
                For a table, the rows that `cilo predict` writes. They come as the same kind of data
                frame, or otherwise as a dict from each column's name to its values.
        """
        if not (
            isinstance(features, Table | str | os.PathLike | Mapping)
            or hasattr(features, "columns")
        ):
            for name in settings:
                raise TypeError(f"`{name}` is a setting for a table, but these are features")
            costs = self._predictions(features).costs
            problem = self._problem_for(costs, given)
            return problem.oracle(costs, problem)
        if given is not None:
            raise ValueError("a table brings its own problem data, so `given` must be left out")
        drop_infeasible = settings.pop("drop_infeasible", False)
        table = _rows.to_decide(self.read(features, with_costs=False, **settings))
        table, problem, _ = self.bind(table, drop_infeasible=drop_infeasible)
        predicted = self._predictions(table.features)
        return _rows.like(features, _rows.decided_rows(table, problem, predicted, self.calibration))

    def read(self, source: Any, *, with_costs: bool = True, **settings: Any) -> Table:
        """Read a table with the columns, items and categories that the model was trained on.

        Args:
            source: A path or a data frame. A `data.Table` is returned as it is.
            with_costs: Whether to read the costs, which deciding does not need.
            **settings: Any settings of `data.read_table` in which this table differs, such as its
                `encoding`. Columns under new names are matched to the old ones, or by `pairs`.
        """
        return _rows.read(self.schema, source, with_costs, settings)

    def bind(self, table: Table, *, drop_infeasible: bool = False) -> data.Bound:
        """Check that a table suits the model, and give each instance its problem.

        Args:
            table: A table from `read`.
            drop_infeasible: As in `data.bind`.
        """
        oracle = self.oracle
        if self.schema is not None:
            table = table.conformed_to(self.schema)
        elif table.schema and table.item_names and _needs_reordering(oracle, table.schema):
            raise ValueError(
                f"the model was trained on tensors, so the items of {table.source} must be in the "
                f"order of its costs: {oracles.cost_names(oracle)}"
            )
        if table.present is not None and (size := table.present.shape[1]) != oracle.dim:
            if getattr(unwrapped(self.predictor)[1], "out_features", None) is not None:
                raise ValueError(
                    f"a group has {size} rows, but this model takes at most {oracle.dim}; train it "
                    f"with `pad` set to {size}, or with the default predictor"
                )
            oracle = oracle.resized(size)
        bound = data.bind(table, oracle, drop_infeasible=drop_infeasible)
        self._require_names(bound.problem.given)
        return bound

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
        predicted = self._predictions(features)
        problem = self._problem_for(predicted.costs, given)
        lifted = problem.lift_forecast(predicted.costs.double())
        problem.require_bounded(lifted, "predicted costs")
        return self._calibration().objectives(problem, predicted, problem.variables(lifted))

    @torch.no_grad()
    def predicted_costs(self, features: Tensor) -> Tensor:
        """Forecast each item's cost, corrected as in `predicted_objective`.

        These figures are for people to read. Decisions come from the predictor's own output.

        Args:
            features: The raw features, as in `decide`.

        Returns:
            The forecasts, `(rows, dim)`, in float64.
        """
        return self._calibration().item_costs(self._predictions(features))

    @torch.no_grad()
    def predicted_interval(self, features: Tensor) -> Tensor:
        """For a plan, forecast the range in which each item's quantity lies 80 times in 100.

        `predicted_costs` gives the expected quantities.

        Args:
            features: The raw features, as in `decide`.

        Returns:
            The lower and upper ends, `(rows, items, 2)`, in float64.
        """
        if not isinstance(calibration := self._calibration(), ScenarioCalibration):
            raise ValueError("only a model of a plan's uncertain quantities has intervals")
        return calibration.intervals(self._predictions(features))

    @torch.no_grad()
    def calibrated(self, features: Tensor, costs: Tensor, given: GivenValues = None) -> Self:
        """Return a copy that can forecast costs, by comparing its predictions with true ones.

        `search`, `backtest` and `cilo fit` do this on their validation rows. A time series
        calibrates the distance from the recent mean, and a log uses its direct estimate of the
        costs. With fewer than 10 rows, only the level is corrected.

        Args:
            features: The features of rows that the model was not trained on.
            costs: The true costs of those rows, `(rows, dim)`.
            given: Those rows' own problem data.

        Examples:
            This model predicts twice the true costs:

            >>> import torch
            >>> from cilo_torch import inference, oracles
            >>> model = inference.DecisionModel(torch.nn.Identity(), oracles.Simplex(2))
            >>> true = torch.arange(40.0).view(20, 2)
            >>> model = model.calibrated(2 * true, true)
            >>> round(model.predicted_objective(torch.tensor([5.0, 9.0])).item(), 6)
            2.5
        """
        predicted = self._predictions(features)
        problem = self._problem_for(predicted.costs, given)
        problem.lift_pair(predicted.costs, costs)  # Checks their shapes and values.
        return replace(
            self, calibration=calibration_for(self.oracle).fitted(problem, predicted, costs)
        )

    def _problem_for(self, costs: Tensor, given: GivenValues = None) -> Problem:
        """Bind the oracle to some rows' problem data, which must have the names in `needs`."""
        names = given.given if isinstance(given, Problem) else given or {}
        self._require_names(names)
        costs = self.oracle.point(costs)
        oracle, any_size = self.oracle, self.schema is not None and self.schema.takes_any_size
        if (any_size or "available" in names) and costs.shape[-1] != oracle.dim:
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
            "schema": self.schema and asdict(self.schema),
            "seen": self.seen and asdict(self.seen),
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

    def _predictions(self, features: Tensor) -> Predicted:
        predictor, features = self.predictor, torch.as_tensor(features)
        features = features.to(next(predictor.parameters(), features).device)
        # `Scaled` casts its features itself, after centring them.
        if features.is_floating_point() and not isinstance(predictor, predictors.Scaled):
            features = features.to(next(predictor.parameters(), features).dtype)
        parts = features.split(_ROWS_AT_ONCE) if features.ndim > 1 else [features]
        with evaluating(predictor):
            signal = costs = torch.cat([*map(predictor, parts)])
            level = costs.new_zeros((), dtype=torch.float64).expand_as(costs)
            if isinstance(predictor, predictors.Forecaster) and costs.ndim < features.ndim:
                level, signal = map(torch.cat, zip(*map(predictor.parts, parts), strict=True))
        return Predicted(costs, level.double(), signal.double())

    def _require_names(self, names: Mapping[str, Any]) -> None:
        for name in self.needs:
            if name not in names and not any(fnmatchcase(each, name) for each in names):
                raise ValueError(
                    f"the model was trained with each instance's own {name!r}, so it needs that "
                    "name in `given` to decide"
                )

    def _settled(self, name: str) -> dict[str, Any]:
        return getattr(self.schema.settled, name) if self.schema else {}

    def _calibration(self) -> Calibration | ScenarioCalibration:
        if self.calibration is None:
            raise ValueError(
                "the model has no calibration, so its predictions rank decisions but are no "
                "forecast; call `calibrated` with rows that it was not trained on"
            )
        return self.calibration


def _needs_reordering(oracle: Oracle, schema: Schema) -> bool:
    return data.match(schema, oracle).oracle is not oracle
