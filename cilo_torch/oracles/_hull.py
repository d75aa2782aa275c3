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

# Where only some rows lack a bound, theirs lies this many times beyond the largest of the others.
_LOOSE = 1e3

# A matrix A, and the bounds on (w, Aw). Each is one vector for all rows, or one for each.
Lines = tuple[sparse.sparray, Vector, Vector]


@dataclass(frozen=True)
class Hull:
    """A convex description of a `Problem`, for layers that call a conic solver.

    Attributes:
        constraints: Takes a cvxpy vector of the problem's variables, and a cvxpy Parameter for each
            of the `values`. Returns the constraints that hold the vector in a row's hull.
        values: What differs from row to row, each with its rows first.
        form: Hulls of one oracle with equal forms have the same `constraints`.
        is_decision: False for the variables that cvxpy adds for a term such as |w|.
        deciding: Takes (rows, variables) costs, and zeroes any that must not steer a solver.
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
            "whole-number variables or a solver of its own. Give it oracle.relaxed(), or use "
            "Perturbed, which takes any oracle"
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
                "Regularized and CaVE need an acyclic graph; Perturbed takes any oracle"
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
        "this method needs the problem's linear constraints, with one matrix for all rows, and "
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
