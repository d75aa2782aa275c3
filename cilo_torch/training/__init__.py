"""Training with Lightning: modules, data, and the search over methods."""

from cilo_torch.inference import DecisionModel, load
from cilo_torch.training._backtest import backtest
from cilo_torch.training._backtest_result import BacktestResult, Fold
from cilo_torch.training._bootstrap import Gain, total_gain
from cilo_torch.training._built_in_methods import DEFAULT_METHODS, METHODS
from cilo_torch.training._data import DecisionData
from cilo_torch.training._device import choose_accelerator
from cilo_torch.training._log_report import LogReport, evaluate_on_log
from cilo_torch.training._method import Method
from cilo_torch.training._module import DecisionModule
from cilo_torch.training._module_choice import module_for
from cilo_torch.training._result import Candidate, SearchResult
from cilo_torch.training._search import run_search, search
from cilo_torch.training._series_fits import DEFAULT_SERIES_METHODS
from cilo_torch.training._series_search import search_series
from cilo_torch.training._smoothed_module import SmoothedModule

__all__ = [
    "DEFAULT_METHODS",
    "DEFAULT_SERIES_METHODS",
    "METHODS",
    "BacktestResult",
    "Candidate",
    "DecisionData",
    "DecisionModel",
    "DecisionModule",
    "Fold",
    "Gain",
    "LogReport",
    "Method",
    "SearchResult",
    "SmoothedModule",
    "backtest",
    "choose_accelerator",
    "evaluate_on_log",
    "load",
    "module_for",
    "run_search",
    "search",
    "search_series",
    "total_gain",
]
