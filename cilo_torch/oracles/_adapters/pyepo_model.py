"""Our oracles as PyEPO models. Only `to_pyepo` imports this, since it needs PyEPO."""

from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from pyepo import EPO
from pyepo.model.opt import optModel

from cilo_torch._checks import as_array
from cilo_torch.oracles._contract.oracle import Oracle


class OracleModel(optModel):
    """With known costs, a solution has one more entry, d·w, whose cost is always 1.

    That is how PyEPO's losses expect the costs that are not predicted.
    """

    def __init__(self, oracle: Oracle) -> None:
        self.oracle = oracle
        self.modelSense = EPO.MAXIMIZE if oracle.maximize else EPO.MINIMIZE
        self._costs = self._fullCost(np.zeros(oracle.dim))
        super().__init__()

    @property
    def c_pred_index(self) -> NDArray[np.int64] | None:
        return None if self.oracle._known_costs is None else np.arange(self.oracle.dim)

    def setObj(self, c: ArrayLike) -> None:
        costs = as_array(c)
        self.oracle.bind().lift(torch.from_numpy(costs))
        self._costs = self._fullCost(costs)

    def solve(self) -> tuple[NDArray[np.float64], float]:
        decision = (
            self.oracle.bind().minimize(torch.from_numpy(self.oracle._sign * self._costs)).numpy()
        )
        return decision, float(self._costs @ decision)

    def _getModel(self) -> tuple[Oracle, list[int]]:
        return self.oracle, list(range(self.oracle.dim))

    def _fullCost(self, pred_cost: Any) -> Any:
        if self.oracle._known_costs is None:
            return pred_cost
        full = torch.nn.functional.pad(torch.as_tensor(pred_cost), (0, 1), value=1.0)
        return full if isinstance(pred_cost, torch.Tensor) else full.numpy()

    def _setFullObj(self, c: ArrayLike) -> None:
        costs = as_array(c)
        self.setObj(costs if self.oracle._known_costs is None else costs[:-1])
        self._costs = costs
