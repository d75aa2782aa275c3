"""A linear feasible set, as plain arrays."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse

from cilo_torch._checks import as_array, at_most, finite_array

Vector = NDArray[np.float64]

MOST_VARIABLES, MOST_CONSTRAINTS, MOST_COEFFICIENTS = 1_000_000, 50_000_000, 50_000_000
# Solvers, and files written for them, take a bound of this size to mean none.
_INFINITE = 1e20


@dataclass(frozen=True)
class Polytope:
    """row_lower ≤ Aw ≤ row_upper and lower ≤ w ≤ upper, with w whole where `integer` is set."""

    matrix: sparse.csr_array
    row_lower: Vector
    row_upper: Vector
    lower: Vector
    upper: Vector
    integer: NDArray[np.bool_]

    @classmethod
    def from_scipy(
        cls, A_ub: Any, b_ub: Any, A_eq: Any, b_eq: Any, bounds: Any, integrality: Any
    ) -> Self:
        """From the arguments of `scipy.optimize.linprog`."""
        blocks = [_rows("ub", A_ub, b_ub), _rows("eq", A_eq, b_eq)]
        lower, upper = _bounds(bounds)
        kinds = as_array(0 if integrality is None else integrality)
        if kinds.ndim > 1 or not np.isin(kinds, (0, 1)).all():
            raise ValueError("integrality must be 0 (continuous) or 1 (integer) for each variable")
        widths = {
            name: block[0].shape[1]
            for name, block in zip(("A_ub", "A_eq"), blocks, strict=True)
            if block is not None
        }
        widths |= {
            name: part.size
            for name, part in (("bounds", lower), ("integrality", kinds))
            if part.size > 1 or (part.ndim and not widths)
        }
        if len(set(widths.values())) != 1:
            raise ValueError(
                f"the arguments must agree on the number of variables, but they imply {widths}"
                if widths
                else "the number of variables is unknown; pass A_ub or A_eq, or a (lower, upper) "
                "pair for each variable in bounds"
            )
        (count,) = set(widths.values())
        require_size(count, 0, 0)
        empty = sparse.csr_array((0, count)), np.zeros(0)
        (below, limits), (equal, targets) = (block or empty for block in blocks)
        return cls(
            sparse.vstack([below, equal], format="csr"),
            np.concatenate([np.full(len(limits), -np.inf), targets]),
            np.concatenate([limits, targets]),
            *(np.full(count, part) for part in (lower, upper, kinds == 1)),
        )

    @classmethod
    def from_stored(cls, stored: dict[str, torch.Tensor]) -> Self:
        arrays = {name: tensor.numpy() for name, tensor in stored.items()}
        parts = tuple(arrays.pop(name) for name in ("data", "indices", "indptr"))
        matrix = sparse.csr_array(parts, shape=(len(arrays["row_lower"]), len(arrays["lower"])))
        matrix.check_format()
        return cls(matrix, **arrays)

    def stored(self) -> dict[str, torch.Tensor]:
        arrays = {field.name: getattr(self, field.name) for field in fields(self)[1:]}
        arrays |= {name: getattr(self.matrix, name) for name in ("data", "indices", "indptr")}
        return {name: torch.tensor(array) for name, array in arrays.items()}

    def with_constant(self) -> Self:
        """With one more variable, fixed at 1, which carries an objective's constant term."""
        column = sparse.csr_array((len(self.row_lower), 1))
        return replace(
            self,
            matrix=sparse.hstack([self.matrix, column], format="csr"),
            lower=np.append(self.lower, 1.0),
            upper=np.append(self.upper, 1.0),
            integer=np.append(self.integer, False),
        )

    def normalized(self, name_of: Callable[[int], str]) -> Self:
        """The same set, with rows of unit size, and rows of one variable turned into bounds."""
        require_size(len(self.lower), len(self.row_lower), self.matrix.nnz)
        matrix = self.canonical_matrix()
        bounds = self.lower, self.upper, self.row_lower, self.row_upper
        lower, upper, row_lower, row_upper = map(with_infinities, bounds)
        stated = lower.copy(), upper.copy()
        entries = np.diff(matrix.indptr)
        single = matrix[entries == 1]
        ends = np.stack([row_lower, row_upper])[:, entries == 1] / single.data
        ends = np.where(single.data > 0, ends, ends[::-1])
        np.maximum.at(lower, single.indices, ends[0])
        np.minimum.at(upper, single.indices, ends[1])
        crossed = (lower > upper) & ~np.isclose(lower, upper, rtol=1e-12, atol=0)
        for index in np.flatnonzero(crossed | (lower == np.inf) | (upper == -np.inf)):
            raise ValueError(
                f"the problem is infeasible: {name_of(int(index))} must be at least "
                f"{lower[index]:g} and at most {upper[index]:g}"
            )

        # Rows that are now bounds stay in place as free rows, so that rows keep their numbers.
        row_lower[entries == 1], row_upper[entries == 1] = -np.inf, np.inf
        # Where bounds cross by rounding alone, the stated ones hold.
        lower, upper = np.minimum(lower, upper).clip(*stated), upper.clip(*stated)
        tidy = type(self)(matrix, row_lower, row_upper, lower, upper, self.integer)
        return tidy.with_rows_divided_by(tidy.row_extremes()[1])

    def canonical_matrix(self) -> sparse.csr_array:
        matrix = self.matrix.copy()
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        return matrix

    def line_bounds(self) -> tuple[Vector, Vector]:
        """The bounds of the variables, followed by those of the rows."""
        return np.append(self.lower, self.row_lower), np.append(self.upper, self.row_upper)

    def with_line_bounds(self, lower: Vector, upper: Vector) -> Self:
        (lower, row_lower), (upper, row_upper) = (
            np.split(b, [len(self.integer)]) for b in (lower, upper)
        )
        return replace(self, lower=lower, upper=upper, row_lower=row_lower, row_upper=row_upper)

    def in_units(self, units: Vector) -> Self:
        """The set of w / units, with rows of unit size."""
        matrix = self.matrix.copy()
        matrix.data *= units[matrix.indices]
        scaled = replace(self, matrix=matrix, lower=self.lower / units, upper=self.upper / units)
        return scaled.with_rows_divided_by(scaled.row_extremes()[1])

    def row_extremes(self) -> tuple[Vector, Vector]:
        """The smallest and largest magnitude of each row's coefficients, or 1 if it has none."""
        starts, sizes = self.matrix.indptr, np.abs(self.matrix.data)
        is_filled = np.diff(starts) > 0
        smallest, largest = np.ones((2, len(is_filled)))
        for extremes, choose in ((smallest, np.minimum), (largest, np.maximum)):
            extremes[is_filled] = choose.reduceat(sizes, starts[:-1][is_filled])
        return smallest, largest

    def with_rows_divided_by(self, sizes: Vector) -> Self:
        """Each size is first lowered to a power of two, so that nothing is rounded."""
        scale, matrix = np.ldexp(1.0, 1 - np.frexp(sizes)[1]), self.matrix.copy()
        matrix.data *= np.repeat(scale, np.diff(matrix.indptr))
        return replace(
            self, matrix=matrix, row_lower=self.row_lower * scale, row_upper=self.row_upper * scale
        )

    def with_rows(self, kept: NDArray[np.bool_] | NDArray[np.int64]) -> Self:
        return replace(
            self,
            matrix=self.matrix[kept],
            row_lower=self.row_lower[kept],
            row_upper=self.row_upper[kept],
        )


