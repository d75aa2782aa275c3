"""Training on a set that is unbounded."""

import logging

from lightning.pytorch.utilities import rank_zero_only
from torch import Tensor

from cilo_torch.oracles import Oracle, Problem

_NAMES_SHOWN = 5


def limited_for_training(oracle: Oracle, costs: Tensor, given: Problem) -> Oracle:
    """The oracle with limits beyond the best decisions for these costs, if it needs any."""
    if names := given.open_variables:
        more = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
        rank_zero_only(logging.getLogger("cilo_torch").warning)(
            "The problem puts no bound on %s, so a predicted cost could make it unbounded. "
            "Training adds artificial limits, at least ten times beyond the best decisions for the "
            "training costs, and warns if a later decision reaches one.",
            ", ".join(names[:_NAMES_SHOWN]) + more,
        )
    return oracle.with_limits(costs, given)
