"""The search on a time series."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cilo_torch._checks import whole_number
from cilo_torch._names import printable
from cilo_torch.data import Table
from cilo_torch.oracles import Oracle
from cilo_torch.training._method import Method
from cilo_torch.training._result import SearchResult
from cilo_torch.training._series import Block, History, Network


def search_series(
    table: Table,
    oracle: Oracle,
    predictor: Network = None,
    *,
    val_size: int = 91,
    test_size: int = 0,
    methods: Sequence[str | Method] | None = None,
    seed: int = 0,
    directory: str | Path | None = None,
    **options: Any,
) -> SearchResult:
    r"""Run `search` on a time series: train on the earlier periods, and validate on the later ones.

    A *period*, such as a day, gets one decision. Each of its *items*, such as an hour, has
    a cost. Every method is trained from several seeds, whose predictions are averaged.

    The chosen model, `best`, is the average of all the methods, unless one method or the plain
    recent mean of the costs is clearly better on validation regret. If the table has a *baseline*,
    which is your own existing forecast, `best` is mixed with it, in a proportion that is no worse
    than the baseline alone on the validation periods.

    The baseline's share can be 0, 0.1, ..., 1. Of the shares whose validation regret differs from
    the lowest by no more than chance, the middle one is taken. Each network that is then trained
    with the validation periods included validates on a different earlier block.

    Args:
        table: A time series from `data.read_table(..., time=...)`.
        oracle: The optimisation problem that is solved in each period.
        predictor: A module that maps features `(periods, items, features)` to a correction
            `(periods, items)`, which is added to each item's recent mean cost. It is left
            unchanged. Pass a function that builds the module to give each seed its own initial
            weights. With None, each seed gets a new `predictors.ItemNet`.
        val_size: The number of periods on which models are chosen.
        test_size: The number of periods at the end to hold out, which are only reported on.
        methods: The methods to run, as in `search`. Here "mse" is trained on absolute error, which
            is less sensitive to spikes. None means `DEFAULT_SERIES_METHODS`, or for a plan "mse"
            and "realised".
        seed: Fixes the networks' initial weights and the order of the batches.
        directory: The folder for `best.ckpt`, `results.json` and TensorBoard logs. If the same
            search was interrupted there, it continues. With None, nothing is written.
        **options: Any of `seeds`, `batch_size`, `progress`, `trainer`, `drop_infeasible`,
            `description`, `logs`, `time_limit`, `train_on`, `carry` and `start`, as in `backtest`.

    Returns:
        The models and scores of each method, of "best", and of "baseline". If the table has no
        baseline, each item's recent mean cost stands in for it.

    Examples:
        Each day, buy the cheaper of two fuels:

        >>> import tempfile
        >>> from datetime import date, timedelta
        >>> from pathlib import Path
        >>> from cilo_torch import data, oracles, training
        >>> rows = [f"{date(2025, 1, 1) + timedelta(n)},{n % 7},{1 + n % 5}" for n in range(60)]
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = Path(folder, "fuel.csv")
        ...     _ = path.write_text("\n".join(["day,gas,oil", *rows]))
        ...     table = data.read_table(path, costs=["gas", "oil"], time="day")
        >>> result = training.search_series(
        ...     table, oracles.Simplex(2), val_size=10,
        ...     methods=["mse"], seeds=1, trainer={"max_steps": 2}, progress=False,
        ... )
        >>> list(result.predictors)
        ['baseline', 'mse', 'best']
        >>> result.best(table.features[-1:]).shape  # The predicted costs of the last day.
        torch.Size([1, 2])
    """
    history = History(table, oracle, predictor, methods, seed, directory, "search", **options)
    stop = len(history.known) - whole_number("test_size", test_size, 0)
    history.require_periods(whole_number("val_size", val_size), test_size)
    block = Block(stop, val_size, test_size)
    runner = history.runner([block])
    with runner.running() as found:
        result = history.result(block, found, runner)
        if directory is not None:
            result.save(directory)
    if history.settings.progress:
        print(printable(result))
    return result
