"""Replaying history: refit, decide the next block, and move on."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from cilo_torch._checks import whole_number
from cilo_torch._names import how_many, printable
from cilo_torch.data import Table
from cilo_torch.oracles import Oracle, Plan, Pool
from cilo_torch.training._backtest_result import BacktestResult, Fold
from cilo_torch.training._method import Method
from cilo_torch.training._realised import PERFECT
from cilo_torch.training._replay import CarryRule
from cilo_torch.training._result import SearchResult
from cilo_torch.training._series import Block, History, Network
from cilo_torch.training._stand_ins import TrainOn


def backtest(
    table: Table,
    oracle: Oracle,
    predictor: Network = None,
    folds: int = 4,
    test_size: int = 91,
    methods: Sequence[str | Method] | None = None,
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
    time_limit: float | None = None,
    train_on: TrainOn | Pool = "auto",
    carry: CarryRule | None = None,
    start: Mapping[str, Any] | None = None,
) -> BacktestResult:
    r"""Replay the end of a time series, to measure what each method would have gained.

    A *period*, such as a day, gets one decision. Each of its *items*, such as an hour, has
    a cost. The last `folds × test_size` periods are cut into consecutive test blocks, or *folds*.
    Before each block, every method is trained afresh on earlier periods alone, and a *winner* is
    chosen on the latest of them, as in `search_series`. Gains are measured against the table's
    *baseline*, which is your own existing forecast, or else against each item's recent mean cost.
    One last search, on all the periods, gives the model to use from now on.

    Args:
        table: A time series from `data.read_table(..., time=...)`.
        oracle: The optimisation problem that is solved in each period.
        predictor: A module that maps features `(periods, items, features)` to a correction
            `(periods, items)`, which is added to each item's recent mean cost. It is left
            unchanged. Pass a function that builds the module to give each seed its own initial
            weights. With None, each seed gets a new `predictors.ItemNet`.
        folds: The number of test blocks.
        test_size: The number of periods in each block.
        methods: The methods to run, as in `search`. Here "mse" is trained on absolute error, which
            is less sensitive to spikes. None means `DEFAULT_SERIES_METHODS`, or for a plan "mse"
            and "realised".
        seed: Fixes the networks' initial weights and the order of the batches.
        directory: The folder for `report.html`, `backtest.json`, `best.ckpt` and TensorBoard logs.
            If the same backtest was interrupted there, it continues. With None, nothing is written.
        val_size: The number of periods before each block on which the winner is chosen. None means
            the same as `test_size`.
        unit: The unit of the objective, such as "EUR", to show in the results.
        seeds: How many networks of each method are trained and averaged to choose the winner. The
            same number again are trained with the validation periods included, and join the
            average that makes the predictions.
        batch_size: The largest number of periods in a training batch.
        progress: Whether to show the progress and print the results.
        trainer: Arguments for Lightning's `Trainer`, as in `search`. Unless they set a length,
            "mse" and "spo+" take 600 steps and "cilo" takes 200.
        drop_infeasible: Whether to leave out the periods whose problem data (the table's `given`)
            allows no decision, with a warning that counts them. Otherwise such a period is an
            error.
        description: Notes about the table, as plain Python values, to store in the checkpoint.
            None stores no notes.
        logs: The folder for TensorBoard logs. None means a new folder inside `directory`.
        time_limit: The number of seconds to aim for, as in `search`, which all the blocks share.
            None means no limit.
        train_on: How the losses solve the problem during training, as in `search`.
        carry: How a period sets some of the next one's `given`, which are its *state*. It maps each
            such name to a variable, as in `{"held": "weights"}`, or for a `Newsvendor` to
            "leftover". It can also be a function `(variables, true, given)` of one period, which
            returns the next values as a dict. Every forecast carries its own state through all the
            tested periods. With None, each period starts afresh.
        start: The state of the first tested period, and of the first that models are trained on,
            by name. A name that is left out starts at the value that the oracle was built with.

    Returns:
        Every forecast for the tested periods, with its regret and gain, and the model to use.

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
        >>> result = training.backtest(
        ...     table, oracles.Simplex(2), folds=2, test_size=7,
        ...     methods=["mse"], seeds=1, trainer={"max_steps": 2}, progress=False,
        ... )
        >>> [(fold.first, fold.last) for fold in result.folds]
        [('2025-02-16', '2025-02-22'), ('2025-02-23', '2025-03-01')]
        >>> result.predictions["best"].shape
        torch.Size([14, 2])
        >>> result.gain("perfect").total >= result.gain("best").total
        True
    """
    history = History(
        table, oracle, predictor, methods, seed, directory, "backtest",
        seeds=seeds, batch_size=batch_size, progress=progress, trainer=trainer,
        drop_infeasible=drop_infeasible, description=description, logs=logs,
        time_limit=time_limit, train_on=train_on, carry=carry, start=start,
    )  # fmt: skip
    tested = whole_number("folds", folds) * whole_number("test_size", test_size)
    val_size = test_size if val_size is None else whole_number("val_size", val_size)
    history.require_periods(val_size, tested)
    known, end = history.known, len(history.known)
    dates = [key[0] for key in known.keys]
    _require_baseline(known, tested)

    blocks = [Block(stop, val_size, test_size) for stop in range(end - tested, end, test_size)]
    last = Block(end, val_size, 0)
    runner, chosen, predictions = history.runner([*blocks, last]), [], []
    intervals = []
    with runner.running() as found:
        for number, block in enumerate(blocks, 1):
            search, periods = (
                history.result(block, found, runner),
                slice(block.stop, block.stop + test_size),
            )
            chosen.append(fold := _fold(search, dates[periods][0], dates[periods][-1]))
            with torch.no_grad():
                models = search.predictors.items()
                predictions.append({name: each(known.features[periods]) for name, each in models})
            if isinstance(search.oracle, Plan):
                intervals.append(search.model.predicted_interval(known.features[periods]))
            if progress:
                runner.say(f"Block {number} of {folds}, from {fold.first}: chose {fold.choice}")
        final = history.result(last, found, runner)
        # A method that failed in some block has no figure for the whole.
        forecasts = {
            name: torch.cat([block[name] for block in predictions])
            for name in predictions[0]
            if all(name in block for block in predictions)
        }
        problem, true = final.oracle.bind(history.problem[-tested:]), known.costs[-tested:]
        carried = {}
        if history.replay is not None:
            perfect = {PERFECT: problem.as_forecast(true)}
            carried = history.replay.problems(forecasts | perfect, slice(end - tested, end))
        result = BacktestResult(
            table=table,
            problem=carried.get("best", problem),
            costs=true,
            dates=dates[-tested:],
            predictions=forecasts,
            carried=carried,
            state_names=[*history.replay.start] if history.replay else [],
            folds=chosen,
            final=final,
            unit=unit,
            intervals=torch.cat(intervals) if intervals else None,
        )
        if directory is not None:
            result.save(directory)
    if progress:
        print(printable(result))
    return result


def _require_baseline(table: Table, tested: int) -> None:
    if table.baseline is None:
        return
    if (covered := int(table.baseline.isfinite().all(1).sum())) < tested:
        raise ValueError(
            f"the baseline covers the last {how_many(covered, str(table.period))}, but the blocks "
            f"to test cover {tested}; lower `folds` or `test_size`"
        )


def _fold(found: SearchResult, first: str, last: str) -> Fold:
    best = found.winners["best"]
    regrets = {name: winner.scores["val_mean_regret"] for name, winner in found.winners.items()}
    return Fold(
        first, last, best.name, best.settings["model"], best.settings["baseline_weight"], regrets
    )
