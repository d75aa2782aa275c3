"""Training every method from some seeds, and choosing each seed's model among the candidates."""

import math
import sys
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from lightning.pytorch.loggers import TensorBoardLogger
from torch import Tensor, nn

from cilo_torch._lightning import log_settings, run_logger
from cilo_torch._modules import copy_of, frozen_parts, in_training
from cilo_torch.losses import LinearizationError, ProjectionWarning
from cilo_torch.oracles import Oracle, Pool
from cilo_torch.predictors import Scaled
from cilo_torch.training._averaging import average, comes_close
from cilo_torch.training._data import DecisionData
from cilo_torch.training._deadlines import EndBy, has_passed, share_of
from cilo_torch.training._fitting import DIVERGENCE, Goal, fit, validate
from cilo_torch.training._journal import Records, Trial
from cilo_torch.training._method import Method, Settings, without_rate
from cilo_torch.training._module import DecisionModule
from cilo_torch.training._options import TrainerOptions
from cilo_torch.training._random import seed_torch
from cilo_torch.training._result import Candidate
from cilo_torch.training._settings import candidate_name, recorded
from cilo_torch.training._stack import Stack
from cilo_torch.training._stand_ins import pool_for

_LINEAR_STEPS, _NETWORK_STEPS = 150, 600
# No one weight decay suits all data, and a few validation rows cannot pick one. So a network's
# seeds take these in turn, which also makes their errors less alike.
_WEIGHT_DECAYS = (0.2, 1.0, 0.05, 0.1)
# Where solves are slow, a candidate gets few validations, small batches and half of the steps.
_FEW_VALIDATIONS, _SMALL_BATCH = 3, 64


class Seed(NamedTuple):
    """A model to start from, with the rows of the data that it trains and validates on."""

    number: int
    model: Scaled
    train: Tensor
    val: Tensor


class Job(NamedTuple):
    """Seeds that train together, and depend on no others. All have the same number of rows."""

    name: str
    data: DecisionData
    seeds: list[Seed]


@dataclass
class Found:
    """By method, the model of each seed, and the candidate that describes it."""

    models: dict[str, list[nn.Module]] = field(default_factory=dict)
    winners: dict[str, list[Candidate]] = field(default_factory=dict)
    candidates: list[Candidate] = field(default_factory=list)
    failures: dict[str, Exception] = field(default_factory=dict)


@dataclass(eq=False)
class _Lane:
    """One seed's way through the methods. Its scores are empty until its start is trained."""

    seed: Seed
    data: DecisionData
    weight_decay: float
    start: nn.Module
    scores: dict[str, float] = field(default_factory=dict)


class _Entry(NamedTuple):
    name: str
    lane: _Lane
    settings: Settings


def default_steps(job: Job) -> int:
    steps = _LINEAR_STEPS if job.seeds[0].model.has_closed_form else _NETWORK_STEPS
    return max(steps, math.ceil(len(job.seeds[0].train) / job.data.batch_size))


