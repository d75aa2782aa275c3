"""Save a trained model, load it again, and make decisions with it.

A checkpoint holds a predictor, which maps features to costs, and an oracle, which maps costs to the
best decisions. `save` writes one, and `load` turns it into a `DecisionModel`. This package imports
neither Lightning nor torchmetrics, so it is the one to use when serving a model.
"""

from cilo_torch.inference._checkpoint import Checkpoint, load, pack, save
from cilo_torch.inference._model import DecisionModel
from cilo_torch.inference._seen import Seen

__all__ = ["Checkpoint", "DecisionModel", "Seen", "load", "pack", "save"]
