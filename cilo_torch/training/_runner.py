"""The one runner behind `search`, `search_series` and `backtest`."""

import logging
import math
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import joblib
import torch
from tqdm.auto import tqdm

from cilo_torch import oracles, predictors
from cilo_torch._lightning import quiet_lightning
from cilo_torch._names import how_many, printable
from cilo_torch.losses import Loss
from cilo_torch.oracles import Pool
from cilo_torch.training._built_in_methods import is_built_in, methods_for
from cilo_torch.training._deadlines import deadline_after, seconds_to, share_of
from cilo_torch.training._device import choose_accelerator
from cilo_torch.training._journal import Journal, Records, Trial, fingerprint
from cilo_torch.training._method import Method
from cilo_torch.training._options import TrainerOptions
from cilo_torch.training._random import own_random_state
from cilo_torch.training._searcher import Found, Job, Searcher, default_steps
from cilo_torch.training._stand_ins import TrainOn, choose_stand_in

# A new process takes seconds to import torch, which pays only if all fits have this many steps.
_STEPS_FOR_PROCESSES = 3000

_warn = logging.getLogger("cilo_torch").warning


@dataclass(frozen=True)
class RunSettings:
    """The arguments that all three share. `deadline` is on the clock of `time.monotonic`."""

    methods: Sequence[str | Method] | None
    folder: Path | None
    logs: Path | None
    progress: bool
    trainer: Mapping[str, Any]
    description: Mapping[str, Any]
    deadline: float
    train_on: TrainOn | Pool


