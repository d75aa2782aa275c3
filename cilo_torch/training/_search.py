"""The loop over methods and their candidates."""

import time
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import nn
from tqdm.auto import tqdm

from cilo_torch._files import unused_path
from cilo_torch._lightning import quiet_lightning
from cilo_torch._modules import copy_of
from cilo_torch.losses import CILOLoss, SPOPlusLoss
from cilo_torch.oracles import Oracle, Pool
from cilo_torch.predictors import Scaled
from cilo_torch.training import _tensorboard
from cilo_torch.training._built_in_methods import DEFAULT_METHODS, in_running_order, is_built_in
from cilo_torch.training._cores import usable_processes
from cilo_torch.training._data import DecisionData, Instances
from cilo_torch.training._deadlines import deadline_after
from cilo_torch.training._device import choose_accelerator
from cilo_torch.training._identity import identity
from cilo_torch.training._journal import Journal, plain
from cilo_torch.training._log_costs import Estimate
from cilo_torch.training._log_report import report_on_logs
from cilo_torch.training._method import Method
from cilo_torch.training._options import TrainerOptions
from cilo_torch.training._result import SearchResult, warn_of_time_limit
from cilo_torch.training._searcher import Searcher
from cilo_torch.training._stand_ins import TrainOn, choose_stand_in

_LINEAR_STEPS, _NONLINEAR_STEPS = 300, 600


def search(
    predictor: nn.Module,
    oracle: Oracle,
    train: Instances,
    val: Instances,
    *,
    test: Instances | None = None,
    seed: int = 0,
    methods: Sequence[str | Method] = DEFAULT_METHODS,
    batch_size: int = 256,
    scale: bool = True,
    directory: str | Path | None = None,
    progress: bool = True,
    trainer: Mapping[str, Any] | None = None,
    drop_infeasible: bool = False,
    time_limit: float | None = None,
    estimate: Estimate = "direct",
    regression: nn.Module | None = None,
    train_on: TrainOn = "auto",
) -> SearchResult:
    """Train copies of a predictor by each method, and compare them on validation regret.

    SPO+ starts from least squares. Every other method starts from the better of the two. CILO and
    s-CILO try several β between the best possible training cost and that model's. Each
    method gives the mean of those of its models that validation cannot tell from its best.

    Args:
        predictor: Any module from features to costs. It is left unchanged.
        oracle: The problem to decide.
        train: (features, costs) or (features, costs, given), with one instance in each row. It can
            also be a `data.Logged`, whose costs are then estimated.
        val: The same, to select on.
        test: The same, only to report on.
        seed: Fixes the batches, and any dropout.
        methods: Which to run. Least squares always runs, since the others start from it. Besides
            the default ones there are "fenchel-young", "perturbation-gradient", "perturbed",
            "blackbox", "implicit-mle", "adaptive-imle", "identity", "regularized", "nce",
            "contrastive-map", "pointwise", "pairwise", "listwise" and "cave". Your own go in as
            `Method`s.
        batch_size: The most rows in a batch.
        scale: Whether to scale features and costs inside the predictor. Turn it off for a
            predictor already trained on raw features.
        directory: Where to write best.ckpt, results.json and TensorBoard logs. Nowhere by default.
            The same search, if it was interrupted there, continues.
        progress: Whether to show a progress bar and print the table.
        trainer: Arguments for Lightning's Trainer, such as `accelerator` or `max_epochs`. They
            apply to each candidate. `default_root_dir` stands in for a missing `directory`.
        drop_infeasible: Whether to leave out, and count, rows whose `given` allows no decision.
        time_limit: The seconds to aim for, which the methods share. Candidates take fewer steps to
            fit in, and those that find no time are left out. A step that has begun is finished.
        estimate: For a log, which estimate of the costs to train on: "direct", "doubly-robust" or
            "inverse-weighted". Models are always chosen on the doubly robust one.
        regression: For a log, your own network from features to costs, as in `logs.Regression`.
        train_on: What answers the losses' solves: the "exact" oracle, a "pool" of known decisions,
            or the "relaxation". "auto" times the oracle, and leaves it only if its solves are slow.
            Pass an `oracles.Pool` as the oracle to set a pool's share. Scores are always exact.
    """
    deadline = deadline_after(time_limit)
    trainer = trainer or {}
    if directory is None:
        directory = trainer.get("default_root_dir")
    data = DecisionData(
        oracle,
        train,
        val,
        test,
        batch_size=batch_size,
        seed=seed,
        drop_infeasible=drop_infeasible,
        estimate=estimate,
        regression=regression,
    ).with_limits()
    features, costs, problem = data.split("train")
    model = copy_of(predictor).to(features.device)
    if not isinstance(model, Scaled):
        model = Scaled.from_data(model, features, costs, rescale=scale, available=problem.available)
    logs = None if directory is None else unused_path(Path(directory) / "tensorboard", "search")
    result = run_search(
        model,
        data,
        methods,
        directory=directory,
        logs=logs,
        progress=progress,
        trainer=trainer,
        time_limit=time_limit and max(deadline - time.monotonic(), 1e-9),
        train_on=oracle if isinstance(oracle, Pool) and train_on in ("auto", "pool") else train_on,
    )
    for trained in result.predictors.values():
        trained.to(features.device)
    if progress:
        print(result)
    return result


