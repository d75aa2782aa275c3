"""Training a search's candidates, and choosing each method's model among them."""

import logging
import math
import sys
import warnings
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

from torch import nn

from cilo_torch._lightning import log_settings, run_logger
from cilo_torch._modules import copy_of, frozen_parts, in_training
from cilo_torch.losses import LinearizationError, ProjectionWarning
from cilo_torch.oracles import Oracle, Pool
from cilo_torch.training._averaging import Scored, average, comes_close
from cilo_torch.training._built_in_methods import is_built_in
from cilo_torch.training._cores import side_by_side
from cilo_torch.training._data import DecisionData
from cilo_torch.training._deadlines import EndBy, has_passed, share_of
from cilo_torch.training._fitting import DIVERGENCE, fit, validate
from cilo_torch.training._method import Method, Settings, without_rate
from cilo_torch.training._options import TrainerOptions
from cilo_torch.training._random import own_random_state, seed_torch
from cilo_torch.training._result import Candidate, SearchResult
from cilo_torch.training._settings import candidate_name, recorded
from cilo_torch.training._stand_ins import pool_for

# Where solves are slow, a candidate gets few validations, small batches and half of the steps.
_FEW_VALIDATIONS, _SMALL_BATCH = 3, 64


class _Trial(NamedTuple):
    candidate: Candidate
    predictor: nn.Module