def with_infinities(bounds: Vector) -> Vector:
    return np.where(np.abs(bounds) >= _INFINITE, np.copysign(np.inf, bounds), bounds)


def require_size(variables: int, constraints: int, coefficients: int) -> None:
    at_most("variables in a linear program", variables, MOST_VARIABLES)
    at_most("constraints in a linear program", constraints, MOST_CONSTRAINTS)
    at_most("coefficients in a linear program", coefficients, MOST_COEFFICIENTS)


def _rows(kind: str, matrix: Any, limits: Any) -> tuple[sparse.csr_array, Vector] | None:
    names = f"A_{kind}", f"b_{kind}"
    if (matrix is None) != (limits is None):
        raise ValueError(f"give both {names[0]} and {names[1]}, or neither")
    if matrix is None:
        return None
    if getattr(matrix, "ndim", 0) == 2:
        require_size(matrix.shape[1], matrix.shape[0], matrix.nnz if sparse.issparse(matrix) else 0)
    if not sparse.issparse(matrix):
        matrix = as_array(matrix)
    limits = as_array(limits).ravel()
    if matrix.shape == (0,) and not limits.size:
        return None
    if matrix.ndim != 2 or matrix.shape[0] != len(limits):
        raise ValueError(
            f"{names[0]} must be a matrix with a row for each of the {len(limits)} entries of "
            f"{names[1]}, but its shape is {matrix.shape}"
        )
    matrix = sparse.csr_array(matrix, dtype=np.float64)
    finite_array(names[0], matrix.data)
    finite_array(names[1], limits[limits != np.inf] if kind == "ub" else limits)
    return matrix, limits


def _bounds(bounds: Any) -> tuple[Vector, Vector]:
    if hasattr(bounds, "lb"):  # scipy's Bounds
        bounds = np.stack(np.broadcast_arrays(bounds.lb, bounds.ub), -1)
    try:
        pairs = as_array((0, np.inf) if bounds is None else bounds)  # None becomes NaN.
    except (TypeError, ValueError):
        pairs = np.zeros(0)
    if pairs.ndim > 2 or pairs.shape[-1:] != (2,):
        raise ValueError("bounds must be one (lower, upper) pair, or a pair for each variable")
    pairs = np.where(np.isnan(pairs), [-np.inf, np.inf], pairs)
    return pairs[..., 0], pairs[..., 1]
