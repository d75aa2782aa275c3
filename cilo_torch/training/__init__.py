"""Training with Lightning: modules, data, and the search over methods."""

from cilo_torch.inference import DecisionModel, load
from cilo_torch.training._data import DecisionData
from cilo_torch.training._method import Method
from cilo_torch.training._methods import DEFAULT_METHODS, METHODS
from cilo_torch.training._module import DecisionModule
from cilo_torch.training._module_choice import module_for
from cilo_torch.training._result import Candidate, SearchResult
from cilo_torch.training._search import run_search, search
from cilo_torch.training._smoothed_module import SmoothedModule

__all__ = [
    "DEFAULT_METHODS",
    "METHODS",
    "Candidate",
    "DecisionData",
    "DecisionModel",
    "DecisionModule",
    "Method",
    "SearchResult",
    "SmoothedModule",
    "load",
    "module_for",
    "run_search",
    "search",
]
