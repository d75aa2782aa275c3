"""Solving with the lazy constraints that a user's function finds."""

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from torch import Tensor

from cilo_torch._checks import finite_array
from cilo_torch.oracles._contract.effort import in_threads
from cilo_torch.oracles._contract.given import InfeasibleError
from cilo_torch.oracles._contract.hull import Lines
from cilo_torch.oracles._solvers.lp.cuts import Cuts, solve_with_cuts
from cilo_torch.oracles._solvers.lp.polytope import Polytope, Vector
from cilo_torch.oracles._solvers.lp.refinement import Unsolved

FindCuts = Callable[..., Iterable[tuple[ArrayLike, float]] | None]

# A cut counts as broken if it is missed by more than this share of its terms.
_BROKEN = 1e-7
_NO_DECISION = (
    "the constraints and cuts allow no decision. Only solving shows this, so drop_infeasible "
    "cannot leave such a row out; remove it from the data"
)


def solve_lazily(
    costs: Vector,
    lines: Lines,
    is_whole: NDArray[np.bool_],
    units: Vector,
    find_cuts: FindCuts,
    given: Mapping[str, Tensor],
) -> Vector:
    """Each row starts with no cuts, and `find_cuts` gets its own values of `given`."""
    matrix, count = sparse.csr_array(lines[0]), len(units)
    lower, upper = (np.broadcast_to(each, (len(costs), each.shape[-1])) for each in lines[1:])
    decisions, lock = np.empty_like(costs), threading.Lock()

    def broken_by(row: int, point: Vector) -> Cuts | None:
        own = {name: values[row].numpy().copy() for name, values in given.items()}
        with lock:  # The user's function need not be safe for threads.
            cuts = _checked(find_cuts(point * units, **own), point * units)
        return cuts and (sparse.csr_array(cuts[0] * units), cuts[1])

    def work(numbers: Iterator[int]) -> None:
        for row in numbers:
            ends = lower[row, count:], upper[row, count:], lower[row, :count], upper[row, :count]
            polytope = Polytope(matrix, *ends, is_whole).in_units(units)
            try:
                found = solve_with_cuts(polytope, costs[row] * units, partial(broken_by, row))
            except Unsolved as error:
                if error.is_infeasible:
                    raise InfeasibleError([row], _NO_DECISION) from None
                raise ValueError(
                    f"in row {row}, the constraints and cuts are too badly scaled"
                ) from None
            decisions[row] = found[0] * units

    in_threads(work, len(costs))
    return decisions


def _checked(answer: Any, point: Vector) -> tuple[Vector, Vector] | None:
    """The cuts that the point breaks."""
    form = f"a list of (coefficients, limit) pairs, each with {len(point)} coefficients"
    if not isinstance(answer, Iterable | None):
        raise ValueError(f"find_cuts must return {form}, got {answer!r}")
    cuts = [] if answer is None else list(answer)
    if not cuts:
        return None
    try:
        matrix, limits = (finite_array("a cut", [*part]) for part in zip(*cuts, strict=True))
    except (TypeError, ValueError) as error:
        raise ValueError(f"find_cuts must return {form}: {error}") from None
    if (matrix.shape, limits.shape) != ((len(cuts), len(point)), (len(cuts),)):
        raise ValueError(f"find_cuts must return {form}, got shape {matrix.shape[1:]}")
    is_broken = matrix @ point - limits > _BROKEN * (abs(matrix) @ abs(point) + abs(limits))
    if not is_broken.any():
        raise ValueError(
            "find_cuts returned only cuts that the solution satisfies. A cut means "
            "coefficients @ w <= limit; return an empty list for a solution that is allowed"
        )
    return matrix[is_broken], limits[is_broken]