class Runner:
    """Chooses where and on what the jobs train, shares out the time, and keeps the journal.

    Attributes:
        trained_on: "exact", "pool" or "relaxation".
        logs: The folder for TensorBoard, if the trainer's settings allow logs.
    """

    def __init__(self, jobs: Sequence[Job], settings: RunSettings) -> None:
        self.jobs, self.settings = jobs, settings
        job, trainer = jobs[0], settings.trainer
        seed = job.seeds[0]
        self.methods = methods_for(seed.model, job.data.oracle, settings.methods)
        data = job.data._only(train=seed.train, val=seed.val)
        with quiet_lightning():
            self.options = TrainerOptions(trainer, job.data, settings.folder)
        self.logs = settings.logs if self.options.allows_logs else None
        for each in job.seeds:
            each.model.check_output(*data.split("train")[:2])

        self._sizes = [max(len(method.plan), len(job.seeds)) for method in self.methods]
        is_exact = seed.model.has_closed_form  # Least squares then has one candidate.
        self._total = len(jobs) * sum([1, *self._sizes[1:]] if is_exact else self._sizes)
        self._steps = self.options.steps(data, default_steps(job))
        solves = self._steps * min(len(seed.train), data.batch_size) * max(self._sizes) * len(jobs)
        is_pool = isinstance(settings.train_on, Pool)
        if isinstance(data.oracle, oracles.Plan) and settings.train_on not in ("auto", "exact"):
            raise ValueError("a plan is trained on exact solves, so leave `train_on` out")
        self.trained_on = (
            "pool" if is_pool else choose_stand_in(str(settings.train_on), data, solves)
        )
        self._train_on = settings.train_on if is_pool else self.trained_on
        models = max(self._sizes) if self.options.is_plain else 1
        chosen = choose_accelerator(seed.model, [Loss(data.oracle)], data, trainer, models=models)
        with quiet_lightning():
            self.options.use(chosen, data)

    @contextmanager
    def running(self) -> Iterator[Iterator[Found]]:
        """Yield what each job found, in order. The journal goes once the block has succeeded."""
        settings = self.settings
        path = settings.folder and settings.folder / f"unfinished-{self._fingerprint()}.ckpt"
        self._journal = Journal(path, settings.description)
        is_shown = settings.trainer.get("enable_progress_bar")
        is_shown = settings.progress if is_shown is None else is_shown
        # With disable=None, tqdm draws only on a terminal or in a notebook.
        self._bar = tqdm(
            total=self._total, unit="model", disable=None if is_shown else True, leave=False
        )
        self._found: list[Found] = []
        with self._bar:
            yield map(self._checked, self._spread() if self._workers() > 1 else self._in_turn())
        if settings.deadline < math.inf:
            self._warn_of_time_limit()
        self._journal.discard()

    def say(self, line: str) -> None:
        self._bar.write(printable(line))
        sys.stdout.flush()

    def _in_turn(self) -> Iterator[Found]:
        for place, job in enumerate(self.jobs):
            deadline = share_of(self.settings.deadline, len(self.jobs) - place)
            searcher = Searcher(job, self.options, self._train_on, self.logs, self._done(job))
            with quiet_lightning(), own_random_state():
                for trials in searcher.run(self.methods, deadline):
                    self._keep(trials, job)
            yield searcher.found

    def _spread(self) -> Iterator[Found]:
        workers = self._workers()
        seconds = seconds_to(self.settings.deadline) / math.ceil(len(self.jobs) / workers)
        shared = self.options, self._train_on, self.logs
        calls = (
            joblib.delayed(_elsewhere)(self.methods, seconds, job, *shared, self._done(job))
            for job in self.jobs
        )
        results = joblib.Parallel(workers, return_as="generator", batch_size=1)(calls)
        for job, (found, trials) in zip(self.jobs, results, strict=True):
            self._keep(trials, job)
            yield found

    def _workers(self) -> int:
        """What `joblib.parallel_config` says, or else torch's threads if no user's code runs."""
        job = self.jobs[0]
        if (asked := joblib.effective_n_jobs(None)) > 1:
            return min(asked, len(self.jobs))
        is_ours = (
            all(map(is_built_in, self.settings.methods or ()))
            and oracles.describe(job.data.oracle)["arguments"] is not None
            and any(isinstance(part, predictors.Predictor) for part in job.seeds[0].model.modules())
        )
        steps = self._steps * len(self.jobs) * sum(method.step_share for method in self.methods)
        can_share = is_ours and self.options.is_plain and self.options.is_cpu
        is_worth_it = can_share and steps * len(job.seeds) >= _STEPS_FOR_PROCESSES
        return min(torch.get_num_threads(), len(self.jobs)) if is_worth_it else 1

    def _done(self, job: Job) -> Records:
        records = self._journal.records.items()
        return {key: each for key, each in records if key.rpartition("/")[0] == job.name}

    def _keep(self, trials: list[Trial], job: Job) -> None:
        self._journal.add(trials, job.data)
        self._bar.update(len(trials))

    def _checked(self, found: Found) -> Found:
        for name in [name for name in found.failures if name not in found.models]:
            message = f"training by {name} failed with every setting that was tried"
            if name == self.methods[0].name or not found.models:
                raise ValueError(f"{message}: {found.failures[name]}") from found.failures[name]
            _warn("Leaving out a method, since %s: %s", message, found.failures[name])
        self._found.append(found)
        return found

    def _warn_of_time_limit(self) -> None:
        candidates = [each for found in self._found for each in found.candidates]
        missing = [m.name for m in self.methods if any(m.name not in f.models for f in self._found)]
        if (whole := sum(not each.cut_short for each in candidates)) < self._total:
            _warn(
                "Within the time limit, %d of the %s were fully trained%s. More time may give a "
                "better model",
                *(whole, how_many(self._total, "candidate model")),
                f", and there is no model for {', '.join(missing)}" * bool(missing),
            )

    def _fingerprint(self) -> str:
        parts: list[Any] = [
            [vars(method) for method in self.methods],
            self.settings.deadline < math.inf,
        ]
        parts += [dict(self.settings.trainer) | {"logger": None}, self._train_on]
        for name, data, seeds in self.jobs:
            # Least squares does not depend on a linear model's first weights.
            starts = [
                seed._replace(model=[*seed.model.buffers(), repr(seed.model)])  # type: ignore[arg-type]
                if seed.model.has_closed_form
                else seed
                for seed in seeds
            ]
            # The splits hold the best decisions. With the worst, they tell users' oracles apart.
            _, costs, problem = data.split("train")
            known = oracles.describe(data.oracle)
            worst = known if known["arguments"] else problem[:16].decide(-costs[:16])
            parts += [name, starts, data.oracle, data.batch_size, data._splits, worst]
        return fingerprint(*parts)


def _elsewhere(
    methods: Sequence[Method], seconds: float, *arguments: Any
) -> tuple[Found, list[Trial]]:
    """Run a job in a worker, whose clock may be another machine's."""
    searcher = Searcher(*arguments)
    with quiet_lightning(), own_random_state():
        groups = [*searcher.run(methods, deadline_after(seconds))]
    return searcher.found, [trial for trials in groups for trial in trials]
