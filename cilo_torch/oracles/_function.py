"""An oracle around the user's own solver."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from cilo_torch._checks import as_array
from cilo_torch.oracles._base import Oracle
from cilo_torch.oracles._given import Given
from cilo_torch.oracles._keywords import keywords_of, require_keywords

Solver = Callable[..., ArrayLike]


def from_function(
    solve: Solver, dim: int, *, maximize: bool = False, batched: bool = False
) -> Oracle:
    """An oracle that calls `solve` on the host, with NumPy arrays.

    >>> cheapest = from_function(lambda costs, k=1: costs.argsort().argsort() < k, dim=3)
    >>> cheapest(torch.tensor([[3.0, 1.0, 4.0]]), given={"k": torch.tensor([2])})
    tensor([[1., 1., 0.]])

    Args:
        solve: Maps one float64 vector of costs, of any signs, to its best decision. The vector is
            rescaled to a largest magnitude between 1 and 2, where solvers' tolerances hold. Its
            other parameters are the names that `given` may have, and get that row's values. The
            oracle pickles if `solve` does.
        dim: The length of both vectors.
        maximize: Whether `solve` maximises.
        batched: Whether `solve` takes all rows at once, as (rows, dim), and not one at a time.
    """
    return _FunctionOracle(solve, dim, maximize, batched)


class ForeignOracle(Oracle):
    """An oracle around a solver that works on the host, with tolerances of its own."""

    def minimize(self, costs: Tensor, /, **given: Any) -> Tensor:
        rows = as_array(costs)
        # Scaling by a power of two rounds nothing, so ties stay ties.
        _, exponents = np.frexp(np.abs(rows).max(1, keepdims=True))
        arrays = {name: _on_host(values) for name, values in given.items()}
        return torch.from_numpy(self._solve_rows(np.ldexp(rows, 1 - exponents), arrays)).to(costs)

    def _keywords(self) -> tuple[dict[str, Given], bool]:
        return {}, False

    def _works_on(self, costs: Tensor, keywords: Mapping[str, Any]) -> bool:
        return False

    def _solve_row(self, costs: NDArray[np.float64], /, *_: Any, **given: Any) -> ArrayLike:
        """Minimise costs whose largest magnitude is between 1 and 2, or zero."""
        raise NotImplementedError

    def _solve_rows(self, costs: NDArray[np.float64], given: Mapping[str, Any]) -> np.ndarray:
        decisions = np.empty_like(costs)
        for index, row in enumerate(costs):
            answer = self._solve_row(row, **{name: values[index] for name, values in given.items()})
            decisions[index] = _checked(answer, row.shape, f"for row {index} ")
        return decisions


class _FunctionOracle(ForeignOracle):
    def __init__(self, solve: Solver, dim: int, maximize: bool, batched: bool) -> None:
        super().__init__(dim, maximize=maximize)
        if not callable(solve):
            raise TypeError(f"solve must be a function, got {solve!r}")
        self._solver, self._is_batched = solve, batched

    def _keywords(self) -> tuple[dict[str, Given], bool]:
        return keywords_of(self._solver)

    def _solve_row(self, costs: NDArray[np.float64], /, **given: Any) -> ArrayLike:
        try:
            return self._solver(self._sign * costs, **given)
        except TypeError:
            require_keywords(self._solver, given)
            raise

    def _solve_rows(self, costs: NDArray[np.float64], given: Mapping[str, Any]) -> np.ndarray:
        if self._is_batched:
            return _checked(self._solve_row(costs, **given), costs.shape, "")
        return super()._solve_rows(costs, given)


def _on_host(values: Tensor) -> np.ndarray:
    """A copy, which the solver may change."""
    return as_array(values) if values.is_floating_point() else values.cpu().numpy().copy()


def _checked(answer: Any, shape: tuple[int, ...], where: str) -> NDArray[np.float64]:
    try:
        decision = as_array(answer)
    except (TypeError, ValueError):
        raise ValueError(f"solve must return the decision alone, got {answer!r}") from None
    if decision.shape != shape or not np.isfinite(decision).all():
        raise ValueError(
            f"solve must return {' × '.join(map(str, shape))} finite numbers, but {where}it "
            f"returned {answer!r}, of shape {decision.shape}"
        )
    return decision
