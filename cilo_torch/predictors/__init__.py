"""Models from features to costs. Any other `nn.Module` works wherever these do."""

from cilo_torch.predictors._description import describe, from_description
from cilo_torch.predictors._models import MLP, Linear, Predictor, SharedLinear
from cilo_torch.predictors._scaled import Scaled

__all__ = ["MLP", "Linear", "Predictor", "Scaled", "SharedLinear", "describe", "from_description"]
