"""`cilo search` and `cilo backtest`."""

import logging
from functools import partial
from typing import Any

from torch import nn

from cilo_torch import training
from cilo_torch._commands import components
from cilo_torch._commands.job import Job
from cilo_torch._commands.run import Run, say
from cilo_torch._commands.tensorboard_failures import naming_log_failures
from cilo_torch.oracles import Oracle


def search(
    job: Job,
    methods: list[str] | None = None,
    seeds: int | None = None,
    time_limit: float | None = None,
) -> None:
    r"""Train by several methods, compare their regret, and keep the best model.

    Each method trains several candidates, which are models with different settings such as the
    learning rate. The method with the lowest validation regret wins. The command prints a
    comparison, and writes best.ckpt (the winner), results.json and tensorboard/ to
    --trainer.default_root_dir. If it is interrupted, repeat it to continue.

    For example, to choose the 2 most profitable products in each row of a table:

        cilo search --data.path sales.csv --data.features "[temperature,wind]" \
            --data.costs "profit_*" --model.oracle TopK --model.oracle.k 2 \
            --model.oracle.maximize true

    Args:
        methods: The training methods to compare, as a list. By default they are mse (least
            squares, which always runs), spo+, cilo and s-cilo; a time series leaves out s-cilo.
            The others are fenchel-young, perturbation-gradient, perturbed, blackbox,
            implicit-mle, adaptive-imle, identity, regularized, nce, contrastive-map, pointwise,
            pairwise, listwise and cave. For a training.Method of your own, give its import
            path.
        seeds: How many random seeds each method trains a network from. The predictions of those
            networks are averaged. By default, 4.
        time_limit: Roughly how many seconds the search may take, once the data is read. The
            methods share this time, and a slow oracle can overrun it. By default there is no
            limit.
    """
    run = Run(job)
    with naming_log_failures(run.folder / "tensorboard"):
        if job.source.time:
            run.introduce(sizes := {name: len(part) for name, part in run.parts.items()})
            arguments = _series_arguments(run, "search", methods, seeds)
            arguments |= {"val_size": sizes["val"], "test_size": sizes.get("test", 0)}
            _print_once(training.search_series(**arguments, time_limit=time_limit), arguments)
        else:
            splits = run.load_data()
            is_by_item = (
                run.table is not None and bool(job.source.group_by) and run.table.present is None
            )
            predictor = partial(run.new_predictor, splits, is_by_item)
            if job.source.batch_size is None:
                splits.batch_size = training.batch_size_for(predictor(), splits.split("train")[0])
            arguments = _arguments(run, splits.oracle, "search", methods, seeds)
            print(training.run_search(predictor, splits, **arguments, time_limit=time_limit))
    run.say_where("best.ckpt and results.json")


def backtest(
    job: Job,
    folds: int = 4,
    test_size: int = 91,
    val_size: int | None = None,
    methods: list[str] | None = None,
    seeds: int | None = None,
    unit: str = "",
    carry: dict[str, str] | None = None,
    start: dict[str, float | list[float]] | None = None,
    time_limit: float | None = None,
) -> None:
    r"""Test on past data whether a model would have beaten your own forecast.

    The table must be a time series (--data.time), in which each period, such as a day, is one
    instance. The last periods are split into test blocks. Before each block, models are trained
    on the earlier periods alone, and then decide the block. Their decisions are compared with
    those from the baseline: your forecast in --data.baseline, or else each item's recent mean
    cost. The command writes report.html, backtest.json, best.ckpt (the model to use from now
    on) and tensorboard/ to --trainer.default_root_dir. If it is interrupted, repeat it to
    continue.

    For example, to run a machine in the 6 cheapest hours of each day:

        cilo backtest --data.path prices.csv --data.time time --data.costs price \
            --data.baseline forecast --model.oracle TopK --model.oracle.k 6 \
            --model.oracle.maximize false

    Args:
        folds: The number of test blocks.
        test_size: The number of periods in each test block.
        val_size: How many periods just before each block are held out to choose the best model.
            By default, as many as --test_size.
        methods: The training methods to compare, as a list of the names that `cilo search`
            takes. By default, mse, spo+ and cilo.
        seeds: How many random seeds each method is trained from. The predictions of those
            networks are averaged. By default, 4.
        unit: The unit of the objective, such as EUR, to show in the report. By default none is
            shown.
        carry: What carries over from each period to the next. It maps a name that the oracle takes
            as given to the variable that sets it, as in "{stock: leftover}". By default, each
            period starts afresh.
        start: The first tested period's values of those names. By default, the oracle's own.
        time_limit: Roughly how many seconds the whole backtest may take, once the data is read.
            By default there is no limit.
    """
    run = Run(job, carried=[*(carry or ())])
    if run.table is None or run.table.period is None:
        raise ValueError(
            "a backtest needs a time series; name the table's column of times with --data.time"
        )
    periods = f"{len(run.table.known)} {run.table.period}s"
    say(f"{job.source.name}: {periods}, after those that only give features; {run.oracle}")
    with naming_log_failures(run.folder / "tensorboard"):
        arguments = _series_arguments(run, "backtest", methods, seeds)
        arguments |= {"folds": folds, "test_size": test_size, "val_size": val_size, "unit": unit}
        arguments |= {"carry": carry, "start": start}
        _print_once(training.backtest(**arguments, time_limit=time_limit), arguments)
    run.say_where("report.html, backtest.json and best.ckpt")


def _arguments(
    run: Run, oracle: Oracle, command: str, methods: list[str] | None, seeds: int | None
) -> dict[str, Any]:
    job, options = run.job, dict(run.options)
    for_fit = {f"model.{name}": job.model[name] for name in ("loss", "learning_rate", "start_from")}
    for name, value in (
        for_fit | {"optimizer": job.optimizer, "lr_scheduler": job.lr_scheduler}
    ).items():
        if value is not None:
            logging.getLogger("cilo_torch").warning(
                "%s ignores %s, which is for fit", command, name
            )
    logs = run.log_folder(command)
    job.signals.advice = "; repeat the command to continue after the finished candidates"
    # Take these two switches out of the options, so that a resumed search may change them.
    if isinstance(logger := options.get("logger", True), bool):
        options.pop("logger", None)
    return {
        "progress": options.pop("enable_progress_bar", True),
        "directory": run.folder,
        "logs": logs if logger else None,
        "trainer": options,
        "description": run.description,
        "train_on": run.own_pool(oracle) or job.model.train_on,
        **({} if methods is None else {"methods": [*map(components.find_method, methods)]}),
        **({} if seeds is None else {"seeds": seeds}),
    }


def _series_arguments(
    run: Run, command: str, methods: list[str] | None, seeds: int | None
) -> dict[str, Any]:
    table, config, shared = (
        run.table,
        run.model.predictor,
        _arguments(run, run.oracle, command, methods, seeds),
    )

    def network() -> nn.Module:
        assert table is not None
        return components.build_predictor(config, table.features, run.oracle.dim)[0]

    return {
        "table": table,
        "oracle": run.oracle,
        "predictor": config and network,
        "seed": run.source.seed or 0,
        "batch_size": run.source.rows_in_a_batch,
        "drop_infeasible": run.source.drop_infeasible,
        **shared,
        "trainer": shared["trainer"] | ({} if shared["logs"] else {"logger": False}),
    }


def _print_once(result: object, arguments: dict[str, Any]) -> None:
    if not arguments["progress"]:
        print(result)
