"""Logs of decisions, and estimates of the costs that a log does not show."""

from cilo_torch.logs._coverage import Coverage, varied_decisions
from cilo_torch.logs._estimator import Estimates, Estimator
from cilo_torch.logs._logged import Logged
from cilo_torch.logs._regression import Regression, plain_regression

__all__ = [
    "Coverage",
    "Estimates",
    "Estimator",
    "Logged",
    "Regression",
    "plain_regression",
    "varied_decisions",
]
