"""The convex hull of each row's feasible set, as cvxpy constraints."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor

from cilo_torch.oracles._assignment import Assignment
from cilo_torch.oracles._box import Box
from cilo_torch.oracles._convex import ConvexProgram
from cilo_torch.oracles._knapsack import Knapsack
from cilo_torch.oracles._linear_program import LinearProgram
from cilo_torch.oracles._lp.polytope import Vector
from cilo_torch.oracles._problem import Problem
from cilo_torch.oracles._shortest_path import ShortestPath
from cilo_torch.oracles._top_k import Simplex, TopK
from cilo_torch.oracles._travelling_salesman import TravellingSalesman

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


def hull_of(problem: Problem) -> Hull:
    oracle, given = problem.oracle, {name: rows.cpu() for name, rows in problem.given.items()}
    count, naming = oracle._variable_count, oracle._naming
    is_decision = np.ones(count, bool) if naming is None else naming.covers(count)
    if isinstance(oracle, ConvexProgram) and not oracle._problem()[0].is_mixed_integer():
        names = [name for name in oracle.accepts if name in given]

        def constraints(w: Any, parameters: list[Any]) -> list[Any]:
            return oracle._constrain(w, dict(zip(names, parameters, strict=True)))

        values = [given[name] for name in names]
        return Hull(constraints, values, tuple(names), is_decision, torch.clone)
    if oracle._is_integer or not oracle._is_built_in:
        raise ValueError(
            "Regularized needs a convex description of the feasible set, but this oracle has "
            "whole-number variables or a solver of its own. Pass oracle.relaxed() to allow "
            "fractions, or use Perturbed, which takes any oracle"
        )
    hull = _linear_hull(*lines_of(problem))
    if isinstance(oracle, LinearProgram):
        deciding = partial(oracle._deciding_costs, keywords=problem._keywords)
        return replace(hull, is_decision=is_decision, deciding=deciding)
    return hull


def lines_of(problem: Problem) -> Lines:
    given: Mapping[str, Any] = {name: rows.cpu().numpy() for name, rows in problem.given.items()}
    oracle, count = problem.oracle, problem.oracle._variable_count
    zeros, most = np.zeros(count), given.get("available", np.ones(count)) * 1.0
    match oracle:
        case Box():
            lower, upper = given.get("lower", oracle._lower), given.get("upper", oracle._upper)
            lower, upper = np.maximum(lower, -oracle._most), np.minimum(upper, oracle._most)
            return sparse.csr_array((0, count)), lower, upper
        case Simplex() | TopK():
            total = np.asarray(given.get("k", getattr(oracle, "k", 1) or 0), float)[..., None]
            return (
                sparse.csr_array(np.ones((1, count))),
                _joined(zeros, total),
                _joined(most, total),
            )
        case Assignment():
            n, m, pairs = oracle.n, oracle.m, most.reshape(*most.shape[:-1], oracle.n, oracle.m)
            agents, tasks = pairs.max(-1), pairs.max(-2)
            surplus = agents.sum(-1, keepdims=True) - tasks.sum(-1, keepdims=True)
            sums = (
                sparse.kron(sparse.eye_array(n), np.ones((1, m))),
                sparse.kron(np.ones((1, n)), sparse.eye_array(m)),
            )
            lower = _joined(zeros, agents * (surplus <= 0), tasks * (surplus >= 0))
            return sparse.vstack(sums), lower, _joined(most, agents, tasks)
        case ShortestPath() if oracle.has_cycles:
            raise ValueError(
                "Regularized or CaVE needs an acyclic graph, but this graph has cycles or two-way "
                "edges; use Perturbed or SPO+, which take any oracle"
            )
        case ShortestPath():
            number = {node: place for place, node in enumerate(oracle.nodes)}
            ends = [number[node] for edge in oracle.edges for node in edge]
            arcs = np.tile([1.0, -1.0], count), (ends, np.repeat(np.arange(count), 2))
            source, target = (
                np.asarray(given.get(end, oracle._ends.get(end, 0)))[..., None]
                for end in ("source", "target")
            )
            supply = 1.0 * (source == np.arange(len(number))) - (target == np.arange(len(number)))
            outflow = sparse.csr_array(arcs, (len(number), count))
            return outflow, _joined(zeros, supply), _joined(most, supply)
        case TravellingSalesman():
            twos = np.full(oracle.n, 2.0)
            return oracle._equations()[0], _joined(zeros, twos), _joined(most, twos)
        case Knapsack() if "weights" not in given:
            weights, capacity = oracle._weights_and_capacity(problem.to("cpu").given)
            capacity = capacity if "capacity" in given else capacity[0]
            lower = _joined(zeros, np.full(len(weights[0]), -np.inf))
            return sparse.csr_array(weights[0]), lower, _joined(most, capacity.astype(np.float64))
        case LinearProgram():
            return oracle._lines(problem._keywords)
    raise ValueError(
        "CaVE needs the problem's linear constraints, with one matrix for all rows, and "
        f"this {type(oracle).__name__.lstrip('_')} has none. State the problem as a LinearProgram, "
        "or use a loss such as SPO+, which takes any oracle"
    )


def _joined(*parts: Vector) -> Vector:
    rows = np.broadcast_shapes(*(part.shape[:-1] for part in parts))
    return np.concatenate([np.broadcast_to(part, (*rows, part.shape[-1])) for part in parts], -1)


def _linear_hull(matrix: sparse.sparray, lower: Vector, upper: Vector) -> Hull:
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
