"""A user's program with lazy constraints."""

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from scipy import sparse
from torch import Tensor

from cilo_torch._checks import as_array, finite_array
from cilo_torch.oracles._effort import in_threads, on_behalf_of
from cilo_torch.oracles._given import InfeasibleError
from cilo_torch.oracles._keywords import keywords_of, require_keywords
from cilo_torch.oracles._linear_program import LinearProgram
from cilo_torch.oracles._lp.cuts import Cuts, solve_with_cuts
from cilo_torch.oracles._lp.polytope import Polytope, Vector
from cilo_torch.oracles._lp.refinement import Unsolved
from cilo_torch.oracles._lp.solver import Way

FindCuts = Callable[..., Iterable[tuple[ArrayLike, float]] | None]

# A cut counts as broken if it is missed by more than this share of its terms.
_BROKEN = 1e-7
_RAW = "given: "
_NO_DECISION = (
    "the constraints and cuts allow no decision. Only solving shows this, so drop_infeasible "
    "cannot leave such a row out; remove it from the data"
)


class _WithCuts(LinearProgram):
    """`LinearProgram.with_cuts` makes one. Each row starts with no cuts."""

    _find_cuts: FindCuts
    _is_linear = False

    def prepare(self, /, **given: Tensor) -> dict[str, Any]:
        names, takes_any = keywords_of(self._find_cuts)
        raw = {_RAW + name: rows for name, rows in given.items() if takes_any or name in names}
        return super().prepare(**given) | raw

    def tuned_to(self, costs: Tensor) -> "_WithCuts":
        return self

    def _works_on(self, costs: Tensor, keywords: Mapping[str, Any]) -> bool:
        return False

    def _solve_counted(self, costs: Tensor, keywords: Mapping[str, Any], way: Way) -> Tensor:
        units, count = self._program.units, self._variable_count
        matrix, *bounds = self._lines(keywords)
        lower, upper = (np.broadcast_to(each, (len(costs), each.shape[-1])) for each in bounds)
        rows, matrix = as_array(self._deciding_costs(costs, keywords)), sparse.csr_array(matrix)
        require_keywords(self._find_cuts, {n.removeprefix(_RAW): v for n, v in keywords.items()})
        decisions, lock = np.empty_like(rows), threading.Lock()

        def broken_by(row: int, point: Vector) -> Cuts | None:
            raw = {n: v[row].numpy().copy() for n, v in keywords.items() if n.startswith(_RAW)}
            given = {name.removeprefix(_RAW): values for name, values in raw.items()}
            with lock:  # The user's function need not be safe for threads.
                cuts = _checked(self._find_cuts(point * units, **given), point * units)
            return cuts and (sparse.csr_array(cuts[0] * units), cuts[1])

        def work(numbers: Iterator[int]) -> None:
            for row in numbers:
                ends = (
                    lower[row, count:],
                    upper[row, count:],
                    lower[row, :count],
                    upper[row, :count],
                )
                polytope = Polytope(matrix, *ends, self._polytope.integer).in_units(units)
                try:
                    found = solve_with_cuts(polytope, rows[row] * units, partial(broken_by, row))
                except Unsolved as error:
                    if error.is_infeasible:
                        raise InfeasibleError([row], _NO_DECISION) from None
                    raise ValueError(
                        f"in row {row}, the constraints and cuts are too badly scaled"
                    ) from None
                decisions[row] = found[0] * units

        with on_behalf_of(self):
            in_threads(work, len(rows))
        self.solved_rows += len(rows)
        self.highs_rows += len(rows)
        return torch.from_numpy(decisions).to(costs)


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
