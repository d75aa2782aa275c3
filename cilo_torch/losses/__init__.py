"""Losses that train a cost model for the decisions that it leads to.

Most are called as `loss(predicted, true)`, on costs of shape `(..., dim)`, where `dim` is the
oracle's number of costs and a *row* is one instance of the problem. `SmoothedCILOLoss` and
`LogCILOLoss` work on the model's parameters, and are called as `loss(predictor, features, true)`.

In the formulas, ĉ is a row's predicted costs, c its true costs, and w(c) the best decision for c.
The *regret* of a prediction is c·w(ĉ) − c·w(c), the true cost of its decision beyond that of the
best one. The formulas minimise, but an oracle that maximises rewards needs no change to your code.
"""

from cilo_torch.losses._base import Loss, RowLoss
from cilo_torch.losses._cave import CaVELoss
from cilo_torch.losses._cilo import CILOLoss
from cilo_torch.losses._contrastive import ContrastiveMAPLoss, NCELoss
from cilo_torch.losses._decision import DecisionLoss
from cilo_torch.losses._descent import ProximalStep
from cilo_torch.losses._fenchel_young import FenchelYoungLoss
from cilo_torch.losses._linearization import LinearizationError
from cilo_torch.losses._mse import MAELoss, MSELoss
from cilo_torch.losses._perturbation_gradient import PerturbationGradientLoss
from cilo_torch.losses._prox import CollapseError, ProjectionWarning
from cilo_torch.losses._proximal import ProximalLoss
from cilo_torch.losses._ranking import (
    ListwiseRankingLoss,
    PairwiseRankingLoss,
    PointwiseRankingLoss,
)
from cilo_torch.losses._scenarios import LinearisedLoss, PinballLoss, RealisedLoss
from cilo_torch.losses._smoothed import LogCILOLoss, SmoothedCILOLoss
from cilo_torch.losses._spo_plus import SPOPlusLoss
from cilo_torch.losses._together import together

__all__ = [
    "CILOLoss",
    "CaVELoss",
    "CollapseError",
    "ContrastiveMAPLoss",
    "DecisionLoss",
    "FenchelYoungLoss",
    "LinearisedLoss",
    "LinearizationError",
    "ListwiseRankingLoss",
    "LogCILOLoss",
    "Loss",
    "MAELoss",
    "MSELoss",
    "NCELoss",
    "PairwiseRankingLoss",
    "PerturbationGradientLoss",
    "PinballLoss",
    "PointwiseRankingLoss",
    "ProjectionWarning",
    "ProximalLoss",
    "ProximalStep",
    "RealisedLoss",
    "RowLoss",
    "SPOPlusLoss",
    "SmoothedCILOLoss",
    "together",
]
