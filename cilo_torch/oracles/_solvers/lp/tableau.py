"""The feasible basis from which the simplex method starts every row of costs."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.linalg import splu

from cilo_torch._kernel import Indices
from cilo_torch.oracles._solvers.lp.polytope import Polytope, Vector

# Costs and rows are of unit size. A smaller entry of a tableau is rounding, and so is a smaller
# gain from an edge.
ZERO, LEAST_GAIN = 1e-11, 1e-12
NUDGE, LEAST_PIVOT = 1e-10, 1e-7
_VECTOR_WIDTH = 8


class Compressed(NamedTuple):
    """A sparse matrix by rows. Unsigned indices spare numba a test for negative ones."""

    starts: NDArray[np.uint32]
    columns: NDArray[np.uint32]
    values: Vector

    @classmethod
    def of(cls, matrix: sparse.sparray | Vector) -> "Compressed":
        rows = sparse.csr_array(matrix).sorted_indices()
        return cls(rows.indptr.astype(np.uint32), rows.indices.astype(np.uint32), rows.data)


class Tableau(NamedTuple):
    """A vertex, over the variables w followed by the rows' values Aw.

    Attributes:
        slopes: How each basic variable changes with each non-basic one. Fixed variables are left
            out, and columns of zeros pad it for vector instructions.
        directions: The way that each non-basic variable can move: 1, -1, or 0 for padding.
        norms: The squared length of each edge, for steepest-edge pricing.
        vertex: The value of every variable.
        nudged: The basic values, moved slightly inwards. The ratio test runs on these, which are
            never degenerate, so it cannot cycle.
        duals: Maps the costs less the reduced costs to the rows' dual values.
        size: A small but typical value of a variable.
        followers: Basic variables with no row of slopes, from `without_followers`.
        following: Their values: one row each, over the variables followed by a constant 1.
    """

    slopes: Vector
    basic: Indices
    nonbasic: Indices
    directions: Vector
    norms: Vector
    vertex: Vector
    nudged: Vector
    lower: Vector
    upper: Vector
    matrix: Compressed
    duals: Compressed
    size: float
    most_pivots: int
    followers: NDArray[np.uint32] = np.zeros(0, np.uint32)
    following: Compressed = Compressed.of(np.zeros((0, 1)))

    def without_followers(self) -> "Tableau":
        """Less the rows of free variables, which never stop a move and only follow the others.

        A model's own definitions, such as net = charge − discharge, are of this kind.
        """
        is_free = np.isinf(self.lower[self.basic]) & np.isinf(self.upper[self.basic])
        if 8 * is_free.sum() < max(len(is_free), 1):
            return self
        followers, slopes = self.basic[is_free], np.ascontiguousarray(self.slopes[~is_free])
        following = np.zeros((len(followers), len(self.vertex) + 1))
        is_real = self.directions != 0
        following[:, self.nonbasic[is_real]] = self.slopes[is_free][:, is_real]
        following[:, -1] = self.vertex[followers] - following[:, :-1] @ self.vertex
        return self._replace(
            slopes=slopes,
            basic=self.basic[~is_free],
            norms=1 + np.square(slopes).sum(0),
            nudged=self.nudged[~is_free],
            followers=followers.astype(np.uint32),
            following=Compressed.of(following),
        )


def tableau_at(polytope: Polytope, vertex: Vector, is_basic: NDArray[np.bool_]) -> Tableau:
    """From a solver's basic solution."""
    rows = len(polytope.row_lower)
    columns = sparse.hstack([polytope.matrix, -sparse.eye_array(rows)], format="csc")
    lower, upper = polytope.line_bounds()
    vertex, movable = vertex.copy(), lower < upper
    basic, nonbasic = np.flatnonzero(is_basic), np.flatnonzero(~is_basic & movable)

    def invert() -> tuple[Vector, Vector]:
        inverse = splu(columns[:, basic]).solve(np.eye(rows)) if rows else np.zeros((0, 0))
        slopes = -(inverse @ columns[:, nonbasic])
        return inverse, np.where(np.abs(slopes) > ZERO, slopes, 0.0)

    _tidy_basis(invert()[1], basic, nonbasic, vertex, lower, upper)
    nonbasic = nonbasic[np.isfinite(lower[nonbasic]) | np.isfinite(upper[nonbasic])]
    nonbasic = nonbasic[movable[nonbasic]]
    inverse, slopes = invert()
    at_bound = _nearest_bound(vertex, lower, upper)
    vertex = np.where(np.isfinite(at_bound), at_bound, vertex)
    vertex[basic] = 0
    vertex[basic] = -inverse @ (columns @ vertex)
    vertex = vertex.clip(lower, upper)
    duals = np.zeros((rows, len(vertex)))
    duals[:, basic] = np.where(np.abs(inverse.T) > 1e-15, inverse.T, 0.0)

    # A fixed variable that is still basic belongs to a redundant equality.
    slopes, basic = slopes[movable[basic]], basic[movable[basic]]
    known = np.abs(vertex) if vertex.any() else np.abs(np.concatenate([lower, upper]))
    known = known[(known > 1e-9 * known.max(where=known < np.inf, initial=0)) & (known < np.inf)]
    size = min(float(np.quantile(known, 0.25)), 16.0) if known.size else 1.0
    inwards = np.where(vertex - lower <= upper - vertex, 1, -1) * np.minimum(upper - lower, size)
    nudges = NUDGE * np.random.default_rng(0).uniform(1, 2, len(basic)) * inwards[basic]

    padding = -len(nonbasic) % _VECTOR_WIDTH if len(nonbasic) else _VECTOR_WIDTH
    slopes = np.ascontiguousarray(np.pad(slopes, ((0, 0), (0, padding))))
    directions = np.where(vertex[nonbasic] == lower[nonbasic], 1.0, -1.0)
    return Tableau(
        slopes=slopes,
        basic=basic,
        nonbasic=np.pad(nonbasic, (0, padding)),
        directions=np.pad(directions, (0, padding)),
        norms=1 + np.square(slopes).sum(0),
        vertex=vertex,
        nudged=vertex[basic] + nudges,
        lower=lower,
        upper=upper,
        matrix=Compressed.of(polytope.matrix),
        duals=Compressed.of(duals),
        size=size,
        most_pivots=50 + 10 * sum(slopes.shape),
    )


