"""Choosing a unit for each variable, so that a solver sees numbers near 1.

The units come from the problem alone. A problem that is written in grams and cents therefore
reaches the solver as the same numbers as one in tonnes and millions.
"""

import numpy as np
import scipy
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import cg

from cilo_torch._kernel import Indices
from cilo_torch.oracles._solvers.lp.polytope import Polytope, Vector
from cilo_torch.oracles._solvers.lp.tolerances import EPSILON

# How much a bound or a right-hand side counts beside a coefficient. It may be loose, so it only
# keeps the units from drifting along a chain of constraints.
_HINT_WEIGHT, _RIDGE = 1e-2, 1e-7
# Units differ by powers of 2⁴, which leaves a problem that is already well scaled as it is.
_STEP = 4
# The smallest kind of hint ends up no lower than 2⁻¹⁰, far above any solver's tolerance.
_MOST_BITS_BELOW_ONE = 10

# The variables and rows that something is known about, and the base-2 logarithm of their size.
Hints = tuple[Indices, Vector]


def choose_units(polytope: Polytope) -> Vector:
    """A power of two for each variable. That of a whole-number variable is 1.

    A least-squares fit in logarithms brings all coefficients near 1 (Curtis and Reid, 1972). That
    leaves one factor open in each connected part of the problem, which its bounds then settle.
    """
    (rows, count), free = polytope.matrix.shape, ~polytope.integer
    entries = polytope.matrix.tocoo()
    row, column, bits = count + entries.row, entries.col, np.log2(np.abs(entries.data))
    linked = free[column]
    hints = [
        _hints(np.flatnonzero(free), polytope.lower[free], polytope.upper[free]),
        _hints(count + np.arange(rows), *_binding_ends(polytope)),
        (row[~linked], bits[~linked]),
    ]
    total, row, column, bits = count + rows, row[linked], column[linked], bits[linked]
    links = sparse.csr_array((np.ones(len(row)), (row, column)), (total, total))
    links = links + links.T

    places, sizes = map(np.concatenate, zip(*hints, strict=True))
    diagonal = links.sum(1) + _HINT_WEIGHT * np.bincount(places, minlength=total) + _RIDGE
    pulls = _HINT_WEIGHT * np.bincount(places, sizes, total)
    pulls = pulls + np.bincount(row, bits, total) - np.bincount(column, bits, total)
    system = sparse.diags_array(diagonal) - links
    fitted = cg(system, pulls, rtol=1e-6, maxiter=300, M=sparse.diags_array(1 / diagonal))[0]

    exponents = (fitted + _levels(links, fitted, hints))[:count]
    middle = np.median(exponents[free]) if free.any() else 0.0
    steps = np.round(middle / _STEP) + np.round((exponents - middle) / _STEP)
    return np.where(free, np.exp2((_STEP * steps).clip(-300, 300)), 1.0)


def _binding_ends(polytope: Polytope) -> Vector:
    """The rows' two ends. In x + My ≤ M − a, it is a and not M that tells the size of x."""
    ends = np.stack([polytope.row_lower, polytope.row_upper])
    whole = polytope.matrix[:, polytope.integer].tocoo()
    gaps, sizes = np.abs(ends[:, whole.row] - whole.data), np.abs(ends)
    gaps[gaps <= 8 * EPSILON * np.abs(whole.data)] = np.inf
    np.minimum.at(sizes.T, whole.row, gaps.T)
    return sizes


def _hints(places: Indices, lower: Vector, upper: Vector) -> Hints:
    sizes = np.abs(np.concatenate([lower, upper]))
    telling = (sizes > 0) & (sizes < np.inf)
    return np.tile(places, 2)[telling], np.log2(sizes[telling])


def _levels(links: sparse.csr_array, fitted: Vector, hints: list[Hints]) -> Vector:
    """What to add to each connected part. Any one kind of hint may be all loose, or all tiny."""
    count, parts = connected_components(links, directed=False)
    medians = np.full((len(hints), count), np.nan)
    for kind, (places, sizes) in enumerate(hints):
        if len(present := np.unique(parts[places])):
            medians[kind, present] = scipy.ndimage.median(
                sizes - fitted[places], parts[places], present
            )
    low, high = np.fmin.reduce(medians), np.fmax.reduce(medians)
    return np.nan_to_num(np.minimum((low + high) / 2, low + _MOST_BITS_BELOW_ONE))[parts]
