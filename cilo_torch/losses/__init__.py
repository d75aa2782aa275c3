"""Losses that train a cost model for the decisions that it leads to."""

from cilo_torch.losses._base import Loss
from cilo_torch.losses._cilo import CILOLoss
from cilo_torch.losses._mse import MSELoss
from cilo_torch.losses._prox import CollapseError, ProjectionWarning
from cilo_torch.losses._smoothed import LogCILOLoss, SmoothedCILOLoss
from cilo_torch.losses._spo_plus import SPOPlusLoss

__all__ = [
    "CILOLoss",
    "CollapseError",
    "LogCILOLoss",
    "Loss",
    "MSELoss",
    "ProjectionWarning",
    "SPOPlusLoss",
    "SmoothedCILOLoss",
]
