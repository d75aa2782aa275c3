"""Models that predict the costs of an optimisation problem from features.

Any other `nn.Module` works wherever these do. An *instance* is one problem to solve, and each of
its *items*, such as a road or an hour, has one cost. `Linear` and `MLP` take one vector of features
for the instance, and `SharedLinear` and `ItemNet` take one for each item. `Scaled`, `Forecaster`
and `Average` wrap other models, and `Scenarios` turns one into a forecast of uncertain quantities.
"""

from cilo_torch.predictors._average import Average
from cilo_torch.predictors._description import describe, from_description
from cilo_torch.predictors._forecaster import Forecaster
from cilo_torch.predictors._item_net import ItemNet
from cilo_torch.predictors._models import MLP, Linear, Predictor, SharedLinear
from cilo_torch.predictors._scaled import Scaled
from cilo_torch.predictors._scenarios import Quantiles, ScenarioForecaster, Scenarios
from cilo_torch.predictors._wrapping import scaled_for

__all__ = [
    "MLP",
    "Average",
    "Forecaster",
    "ItemNet",
    "Linear",
    "Predictor",
    "Quantiles",
    "Scaled",
    "ScenarioForecaster",
    "Scenarios",
    "SharedLinear",
    "describe",
    "from_description",
    "scaled_for",
]
