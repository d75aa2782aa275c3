"""Training every method on a time series, from several seeds."""

import hashlib
import logging
import math
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from tqdm.auto import tqdm

from cilo_torch import losses
from cilo_torch._checks import whole_number
from cilo_torch._files import save_whole, unused_path
from cilo_torch._lightning import quiet_lightning
from cilo_torch._modules import copy_of
from cilo_torch._names import how_many, printable
from cilo_torch.data import Table, bind
from cilo_torch.inference import Checkpoint, Seen
from cilo_torch.oracles import Oracle
from cilo_torch.predictors import Average, Forecaster, ItemNet
from cilo_torch.training._blending import blend, uncorrected
from cilo_torch.training._built_in_methods import METHODS, in_running_order
from cilo_torch.training._cores import side_by_side, usable_processes
from cilo_torch.training._data import DecisionData
from cilo_torch.training._deadlines import share_of
from cilo_torch.training._device import choose_accelerator
from cilo_torch.training._fitting import validate
from cilo_torch.training._identity import bytes_of, identity
from cilo_torch.training._journal import plain
from cilo_torch.training._method import Method
from cilo_torch.training._options import TrainerOptions
from cilo_torch.training._random import own_random_state, seed_torch
from cilo_torch.training._realised import as_decided
from cilo_torch.training._result import Candidate, SearchResult
from cilo_torch.training._searcher import Searcher
from cilo_torch.training._steady_module import SteadyModule
from cilo_torch.training._tables import matched

Network = nn.Module | Callable[[], nn.Module] | None

_STEPS = 600
# No one weight decay suits every history, and a few months of validation cannot pick one. So the
# seeds take these in turn, which also makes their errors less alike.
_WEIGHT_DECAYS = (0.2, 1.0, 0.05, 0.1)
_steady = partial(Method, module=SteadyModule)
# A backtest trains each of these many times, so each has one setting. The rates are absolute.
SERIES_METHODS = METHODS | {
    method.name: method
    for method in (
        _steady("mse", losses.MAELoss, [{"rate": 7e-3}], warm_start=True),
        _steady("spo+", losses.SPOPlusLoss, [{"rate": 7e-3}], warm_start=True),
        _steady("cilo", losses.CILOLoss, [{"fraction": 0.9, "rate": 1e-3}], step_share=1 / 3),
    )
}
DEFAULT_SERIES_METHODS = ("mse", "spo+", "cilo")
"""The names of the methods that `search_series` and `backtest` run unless you choose others."""

FEWEST_TRAINING_PERIODS = 8

_log = logging.getLogger("cilo_torch")


class _Fit(NamedTuple):
    """One seed's run of every method, on the periods with these numbers."""

    key: str
    seed: int
    train: Tensor
    val: Tensor


def _averages(runs: list[dict[str, Forecaster]]) -> dict[str, Forecaster]:
    """For each method, the mean of its models. They all have one scaling."""
    names = dict.fromkeys(name for run in runs for name in run)
    members = {name: [run[name] for run in runs if name in run] for name in names}
    return {
        name: models[0].around(Average(model.predictor for model in models))
        for name, models in members.items()
    }


