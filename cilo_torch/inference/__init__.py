"""Saving a trained model, and deciding with it. Nothing here loads Lightning or torchmetrics."""

from cilo_torch.inference._checkpoint import Checkpoint, load, pack, save
from cilo_torch.inference._model import DecisionModel

__all__ = ["Checkpoint", "DecisionModel", "load", "pack", "save"]
