"""Keeping a large integer program within its time limit.

HiGHS does not look at the clock while it sets up, which takes time that grows with the square of
the number of whole variables. So it first gets a *core*: the variables that the relaxation is least
sure of, with the others fixed at their values there. The core doubles for as long as time is left.
"""

import time
from dataclasses import replace

import numpy as np

from cilo_torch.oracles._contract.effort import present_attempt
from cilo_torch.oracles._solvers.lp.highs import Highs
from cilo_torch.oracles._solvers.lp.polytope import Polytope, Vector

_FIRST_CORE = 500
# The search for a first answer in a core may take this many times as long as all before it.
_PATIENCE = 10


def best_in_time(polytope: Polytope, costs: Vector) -> Vector | None:
    """None if there is no time limit, the program is small, or no answer was found."""
    attempt, whole = present_attempt(), np.flatnonzero(polytope.integer)
    if attempt is None or attempt.effort.time_limit is None or len(whole) <= 2 * _FIRST_CORE:
        return None
    relaxation = Highs(replace(polytope, integer=np.zeros_like(polytope.integer)))
    scaled = costs / (np.abs(costs).max() or 1.0)
    if relaxation.run(scaled) != "Optimal":
        return None
    point, duals = relaxation.variables_and_duals()
    reduced = np.abs(scaled - duals @ polytope.matrix)
    rounded = point.round().clip(np.ceil(polytope.lower), np.floor(polytope.upper))
    is_settled = np.abs(point - rounded) < 1e-9
    order = whole[np.lexsort([reduced[whole], is_settled[whole]])]

    best, size, was_early = None, _FIRST_CORE, attempt.early
    while (seconds := attempt.seconds_left) > 0 or best is None:
        if best is None:  # It stops at its first answer if late, but a core may have none.
            seconds = max(seconds, _PATIENCE * (time.monotonic() - attempt.started))
        lower, upper, fixed = polytope.lower.copy(), polytope.upper.copy(), order[size:]
        lower[fixed] = upper[fixed] = rounded[fixed]
        attempt.early = was_early
        found = Highs(replace(polytope, lower=lower, upper=upper)).run_within(costs, seconds)
        if found is not None and (best is None or costs @ found <= costs @ best):
            best = found
        if not len(fixed):
            attempt.early |= found is None and best is not None
            return best
        size *= 2
    attempt.early = 1
    return best
