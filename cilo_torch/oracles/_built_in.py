"""What the oracles that come with the library share."""

from collections.abc import Mapping
from typing import Any, Self

import torch
from torch import Tensor

from cilo_torch.oracles._base import Oracle
from cilo_torch.oracles._given import Given

_PREPARED = "(prepared)"


class BuiltIn(Oracle):
    """An oracle that is exact in float64, with a kernel for the CPU and tensor code for the rest.

    Both get what `prepare` returned as keywords.
    """

    _is_built_in = True

    @property
    def accepts(self) -> dict[str, Given]:
        return {}

    def minimize(self, costs: Tensor, /, **given: Any) -> Tensor:
        # A kernel trusts its input, so values that did not come through `bind` go there first.
        if given and not given.pop(_PREPARED, False):
            return self.minimize(costs, **self.bind(given, like=costs)._keywords_for(costs))
        solve = self._solve_cpu if costs.is_cpu else self._solve_tensor
        return solve(costs, **given)

    def resized(self, dim: int) -> Self:
        arguments = self._arguments() or {}
        if "dim" not in arguments or self._cost_map is not None or self._known_costs is not None:
            return super().resized(dim)
        return self._from_arguments(arguments | {"dim": dim}, self.maximize)

    def _solve_cpu(self, costs: Tensor, *_: Any, **given: Any) -> Tensor:
        return self._solve_tensor(costs, **given)

    def _solve_tensor(self, costs: Tensor, *_: Any, **given: Any) -> Tensor:
        raise NotImplementedError

    def _prepared(self, rows: dict[str, Tensor]) -> Mapping[str, Any]:
        return {**self.prepare(**rows), _PREPARED: True}

    def _solve(self, costs: Tensor, keywords: Mapping[str, Any]) -> Tensor:
        return self.minimize(costs, **keywords)

    def _solve_worst(
        self, predicted: Tensor, true: Tensor, tol: float, keywords: Mapping[str, Any]
    ) -> Tensor:
        return self._solve(torch.add(predicted, true, alpha=-tol), keywords)