def _nearest_bound(values: Vector, lower: Vector, upper: Vector) -> Vector:
    return np.where(values - lower <= upper - values, lower, upper)


def _tidy_basis(
    slopes: Vector, basic: Indices, nonbasic: Indices, vertex: Vector, lower: Vector, upper: Vector
) -> None:
    """In place, take fixed variables out of the basis and bring free ones in."""

    def exchange(row: int, column: int) -> None:
        pivot, rates = slopes[row, column], slopes[:, column].copy()
        ratios = slopes[row] / pivot
        slopes[rates != 0] -= np.outer(rates[rates != 0], ratios)
        slopes[row], slopes[:, column] = -ratios, rates / pivot
        slopes[row, column] = 1 / pivot
        basic[row], nonbasic[column] = nonbasic[column], basic[row]

    for row in np.flatnonzero(lower[basic] == upper[basic]):
        sizes = np.abs(slopes[row]) * (lower[nonbasic] < upper[nonbasic])
        if sizes.max(initial=0) > LEAST_PIVOT:
            exchange(int(row), int(sizes.argmax()))
    for column in np.flatnonzero(np.isinf(lower[nonbasic]) & np.isinf(upper[nonbasic])):
        rates = slopes[:, column]
        gaps = _nearest_bound(vertex[basic], lower[basic], upper[basic]) - vertex[basic]
        usable = np.flatnonzero((np.abs(rates) > LEAST_PIVOT) & np.isfinite(gaps))
        if len(usable):
            # The shortest move in either direction keeps every other row feasible.
            row = usable[np.abs(gaps[usable] / rates[usable]).argmin()]
            vertex[basic] += gaps[row] / rates[row] * rates
            exchange(row, int(column))