def run_search(
    predictor: Scaled,
    data: DecisionData,
    methods: Sequence[str | Method] = DEFAULT_METHODS,
    *,
    directory: str | Path | None = None,
    logs: str | Path | None = None,
    progress: bool = True,
    trainer: Mapping[str, Any] | None = None,
    description: Mapping[str, Any] | None = None,
    time_limit: float | None = None,
    train_on: TrainOn | Pool = "auto",
) -> SearchResult:
    """`search`, for a predictor and data that you have prepared yourself. It prints no table.

    Args:
        predictor: A model with its scaling. It is left unchanged.
        data: The splits and the oracle, from `DecisionData(...).with_limits()`.
        methods: As in `search`.
        directory: Where to write best.ckpt and results.json, and to continue from.
        logs: Where to write TensorBoard logs. Nowhere by default.
        progress: Whether to show a progress bar.
        trainer: As in `search`.
        description: Plain data about the training data, which the checkpoint keeps.
        time_limit: As in `search`.
        train_on: As in `search`, or a `Pool` whose settings each candidate's own pool takes.
    """
    deadline = deadline_after(time_limit)
    if not isinstance(predictor, Scaled):
        raise TypeError("run_search takes a predictor from predictors.Scaled.from_data")
    chosen, trainer = in_running_order(methods), trainer or {}
    folder = None if directory is None else Path(directory)
    with quiet_lightning():
        options = TrainerOptions(trainer, data, folder)
    predictor.check_output(*data.split("train")[:2])
    log_folder = Path(logs) if logs is not None and options.allows_logs else None
    if trainer.get("enable_progress_bar") is not None:
        progress = trainer["enable_progress_bar"]

    model = copy_of(predictor).double() if options.precision == "64-true" else predictor
    steps = _LINEAR_STEPS if model.has_closed_form else _NONLINEAR_STEPS
    searcher = Searcher(model, data, steps, log_folder, options)
    searcher.result._data_description.update(description or {})
    plans = {method.name: searcher.plan(method) for method in chosen}
    own = [identity(vars(method)) for method in chosen if folder and not is_built_in(method)]
    own += ["limited in time"] * (time_limit is not None)
    own_pool, asked = (train_on, "pool") if isinstance(train_on, Pool) else (None, train_on)
    own += [(asked, own_pool and (own_pool.share, own_pool.capacity))] * (
        asked not in ("auto", "exact")
    )
    journal = Journal(folder, predictor, data.oracle, data, [plans, plain(trainer), *own])
    done = journal.restore(searcher.result, searcher.trained, model)
    rows = len(data.split("train")[0]) // len(data.train_dataloader())
    solves = options.steps(data, searcher.steps) * rows * max(map(len, plans.values()))
    journal.train_on = choose_stand_in(asked, data, solves, journal.train_on)
    searcher.train_on(journal.train_on, own_pool)
    timed = data.oracle if journal.train_on == "exact" else Pool(data.oracle, 0, seed=0)
    trial = [SPOPlusLoss(timed), *[CILOLoss(timed, fraction=0.9)] * ("cilo" in plans)]
    journal.accelerator = choose_accelerator(model, trial, data, trainer, journal.accelerator)
    total, hidden = sum(map(len, plans.values())), None if progress else True
    with (
        quiet_lightning(),
        torch.random.fork_rng(),
        # With disable=None, tqdm draws only on a terminal or in a notebook.
        tqdm(total=total, initial=done, unit="model", disable=hidden, leave=False) as bar,
    ):
        options.use(journal.accelerator, data)
        processes = usable_processes(model, data, options)
        with closing(searcher.run(chosen, plans, deadline, processes, done)) as candidates:
            for method, number in candidates:
                journal.save(searcher.result, searcher.trained, number)
                bar.set_description(method.name, refresh=False)
                bar.update()
    if time_limit is not None:
        warn_of_time_limit(searcher.result, {name: len(plan) for name, plan in plans.items()})
    report = report_on_logs(data, searcher.result.predictors, searcher.result.best_method)
    searcher.result = replace(
        searcher.result,
        log_report=report,
        trained_on=journal.train_on,
        stopped_early=data.stopped_early,
    )
    for split in [name for name in data._splits if name != "train"]:
        data.warn_of_limits(searcher.result.best, split)
    if log_folder is not None:
        _tensorboard.log_line_search(log_folder / "summary", searcher.result)
    _tensorboard.log_winners(options.loggers, searcher.result)
    if folder is not None:
        searcher.result.save(folder)
    journal.discard()
    return searcher.result
