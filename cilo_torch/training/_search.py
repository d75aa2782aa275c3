"""Least squares, then SPO+, then the line search over β."""

import logging
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import nn
from tqdm.auto import tqdm

from cilo_torch._files import unused_path
from cilo_torch._modules import copy_of, frozen_parts, in_training
from cilo_torch.losses import LinearizationError, ProjectionWarning
from cilo_torch.losses._smoothed import ProximalLoss
from cilo_torch.oracles import Oracle
from cilo_torch.training import _tensorboard
from cilo_torch.training._averaging import Scored, average, comes_close
from cilo_torch.training._data import DecisionData, Split
from cilo_torch.training._fitting import (
    DIVERGENCE,
    fit,
    quiet_lightning,
    score,
    validate,
    weight_size,
)
from cilo_torch.training._journal import Journal, plain
from cilo_torch.training._least_squares import fit_least_squares, has_closed_form
from cilo_torch.training._methods import DEFAULT_METHODS, METHODS, Settings
from cilo_torch.training._module import DecisionModule
from cilo_torch.training._options import TrainerOptions
from cilo_torch.training._result import Candidate, SearchResult
from cilo_torch.training._scaling import Scaled
from cilo_torch.training._smoothed_module import SmoothedModule

_LINEAR_STEPS, _NONLINEAR_STEPS = 300, 600
# Proximal steps are expensive but accurate, so s-CILO takes fewer steps with larger batches.
_PROX_STEP_SHARE, _PROX_ROWS = 0.2, 4096


def search(
    predictor: nn.Module,
    oracle: Oracle,
    train: Split,
    val: Split,
    *,
    test: Split | None = None,
    seed: int = 0,
    methods: Sequence[str] = DEFAULT_METHODS,
    batch_size: int = 256,
    scale: bool = True,
    directory: str | Path | None = None,
    progress: bool = True,
    trainer: Mapping[str, Any] | None = None,
    drop_infeasible: bool = False,
) -> SearchResult:
    """Train copies of a predictor by each method, and compare them on validation regret.

    SPO+ starts from least squares. Every other method starts from the better of the two. CILO and
    s-CILO try several β between the best possible training cost and that model's. Each
    method gives the mean of those of its models that validation cannot tell from its best.

    Args:
        predictor: Any module from features to costs. It is left unchanged.
        oracle: The problem to decide.
        train: (features, costs) or (features, costs, given), with one instance in each row.
        val: The same, to select on.
        test: The same, only to report on.
        seed: Fixes the batches, and any dropout.
        methods: Which to run. Least squares always runs, since the others start from it. Besides
            the default ones there are "fenchel-young", "perturbation-gradient", "perturbed",
            "blackbox", "implicit-mle", "identity" and "regularized".
        batch_size: The most rows in a batch.
        scale: Whether to scale features and costs inside the predictor. Turn it off for a
            predictor already trained on raw features.
        directory: Where to write best.ckpt, results.json and TensorBoard logs. Nowhere by default.
            The same search, if it was interrupted there, continues.
        progress: Whether to show a progress bar and print the table.
        trainer: Arguments for Lightning's Trainer, such as `accelerator` or `max_epochs`. They
            apply to each candidate. `default_root_dir` stands in for a missing `directory`.
        drop_infeasible: Whether to leave out, and count, rows whose `given` allows no decision.
    """
    trainer = trainer or {}
    if directory is None:
        directory = trainer.get("default_root_dir")
    data = DecisionData(
        oracle, train, val, test, batch_size=batch_size, seed=seed, drop_infeasible=drop_infeasible
    ).with_limits()
    oracle, (features, costs, _) = data.oracle, data.split("train")
    model = copy_of(predictor).to(features.device)
    if not isinstance(model, Scaled):
        model = Scaled.from_data(model, features, costs, rescale=scale)
    logs = None if directory is None else unused_path(Path(directory) / "tensorboard", "search")
    folder = None if directory is None else Path(directory)
    result = run_search(model, oracle, data, methods, folder, logs, progress, trainer, {})
    for trained in result.predictors.values():
        trained.to(features.device)
    if progress:
        print(result)
    return result


