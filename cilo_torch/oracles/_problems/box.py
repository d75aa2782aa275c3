"""Independent decisions between bounds."""

import copy
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from scipy import sparse
from torch import Tensor

from cilo_torch._checks import finite_array, whole_number
from cilo_torch._kernel import Floats, kernel, run_kernel
from cilo_torch.oracles._contract.description import storable
from cilo_torch.oracles._contract.given import Given, InfeasibleError
from cilo_torch.oracles._contract.hull import Lines, Vector
from cilo_torch.oracles._contract.oracle import MOST_COSTS
from cilo_torch.oracles._contract.problem import GivenValues, Problem
from cilo_torch.oracles._problems.built_in import BuiltIn
from cilo_torch.oracles._problems.by_constraints import check_by_constraints
from cilo_torch.oracles._problems.loose import limited_if_loose


@storable
class Box(BuiltIn):
    """An oracle that chooses each amount independently, between a lower and an upper bound.

    When minimising, an amount takes its upper bound if its cost is negative, and otherwise its
    lower bound. All bounds must be finite.

    For data that differs from row to row, `given` takes `lower`, `upper` and `available`, each of
    shape `(..., dim)`. An amount that is not available is 0, whatever its bounds.

    Args:
        lower: The lower bounds, `(dim,)`, or one number for all. With None, every call must pass
            them in `given`.
        upper: The upper bounds, in the same form.
        dim: The number of amounts. With None, it is the length of the bounds, or 1 if neither bound
            is a vector.
        maximize: Whether the costs are rewards.

    Examples:
        >>> import torch
        >>> from cilo_torch.oracles import Box
        >>> box = Box(lower=[0, -1], upper=[2, 1])
        >>> box(torch.tensor([-3.0, 5.0]))
        tensor([ 2., -1.])
        >>> box(torch.tensor([-3.0, 5.0]), given={"upper": [7, 7]})
        tensor([ 7., -1.])
    """

    # In the copy that losses solve, the largest magnitude of any bound in `given`.
    _most: Floats | float = np.inf

    def __init__(
        self,
        lower: float | list[float] | ArrayLike | None = None,
        upper: float | list[float] | ArrayLike | None = None,
        *,
        dim: int | None = None,
        maximize: bool = False,
    ) -> None:
        stated = {"lower": lower, "upper": upper}
        bounds = [
            np.array(np.nan) if bound is None else finite_array(name, bound, MOST_COSTS)
            for name, bound in stated.items()
        ]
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
        self._unstated = tuple(name for name, bound in stated.items() if bound is None)
        for index in np.flatnonzero(self._lower > self._upper):
            raise ValueError(
                f"decision {index} has lower bound {self._lower[index]}, "
                f"above its upper bound {self._upper[index]}"
            )

    @property
    def accepts(self) -> dict[str, Given]:
        """The names that `given` may have, which are `lower`, `upper` and `available`."""
        shape = (self._variable_count,)
        return {"lower": Given(shape), "upper": Given(shape), "available": Given(shape, "flag")}

    def prepare(self, **given: Tensor) -> dict[str, Any]:
        """Fill in a bound that `given` leaves out, and check that no lower exceeds its upper."""
        self._require_bounds(**given)
        low, high = np.broadcast_arrays(*self._bounds(given))
        for row, item in np.argwhere(low > high)[:1]:
            raise InfeasibleError(
                np.flatnonzero((low > high).any(1)),
                f"decision {item} has lower bound {low[row, item]:g}, above its upper bound "
                f"{high[row, item]:g}",
            )
        return {"lower": torch.tensor(low), "upper": torch.tensor(high)}

    def with_limits(self, costs: Tensor, given: GivenValues = None) -> Self:
        """Return a copy with limits for training if a bound is loose. See `Oracle.with_limits`."""
        return limited_if_loose(self, costs, given)

    def _within(self, reach: Floats) -> Self:
        box = copy.copy(self)
        box._lower, box._upper = np.maximum(self._lower, -reach), np.minimum(self._upper, reach)
        box._most = reach
        return box

    def _bounds(self, given: Mapping[str, Any]) -> tuple[Vector, Vector]:
        lower = np.maximum(np.asarray(given.get("lower", self._lower)), -self._most)
        upper = np.minimum(np.asarray(given.get("upper", self._upper)), self._most)
        available = np.asarray(given.get("available", True))
        return np.where(available, lower, 0.0), np.where(available, upper, 0.0)

    def _require_bounds(self, **given: Tensor | None) -> None:
        if lacking := [repr(name) for name in self._unstated if given.get(name) is None]:
            raise ValueError(
                f"given lacks {' and '.join(lacking)}, for which this Box has no default. Set the "
                "bounds when you build the Box, or pass each row's bounds in `given`"
            )

    def _solve_cpu(self, costs: Tensor, **given: Tensor) -> Tensor:
        if given:
            return self._solve_on_device(costs, **given)
        self._require_bounds()
        return run_kernel(_choose_bounds, costs, self._lower, self._upper)

    def _solve_on_device(
        self, costs: Tensor, lower: Tensor | None = None, upper: Tensor | None = None
    ) -> Tensor:
        if lower is None or upper is None:
            self._require_bounds()
            lower, upper = self._constant("_lower", costs), self._constant("_upper", costs)
        return torch.where(costs < 0, upper, lower).to(costs.dtype)

    def _linear_constraints(self, given: Mapping[str, Any], keywords: Mapping[str, Any]) -> Lines:
        return sparse.csr_array((0, self._variable_count)), *self._bounds(given)

    def _check_taken(self, problem: Problem, taken: Tensor, needs_known: bool) -> Tensor:
        return check_by_constraints(problem, taken, "amount {}".format)

    def _equations(self) -> list[Any]:
        return [sparse.eye_array(len(self._lower), format="csr")[self._lower == self._upper]]

    def _arguments(self) -> dict[str, Any]:
        bounds = {"lower": self._lower.tolist(), "upper": self._upper.tolist()}
        stated = {name: bound for name, bound in bounds.items() if name not in self._unstated}
        return stated or {"dim": self._variable_count}


@kernel
def _choose_bounds(costs: Floats, decisions: Floats, lower: Floats, upper: Floats) -> None:
    for row in range(costs.shape[0]):
        for item in range(costs.shape[1]):
            low, high = lower[item], upper[item]
            decisions[row, item] = high if costs[row, item] < 0 else low
