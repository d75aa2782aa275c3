"""The search on a time series."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cilo_torch._checks import whole_number
from cilo_torch.data import Table
from cilo_torch.oracles import Oracle
from cilo_torch.training._deadlines import deadline_after
from cilo_torch.training._method import Method
from cilo_torch.training._result import SearchResult, warn_of_time_limit
from cilo_torch.training._series_fits import DEFAULT_SERIES_METHODS, Network, SeriesSearch


def search_series(
    table: Table,
    oracle: Oracle,
    predictor: Network = None,
    *,
    val_size: int = 91,
    test_size: int = 0,
    methods: Sequence[str | Method] = DEFAULT_SERIES_METHODS,
    seed: int = 0,
    directory: str | Path | None = None,
    time_limit: float | None = None,
    **options: Any,
) -> SearchResult:
    """`search` for a time series. It trains on the earlier periods and validates on the later ones.

    The result's `best` averages the methods, unless validation clearly prefers one. It is mixed
    with any baseline, and is never worse than that on the validation periods.

    Args:
        table: A time series from `read_table`.
        oracle: The problem to decide in each period.
        predictor: Any module from (periods, items, features) to a correction for each item. It is
            left unchanged. A function that makes one gives each seed its own first weights. By
            default each seed has a new `ItemNet`.
        val_size: How many periods to select on.
        test_size: How many of the last periods to hold out, only to report on.
        methods: Which to run, as in `search`. Here "mse" is trained on absolute error.
        seed: Fixes the networks' first weights and the batches.
        directory: Where to write best.ckpt, results.json and TensorBoard logs. Nowhere by default.
            The same search, if it was interrupted there, continues.
        time_limit: The seconds to aim for, as in `search`. All the seeds share them.
        options: The keywords of `backtest` from `seeds` on.
    """
    deadline = deadline_after(time_limit)
    series = SeriesSearch(table, oracle, predictor, methods, seed, directory, "search", **options)
    series.deadline = deadline
    stop = len(series.costs) - whole_number("test_size", test_size, 0)
    series.require_periods(whole_number("val_size", val_size), test_size)
    with series.running([stop, val_size, time_limit is None], fits=1):
        result = series.search(stop, val_size, test_size)
        if time_limit is not None:
            planned = {each.name: 2 * len(series.seeds) * len(each.plan) for each in series.methods}
            warn_of_time_limit(result, planned)
        if directory is not None:
            result.save(directory)
    if series.progress:
        print(result)
    return result
