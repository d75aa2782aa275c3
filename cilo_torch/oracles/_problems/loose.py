"""Bounds so far beyond the best decisions, such as 1e9, that they stand for no bound.

Losses solve for costs of either sign, so they reach such a bound, and the few rows that do then
make up all of a gradient. They therefore solve within limits, as on an unbounded set.
"""

import copy
from typing import TypeVar

import numpy as np
from torch import Tensor

from cilo_torch.oracles._contract.oracle import Oracle
from cilo_torch.oracles._contract.problem import GivenValues, Problem
from cilo_torch.oracles._solvers.lp.polytope import Vector
from cilo_torch.oracles._solvers.lp.unbounded import REACH

Kind = TypeVar("Kind", bound=Oracle)


def limited_if_loose(
    oracle: Kind, costs: Tensor, given: GivenValues, limited_at: Vector | float = 0.0
) -> Kind:
    """A copy with a `_reach` if a decision can go ten times beyond it, or else the oracle.

    Variables may go as far as `limited_at`, since a limit and not a bound stops them there.
    """
    # On a copy, whose counts of solves are its own.
    problem = copy.copy(oracle).bind(given, costs).to("cpu")
    lifted = problem.lift(costs).detach().cpu().double()
    if not lifted.numel():
        return oracle
    is_named = oracle._is_named
    # The relaxation clears nearly every integer program, at a fraction of the cost.
    quick = oracle.relaxed().bind(problem) if oracle._is_integer else problem
    # Any direction in which the best decisions stop short of a loose bound costs something, so the
    # opposite costs run along it.
    furthest = _sizes(quick, -lifted if problem.varies else -lifted.reshape(-1, problem.width)[:1])
    sizes = _sizes(quick, lifted)
    reach = _reach(np.ceil(sizes) if oracle._is_integer else sizes, is_named)
    if oracle._reach is None and not (furthest > np.maximum(REACH * reach, limited_at)).any():
        return oracle
    if oracle._is_integer:
        reach = np.maximum(reach, _reach(_sizes(problem, lifted), is_named))
    limited = copy.deepcopy(oracle)
    limited._reach = reach if oracle._reach is None else np.maximum(reach, oracle._reach)
    return limited


def _sizes(problem: Problem, lifted: Tensor) -> Vector:
    return (
        problem.variables(lifted).reshape(-1, problem.oracle._variable_count).abs().amax(0).numpy()
    )


def _reach(sizes: Vector, is_named: np.ndarray) -> Vector:
    """A variable that the best decisions leave near zero gets the limit of a typical one."""
    used = sizes[is_named & (sizes > 1e-7 * sizes.max())]  # A conic solver's zeros are not exact.
    return np.where(is_named, REACH * sizes.clip(np.median(used) if len(used) else 1.0), np.inf)