def run_search(
    model: Scaled,
    oracle: Oracle,
    data: DecisionData,
    methods: Sequence[str],
    folder: Path | None,
    logs: Path | None,
    progress: bool,
    options: Mapping[str, Any],
    description: dict[str, Any],
) -> SearchResult:
    if isinstance(methods, str) or not set(methods) <= set(METHODS):
        raise ValueError(f"methods must be a list of some of {list(METHODS)}, got {methods!r}")
    plans = {name: method.plan for name, method in METHODS.items() if name in ("mse", *methods)}
    features, costs, _ = data.split("train")
    with quiet_lightning():
        trainer_options = TrainerOptions(options, data, folder)
    frozen = frozen_parts(model)
    model.check_output(features, costs)
    if has_closed_form(model):
        plans["mse"] = [{}]

    journal = Journal(folder, model, oracle, data, [plans, plain(options)])
    if trainer_options.precision == "64-true":
        model.double()
    if not trainer_options.allows_logs:
        logs = None
    if options.get("enable_progress_bar") is not None:
        progress = options["enable_progress_bar"]
    searcher = _Searcher(model, frozen, oracle, data, logs, trainer_options)
    searcher.result._data_description.update(description)
    done = journal.restore(searcher.result, searcher.trained, model)
    number, total = 0, sum(map(len, plans.values()))
    with (
        quiet_lightning(),
        torch.random.fork_rng(),
        # With disable=None, tqdm draws only on a terminal or in a notebook.
        tqdm(total=total, unit="model", disable=None if progress else True, leave=False) as bar,
    ):
        for method, plan in plans.items():
            bar.set_description(method)
            for settings in plan:
                if (number := number + 1) > done:
                    torch.manual_seed(data.seed)
                    searcher.try_candidate(method, settings)
                    journal.save(searcher.result, searcher.trained, number)
                bar.update()
            searcher.finish(method)
    if logs is not None:
        _tensorboard.log_line_search(logs / "summary", searcher.result)
    _tensorboard.log_winners(trainer_options.loggers, searcher.result)
    if folder is not None:
        searcher.result.save(folder)
    journal.discard()
    return searcher.result