class Searcher:
    """Runs one job. `train_on` is "exact", "pool" or "relaxation", or the user's own pool."""

    def __init__(
        self,
        job: Job,
        options: TrainerOptions,
        train_on: str | Pool,
        logs: Path | None,
        done: Records,
    ) -> None:
        self.job, self.options, self.logs, self.done = job, options, logs, done
        self.found, self.steps = Found(), default_steps(job)
        self.is_network = not job.seeds[0].model.has_closed_form
        self.frozen = frozen_parts(job.seeds[0].model)
        self.lanes = [
            _Lane(
                seed,
                job.data._only(train=_as_slice(seed.train), val=_as_slice(seed.val)),
                _WEIGHT_DECAYS[place % len(_WEIGHT_DECAYS)],
                copy_of(seed.model).double() if options.precision == "64-true" else seed.model,
            )
            for place, seed in enumerate(job.seeds)
        ]
        self._train_on(train_on)

    def run(self, methods: Sequence[Method], deadline: float) -> Iterator[list[Trial]]:
        """Train every method in turn, and yield the candidates as they are finished.

        What the deadline leaves no time for is skipped, though never the first candidate.
        """
        for place, method in enumerate(methods):
            trained: dict[_Lane, list[Trial]] = {lane: [] for lane in self.lanes}
            for pairs in self._train(method, share_of(deadline, len(methods) - place)):
                for entry, trial in pairs:
                    trained[entry.lane].append(trial)
                    self.found.candidates.append(trial.candidate)
                yield [trial for _, trial in pairs]
            for lane, trials in trained.items():
                if trials:
                    self._choose(method, lane, trials)

    def _train(self, method: Method, deadline: float) -> Iterator[list[tuple[_Entry, Trial]]]:
        if exact := self._exact(method):
            yield exact
            return
        left, most = self._entries(method), sys.maxsize if self.options.is_plain else 1
        yield [(entry, self._recalled(entry)) for entry in left if self._key(entry) in self.done]
        left = [entry for entry in left if self._key(entry) not in self.done]
        while left and not (has_passed(deadline) and self.found.candidates):
            group = left[:1]
            try:
                seed_torch(left[0].lane.seed.number)
                modules = [self._module(method, left[0])]
                if _can_join(modules[0]):
                    group = left[:most]
                    modules += [self._module(method, entry) for entry in group[1:]]
                timer = EndBy(share_of(deadline, math.ceil(len(left) / len(group))))
                yield self._fit(method, group, modules, timer)
            except (*DIVERGENCE, LinearizationError) as error:
                if len(group) > 1:  # One of them has stopped all, so they go one at a time.
                    most = 1
                    continue
                self.found.failures[method.name] = error
            left = left[len(group) :]

    def _entries(self, method: Method) -> list[_Entry]:
        entries: list[_Entry] = []
        # A time limit or a failure may have left a seed with no trained model to go on from.
        trained = [lane for lane in self.lanes if lane.scores and not method.warm_start]
        lanes = trained or self.lanes
        for place in range(max(len(method.plan), len(lanes))):
            lane, settings = (
                lanes[place % len(lanes)],
                method.plan[place % len(method.plan)],
            )
            taken = [each.name for each in self.found.candidates] + [each.name for each in entries]
            name = candidate_name(method.name, self._shown(lane, settings), taken)
            entries.append(_Entry(name, lane, settings))
        return entries

    def _exact(self, method: Method) -> list[tuple[_Entry, Trial]]:
        pairs = []
        for lane in self.lanes if method.exact else ():
            assert method.exact is not None
            seed_torch(lane.seed.number)
            if (model := method.exact(copy_of(lane.seed.model), *lane.data.split("train"))) is None:
                return []
            entry = _Entry(candidate_name(method.name, self._shown(lane, {}), []), lane, {})
            model = model.double() if self.options.precision == "64-true" else model
            pairs.append((entry, self._scored(method, entry, model, self._logger(entry), False)))
        return pairs

    def _module(self, method: Method, entry: _Entry) -> DecisionModule:
        loss = method.loss(self._training_oracle(), **self._arguments(method, entry))
        predictor = in_training(copy_of(entry.lane.start), self.frozen)
        features, costs, problem = entry.lane.data.split("train")
        train = features, costs, self._oracle.bind(problem)
        module = method.module(predictor, loss, train, float(entry.settings["rate"]))
        if self._data is not self.job.data:
            module.judge_with(self.job.data.oracle)
        return module

    def _fit(
        self, method: Method, group: list[_Entry], modules: list[DecisionModule], timer: EndBy
    ) -> list[tuple[_Entry, Trial]]:
        lanes, loggers, module = [e.lane for e in group], [*map(self._logger, group)], modules[0]
        options = self.options.also_logging_to(loggers[0] if len(group) == 1 else None)
        if _can_join(module):
            module = Stack(
                modules, [each.weight_decay for each in lanes] if self.is_network else None
            )
            module.run_loggers = [each for each in loggers if each and len(group) > 1]
        if not module.allows_half_weights:
            options = options.without_half_weights()
        numbers, _, train, val = zip(*(lane.seed for lane in lanes), strict=True)
        size = min(max(self._batch_size, method.min_batch_size), self._largest_batch)
        judge: Any = None
        if method.stops_on_loss:
            arguments = self._arguments(method, group[0])
            judge = method.loss(self.job.data.oracle, **arguments, reduction="none")
        # An unfinished projection does no harm here, since validation judges the result.
        with warnings.catch_warnings(action="ignore", category=ProjectionWarning):
            predictors = fit(
                module,
                self._data._for_models([*numbers], train, val, size),
                [Goal(each.data, each.scores.get("val_mean_regret", math.inf)) for each in lanes],
                max(round(method.step_share * self.steps), 1),
                options,
                timer,
                judge,
            )
        return [
            (entry, self._scored(method, entry, predictor, logger, timer.has_cut))
            for entry, predictor, logger in zip(group, predictors, loggers, strict=True)
        ]

    def _logger(self, entry: _Entry) -> TensorBoardLogger | None:
        for own in self.options.loggers:  # A user's logger gets all candidates, so number them.
            own.log_metrics({"candidate": len(self.found.candidates)}, step=0)
        is_logged = self.logs is not None and self._key(entry) not in self.done
        return run_logger(self.logs / self._key(entry)) if self.logs and is_logged else None

    def _scored(
        self,
        method: Method,
        entry: _Entry,
        predictor: nn.Module,
        logger: TensorBoardLogger | None,
        is_cut: bool,
    ) -> Trial:
        data, shown = entry.lane.data, self._shown(entry.lane, entry.settings)
        scores = data.score(predictor, "train") | data.score(predictor, "val")
        if method.report is not None:
            reported = method.report(data.split("train")[2], self._arguments(method, entry), scores)
            shown |= {key: float(value) for key, value in reported.items()}
        if logger:
            described = {"method": method.name, "batch_size": self._batch_size, **shown}
            log_settings(logger, described, scores["val_regret"])
        candidate = Candidate(method.name, entry.name, shown, scores, cut_short=is_cut)
        return Trial(self._key(entry), candidate, predictor)

    def _recalled(self, entry: _Entry) -> Trial:
        record, predictor = self.done[self._key(entry)], copy_of(entry.lane.start).eval()
        predictor.load_state_dict(record["weights"])
        return Trial(self._key(entry), Candidate(**record["candidate"]), predictor)

    def _choose(self, method: Method, lane: _Lane, trials: list[Trial]) -> None:
        check = partial(validate, data=lane.data)
        start = [check(copy_of(lane.start))] if lane.scores else []
        mean, places = average([*start, *(check(each.predictor) for each in trials)], check)
        tried = [each.candidate for each in trials]
        members = [tried[place - len(start)] for place in places if place >= len(start)]
        lead = min(members or tried, key=lambda candidate: candidate.scores["val_mean_regret"])
        scores = lead.scores
        if len(places) > 1 or not members:
            scores = lane.data.score(mean.predictor, "train") | lane.data.score(
                mean.predictor, "val"
            )
        self.found.models.setdefault(method.name, []).append(mean.predictor)
        self.found.winners.setdefault(method.name, []).append(
            replace(
                lead, scores=scores, averaged=len(members), with_start=len(members) < len(places)
            )
        )
        # If the difference could be luck, the earlier start stays: it has fitted less noise.
        if method.warm_start and not (start and comes_close(start[0], mean)):
            lane.start, lane.scores = mean.predictor, scores

    def _key(self, entry: _Entry) -> str:
        return f"{self.job.name}/{entry.name}".lstrip("/")

    def _shown(self, lane: _Lane, settings: Settings) -> dict[str, Any]:
        shown = {name: recorded(value) for name, value in settings.items()}
        return shown | {"seed": lane.seed.number} if self.is_network else shown

    def _arguments(self, method: Method, entry: _Entry) -> dict[str, Any]:
        """What the loss is built from, with relative settings in the costs' own units."""
        arguments, lane = without_rate(entry.settings), entry.lane
        for name in arguments.keys() & method.units.keys():
            is_cost = method.units[name] == "cost"
            unit = _cost_spread(lane.data) if is_cost else lane.scores["train_mean_regret"]
            arguments[name] = arguments[name] * unit
        return arguments

    def _train_on(self, choice: str | Pool) -> None:
        self._choice, self._data, data = choice, self.job.data, self.job.data
        self._batch_size, self._largest_batch = data.batch_size, sys.maxsize
        _, costs, problem = self.lanes[0].data.split("train")
        oracle = data.oracle.relaxed() if choice == "relaxation" else data.oracle
        if oracle is not data.oracle:
            self._data = data.for_training_on(oracle)
        self._oracle = oracle if problem.varies else oracle.tuned_to(costs)
        if choice != "exact":
            self.options.validations = _FEW_VALIDATIONS
            # The steps must still reach every row.
            self.steps = max(self.steps // 2, math.ceil(len(costs) / data.batch_size))
            size = max(_SMALL_BATCH, math.ceil(len(costs) / self.steps))
            self._batch_size = self._largest_batch = min(self._batch_size, size)

    def _training_oracle(self) -> Oracle:
        """Each candidate has its own pool, so that none depends on another."""
        if self._choice in ("exact", "relaxation"):
            return self._oracle
        own = self._choice if isinstance(self._choice, Pool) else None
        return pool_for(self.job.data, self.steps * self._batch_size, own)


def _can_join(module: DecisionModule) -> bool:
    return type(module) is DecisionModule and module._follows_own_schedule


def _as_slice(rows: Tensor) -> Tensor | slice:
    """A slice makes no copy of the data. The rows are in rising order."""
    first, last = int(rows[0]), int(rows[-1])
    return slice(first, last + 1) if last - first + 1 == len(rows) else rows


def _cost_spread(data: DecisionData) -> float:
    _, costs, problem = data.split("train")
    if problem.available is not None and problem.available.any():
        costs = costs[problem.available.to(costs.device)]
    return costs.double().std(correction=0).item() or 1.0
