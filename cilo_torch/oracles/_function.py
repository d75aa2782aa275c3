"""An oracle around the user's own solver."""

from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from cilo_torch._checks import as_array
from cilo_torch.oracles._base import Oracle

Solver = Callable[[NDArray[np.float64]], ArrayLike]

_NOTICEABLE_TILT = 1e-3


def from_function(solve: Solver, dim: int, *, maximize: bool = False) -> Oracle:
    """An oracle that calls `solve` on the host, once a row.

    >>> cheapest = from_function(lambda costs: np.eye(3)[costs.argmin()], dim=3)
    >>> cheapest(torch.tensor([3.0, 1.0, 4.0]))
    tensor([0., 1., 0.])

    Args:
        solve: Maps one float64 vector of costs, of any signs, to its best decision. The vector is
            rescaled to a largest magnitude between 1 and 2, where solvers' tolerances hold. The
            oracle pickles if `solve` does.
        dim: The length of both vectors.
        maximize: Whether `solve` maximises.
    """
    return _FunctionOracle(solve, dim, maximize)


class ForeignOracle(Oracle):
    """An oracle around a solver that takes one row on the host, with tolerances of its own."""

    def _solve_row(self, costs: NDArray[np.float64]) -> ArrayLike:
        """Minimise costs whose largest magnitude is between 1 and 2, or zero."""
        raise NotImplementedError

    def _solve_tensor(self, costs: Tensor) -> Tensor:
        rows = as_array(costs)
        # Scaling by a power of two rounds nothing, so ties stay ties.
        _, exponents = np.frexp(np.abs(rows).max(1, keepdims=True))
        decisions = np.empty_like(rows)
        for index, row in enumerate(np.ldexp(rows, 1 - exponents)):
            answer = self._solve_row(row)
            try:
                decision = as_array(answer)
            except (TypeError, ValueError):
                raise ValueError(f"solve must return the decision alone, got {answer!r}") from None
            if decision.shape != row.shape or not np.isfinite(decision).all():
                raise ValueError(
                    f"solve must return {len(row)} finite numbers, but for row {index} it "
                    f"returned {answer!r}, of shape {decision.shape}"
                )
            decisions[index] = decision
        return torch.from_numpy(decisions).to(costs)

    def _solve_worst(self, predicted: Tensor, true: Tensor, tol: float) -> Tensor:
        # The solver may not notice so slight a tilt. A steeper one counts where it finds a tie.
        tilted = torch.add(predicted, true, alpha=-tol)
        slight = self._solve(tilted)
        steep = self._solve(torch.add(predicted, true, alpha=-max(tol, _NOTICEABLE_TILT)))
        return torch.where((tilted * (steep - slight)).sum(1, keepdim=True) < 0, steep, slight)


class _FunctionOracle(ForeignOracle):
    def __init__(self, solve: Solver, dim: int, maximize: bool) -> None:
        super().__init__(dim, maximize=maximize)
        if not callable(solve):
            raise TypeError(f"solve must be a function, got {solve!r}")
        self._solver = solve

    def _solve_row(self, costs: NDArray[np.float64]) -> ArrayLike:
        return self._solver(self._sign * costs)
