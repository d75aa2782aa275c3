"""Training with Lightning: modules, data, the search over β, and checkpoints."""

from cilo_torch.training._checkpoint import DecisionModel, load
from cilo_torch.training._data import DecisionData
from cilo_torch.training._module import DecisionModule
from cilo_torch.training._result import Candidate, SearchResult
from cilo_torch.training._search import search
from cilo_torch.training._smoothed_module import SmoothedModule

__all__ = [
    "Candidate",
    "DecisionData",
    "DecisionModel",
    "DecisionModule",
    "SearchResult",
    "SmoothedModule",
    "load",
    "search",
]
