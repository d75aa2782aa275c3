"""Solving past a huge cost, such as a closed road's, whose rounding drowns the other costs.

If a variable stays at the bound that its cost favours, a still larger cost cannot move it. So an
answer for capped costs is also the answer for the true ones, if all capped variables stay there.
"""

import numpy as np
from numpy.typing import NDArray

from cilo_torch.oracles._solvers.lp.polytope import Polytope, Vector

_HEADROOM = 1e4


def capped(polytope: Polytope, costs: Vector, points: Vector) -> Vector:
    """The costs, with none far above those that a first answer had to pay."""
    sizes = np.abs(costs)
    paid = np.where(_is_favoured(polytope, costs, points), 0.0, sizes).max(-1, keepdims=True)
    smallest = sizes.min(-1, keepdims=True, where=sizes > 0, initial=np.inf)
    cap = _HEADROOM * np.maximum(paid, smallest)
    return costs.clip(-cap, cap)


def may_be_capped(costs: Vector, point: Vector, polytope: Polytope) -> bool:
    """A quick test for one row, which is False only if `capped` would change nothing."""
    moved = np.flatnonzero(point != polytope.lower)
    paid = costs[moved][point[moved] != polytope.upper[moved]]
    paid = np.append(paid, costs[moved].max(initial=0))
    return bool(np.abs(costs).max() > _HEADROOM * np.abs(paid).max())


def carries_over(
    polytope: Polytope, costs: Vector, capped_costs: Vector, points: Vector
) -> NDArray[np.bool_]:
    return ((costs == capped_costs) | _is_favoured(polytope, costs, points)).all(-1)


def _is_favoured(polytope: Polytope, costs: Vector, points: Vector) -> NDArray[np.bool_]:
    return points == np.where(costs > 0, polytope.lower, polytope.upper)
