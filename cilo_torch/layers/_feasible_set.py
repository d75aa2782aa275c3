"""Oracles' feasible sets, as cvxpy constraints."""

from typing import Any

import numpy as np
from scipy import sparse

from cilo_torch.oracles import Assignment, Box, LinearProgram, Oracle, ShortestPath, Simplex, TopK
from cilo_torch.oracles._convex import ConvexProgram
from cilo_torch.oracles._lp.polytope import Polytope


def constraints(oracle: Oracle, w: Any) -> list[Any]:
    """Hold the cvxpy vector `w` to the convex hull of the oracle's variables."""
    match oracle:
        case Box():
            return _between(w, oracle._lower, oracle._upper)
        case Simplex():
            return [w >= 0, w.sum() == 1]
        case TopK():
            return [w >= 0, w <= 1, w.sum() == oracle.k]
        case Assignment():
            pairs = w.reshape((oracle.n, oracle.m), order="C")
            sums = [pairs.sum(axis=0), pairs.sum(axis=1)]
            smaller = min(oracle.n, oracle.m)
            return [w >= 0, *(side == 1 if side.size == smaller else side <= 1 for side in sums)]
        case ShortestPath() if oracle.has_cycles:
            raise ValueError("Regularized needs an acyclic graph; Perturbed takes any oracle")
        case ShortestPath():
            return [w >= 0, _unit_flow(oracle, w)]
        case LinearProgram() if not oracle._polytope.integer.any():
            return _inside(oracle._polytope, w)
        case ConvexProgram() if not oracle._problem()[0].is_mixed_integer():
            return oracle._constrain(w)
    raise ValueError(
        "Regularized needs a convex description of the feasible set, but this oracle has "
        "whole-number variables or a solver of its own. Give it the relaxation as a "
        "LinearProgram, or use Perturbed, which takes any oracle"
    )


def _unit_flow(paths: ShortestPath, w: Any) -> Any:
    nodes = dict.fromkeys(node for edge in paths.edges for node in edge)
    row = {node: index for index, node in enumerate(nodes)}
    ends = [row[node] for edge in paths.edges for node in edge]
    arcs = np.repeat(np.arange(w.size), 2)
    outflow = sparse.csr_array((np.tile([1.0, -1.0], w.size), (ends, arcs)))
    supply = np.zeros(len(row))
    supply[[row[paths.source], row[paths.target]]] = 1, -1
    return outflow @ w == supply


def _inside(polytope: Polytope, w: Any) -> list[Any]:
    bounds = _between(w, polytope.lower, polytope.upper)
    if not polytope.matrix.shape[0]:
        return bounds
    return bounds + _between(polytope.matrix @ w, polytope.row_lower, polytope.row_upper)


def _between(values: Any, lower: np.ndarray, upper: np.ndarray) -> list[Any]:
    fixed = lower == upper
    above, below = np.isfinite(lower) & ~fixed, np.isfinite(upper) & ~fixed
    return [
        *([values[fixed] == lower[fixed]] if fixed.any() else []),
        *([values[above] >= lower[above]] if above.any() else []),
        *([values[below] <= upper[below]] if below.any() else []),
    ]
