"""A time series as jobs for the runner, and their models as one forecast."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from cilo_torch._checks import whole_number
from cilo_torch._files import unused_path
from cilo_torch._modules import copy_of, evaluating
from cilo_torch._names import how_many
from cilo_torch.data import Table, bind
from cilo_torch.inference import Seen
from cilo_torch.oracles import Oracle, Pool
from cilo_torch.predictors import ItemNet, Scaled, scaled_for
from cilo_torch.training._averaging import Scored, mean_prediction
from cilo_torch.training._blending import blend
from cilo_torch.training._data import DecisionData
from cilo_torch.training._deadlines import deadline_after
from cilo_torch.training._fitting import validate
from cilo_torch.training._method import Method
from cilo_torch.training._random import built_with
from cilo_torch.training._realised import PERFECT, as_decided
from cilo_torch.training._replay import CarryRule, Replay
from cilo_torch.training._result import Candidate, SearchResult
from cilo_torch.training._runner import Runner, RunSettings
from cilo_torch.training._searcher import Found, Job, Seed
from cilo_torch.training._stand_ins import TrainOn
from cilo_torch.training._tables import matched

Network = nn.Module | Callable[[], nn.Module] | None

_FEWEST_TRAINING_PERIODS = 8
# The place among a period's features of the user's forecast, or else of the recent mean.
_BASELINE = 1


class Block(NamedTuple):
    """A search that uses what is known when period `stop` is decided, and tests from there."""

    stop: int
    val_size: int
    test_size: int


class History:
    """The periods whose costs are known. The keywords are those of `backtest`.

    Attributes:
        known: Those periods.
        problem: The problem of each. With `carry`, it has the states to train on.
        replay: What carries the state, if there is one.
    """

    def __init__(
        self,
        table: Table,
        oracle: Oracle,
        predictor: Network,
        methods: Sequence[str | Method] | None,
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
        time_limit: float | None = None,
        train_on: TrainOn | Pool = "auto",
        carry: CarryRule | None = None,
        start: Mapping[str, Any] | None = None,
    ) -> None:
        deadline = deadline_after(time_limit)
        if not isinstance(table, Table) or table.period is None:
            raise ValueError(
                f"this {name} needs a time series, so read the table with read_table(..., time=...)"
            )
        if isinstance(oracle, Pool) and train_on in ("auto", "pool"):
            train_on = oracle
        self.oracle, self.schema = matched(table, oracle.exact)
        self.known, self.problem, _ = bind(
            table.known, self.oracle, drop_infeasible=drop_infeasible
        )
        self.replay = None if carry is None else Replay(self.known, self.oracle, carry, start or {})
        if self.replay is not None:
            self._fix_states(self.replay)
        elif start is not None:
            raise ValueError("`start` is the first state, so it needs `carry`")
        self.predictor, self.batch_size = predictor, batch_size
        self.seeds = range(seed, seed + whole_number("seeds", seeds))
        folder = None if directory is None else Path(directory)
        logs = Path(logs) if logs else folder and unused_path(folder / "tensorboard", name)
        self.settings = RunSettings(
            methods, folder, logs, progress, trainer or {}, description or {}, deadline, train_on
        )

    def require_periods(self, val_size: int, tested: int) -> None:
        needed = _FEWEST_TRAINING_PERIODS + val_size + tested + self.known.delay * (tested > 0)
        if len(self.known) < needed:
            period = str(self.known.period)
            raise ValueError(
                f"the table has {how_many(len(self.known), period)} with costs, not counting the "
                f"first ones, which only supply features. Testing on {tested} and validating on "
                f"{val_size} needs at least {needed}; use a longer history, or test and validate "
                f"on fewer {period}s"
            )

    def runner(self, blocks: Sequence[Block]) -> Runner:
        self._data = {block: self._splits(block) for block in blocks}
        return Runner([job for block in blocks for job in self._jobs(block)], self.settings)

    def result(self, block: Block, found: Iterator[Found], runner: Runner) -> SearchResult:
        """Choose the winner among the models of the block's two jobs."""
        data, first, second = self._data[block], next(found), next(found)
        judged = {name: mean_prediction(models) for name, models in first.models.items()}
        members = {name: first.models[name] + second.models.get(name, []) for name in judged}
        final = {name: mean_prediction(models) for name, models in members.items()}
        has_baseline = self.known.baseline is not None
        model, known = next(iter(judged.values())), self.known[: self._bounds(block)[1]]
        true = known.costs.where(known.given.get("available", torch.tensor(True)), torch.nan)
        train = slice(self._bounds(block)[0])
        rivals = model.baselines(known.features[train], true[train])
        rival = [*rivals.values()][-1]
        own = Scored(rival, self._decided(block, {"baseline": rival}, "val")["baseline"][0])
        best = blend(judged, partial(self._validated, block), own if has_baseline else None)
        judged = rivals | judged | {"best": best.applied_to(judged)}
        rivals = model.baselines(known.features, true)
        is_the_rival = best.baseline_weight == 1
        final = (
            rivals
            | final
            | {"best": [*rivals.values()][-1] if is_the_rival else best.applied_to(final)}
        )
        source = "your own forecast" if has_baseline else "the recent mean"
        origins = {
            **{name: source + f", with a {name}" * (name != "baseline") for name in rivals},
            **{
                n: f"the average of {how_many(len(each), 'network')}" for n, each in members.items()
            },
            "best": str(best),
        }
        chosen = {"model": best.model, "baseline_weight": best.baseline_weight}
        winners = {
            n: Candidate(n, o, chosen if n == "best" else {}, {}) for n, o in origins.items()
        }
        for split in data._splits:
            decided = self._decided(block, final if split == "test" else judged, split)
            for name, (_, scores) in decided.items():
                winners[name].scores.update(
                    {f"{split}_{key}": each for key, each in scores.items()}
                )
        data._warn_of_limits(final["best"], [*data._splits][-1])
        # The saved model has seen the validation periods, so only the first set is scored there.
        parts = {
            "train": self.known[: block.stop],
            "test": self.known[block.stop :][: block.test_size],
        }
        seen = Seen.of(
            {name: part for name, part in parts.items() if len(part)},
            {n: winners["best"].scores[f"val_{n}"] for n in ("regret", "mean_regret", "cost")},
        )
        return SearchResult(
            *(data.oracle, final, winners, first.candidates + second.candidates),
            *(dict(self.settings.description), "best"),
            trained_on=runner.trained_on,
            stopped_early=data.stopped_early,
            _model=replace(data.calibrated(judged["best"]), predictor=final["best"], seen=seen),
        )

    def _fix_states(self, replay: Replay) -> None:
        """Models are trained on the states that the baseline would have led to."""
        forecast = self.problem.as_forecast(self.known.features[..., _BASELINE])
        (self.problem,) = replay.problems({"baseline": forecast}, slice(0, len(forecast))).values()
        state = {name: each.shape == (self.oracle.dim,) for name, each in replay.start.items()}
        assert self.schema is not None
        self.schema = self.schema.with_settled(state=state, carry=replay.names)

    def _validated(self, block: Block, models: Mapping[str, nn.Module]) -> dict[str, Scored]:
        if self.replay is None:
            return {name: validate(model, self._data[block]) for name, model in models.items()}
        return {
            n: Scored(models[n], each[0]) for n, each in self._decided(block, models, "val").items()
        }

    @torch.no_grad()
    def _decided(
        self, block: Block, models: Mapping[str, nn.Module], split: str
    ) -> dict[str, tuple[Tensor, dict[str, float]]]:
        features, true, problem = self._data[block].split(split)
        forecasts = {}
        for name, model in models.items():
            with evaluating(model.to(features.device)):
                forecasts[name] = model(features)
        forecasts[PERFECT] = problem.as_forecast(true)
        problems = dict.fromkeys(forecasts, problem)
        if self.replay is not None and split != "train":
            first = self._bounds(block)[0] if split == "val" else block.stop
            state = {name: problem.given[name][0] for name in self.replay.start}
            problems = self.replay.problems(forecasts, slice(first, first + len(true)), state)
        return as_decided(forecasts, true, problems)

    def _bounds(self, block: Block) -> tuple[int, int]:
        """Where the validation periods begin and end."""
        known = block.stop - self.known.delay * (block.test_size > 0)
        return known - block.val_size, known

    def _splits(self, block: Block) -> DecisionData:
        (train, known), stop = self._bounds(block), block.stop
        parts = slice(train), slice(train, known), slice(stop, stop + block.test_size)
        data = self._data_of(self.oracle, *parts[: 2 + (block.test_size > 0)])
        return data.with_limits()

    def _data_of(self, oracle: Oracle, *parts: slice) -> DecisionData:
        splits = [(self.known.features[p], self.known.costs[p], self.problem[p]) for p in parts]
        data = DecisionData(oracle, *splits, batch_size=self.batch_size, seed=self.seeds[0])
        data.schema = self.schema
        return data

    def _jobs(self, block: Block) -> list[Job]:
        (train, known), own = self._bounds(block), self._data[block]
        data, periods = self._data_of(own.oracle, slice(known)), torch.arange(known)
        data._splits["val"] = data._splits["train"]
        first = [Seed(n, self._start(own, n), periods[:train], periods[train:]) for n in self.seeds]
        # The latest periods say most about the next ones. So a second set of networks trains on
        # the validation periods too, and each of those validates on an earlier block instead.
        second, size = [], min(block.val_size, train // 2)
        for place, number in enumerate(n + len(self.seeds) for n in self.seeds):
            start = (train - size) * (2 * place + 1) // (2 * len(self.seeds))
            rest = torch.cat([periods[:start], periods[start + size :]])
            second.append(Seed(number, self._start(own, number), rest, periods[start:][:size]))
        return [Job(f"until-{known}", data, first), Job(f"until-{known}-refit", data, second)]

    def _start(self, data: DecisionData, seed: int) -> Scaled:
        (features, costs, problem), predictor = data.split("train"), self.predictor
        items, width = features.shape[1:]
        if isinstance(predictor, nn.Module):
            network = copy_of(predictor)
        else:
            network = built_with(seed, predictor or partial(ItemNet, width, self.oracle.dim))
        flatten = items > 1 and getattr(network, "in_features", None) == items * width
        network.to(features.device)
        return scaled_for(network, features, costs, problem, is_series=True, flatten=flatten)
