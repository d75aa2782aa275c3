"""Replaying history: refit, decide the next block, and move on."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from cilo_torch._checks import whole_number
from cilo_torch.data import Table
from cilo_torch.oracles import Oracle
from cilo_torch.training._backtest_result import BacktestResult, Fold
from cilo_torch.training._method import Method
from cilo_torch.training._result import SearchResult
from cilo_torch.training._series_fits import DEFAULT_SERIES_METHODS, Network, SeriesSearch


def backtest(
    table: Table,
    oracle: Oracle,
    predictor: Network = None,
    folds: int = 4,
    test_size: int = 91,
    methods: Sequence[str | Method] = DEFAULT_SERIES_METHODS,
    seed: int = 0,
    directory: str | Path | None = None,
    *,
    val_size: int | None = None,
    unit: str = "",
    seeds: int = 4,
    batch_size: int = 64,
    progress: bool = True,
    trainer: Mapping[str, Any] | None = None,
    drop_infeasible: bool = False,
    description: Mapping[str, Any] | None = None,
    logs: str | Path | None = None,
) -> BacktestResult:
    """Measure what each method would have gained over the last periods of a time series.

    Those periods are cut into blocks. Before each block, every method is trained afresh on earlier
    periods alone, and the winner is chosen on the latest of them. One last such fit, on all the
    periods, gives the model to use.

    Args:
        table: A time series from `read_table`.
        oracle: The problem to decide in each period.
        predictor: Any module from (periods, items, features) to a correction for each item. It is
            left unchanged. A function that makes one gives each seed its own first weights. By
            default each seed has a new `ItemNet`.
        folds: The number of test blocks.
        test_size: The number of periods in a block.
        methods: Which to run, as in `search`. Here "mse" is trained on absolute error.
        seed: Fixes the networks' first weights and the batches.
        directory: Where to write report.html, backtest.json, best.ckpt and TensorBoard logs.
            Nowhere by default. The same backtest, if it was interrupted there, continues.
        val_size: The number of periods to select on before each block. By default, `test_size`.
        unit: What the objective is counted in, such as "EUR", for the report.
        seeds: How many networks each method is chosen on. As many again join them afterwards.
        batch_size: The most periods in a batch.
        progress: Whether to show the progress and print the results.
        trainer: Arguments for Lightning's Trainer, as in `search`.
        drop_infeasible: Whether to leave out, and count, periods whose `given` allows no decision.
        description: Plain data about the table, which the checkpoint keeps.
        logs: Where to write TensorBoard logs, in place of a new folder in `directory`.
    """
    series = SeriesSearch(
        table, oracle, predictor, methods, seed, directory, "backtest",
        seeds=seeds, batch_size=batch_size, progress=progress, trainer=trainer,
        drop_infeasible=drop_infeasible, description=description, logs=logs,
    )  # fmt: skip
    tested = whole_number("folds", folds) * whole_number("test_size", test_size)
    val_size = test_size if val_size is None else whole_number("val_size", val_size)
    series.require_periods(val_size, tested)
    end = len(series.costs)
    dates = [table.keys[row][0] for row in series.rows.tolist()]
    _require_baseline(table, series.rows, tested)

    blocks, predictions = [], []
    with series.running([folds, test_size, val_size], fits=folds + 1):
        for number, start in enumerate(range(end - tested, end, test_size), 1):
            found = series.search(start, val_size, test_size)
            blocks.append(_fold(found, dates[start], dates[start + test_size - 1]))
            features = series.features[start : start + test_size]
            with torch.no_grad():
                predictions.append(
                    {name: each(features) for name, each in found.predictors.items()}
                )
            if series.progress:
                series.say(
                    f"Block {number} of {folds}, from {dates[start]}: chose {blocks[-1].choice}"
                )
        result = BacktestResult(
            table=table,
            problem=found.oracle.bind(series.problem[end - tested :]),
            costs=series.costs[-tested:],
            dates=dates[-tested:],
            # A method that failed in some block has no figure for the whole.
            predictions={
                name: torch.cat([block[name] for block in predictions])
                for name in predictions[0]
                if all(name in block for block in predictions)
            },
            folds=blocks,
            final=series.search(end, val_size, 0),
            unit=unit,
        )
        if directory is not None:
            result.save(directory)
    if series.progress:
        print(result)
    return result


def _require_baseline(table: Table, rows: torch.Tensor, tested: int) -> None:
    if table.baseline is None:
        return
    if (covered := int(table.baseline[rows].isfinite().all(1).sum())) < tested:
        raise ValueError(
            f"the baseline covers the last {covered} {table.period}s, but the blocks to test cover "
            f"{tested}; ask for fewer or smaller blocks"
        )


def _fold(found: SearchResult, first: str, last: str) -> Fold:
    best = found.winners["best"]
    regrets = {name: winner.scores["val_mean_regret"] for name, winner in found.winners.items()}
    return Fold(
        first, last, best.name, best.settings["model"], best.settings["baseline_weight"], regrets
    )
