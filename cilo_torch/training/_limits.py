"""Training on a set that is unbounded, or nearly so."""

import logging

from lightning.pytorch.utilities import rank_zero_only
from torch import Tensor

from cilo_torch.oracles import Oracle, Problem

_NAMES_SHOWN = 5

_warn = rank_zero_only(logging.getLogger("cilo_torch").warning)


def limited_for_training(oracle: Oracle, costs: Tensor, given: Problem) -> Oracle:
    """The oracle with limits beyond the best decisions for these costs, if it needs any."""
    if names := given.open_variables:
        more = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
        _warn(
            "The problem puts no bound on %s, so a predicted cost could make it unbounded. "
            "Training adds artificial limits, at least ten times beyond the best decisions for the "
            "training costs, and warns if a later decision reaches one.",
            ", ".join(names[:_NAMES_SHOWN]) + more,
        )
    limited = oracle.with_limits(costs, given)
    if limited.has_loose_bounds:
        _warn(
            "The problem's bounds allow decisions over a hundred times as large as the best ones "
            "for the training costs. The losses keep within ten times those, as they would with no "
            "bound. Decisions and scores still follow the problem as you stated it."
        )
    return limited
