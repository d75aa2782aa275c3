"""Adapters to and from PyEPO's optimisation models."""

import copy
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cilo_torch.oracles._adapters.function import ForeignOracle
from cilo_torch.oracles._contract.oracle import Oracle

if TYPE_CHECKING:
    from pyepo.model.opt import optModel


def from_pyepo(model: "optModel") -> Oracle:
    """Make an oracle from an optimisation model of the PyEPO library.

    The oracle calls the model's solver on the CPU, one row at a time. It minimises or maximises as
    the model does.

    Args:
        model: A PyEPO `optModel`.

    Examples:
        This needs PyEPO and OR-Tools, which are optional:

        >>> import torch
        >>> from cilo_torch.oracles import from_pyepo
        >>> from pyepo.model.ort import shortestPathModel
        >>> oracle = from_pyepo(shortestPathModel((2, 2)))
        >>> oracle.value(torch.tensor([1.0, 2.0, 5.0, 1.0]))
        tensor(3.)
    """
    from pyepo.model.opt import optModel

    if not isinstance(model, optModel):
        raise TypeError(f"model must be a PyEPO optModel, got {type(model).__name__}")
    return _PyEPOOracle(model)


def to_pyepo(oracle: Oracle) -> "optModel":
    """Wrap an oracle as a PyEPO `optModel`, for PyEPO's losses, data sets and metrics.

    If the oracle has known costs (see `Oracle.with_objective`), each solution has one more entry,
    which holds the known part of its objective.

    Args:
        oracle: The oracle that solves for the model. PyEPO calls it one row at a time.

    Examples:
        This needs PyEPO, which is optional:

        >>> from cilo_torch.oracles import Simplex, to_pyepo
        >>> model = to_pyepo(Simplex(3))
        >>> model.setObj([3.0, 1.0, 4.0])
        >>> model.solve()
        (array([0., 1., 0.]), 1.0)
    """
    from cilo_torch.oracles._adapters.pyepo_model import OracleModel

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
