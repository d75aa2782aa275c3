"""Whether the batched method suits a problem, and which vertex it starts from."""

import numpy as np

from cilo_torch.oracles._solvers.lp.cpu import CpuSimplex
from cilo_torch.oracles._solvers.lp.highs import Highs
from cilo_torch.oracles._solvers.lp.polytope import Polytope, Vector
from cilo_torch.oracles._solvers.lp.tableau import tableau_at

# The tableau and the inverse of its basis are set up as dense arrays.
_MOST_ENTRIES, _MOST_ROWS = 8_000_000, 2000
_TRIAL_ROWS, _TUNING_ROWS, _WORTH_A_CHANGE = 8, 32, 0.9
# The lead over HiGHS's count of work that the batch needs. It grows as a tableau outgrows caches.
_LEAD, _ENTRIES_PER_LEAD = 3, 300_000


def choose_simplex(
    polytope: Polytope, signs: Vector, known: Vector, senses: tuple[int, ...] = (-1, 1)
) -> CpuSimplex | None:
    """The simplex from the nearer of two vertices, or None where HiGHS would be quicker.

    Trial costs are `known` plus random ones, which mostly have the given `signs`. The
    vertices are the best for their mean, times each of the `senses`.
    """
    rows, count = polytope.matrix.shape
    equalities = int((polytope.row_lower == polytope.row_upper).sum())
    entries = rows * max(count - equalities, 0)
    if polytope.integer.any() or entries > _MOST_ENTRIES or rows > _MOST_ROWS:
        return None
    trial = signs * np.random.default_rng(0).uniform(-0.1, 1, (_TRIAL_ROWS, count))
    highs, starts = Highs(polytope), []
    # The worst vertex often has the sparser tableau, and so the shorter walks.
    for sense in senses:
        costs = sense * trial.mean(0) + known
        if highs.run_afresh(costs / (np.abs(costs).max() or 1.0)) == "Optimal":
            start = tableau_at(polytope, highs.solution()[0], highs.is_basic())
            starts.append(CpuSimplex(start, trial + known))
    if not starts:
        return None
    best = min(starts, key=lambda simplex: simplex.work_per_row)
    best.beats_highs_dense = highs.work() >= (_LEAD + entries / _ENTRIES_PER_LEAD) * best.dense_work
    is_sparse = best.work_per_row < best.dense_work
    beats_highs = is_sparse and highs.work() >= _LEAD * best.work_per_row
    return best if beats_highs or best.beats_highs_dense else None


def nearer_simplex(polytope: Polytope, present: CpuSimplex, costs: Vector) -> CpuSimplex | None:
    """The simplex from the best vertex for the mean of some costs, if they then take less work."""
    costs = costs / np.abs(costs).max(1, keepdims=True).clip(min=1e-300)
    trial, highs = costs[:: max(len(costs) // _TUNING_ROWS, 1)].copy(), Highs(polytope)
    if highs.run_afresh(costs.mean(0)) != "Optimal":
        return None
    nearer = CpuSimplex(tableau_at(polytope, highs.solution()[0], highs.is_basic()), trial)
    saves = nearer.work_per_row < _WORTH_A_CHANGE * CpuSimplex(present.start, trial).work_per_row
    return nearer if saves else None
