"""Logs of past decisions, and estimates of the costs that a log does not show.

Ordinary training needs the cost of every item in every row. A *log* has less: the features, the
decision that was taken, and what was paid for it. Whatever made those decisions, such as a person
or an older model, is the *logging policy*. `Logged` holds a log, `Estimator` estimates all its
costs, and `Coverage` says which costs it cannot reveal.
"""

from cilo_torch.logs._coverage import Coverage, varied_decisions
from cilo_torch.logs._estimator import Estimates, Estimator
from cilo_torch.logs._intervals import interval_terms, intervals
from cilo_torch.logs._logged import Logged
from cilo_torch.logs._regression import Regression, plain_regression

__all__ = [
    "Coverage",
    "Estimates",
    "Estimator",
    "Logged",
    "Regression",
    "interval_terms",
    "intervals",
    "plain_regression",
    "varied_decisions",
]
