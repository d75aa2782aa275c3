"""What the oracles that come with the library share."""

from collections.abc import Mapping
from typing import Any, Self

import torch
from torch import Tensor

from cilo_torch.oracles._contract.given import Given
from cilo_torch.oracles._contract.oracle import Oracle
from cilo_torch.oracles._solvers.gate import TRIAL_ROWS, Gate, trial_costs

_PREPARED = "(prepared)"


class BuiltIn(Oracle):
    """An oracle that is exact in float64, with a kernel for the CPU.

    A batch on an accelerator stays there if `_works_on` says so. Otherwise it goes to the CPU and
    back, which is quicker than thousands of small launches. Both solvers get what `prepare`
    returned as keywords.
    """

    _is_built_in = True

    def __init__(self, dim: int, *, maximize: bool = False) -> None:
        super().__init__(dim, maximize=maximize)
        self._gate = Gate()

    @property
    def accepts(self) -> dict[str, Given]:
        """The names that `given` may have. There are none, unless a subclass lists some."""
        return {}

    def minimize(self, costs: Tensor, /, **given: Any) -> Tensor:
        """Find the cheapest decisions, `(rows, dim)`, as `Oracle.minimize` describes."""
        # A kernel trusts its input, so values that did not come through `bind` go there first.
        if given and not given.pop(_PREPARED, False):
            return self.minimize(costs, **self.bind(given, like=costs)._keywords_for(costs))
        if costs.is_cpu:
            return self._solve_cpu(costs, **given)
        if self._works_on(costs, given):
            return self._solve_on_device(costs, **given)
        return self._solve_cpu(costs.cpu(), **moved(given, "cpu")).to(costs.device)

    def resized(self, dim: int) -> Self:
        """Return the same problem for `dim` items, as `Oracle.resized` describes."""
        arguments = self._arguments() or {}
        if "dim" not in arguments or self._cost_map is not None or self._known_costs is not None:
            return super().resized(dim)
        oracle = self._from_arguments(arguments | {"dim": dim}, self.maximize)
        oracle._effort = self._effort
        return oracle

    def _solve_cpu(self, costs: Tensor, *_: Any, **given: Any) -> Tensor:
        raise NotImplementedError

    def _solve_on_device(self, costs: Tensor, *_: Any, **given: Any) -> Tensor:
        raise NotImplementedError

    def _works_on(self, costs: Tensor, keywords: Mapping[str, Any]) -> bool:
        """True suits an oracle whose `_solve_on_device` is a few tensor operations."""
        return True

    def _agrees_with_cpu(self, costs: Tensor, keywords: Mapping[str, Any]) -> bool:
        """Whether a fused kernel can run, and finds the CPU's decisions for a few of these rows."""

        def agrees() -> bool:
            few = {
                name: values[:TRIAL_ROWS] if isinstance(values, Tensor) else values
                for name, values in keywords.items()
                if name != _PREPARED
            }
            rows = min([TRIAL_ROWS, *(len(v) for v in few.values() if isinstance(v, Tensor))])
            trial = trial_costs(rows, self._variable_count, costs.dtype)
            found = self._solve_on_device(trial.to(costs.device), **moved(few, costs.device))
            return torch.equal(found.cpu(), self._solve_cpu(trial, **moved(few, "cpu")))

        kind = frozenset(name for name, values in keywords.items() if isinstance(values, Tensor))
        return self._gate.admits(type(self).__name__, costs, agrees, kind)

    def _prepared(self, rows: dict[str, Tensor]) -> Mapping[str, Any]:
        return {**self.prepare(**rows), _PREPARED: True}

    def _solve(self, costs: Tensor, keywords: Mapping[str, Any]) -> Tensor:
        return self.minimize(costs, **keywords)

    def _solve_worst(
        self, predicted: Tensor, true: Tensor, tol: float, keywords: Mapping[str, Any]
    ) -> Tensor:
        return self._solve(torch.add(predicted, true, alpha=-tol), keywords)


def moved(keywords: Mapping[str, Any], device: torch.device | str) -> dict[str, Any]:
    return {
        name: values.to(device) if isinstance(values, Tensor) else values
        for name, values in keywords.items()
    }
