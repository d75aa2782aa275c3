"""Finding the worst of the tied decisions, when a row's costs differ widely in size.

Tilting the predicted costs a little away from the true ones breaks ties for the worse. One huge
predicted cost makes that tilt outweigh the others, and one huge true cost makes it miss them.
"""

from collections.abc import Callable

import torch
from torch import Tensor

TIE_TOLERANCE = 1e-6
# A row is uneven if it has a cost under this share of its largest.
_UNEVEN = 1e-3
# One tilt tells true costs apart down to this share of the largest.
_TIER = 1e-4
_MOST_RETREATS = 6


def worst_of_ties(
    solve: Callable[[Tensor, Tensor], Tensor],
    solve_tilted: Callable[[Tensor | None, Tensor, Tensor], Tensor],
    predicted: Tensor,
    true: Tensor,
    tol: float,
) -> Tensor:
    """Costs are float64 rows scaled to a magnitude of 1. Solvers take row indices, then costs."""
    tied = solve_tilted(None, predicted, true)
    is_uneven = _has_cost_under(predicted, _UNEVEN) | _has_cost_under(true, _TIER)
    if not is_uneven.any():
        return tied
    predicted, true, first = predicted[is_uneven], true[is_uneven], tied[is_uneven]
    (places,) = is_uneven.nonzero().T
    best = solve(places, predicted)
    worst = best.clone()

    def consider(rows: Tensor, tilt: Tensor, found: Tensor) -> None:
        """Keep what is a real tie and worse. Where it is no tie, tilt less and try again."""
        for _ in range(_MOST_RETREATS):
            change = found - best[rows]
            terms = predicted[rows] * change
            size = terms.abs().sum(1)
            is_tie = terms.sum(1) <= tol * size
            is_worse = is_tie & ((true[rows] * (found - worst[rows])).sum(1) > 0)
            worst[rows[is_worse]] = found[is_worse]
            if is_tie.all():
                return
            share = (size / (tilt * change).sum(1).abs()).clamp(max=0.5)
            rows, tilt = rows[~is_tie], (tilt * share.unsqueeze(1))[~is_tie]
            found = solve_tilted(places[rows], predicted[rows], tilt)

    rows, tilt = torch.arange(len(true), device=true.device), true
    consider(rows, tilt, first)
    while (has_more := _has_cost_under(tilt, _TIER)).any():
        rows, tilt = rows[has_more], tilt[has_more]
        # The next tier starts at the largest of the small costs, and those above count as equal.
        ceiling = torch.where(tilt.abs() < _TIER, tilt.abs(), 0.0).amax(1, keepdim=True)
        tilt = (tilt / ceiling).clamp(-1, 1)
        consider(rows, tilt, solve_tilted(places[rows], predicted[rows], tilt))
    tied[is_uneven] = worst
    return tied


def unit_rows(costs: Tensor) -> Tensor:
    """Each row divided by its largest magnitude. Rows of zeros stay zero."""
    size = costs.abs().amax(-1, keepdim=True)
    return costs / torch.where(size > 0, size, 1.0)


def _has_cost_under(costs: Tensor, share: float) -> Tensor:
    return ((costs.abs() < share) & (costs != 0)).any(1)
