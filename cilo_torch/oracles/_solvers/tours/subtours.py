"""Tours by HiGHS: each city has two edges, and loops that miss some cities are cut off."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from cilo_torch.oracles._contract.effort import present_attempt
from cilo_torch.oracles._solvers.lp.cuts import Cuts, solve_with_cuts
from cilo_torch.oracles._solvers.lp.polytope import Polytope, Vector


class _OutOfTime(Exception):
    pass


def incidence(cities: int) -> sparse.csr_array:
    ends = np.concatenate(np.triu_indices(cities, 1))
    edges = np.tile(np.arange(len(ends) // 2), 2)
    return sparse.csr_array((np.ones(len(ends)), (ends, edges)))


def by_highs(costs: Vector, known: Vector, is_allowed: NDArray[np.bool_]) -> Vector:
    """The best tour on the allowed edges, (cities, cities), or the `known` one if time runs out."""
    cities, attempt = len(is_allowed), present_attempt()
    assert attempt is not None
    edges = np.flatnonzero(is_allowed[np.triu_indices(cities, 1)] | (known > 0))
    first, second = (ends[edges] for ends in np.triu_indices(cities, 1))

    def broken_by(point: Vector) -> Cuts | None:
        used = point > 1e-6
        graph = sparse.coo_array((point[used], (first[used], second[used])), (cities, cities))
        count, parts = connected_components(graph, directed=False)
        if count == 1:
            return None
        if attempt.seconds_left <= 0:
            raise _OutOfTime
        inside = (parts[first] == np.arange(count)[:, None]) & (parts[first] == parts[second])
        return sparse.csr_array(inside.astype(float)), np.bincount(parts).astype(np.float64) - 1

    twos, zeros = np.full(cities, 2.0), np.zeros(len(edges))
    polytope = Polytope(incidence(cities)[:, edges], twos, twos, zeros, zeros + 1, zeros > 0)
    tour = np.zeros_like(known)
    try:
        # Most of the cuts can be found without whole numbers, which is far quicker.
        polytope = solve_with_cuts(polytope, costs[edges], broken_by)[1]
        tour[edges] = solve_with_cuts(
            replace(polytope, integer=zeros == 0), costs[edges], broken_by
        )[0]
    except _OutOfTime:
        attempt.early = 1
        return known
    return tour if costs @ (tour - known) < 0 else known