class SeriesSearch:
    """The periods whose costs are known, and a search that can end at any of them.

    Attributes:
        known: Those periods.
    """

    def __init__(
        self,
        table: Table,
        oracle: Oracle,
        predictor: Network,
        methods: Sequence[str | Method],
        seed: int,
        directory: str | Path | None,
        name: str,
        *,
        seeds: int = 4,
        batch_size: int = 64,
        progress: bool = True,
        trainer: Mapping[str, Any] | None = None,
        drop_infeasible: bool = False,
        description: Mapping[str, Any] | None = None,
        logs: str | Path | None = None,
    ) -> None:
        if not isinstance(table, Table) or table.period is None:
            raise ValueError(
                f"this {name} needs a time series, so read the table with read_table(..., time=...)"
            )
        oracle, self.schema = matched(table, oracle)
        self.known, self.problem, _ = bind(table.known, oracle, drop_infeasible=drop_infeasible)
        self.features, self.costs = self.known.features, self.known.costs
        self.table, self.oracle, self.predictor, self.name = table, oracle, predictor, name
        self.methods = in_running_order(methods, SERIES_METHODS)
        self.are_ours = all(SERIES_METHODS.get(each.name) is each for each in self.methods)
        if any(method is SERIES_METHODS["spo+"] for method in self.methods):
            # SPO+ learns more from the simple forecast than from a network that has settled.
            self.methods[0] = replace(self.methods[0], warm_start=False)
        for taken in {"best", "baseline", "perfect"} & {method.name for method in self.methods}:
            raise ValueError(f"the name {taken!r} is reserved for the results; rename your method")
        self.seeds = range(seed, seed + whole_number("seeds", seeds))
        self.later_seeds = range(self.seeds.stop, self.seeds.stop + seeds)
        self.batch_size, self.trainer = batch_size, dict(trainer or {})
        self.progress = progress
        self.description = dict(description or {})
        self.folder = None if directory is None else Path(directory)
        self.logs = None if logs is None else Path(logs)
        if self.folder is not None and logs is None:
            self.logs = unused_path(self.folder / "tensorboard", name)
        self._finished: dict[str, Any] = {}
        self._accelerator: str | None = None
        self._has_chosen, self.deadline = False, math.inf

    def require_periods(self, val_size: int, tested: int) -> None:
        needed = FEWEST_TRAINING_PERIODS + val_size + tested + self.table.delay * (tested > 0)
        if len(self.costs) < needed:
            period = str(self.table.period)
            raise ValueError(
                f"the table has {how_many(len(self.costs), period)} with costs, not counting the "
                f"first ones, which only supply features. Testing on {tested} and validating on "
                f"{val_size} needs at least {needed}; use a longer history, or test and validate "
                f"on fewer {period}s"
            )

    @contextmanager
    def running(self, plan: object, fits: int) -> Iterator[None]:
        """Resume from an interrupted run's file, if there is one, and remove it at the end."""
        self._path = None
        if self.folder is not None:
            self._path = self.folder / f"unfinished-{self._fingerprint(plan)}.ckpt"
            if self._path.exists():
                stored = Checkpoint(self._path).contents
                self._finished, self._accelerator = stored["series"], stored["accelerator"]
                _log.warning(
                    "Continuing the interrupted %s in %s, after %s",
                    *(self.name, self.folder, how_many(len(self._finished), "fit")),
                )
        # With disable=None, tqdm draws only on a terminal or in a notebook.
        is_shown = self.progress and self.trainer.get("enable_progress_bar") is not False
        hidden, total = None if is_shown else True, 2 * fits * len(self.seeds)
        self._bar = tqdm(total=total, desc=self.name, unit="fit", disable=hidden, leave=False)
        with quiet_lightning(), own_random_state(), self._bar:
            yield
        if self._path is not None:
            self._path.unlink(missing_ok=True)

    def search(self, stop: int, val_size: int, test_size: int) -> SearchResult:
        """Train and choose on what is known when period `stop` is decided, and test from there."""
        known = stop - self.table.delay * (test_size > 0)
        periods, train = torch.arange(len(self.costs)), known - val_size
        parts = periods[:train], periods[train:known], periods[stop : stop + test_size]
        data = self._data(*parts[: 2 + (test_size > 0)]).with_limits()
        fits = [_Fit(f"until-{known}/seed-{seed}", seed, *parts[:2]) for seed in self.seeds]
        # The latest periods say most about the next ones. So a second set of networks trains on
        # the validation periods too, and each of those validates on an earlier block instead.
        for place, seed in enumerate(self.later_seeds):
            size = min(val_size, train // 2)
            first = (train - size) * (2 * place + 1) // (2 * len(self.seeds))
            rest = torch.cat([periods[:first], periods[first + size : known]])
            fits.append(_Fit(f"until-{known}/seed-{seed}", seed, rest, periods[first:][:size]))
        runs = self._run(data, fits)

        judged = _averages([models for models, _ in runs[: len(self.seeds)]])
        final = _averages([models for models, _ in runs])
        has_baseline = self.table.baseline is not None
        own = as_decided(uncorrected(next(iter(judged.values())), 1.0), data, "val")[0]
        best = blend(
            judged, lambda model: validate(model, data.oracle, data), own if has_baseline else None
        )
        judged, final = (
            {
                "baseline": uncorrected(best.predictor, 1.0),
                **{name: models[name] for name in judged},
                "best": best.applied_to({name: models[name] for name in judged}),
            }
            for models in (judged, final)
        )
        origins = {
            name: f"the average of {sum(name in models for models, _ in runs)} networks"
            for name in judged
        }
        origins["baseline"] = "your own forecast" if has_baseline else "the recent mean"
        origins["best"] = str(best)
        chosen = {"model": best.model, "baseline_weight": best.baseline_weight}
        winners = {}
        for name, origin in origins.items():
            scores: dict[str, float] = {}
            for split in data._splits:
                scores |= as_decided((final if split == "test" else judged)[name], data, split)[1]
            winners[name] = Candidate(name, origin, chosen if name == "best" else {}, scores)
        data.warn_of_limits(final["best"], [*data._splits][-1])
        candidates = [candidate for _, each in runs for candidate in each]
        # The saved model has seen the validation periods, so only the first set is scored there.
        names = ("regret", "mean_regret", "cost")
        seen = Seen.of(
            {"train": self.known[:stop]} | ({"test": self.known[parts[2]]} if test_size else {}),
            {name: winners["best"].scores[f"val_{name}"] for name in names},
        )
        model = replace(data.calibrated(judged["best"]), predictor=final["best"], seen=seen)
        return SearchResult(
            data.oracle, {**final}, winners, candidates, self.description, "best", _model=model
        )

    def say(self, line: str) -> None:
        self._bar.write(printable(line))
        sys.stdout.flush()

    def _network(self, seed: int) -> nn.Module:
        seed_torch(seed)
        if self.predictor is None:
            return ItemNet(self.features.shape[-1], self.oracle.dim)
        return (
            copy_of(self.predictor) if isinstance(self.predictor, nn.Module) else self.predictor()
        )

    def _start(self, data: DecisionData, seed: int) -> Forecaster:
        features, costs, problem = data.split("train")
        (items, width), network = features.shape[1:], self._network(seed)
        flatten = items > 1 and getattr(network, "in_features", None) == items * width
        model = Forecaster.from_data(
            network.to(features.device),
            features,
            costs,
            flatten=flatten,
            available=problem.available,
        )
        model.check_output(features, costs)
        return model

    def _data(self, *parts: Tensor, oracle: Oracle | None = None, seed: int = 0) -> DecisionData:
        splits = [(self.features[p], self.costs[p], self.problem[p]) for p in parts]
        data = DecisionData(oracle or self.oracle, *splits, batch_size=self.batch_size, seed=seed)
        data.schema = self.schema
        return data

    def _run(
        self, data: DecisionData, fits: list[_Fit]
    ) -> list[tuple[dict[str, Forecaster], list[Candidate]]]:
        """For each fit, each method's model and the candidates behind them."""
        starts = {fit.key: self._start(data, fit.seed) for fit in fits}
        left = [fit for fit in fits if fit.key not in self._finished]
        options = TrainerOptions(self.trainer, data, self.folder)
        if not self._has_chosen:
            trial = [losses.SPOPlusLoss(data.oracle)]
            self._accelerator = choose_accelerator(
                starts[fits[0].key], trial, data, self.trainer, self._accelerator
            )
        self._has_chosen = True
        options.use(self._accelerator, data)
        processes = usable_processes(starts[fits[0].key], data, options) if self.are_ours else 1

        def train(fit: _Fit) -> dict[str, Any]:
            own = self._data(fit.train, fit.val, oracle=data.oracle, seed=fit.seed)
            turns = math.ceil(sum(each.seed >= fit.seed for each in left) / processes)
            result = self._train(starts[fit.key], own, fit, options, share_of(self.deadline, turns))
            return {
                "weights": {name: each.state_dict() for name, each in result.predictors.items()},
                "candidates": [asdict(candidate) for candidate in result.candidates],
            }

        def rebuilt(key: str) -> tuple[dict[str, Forecaster], list[Candidate]]:
            models = {name: copy_of(starts[key]).eval() for name in self._finished[key]["weights"]}
            for name, model in models.items():
                model.load_state_dict(self._finished[key]["weights"][name])
            return models, [Candidate(**record) for record in self._finished[key]["candidates"]]

        self._bar.update(len(fits) - len(left))
        with side_by_side(train, left, processes) as records:
            for fit, record in zip(left, records, strict=True):
                self._finished[fit.key] = record
                if self._path is not None:
                    latest = [*rebuilt(fit.key)[0].values()][-1]
                    contents = data.uncalibrated(latest).pack(self.description)
                    save_whole(
                        self._path,
                        contents | {"series": self._finished, "accelerator": self._accelerator},
                    )
                self._bar.update()
        return [rebuilt(fit.key) for fit in fits]

    def _train(
        self,
        start: Forecaster,
        data: DecisionData,
        fit: _Fit,
        options: TrainerOptions,
        deadline: float,
    ) -> SearchResult:
        logs = self.logs / fit.key if self.logs is not None and options.allows_logs else None
        model = copy_of(start).double() if options.precision == "64-true" else start
        searcher = Searcher(model, data, _STEPS, logs, options)
        decay = _WEIGHT_DECAYS[(fit.seed - self.seeds[0]) % len(_WEIGHT_DECAYS)]
        module = partial(SteadyModule, weight_decay=decay)
        methods = [
            replace(m, module=module) if m.module is SteadyModule else m for m in self.methods
        ]
        plans = {method.name: searcher.plan(method) for method in methods}
        for _ in searcher.run(methods, plans, deadline):
            pass
        return searcher.result

    def _fingerprint(self, plan: object) -> str:
        trainer = [pair for pair in plain(self.trainer) if pair != ("logger", False)]
        methods = [identity(vars(method)) for method in self.methods]
        settings = plan, methods, self.seeds, self.batch_size, trainer, self.table.delay
        with own_random_state():
            network = self._network(0)
        digest = hashlib.sha256(repr((self.oracle, network, settings)).encode())
        digest.update(self.problem.digest().encode())
        # The best and worst decisions tell oracles apart.
        some = self.problem[:16]
        decisions = [some.minimize(some.lift(sign * self.costs[:16])) for sign in (1, -1)]
        for tensor in (self.features, self.costs, *decisions, *network.state_dict().values()):
            digest.update(bytes_of(tensor))
        return digest.hexdigest()[:12]
