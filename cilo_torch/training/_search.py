"""The loop over methods and their candidates."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import nn

from cilo_torch._checks import whole_number
from cilo_torch._files import unused_path
from cilo_torch._modules import copy_of
from cilo_torch._names import how_many, printable
from cilo_torch.data import Table
from cilo_torch.oracles import Oracle, Pool
from cilo_torch.predictors import Scaled, scaled_for
from cilo_torch.training import _tensorboard
from cilo_torch.training._averaging import comes_close, ensemble, mean_prediction
from cilo_torch.training._built_in_methods import ALL_METHODS
from cilo_torch.training._data import DecisionData, Instances
from cilo_torch.training._deadlines import deadline_after, seconds_to
from cilo_torch.training._fitting import validate
from cilo_torch.training._log_costs import Estimate
from cilo_torch.training._log_report import report_on_logs
from cilo_torch.training._method import Method
from cilo_torch.training._random import built_with
from cilo_torch.training._result import Candidate, SearchResult
from cilo_torch.training._runner import Runner, RunSettings
from cilo_torch.training._searcher import Found, Job, Seed
from cilo_torch.training._stand_ins import TrainOn


def search(
    predictor: nn.Module | Callable[[], nn.Module],
    oracle: Oracle,
    train: Instances,
    val: Instances | None = None,
    *,
    test: Instances | None = None,
    seed: int = 0,
    seeds: int = 4,
    methods: Sequence[str | Method] | None = None,
    batch_size: int | None = None,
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

    A network is trained from several seeds, whose predictions are averaged. Its `best` model is the
    average of all the methods, unless one of them is clearly better.

    Least squares is exact for a linear predictor.
    `run_search` explains how candidates are trained and averaged, and what `time_limit`, `train_on`
    and `trainer` do.

    Args:
        predictor: Any module that maps features to costs. It is left unchanged. Pass a function
            that builds the module to give each seed its own initial weights.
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
        seeds: How many copies of a network each method trains and averages. With 1, every
            returned model is a single network. A linear model needs only one.
        methods: The methods to run, as names or as your own `Method` objects. Least squares always
            runs, since the others start from it. Besides "mse", "spo+", "cilo" and "s-cilo", the
            names are "fenchel-young", "perturbation-gradient", "perturbed", "blackbox",
            "implicit-mle", "adaptive-imle", "identity", "regularized", "nce", "contrastive-map",
            "pointwise", "pairwise", "listwise" and "cave". None means `DEFAULT_METHODS`, or
            `DEFAULT_SERIES_METHODS` for a time series. For an `oracles.Plan` it means
            "mse", which then trains its quantiles, and "realised".
        batch_size: The largest number of rows in a training batch. None means 256, or 64 for a
            network whose items have their own features. A method may raise it, as s-CILO does.
        scale: Whether to scale features and costs to about unit size. The scaling is part of each
            returned model. Turn it off for a predictor that is already trained on raw features.
        directory: The folder for `best.ckpt`, `results.json` and TensorBoard logs. If the same
            search was interrupted there, it continues. With None, the trainer's `default_root_dir`
            is used if you set one, and otherwise nothing is written.
        progress: Whether to show a progress bar and print the table of results.
        trainer: Arguments for Lightning's `Trainer`, such as `accelerator` or `max_epochs`, which
            apply to each candidate. Unless they set a length, a candidate takes 150 steps, or 600
            for a network, and at least one epoch. s-CILO, and CILO on a network, take fewer.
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
        Each method's model and scores. Its `best` is the model that validation chose.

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
        batch_size=256 if batch_size is None else batch_size,
        seed=seed,
        drop_infeasible=drop_infeasible,
        estimate=estimate,
        regression=regression,
    ).with_limits()
    features, costs, problem = data.split("train")
    is_series = isinstance(train, Table) and train.period is not None
    if is_series and not scale:
        raise ValueError("a time series is always scaled, so `scale` must be left on")

    def scaled() -> Scaled:
        model = copy_of(predictor) if isinstance(predictor, nn.Module) else predictor()
        if isinstance(model := model.to(features.device), Scaled):
            return model
        return scaled_for(model, features, costs, problem, is_series=is_series, rescale=scale)

    if batch_size is None:
        data.batch_size = batch_size_for(built_with(seed, scaled), features)
    logs = None if directory is None else unused_path(Path(directory) / "tensorboard", "search")
    result = run_search(
        scaled,
        data,
        methods,
        seeds=seeds,
        directory=directory,
        logs=logs,
        progress=progress,
        trainer=trainer,
        time_limit=time_limit and seconds_to(deadline),
        train_on=oracle if isinstance(oracle, Pool) and train_on in ("auto", "pool") else train_on,
    )
    for trained in result.predictors.values():
        trained.to(features.device)
    if progress:
        print(printable(result))
    return result


def batch_size_for(model: Scaled, features: torch.Tensor) -> int:
    """Return the number of rows that `search` puts in a batch by default.

    Args:
        model: The model to train.
        features: The training features. If each item has its own, a network learns enough from
            fewer rows.

    Examples:
        >>> import torch
        >>> from cilo_torch import predictors, training
        >>> features, costs = torch.randn(9, 24, 3), torch.randn(9, 24)
        >>> model = predictors.Scaled.from_data(predictors.ItemNet(3, 24), features, costs)
        >>> training.batch_size_for(model, features)
        64
    """
    return 64 if features.ndim > 2 and not model.has_closed_form else 256


def run_search(
    predictor: Scaled | Callable[[], Scaled],
    data: DecisionData,
    methods: Sequence[str | Method] | None = None,
    *,
    seeds: int = 4,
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

    **The candidates** of `spo+` are six learning rates. `cilo` tries a slack of 0.6 or 0.75 times
    the starting model's regret and fractions from 0.8 to 0.97, and `s-cilo` six slacks from 0.3 to
    0.9. The others also have six, which each one's `plan` in `METHODS` lists.

    **A linear predictor's** candidates use Adam, at a falling rate that is relative to the size of
    the weights. Each is validated 10 times. A model validates about as well as the best if its
    regret is within 1.5 standard errors, compared row by row, and at most 1.5 times as large. The
    weights of such models are averaged, first over each candidate's snapshots, and then over a
    method's candidates and their start. If an average is clearly worse than its best member, that
    member is used. A method whose candidates all diverge or collapse is left out, with a warning.

    **A network** has one setting for each default method, and the seeds take any other method's
    settings in turn. It uses AdamW at a constant rate, gradients clipped to a norm of 1, and a
    moving average of its weights over about 50 steps. The seeds take weight decays of 0.2, 1, 0.05
    and 0.1, since no one value suits all data. A submodule that you put in eval mode stays in it.
    If the whole network is in eval mode, only its frozen parts stay so.

    **Training stops early** once 10 validations in a row were clearly worse than the best. It also
    stops after half of its steps if its regret is over 1.5 times that of its start, and has not
    improved in three validations. The methods share a `time_limit` equally, and time that one
    leaves goes to the next. The first candidate always runs. `results.json` marks shortened ones as
    `cut_short`, and the result then depends on the machine's speed.

    **With `train_on="auto"`**, a tour of n cities counts as 15n³ steps, a knapsack with one
    capacity as items × its units if that is under 2 million, and any other integer program as 2
    million. If the solves of SPO+ come to over 20 billion steps, the search takes the relaxation if
    its objective is within 2% on a few rows. Otherwise, if a solve counts as half a million steps
    or more, it takes a pool that solves 1% to 10% of the rows. Candidates then take half as many
    steps, on batches of 64 rows.

    **Trainer settings** apply to each candidate, and one that cannot be used, such as several
    devices, is refused at once. With callbacks, loggers, a profiler, checkpointing, `max_time`,
    `gradient_clip_val` or 16-bit weights, candidates train one at a time, which is slower. Each
    gets its own copy of the callbacks, which can monitor `val/regret`. Your loggers get every
    candidate's curves, and `logger=False` switches off TensorBoard. `limit_val_batches` limits
    validation during a fit, but candidates are still compared on all rows. Predictors come back in
    float32, or in float64 under `64-true`.

    Args:
        predictor: The model to start from, wrapped by `predictors.Scaled.from_data`, or a function
            that builds one for each seed. It is left unchanged.
        data: The oracle and the training, validation and any test data, from
            `DecisionData(...).with_limits()`.
        methods: The methods to run, as in `search`.
        seeds: How many copies of a network each method trains, as in `search`.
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
    folder, logs = (None if each is None else Path(each) for each in (directory, logs))
    settings = RunSettings(
        methods, folder, logs, progress, trainer or {}, description or {}, deadline, train_on
    )
    runner = Runner([_job(predictor, data, whole_number("seeds", seeds))], settings)
    with runner.running() as results:
        result = _result(next(results), data, runner)
        for split in [name for name in data._splits if name != "train"]:
            data._warn_of_limits(result.best, split)
        if runner.logs is not None:
            _tensorboard.log_line_search(runner.logs / "summary", result)
        _tensorboard.log_winners(runner.options.loggers, result)
        if folder is not None:
            result.save(folder)
    return result


def _job(predictor: Any, data: DecisionData, count: int) -> Job:
    rows = [torch.arange(len(data.split(name)[0])) for name in ("train", "val")]
    seeds = []
    for number in range(data.seed, data.seed + count):
        model = predictor if isinstance(predictor, nn.Module) else built_with(number, predictor)
        if not isinstance(model, Scaled):
            raise TypeError(
                f"run_search needs a Scaled predictor, got {type(model).__name__}; wrap it with "
                "predictors.Scaled.from_data, or call search, which does that for you"
            )
        seeds.append(Seed(number, model, *rows))
        if model.has_closed_form:
            break
    return Job("", data, seeds)


def _result(found: Found, data: DecisionData, runner: Runner) -> SearchResult:
    check, scored, winners = partial(validate, data=data), {}, {}
    for name, of_seeds in found.models.items():
        scored[name], places = ensemble([*map(check, of_seeds)], check)
        own = [found.winners[name][place] for place in places]
        averaged, with_start = sum(e.averaged for e in own), any(e.with_start for e in own)
        lead = next((each for each in own if each.averaged), own[0])
        winners[name] = replace(lead, averaged=averaged, with_start=with_start)
    chosen = None
    if len(scored) > 1 and len(runner.jobs[0].seeds) > 1:
        # With few validation rows, which one method wins is mostly luck.
        name, best = ALL_METHODS, min(scored.values(), key=lambda each: each.regrets.mean())
        winners[name] = Candidate(name, f"the average of {how_many(len(scored), 'method')}", {}, {})
        scored[name] = check(mean_prediction([each.predictor for each in scored.values()]))
        chosen = name if comes_close(scored[name], best) else None
    models = {name: each.predictor for name, each in scored.items()}
    for name, model in models.items():
        scores: dict[str, float] = {}
        for split in data._splits:
            batches = runner.options.test_batches if split == "test" else None
            scores |= data.score(model, split, batches) if batches != 0 else {}
        winners[name] = replace(winners[name], scores=scores)
    description = dict(runner.settings.description)
    result = SearchResult(data.oracle, models, winners, found.candidates, description, chosen)
    return replace(
        result,
        log_report=report_on_logs(data, models, result.best_method),
        trained_on=runner.trained_on,
        stopped_early=data.stopped_early,
        _model=data.calibrated(result.best),
    )