class Searcher:
    def __init__(
        self,
        model: nn.Module,
        data: DecisionData,
        steps: int,
        logs: Path | None,
        options: TrainerOptions,
    ) -> None:
        self.data, self.logs, self.options = data, logs, options
        self.steps = max(steps, len(data.train_dataloader()))
        self.result = SearchResult(data.oracle, {}, {}, [])
        self._training_data = data
        self._batch_size, self._largest_batch = data.batch_size, sys.maxsize
        self._training_oracle: Callable[[], Oracle] = lambda: data.oracle
        self.trained: dict[str, list[nn.Module]] = {}  # Until their method has a winner.
        self.frozen = frozen_parts(model)
        self.start = model
        self.start_scores: dict[str, float] = {}  # Empty until the start is a trained model.
        self.exact: dict[str, nn.Module] = {}
        self.failure: Exception | None = None
        self.late: set[str] = set()  # The methods that the time limit has cut short.

    def plan(self, method: Method) -> list[dict[str, Any]]:
        """Each candidate's settings, as recorded. An exact fit runs now, and has no settings."""
        if method.exact is not None:
            with own_random_state():
                seed_torch(self.data.seed)
                fitted = method.exact(copy_of(self.start), *self.data.split("train"))
            if fitted is not None:
                self.exact[method.name] = fitted
                return [{}]
        return [_recorded(settings) for settings in method.plan]

    def run(
        self,
        methods: Sequence[Method],
        plans: Mapping[str, list[dict[str, Any]]],
        deadline: float = math.inf,
        processes: int = 1,
        done: int = 0,
    ) -> Generator[tuple[Method, int], None, None]:
        """Train every method in turn, and yield the count of candidates after each new one.

        The first `done` candidates are there already. What the deadline leaves no time for is
        skipped, though never the first candidate.
        """
        number = 0
        for place, method in enumerate(methods):
            timed = sum(each.name not in self.exact for each in methods[place:])
            names = [candidate.name for candidate in self.result.candidates]
            first = min(max(done - number, 0), len(plans[method.name]))
            left: list[tuple[int, str]] = []
            for settings in plans[method.name][first:]:
                names.append(candidate_name(method.name, settings, names))
                left.append((first + len(left), names[-1]))
            number += first
            sharing = processes if is_built_in(method) else 1
            train = partial(self._trial, method, share_of(deadline, timed), sharing)
            with side_by_side(train, left, sharing) as trials:
                for trial in trials:
                    self._record(method, trial)
                    yield method, (number := number + 1)
            self.finish(method)

    def _trial(
        self, method: Method, deadline: float, sharing: int, job: tuple[int, str]
    ) -> _Trial | Exception | None:
        """A trained candidate, the error that ended it, or None if there was no time for it."""
        (place, name), exact = job, self.exact.get(method.name)
        if has_passed(deadline) and (place or self.result.candidates):
            return None
        settings = method.plan[place] if exact is None else {}
        shown, arguments = _recorded(settings), self._arguments(method, settings)
        logger = None if self.logs is None else run_logger(self.logs / name)
        for own in self.options.loggers:  # A user's logger gets all candidates, so number them.
            own.log_metrics({"candidate": len(self.result.candidates)}, step=0)
        seed_torch(self.data.seed)
        timer = EndBy(share_of(deadline, math.ceil((len(method.plan) - place) / sharing)))
        try:
            if (predictor := exact) is None:
                predictor = self._fit(method, arguments, float(settings["rate"]), logger, timer)
        except (*DIVERGENCE, LinearizationError) as error:
            return error

        scores = self.data.score(predictor, "train") | self.data.score(predictor, "val")
        if method.report is not None:
            reported = method.report(self.data.split("train")[2], arguments, scores)
            shown |= {key: float(value) for key, value in reported.items()}
        if logger:
            described = {"method": method.name, "batch_size": self._batch_size, **shown}
            log_settings(logger, described, scores["val_regret"])
        return _Trial(
            Candidate(method.name, name, shown, scores, cut_short=timer.has_cut), predictor
        )

    def _record(self, method: Method, trial: _Trial | Exception | None) -> None:
        if isinstance(trial, _Trial):
            self.result.candidates.append(trial.candidate)
            self.trained.setdefault(method.name, []).append(trial.predictor)
        elif trial is not None:
            self.failure = trial
        else:
            self.late.add(method.name)

    def finish(self, method: Method) -> None:
        result, name = self.result, method.name
        if name in self.trained:
            self._choose_winner(name, self.trained.pop(name))
        elif name in self.late and name not in result.winners and result.winners:
            return
        elif name not in result.winners:
            message = f"training by {name} failed with every setting that was tried"
            if self.failure is not None:  # A continued search may not have seen the cause.
                message += f": {self.failure}"
            if not result.winners:
                raise ValueError(message) from self.failure
            logging.getLogger("cilo_torch").warning("Leaving out a method, since %s", message)
            return
        if method.warm_start and self._beats_start(result.predictors[name]):
            self.start, self.start_scores = result.predictors[name], result.winners[name].scores

    def _beats_start(self, predictor: nn.Module) -> bool:
        """If the difference could be luck, the earlier start stays: it has fitted less noise."""
        if not self.start_scores:
            return True
        return not comes_close(self._validate(self.start), self._validate(predictor))

    def _choose_winner(self, method: str, trained: list[nn.Module]) -> None:
        tried = [candidate for candidate in self.result.candidates if candidate.method == method]
        start = [copy_of(self.start)] if self.start_scores else []
        mean, places = average([*map(self._validate, start + trained)], self._validate)
        members = [tried[place - len(start)] for place in places if place >= len(start)]
        lead = min(members or tried, key=lambda candidate: candidate.scores["val_mean_regret"])
        scores: dict[str, float] = {}
        for split in self.data._splits:
            batches = self.options.test_batches if split == "test" else None
            if batches != 0:
                scores |= self.data.score(mean.predictor, split, batches)
        self.result.predictors[method] = mean.predictor
        self.result.winners[method] = replace(
            lead, scores=scores, averaged=len(members), with_start=len(members) < len(places)
        )

    def _validate(self, predictor: nn.Module) -> Scored:
        return validate(predictor, self.data.oracle, self.data)

    def _arguments(self, method: Method, settings: Settings) -> dict[str, Any]:
        """What the loss is built from, with relative settings in the costs' own units."""
        arguments = without_rate(settings)
        for name in arguments.keys() & method.units.keys():
            is_cost = method.units[name] == "cost"
            unit = self._cost_spread if is_cost else self.start_scores["train_mean_regret"]
            arguments[name] = arguments[name] * unit
        return arguments

    def train_on(self, choice: str, own_pool: Pool | None) -> None:
        """Set up training on what `choose_stand_in` chose: "exact", "pool" or "relaxation"."""
        _, costs, problem = self.data.split("train")
        oracle = self.data.oracle.relaxed() if choice == "relaxation" else self.data.oracle
        if oracle is not self.data.oracle:
            self._training_data = self.data.for_training_on(oracle)
        tuned = oracle if problem.varies else oracle.tuned_to(costs)
        self._training_oracle = lambda: tuned
        if choice == "pool":  # Each candidate has its own, so that none depends on another.
            self._training_oracle = lambda: pool_for(
                self.data, self.steps * self._batch_size, own_pool
            )
        if choice != "exact":
            self.options.validations = _FEW_VALIDATIONS
            # The steps must still reach every row.
            self.steps = max(self.steps // 2, len(self.data.train_dataloader()))
            size = max(_SMALL_BATCH, math.ceil(len(costs) / self.steps))
            self._batch_size = self._largest_batch = min(self._batch_size, size)

    @cached_property
    def _cost_spread(self) -> float:
        _, costs, problem = self.data.split("train")
        if problem.available is not None and problem.available.any():
            costs = costs[problem.available.to(costs.device)]
        return costs.double().std(correction=0).item() or 1.0

    def _fit(
        self, method: Method, arguments: Settings, rate: float, logger: Any, timer: EndBy
    ) -> nn.Module:
        loss, data = method.loss(self._training_oracle(), **arguments), self._training_data
        predictor = in_training(copy_of(self.start), self.frozen)
        module = method.module(predictor, loss, data.split("train"), rate)
        if data is not self.data:
            module.judge_with(self.data.oracle)
        size = min(max(self._batch_size, method.min_batch_size), self._largest_batch)
        data = data._in_batches_of(size)
        options = self.options.also_logging_to(logger)
        if not module.allows_half_weights:
            options = options.without_half_weights()
        with warnings.catch_warnings():
            # An unfinished projection does no harm here, since validation judges the result.
            warnings.simplefilter("ignore", ProjectionWarning)
            steps = max(round(method.step_share * self.steps), 1)
            rival = self.start_scores.get("val_mean_regret", math.inf)
            return fit(module, data, steps, options, timer, rival)


def _recorded(settings: Settings) -> dict[str, Any]:
    return {name: recorded(value) for name, value in settings.items()}