class _Searcher:
    def __init__(
        self,
        model: Scaled,
        frozen: list[str],
        oracle: Oracle,
        data: DecisionData,
        logs: Path | None,
        options: TrainerOptions,
    ) -> None:
        self.oracle, self.data, self.logs, self.options = oracle, data, logs, options
        self.result = SearchResult(oracle, {}, {}, [])
        self.trained: dict[str, list[nn.Module]] = {}  # Until their method has a winner.
        self.frozen = frozen
        self.start: nn.Module = model
        self.start_scores: dict[str, float] = {}
        self.failure: Exception | None = None
        steps = _LINEAR_STEPS if has_closed_form(model) else _NONLINEAR_STEPS
        self.steps = max(steps, len(data.train_dataloader()))

    def try_candidate(self, method: str, settings: dict[str, float]) -> None:
        name = "_".join([method, *(f"{key}={value:g}" for key, value in settings.items())])
        logger = None if self.logs is None else _tensorboard.run_logger(self.logs / name)
        for own in self.options.loggers:  # They follow all candidates, so this tells them apart.
            own.log_metrics({"candidate": len(self.result.candidates)}, step=0)
        try:
            predictor = self._fit(method, settings, logger)
        except (*DIVERGENCE, LinearizationError) as error:
            self.failure = error
            return

        scores = self._score(predictor, "train") | self._score(predictor, "val")
        candidate = Candidate(method, name, settings | self._beta(settings, scores), scores)
        self.result.candidates.append(candidate)
        self.trained.setdefault(method, []).append(predictor)
        if logger:
            described = {"method": method, "batch_size": self.data.batch_size, **candidate.settings}
            _tensorboard.log_settings(logger, described, scores["val_regret"])

    def finish(self, method: str) -> None:
        result = self.result
        if method in self.trained:
            self._choose_winner(method, self.trained.pop(method))
        elif method not in result.winners:
            message = f"every {method} candidate failed"
            if self.failure is not None:  # A continued search may not have seen the cause.
                message += f": {self.failure}"
            if not result.winners:
                raise ValueError(message) from self.failure
            logging.getLogger("cilo_torch").warning("Leaving out a method, since %s", message)
            return
        if method == "spo+":
            found, before = map(self._validate, (result.predictors[method], self.start))
            if comes_close(before, found):  # Least squares fits less of the noise.
                return
        if method in ("mse", "spo+"):
            self.start, self.start_scores = result.predictors[method], result.winners[method].scores

    def _choose_winner(self, method: str, trained: list[nn.Module]) -> None:
        tried = [candidate for candidate in self.result.candidates if candidate.method == method]
        start = [] if method == "mse" else [copy_of(self.start)]
        mean, places = average([*map(self._validate, start + trained)], self._validate)
        members = [tried[place - len(start)] for place in places if place >= len(start)]
        lead = min(members or tried, key=lambda candidate: candidate.scores["val_mean_regret"])
        scores: dict[str, float] = {}
        for split in self.data._splits:
            batches = self.options.test_batches if split == "test" else None
            if batches != 0:
                scores |= score(mean.predictor, self.oracle, self.data, split, batches)
        self.result.predictors[method] = mean.predictor
        self.result.winners[method] = replace(
            lead, scores=scores, averaged=len(members), with_start=len(members) < len(places)
        )

    def _validate(self, predictor: nn.Module) -> Scored:
        return validate(predictor, self.oracle, self.data)

    def _fit(self, method: str, settings: Settings, logger: Any) -> nn.Module:
        predictor, data, steps = copy_of(self.start), self.data, self.steps
        features, costs, problem = data.split("train")
        if not settings:
            assert isinstance(predictor, Scaled)
            fit_least_squares(predictor.eval(), features, costs)
            return predictor
        arguments = {name: value for name, value in settings.items() if name != "rate"}
        if "slack" in arguments:
            arguments["slack"] *= self.start_scores["train_mean_regret"]
        for name in arguments.keys() & {"sigma", "strength"}:
            arguments[name] *= costs.double().std(correction=0).item() or 1.0
        loss = METHODS[method].loss(self.oracle, **arguments)
        in_training(predictor, self.frozen)
        options = self.options.also_logging_to(logger)
        if isinstance(loss, ProximalLoss):
            options = options.without_half_weights()
            data = data._in_batches_of(max(data.batch_size, _PROX_ROWS))
            steps = round(_PROX_STEP_SHARE * steps)
            module: DecisionModule = SmoothedModule(
                predictor, loss, (features, costs, problem), learning_rate=settings["rate"]
            )
        else:
            rate = settings["rate"] * weight_size(predictor)
            module = DecisionModule(predictor, loss, learning_rate=rate)
        with warnings.catch_warnings():
            # Validation judges the θ¹ that was found, however far its projection got.
            warnings.simplefilter("ignore", ProjectionWarning)
            return fit(module, data, steps, options)

    def _beta(self, settings: dict[str, float], scores: dict[str, float]) -> dict[str, float]:
        """β over the whole training set. With `fraction` it changes, and this is its last value."""
        regret = scores["train_mean_regret"]
        if "slack" in settings:
            slack = settings["slack"] * self.start_scores["train_mean_regret"]
        elif "fraction" in settings:
            slack = settings["fraction"] * regret
        else:
            return {}
        return {"beta": scores["train_cost"] + self.oracle.bind().sign * (slack - regret)}

    def _score(self, predictor: nn.Module, split: str) -> dict[str, float]:
        return score(predictor, self.oracle, self.data, split)
