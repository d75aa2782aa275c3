"""Independent decisions between bounds."""

from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from cilo_torch._checks import finite_array, whole_number
from cilo_torch.oracles._base import MOST_COSTS, Oracle
from cilo_torch.oracles._kernel import Floats, kernel, run_kernel


class Box(Oracle):
    """Each decision lies between its own finite bounds.

    >>> Box([0, -1], [2, 1])(torch.tensor([-3.0, 5.0]))
    tensor([ 2., -1.])

    Args:
        lower: The lower bounds, or one for all.
        upper: The upper bounds, or one for all.
        dim: The number of decisions, where both bounds are single numbers. 1 by default.
        maximize: Whether the costs are rewards.
    """

    def __init__(
        self,
        lower: float | list[float] | ArrayLike,
        upper: float | list[float] | ArrayLike,
        *,
        dim: int | None = None,
        maximize: bool = False,
    ) -> None:
        bounds = finite_array("lower", lower, MOST_COSTS), finite_array("upper", upper, MOST_COSTS)
        shapes = {bound.shape for bound in bounds if bound.ndim}
        if dim is not None:
            shapes.add((whole_number("dim", dim),))
        if len(shapes) > 1 or any(len(shape) != 1 for shape in shapes):
            raise ValueError(
                f"lower and upper must be numbers or vectors of length {dim or 'dim'}, "
                f"got shapes {bounds[0].shape} and {bounds[1].shape}"
            )
        super().__init__(shapes.pop()[0] if shapes else 1, maximize=maximize)
        self._lower, self._upper = (np.full(self.dim, bound) for bound in bounds)
        for index in np.flatnonzero(self._lower > self._upper):
            raise ValueError(
                f"decision {index} has lower bound {self._lower[index]}, "
                f"above its upper bound {self._upper[index]}"
            )

    def _solve_cpu(self, costs: Tensor) -> Tensor:
        return run_kernel(_choose_bounds, costs, self._lower, self._upper)

    def _solve_tensor(self, costs: Tensor) -> Tensor:
        lower, upper = self._constant("_lower", costs), self._constant("_upper", costs)
        return torch.where(costs < 0, upper, lower)

    def _arguments(self) -> dict[str, Any]:
        return {"lower": self._lower.tolist(), "upper": self._upper.tolist()}


@kernel
def _choose_bounds(costs: Floats, decisions: Floats, lower: Floats, upper: Floats) -> None:
    for row in range(costs.shape[0]):
        for item in range(costs.shape[1]):
            low, high = lower[item], upper[item]
            decisions[row, item] = high if costs[row, item] < 0 else low
