"""Train cost predictors with Lightning, and compare the ways of training them.

Models are judged by *regret*: how much worse their decisions are, at the true costs, than the best
decisions in hindsight. A *method* is one way of training, such as least squares, SPO+ or CILO.

- `search` trains a predictor by several methods, and picks the best on validation data. Start here.
- `search_series` does the same for a time series, and `backtest` measures what that would have
  gained in the past.
- `Method` adds a loss of your own to any of these.
- `DecisionModule`, `SmoothedModule` and `DecisionData` train one model in your own `Trainer`.
- `evaluate` scores a model on a table, and `evaluate_on_log` where only the costs of past
  decisions are known.
- `load` opens a saved model. It and `DecisionModel` come from `cilo_torch.inference`.
"""

from cilo_torch.inference import DecisionModel, load
from cilo_torch.training._backtest import backtest
from cilo_torch.training._backtest_result import BacktestResult, Fold
from cilo_torch.training._bootstrap import Gain, total_gain
from cilo_torch.training._built_in_methods import DEFAULT_METHODS, DEFAULT_SERIES_METHODS, METHODS
from cilo_torch.training._data import DecisionData
from cilo_torch.training._device import choose_accelerator
from cilo_torch.training._evaluation import evaluate
from cilo_torch.training._log_report import LogReport, evaluate_on_log
from cilo_torch.training._method import Method
from cilo_torch.training._module import DecisionModule
from cilo_torch.training._module_choice import module_for
from cilo_torch.training._result import Candidate, SearchResult
from cilo_torch.training._search import batch_size_for, run_search, search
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
    "batch_size_for",
    "choose_accelerator",
    "evaluate",
    "evaluate_on_log",
    "load",
    "module_for",
    "run_search",
    "search",
    "search_series",
    "total_gain",
]
