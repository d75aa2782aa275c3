"""The convex hull of each row's feasible set, as cvxpy constraints."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor

Vector = NDArray[np.float64]

# If only some rows lack a bound, they get one that is this many times the largest finite bound.
_LOOSE = 1e3

# A matrix A, and the bounds on (w, Aw). Each is one vector for all rows, or one for each.
Lines = tuple[sparse.sparray, Vector, Vector]


@dataclass(frozen=True)
class Hull:
    """The convex hull of each row's feasible set, as cvxpy constraints. `Problem.hull` makes one.

    The convex hull holds all weighted averages of feasible decisions. Layers that call a convex
    solver, such as `layers.Regularized`, optimise over it.

    Attributes:
        constraints: A function `constraints(w, parameters)` that returns the cvxpy constraints
            which keep `w` in one row's hull. `w` is a cvxpy vector of the problem's variables, and
            `parameters` is a list with a cvxpy Parameter for each tensor in `values`.
        values: The data that differs from row to row, as tensors with an entry for each row. The
            list is empty if all rows share one hull.
        form: A key for caching compiled problems. Two hulls of one oracle have the same
            `constraints` if their forms are equal.
        is_decision: A bool for each variable. It is False for the helper variables that cvxpy adds
            for a term such as |w|.
        deciding: A function to apply to costs of shape `(rows, variables)` before solving. It sets
            to zero any cost that must not steer the solver, such as that of a fixed variable.

    Examples:
        >>> import cvxpy as cp
        >>> from cilo_torch.oracles import Simplex
        >>> hull, w = Simplex(2).bind().hull(), cp.Variable(2)
        >>> shortest = cp.Problem(cp.Minimize(cp.sum_squares(w)), hull.constraints(w, []))
        >>> _ = shortest.solve()
        >>> w.value.round(3)
        array([0.5, 0.5])
    """

    constraints: Callable[[Any, list[Any]], list[Any]]
    values: list[Tensor]
    form: Hashable
    is_decision: NDArray[np.bool_]
    deciding: Callable[[Tensor], Tensor]


def shares_of(
    matrix: sparse.sparray, lower: Vector, upper: Vector, given: Mapping[str, Any]
) -> Lines:
    """Shares w from 0 to 1, or 0 where `given` says unavailable, with lower ≤ Aw ≤ upper."""
    count = matrix.shape[1]
    most = given.get("available", np.ones(count)) * 1.0
    return matrix, _joined(np.zeros(count), lower), _joined(most, upper)


def _joined(*parts: Vector) -> Vector:
    rows = np.broadcast_shapes(*(part.shape[:-1] for part in parts))
    return np.concatenate([np.broadcast_to(part, (*rows, part.shape[-1])) for part in parts], -1)


def linear_hull(matrix: sparse.sparray, lower: Vector, upper: Vector) -> Hull:
    count, varies = matrix.shape[1], max(lower.ndim, upper.ndim) > 1
    lines = sparse.vstack([sparse.eye_array(count), matrix], format="csr")
    lower, upper = np.broadcast_arrays(*np.atleast_2d(lower, upper))
    is_fixed = (lower == upper).all(0)
    # The equalities, then each side of the others, with a sign that makes it an upper bound.
    kinds = [(0, is_fixed, lower)] + [
        (sign, ~is_fixed & np.isfinite(bounds).any(0), bounds)
        for sign, bounds in ((-1, lower), (1, upper))
    ]
    form = tuple(chosen.tobytes() for _, chosen, _ in kinds)
    kinds = [kind for kind in kinds if kind[1].any()]
    loose = _LOOSE * np.abs(np.nan_to_num([lower, upper], posinf=0, neginf=0)).max(initial=1)
    values = [torch.tensor(bounds[:, chosen].clip(-loose, loose)) for _, chosen, bounds in kinds]

    def constraints(w: Any, parameters: list[Any]) -> list[Any]:
        sides = parameters if varies else [each[0].numpy() for each in values]
        return [
            sign * (lines[chosen] @ w) <= sign * side if sign else lines[chosen] @ w == side
            for (sign, chosen, _), side in zip(kinds, sides, strict=True)
        ]

    return Hull(constraints, values * varies, (varies, form), np.ones(count, bool), torch.clone)
