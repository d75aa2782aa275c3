"""Losses that train a cost model for the decisions that it leads to."""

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
from cilo_torch.losses._smoothed import LogCILOLoss, SmoothedCILOLoss
from cilo_torch.losses._spo_plus import SPOPlusLoss

__all__ = [
    "CILOLoss",
    "CaVELoss",
    "CollapseError",
    "ContrastiveMAPLoss",
    "DecisionLoss",
    "FenchelYoungLoss",
    "LinearizationError",
    "ListwiseRankingLoss",
    "LogCILOLoss",
    "Loss",
    "MAELoss",
    "MSELoss",
    "NCELoss",
    "PairwiseRankingLoss",
    "PerturbationGradientLoss",
    "PointwiseRankingLoss",
    "ProjectionWarning",
    "ProximalLoss",
    "ProximalStep",
    "RowLoss",
    "SPOPlusLoss",
    "SmoothedCILOLoss",
]
