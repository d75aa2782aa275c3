"""An oracle around the user's own solver."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from cilo_torch._checks import as_array
from cilo_torch.oracles._contract.given import Given
from cilo_torch.oracles._contract.keywords import keywords_of, require_keywords
from cilo_torch.oracles._contract.oracle import Oracle

Solver = Callable[..., ArrayLike]


def from_function(
    solve: Solver, dim: int, *, maximize: bool = False, batched: bool = False
) -> Oracle:
    """Make an oracle from your own solver, which is called on the CPU with NumPy arrays.

    Args:
        solve: A function from one float64 vector of costs, `(dim,)`, to its best decision,
            `(dim,)`. It must handle costs of either sign. Each vector is first rescaled to a
            largest magnitude between 1 and 2, which suits solvers' tolerances. Any further
            parameters are the names that `given`, the dict of each row's own data, may have. They
            receive that row's values. The oracle can be pickled if `solve` can.
        dim: The number of costs in a row.
        maximize: Whether `solve` maximises.
        batched: Whether `solve` takes all rows at once, as `(rows, dim)`, and returns that shape.
            Each value from `given` then has an entry for each row.

    Examples:
        >>> import torch
        >>> from cilo_torch.oracles import from_function
        >>> def cheapest(costs, k=1):
        ...     return costs.argsort().argsort() < k
        >>> oracle = from_function(cheapest, dim=3)
        >>> oracle(torch.tensor([3.0, 1.0, 4.0]))
        tensor([0., 1., 0.])
        >>> oracle(torch.tensor([3.0, 1.0, 4.0]), given={"k": 2})
        tensor([1., 1., 0.])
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
        raise ValueError(
            f"solve must return the decision alone, as an array of numbers, got {answer!r}"
        ) from None
    if decision.shape != shape or not np.isfinite(decision).all():
        raise ValueError(
            f"solve must return {' × '.join(map(str, shape))} finite numbers, but {where}it "
            f"returned {answer!r}, of shape {decision.shape}"
        )
    return decision
