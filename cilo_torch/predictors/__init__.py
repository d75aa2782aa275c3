"""Models from features to costs. Any other `nn.Module` works wherever these do."""

from cilo_torch.predictors._average import Average
from cilo_torch.predictors._description import describe, from_description
from cilo_torch.predictors._forecaster import Forecaster
from cilo_torch.predictors._item_net import ItemNet
from cilo_torch.predictors._models import MLP, Linear, Predictor, SharedLinear
from cilo_torch.predictors._scaled import Scaled

__all__ = [
    "MLP",
    "Average",
    "Forecaster",
    "ItemNet",
    "Linear",
    "Predictor",
    "Scaled",
    "SharedLinear",
    "describe",
    "from_description",
]
