"""Adapters to and from PyEPO's optimisation models."""

import copy
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cilo_torch.oracles._base import Oracle
from cilo_torch.oracles._function import ForeignOracle

if TYPE_CHECKING:
    from pyepo.model.opt import optModel


def from_pyepo(model: "optModel") -> Oracle:
    """An oracle that solves a PyEPO model on the host, once a row, in the model's sense."""
    from pyepo.model.opt import optModel

    if not isinstance(model, optModel):
        raise TypeError(f"model must be a PyEPO optModel, got {type(model).__name__}")
    return _PyEPOOracle(model)


def to_pyepo(oracle: Oracle) -> "optModel":
    """A PyEPO model that solves with this oracle, for PyEPO's losses, data sets and metrics."""
    from cilo_torch.oracles._pyepo_model import OracleModel

    if not isinstance(oracle, Oracle):
        raise TypeError(f"oracle must come from cilo_torch.oracles, got {type(oracle).__name__}")
    return OracleModel(oracle)


class _PyEPOOracle(ForeignOracle):
    def __init__(self, model: "optModel") -> None:
        from pyepo import EPO

        # A model that predicts only some costs maps them to all of its variables' costs.
        known = np.array(model._fullCost(np.zeros(model.num_cost)), dtype=np.float64)
        super().__init__(len(known), maximize=model.modelSense == EPO.MAXIMIZE)
        self._model = model
        if model.c_pred_index is not None:
            cost_map = (model._fullCost(np.eye(model.num_cost)) - known).T.round()
            self._set_objective(cost_map, known)

    def _solve_row(self, costs: NDArray[np.float64]) -> ArrayLike:
        self._model._setFullObj(self._sign * costs)
        return self._model.solve()[0]

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """Copies share the model: each solve sets all of its objective, and solvers do not copy."""
        clone = type(self).__new__(type(self))
        ForeignOracle.__setstate__(clone, copy.deepcopy(self._own_state(), memo))
        clone._model = self._model
        return clone

    def __getstate__(self) -> dict[str, Any]:
        recipe = self._model.to_spec(), getattr(self._model, "_extra_constrs", [])
        return {**self._own_state(), "_model": recipe}

    def __setstate__(self, state: dict[str, Any]) -> None:
        spec, cuts = state["_model"]
        model = spec.build()
        for cut in cuts:
            model = model.addConstr(*cut)
        super().__setstate__({**state, "_model": model})

    def _own_state(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_model": None}
