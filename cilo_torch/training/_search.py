"""The loop over methods and their candidates."""

import time
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from torch import nn
from tqdm.auto import tqdm

from cilo_torch._files import unused_path
from cilo_torch._lightning import quiet_lightning
from cilo_torch._modules import copy_of
from cilo_torch._names import printable
from cilo_torch.data import Table
from cilo_torch.losses import SPOPlusLoss
from cilo_torch.oracles import Oracle, Pool
from cilo_torch.predictors import Forecaster, Scaled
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
from cilo_torch.training._random import own_random_state
from cilo_torch.training._result import SearchResult, warn_of_time_limit
from cilo_torch.training._searcher import Searcher
from cilo_torch.training._stand_ins import TrainOn, choose_stand_in

_LINEAR_STEPS, _NONLINEAR_STEPS = 300, 600


def search(
    predictor: nn.Module,
    oracle: Oracle,
    train: Instances,
    val: Instances | None = None,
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
    """Train copies of a predictor by several methods, and compare them on validation regret.

    Regret is how much worse a model's decisions are, at the true costs, than the best decisions in
    hindsight. A *method* is a loss with a list of settings to try, and the model trained with one
    of those settings is a *candidate*. The single lowest validation regret is partly luck, so each
    method's final model averages the weights of the candidates that come close to its best one.

    Least squares ("mse") runs first, and SPO+ starts from its model. The other methods start from
    the SPO+ model if it is clearly better on validation data, and otherwise from least squares.
    CILO and s-CILO aim at a target β for the mean true cost of the decisions. They try several
    values between the best possible training cost and that of the starting model.

    Args:
        predictor: Any module that maps features to costs. It is left unchanged.
        oracle: The optimisation problem, which maps `dim` costs to the best decision.
        train: The training data: a `data.Table`, whose items are matched to the oracle by name, or
            else `(features, costs)` or `(features, costs, given)`. Features are
            `(rows, ...)` and costs are `(rows, dim)`. `given` is a dict of problem data that
            changes from row to row, such as a capacity. It can instead be a `data.Logged`, a log
            of past decisions and what was paid for them, from which the costs are estimated.
        val: The data on which models are chosen, in any of the same forms. With None, `train` must
            be a whole table, which is divided by its `split`.
        test: Data that is only reported on, in any of the same forms. None reports no test scores.
        seed: Fixes the order of the batches, and any dropout.
        methods: The methods to run, as names or as your own `Method` objects. Least squares always
            runs, since the others start from it. Besides "mse", "spo+", "cilo" and "s-cilo", the
            names are "fenchel-young", "perturbation-gradient", "perturbed", "blackbox",
            "implicit-mle", "adaptive-imle", "identity", "regularized", "nce", "contrastive-map",
            "pointwise", "pairwise", "listwise" and "cave".
        batch_size: The largest number of rows in a training batch. A method may raise it, as
            s-CILO does to 4,096.
        scale: Whether to scale features and costs to about unit size. The scaling is part of each
            returned model. Turn it off for a predictor that is already trained on raw features.
        directory: The folder for `best.ckpt`, `results.json` and TensorBoard logs. If the same
            search was interrupted there, it continues. With None, the trainer's `default_root_dir`
            is used if you set one, and otherwise nothing is written.
        progress: Whether to show a progress bar and print the table of results.
        trainer: Arguments for Lightning's `Trainer`, such as `accelerator` or `max_epochs`, which
            apply to each candidate. Unless they set a length, a candidate takes 300 steps, or 600
            for a non-linear predictor, and at least one epoch. s-CILO takes a fifth as many.
        drop_infeasible: Whether to leave out the rows whose `given` allows no decision, with a
            warning that counts them. Otherwise such a row is an error.
        time_limit: The number of seconds that the whole search should take, or None for no limit.
            Candidates take fewer steps to fit in, and are skipped if no time is left. A step that
            has begun is always finished, so a slow oracle can overrun the limit.
        estimate: For a log, the estimate of the costs to train on: "direct", "doubly-robust" or
            "inverse-weighted", as defined in `logs.Estimates`. Models are always chosen on the
            doubly robust one.
        regression: For a log, your own network from features to costs, which is fitted to what was
            paid in order to estimate the costs. With None, `logs.Regression` chooses a model.
        train_on: How the losses solve the problem during training. "exact" calls the oracle.
            "pool" answers most rows with the best of the decisions found so far; to set the share
            that is really solved, pass an `oracles.Pool` as `oracle`. "relaxation" lets integer
            variables be fractional. "auto" uses one of those two only for an integer problem whose
            kind and size make it slow to solve. Scores always come from the oracle itself.

    Returns:
        Each method's model and scores. Its `best` is the model with the lowest validation regret.

    Examples:
        >>> from cilo_torch import data, predictors, training
        >>> task = data.hinge(rows=40, test_rows=10)
        >>> result = training.search(
        ...     predictors.Linear(1, 1), task.oracle, task.train, task.val, test=task.test,
        ...     methods=["spo+"], trainer={"max_steps": 2}, progress=False,
        ... )
        >>> list(result.predictors), len(result.candidates)
        (['mse', 'spo+'], 7)
        >>> result.winners["spo+"].scores["test_regret"] >= 0
        True
        >>> features, costs = task.test
        >>> task.oracle(result.best(features)).shape  # The best model's decisions.
        torch.Size([10, 1])
    """
    deadline = deadline_after(time_limit)
    trainer = trainer or {}
    if directory is None:
        directory = trainer.get("default_root_dir")
    if val is None:
        if not isinstance(train, Table):
            raise ValueError("a search needs `val`, unless `train` is a table that it can split")
        parts = train.split(test_fraction=0.15 * (test is None), seed=seed)
        train, val, test = parts["train"], parts["val"], parts.get("test", test)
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
        kind = Forecaster if isinstance(train, Table) and train.period else Scaled
        model = kind.from_data(model, features, costs, rescale=scale, available=problem.available)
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
        print(printable(result))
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
    """Run `search` on a predictor and data that you have prepared yourself.

    Use it to control the scaling, or to reuse one `DecisionData`. It prints no table of results.

    Args:
        predictor: The model to start from, wrapped by `predictors.Scaled.from_data`. It is left
            unchanged.
        data: The oracle and the training, validation and any test data, from
            `DecisionData(...).with_limits()`.
        methods: The methods to run, as in `search`.
        directory: The folder for `best.ckpt` and `results.json`. If the same search was
            interrupted there, it continues. With None, those files are not written.
        logs: The folder for TensorBoard logs. With None, there are none.
        progress: Whether to show a progress bar.
        trainer: Arguments for Lightning's `Trainer`, as in `search`.
        description: Notes about the training data, as plain Python values, to store in the
            checkpoint. None stores no notes.
        time_limit: The number of seconds to aim for, as in `search`, or None for no limit.
        train_on: How the losses solve the problem, as in `search`. It can also be an
            `oracles.Pool`, and each candidate then gets a new pool with that share and capacity.

    Returns:
        Each method's model and scores, as from `search`.

    Examples:
        >>> from cilo_torch import data, predictors, training
        >>> task = data.hinge(rows=40, test_rows=10)
        >>> splits = training.DecisionData(task.oracle, task.train, task.val).with_limits()
        >>> model = predictors.Scaled.from_data(predictors.Linear(1, 1), *task.train)
        >>> training.run_search(model, splits, ["mse"], progress=False).best_method
        'mse'
    """
    deadline = deadline_after(time_limit)
    if not isinstance(predictor, Scaled):
        raise TypeError(
            f"run_search needs a Scaled predictor, got {type(predictor).__name__}; wrap it with "
            "predictors.Scaled.from_data, or call search, which does that for you"
        )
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
    journal.accelerator = choose_accelerator(
        model, [SPOPlusLoss(data.oracle)], data, trainer, journal.accelerator
    )
    total, hidden = sum(map(len, plans.values())), None if progress else True
    with (
        quiet_lightning(),
        own_random_state(),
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
        _model=data.calibrated(searcher.result.best),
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
