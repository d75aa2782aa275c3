"""What a search found, as objects, a table and files."""

import json
import math
import textwrap
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from torch import nn

from cilo_torch import inference
from cilo_torch._checks import EARLY_SOLVES
from cilo_torch._files import replacing, set_aside_earlier_run
from cilo_torch._names import how_many
from cilo_torch.oracles import Oracle, Plan
from cilo_torch.training._log_report import LogReport, table_lines


@dataclass(frozen=True)
class Candidate:
    """The settings and scores of one model that a search trained.

    A `SearchResult` has one for each setting that was tried, and one for each method's final model,
    its *winner*. A winner may average several candidates, and then has the name and settings of the
    best of them. The example of `search` shows how to read one.

    Attributes:
        method: The method that trained it, such as "mse" or "spo+".
        name: The method and its settings, such as "spo+_rate=0.1". This is also the name of its run
            in TensorBoard. For a winner on a time series, it describes the model in words.
        settings: Its hyper-parameters. For CILO and s-CILO they include `beta`, the target for the
            mean true cost over the whole training set. A setting that is neither a number nor text
            is listed by its name.
        scores: Its scores on each split, under keys such as "val_regret". `regret` is the total
            regret divided by the total size of the best objectives, `mean_regret` is the regret per
            row, and `cost` is the mean true objective. Only winners are scored on test data.
        averaged: How many candidates a winner is the average of. It is 0 if no candidate beat the
            model that the method started from, which was then kept.
        with_start: Whether that average includes the model that the method started from.
        cut_short: Whether a time limit ended its training early.
    """

    method: str
    name: str
    settings: dict[str, Any]
    scores: dict[str, float]
    averaged: int = 1
    with_start: bool = False
    cut_short: bool = False


@dataclass(frozen=True)
class SearchResult:
    """The models and scores that `search`, `run_search` or `search_series` produced.

    Printing it gives a table that compares the methods. The example of `search` shows its use.

    Attributes:
        oracle: The optimisation problem that the models were trained for.
        predictors: Each method's final model, by method name. It maps raw features to costs.
        winners: The settings and scores of each of those models, by method name.
        candidates: The settings and scores of every model that was tried, in the order trained.
        log_report: What each model's decisions are estimated to cost, if the validation or test
            data is a log of past decisions. Otherwise it is None.
        trained_on: How the losses solved the problem during training: "exact", "pool" or
            "relaxation". See `train_on` in `search`.
        stopped_early: How many of the solves behind the scores stopped at the oracle's time limit
            or optimality gap. If there are any, the regrets are approximate.
    """

    oracle: Oracle
    predictors: dict[str, nn.Module]
    winners: dict[str, Candidate]
    candidates: list[Candidate]
    _data_description: dict[str, Any] = field(default_factory=dict, repr=False)
    _chosen: str | None = field(default=None, repr=False)
    log_report: LogReport | None = field(default=None, kw_only=True)
    trained_on: str = field(default="exact", kw_only=True)
    stopped_early: int = field(default=0, kw_only=True)
    _model: inference.DecisionModel | None = field(default=None, kw_only=True, repr=False)

    @property
    def best_method(self) -> str:
        """The name of the method with the lowest validation regret.

        A tie goes to the method that ran first. For a time series the name is always "best", which
        stands for the combination of models that `search_series` chose.
        """
        if self._chosen is not None:
            return self._chosen
        return min(self.winners, key=lambda name: self.winners[name].scores["val_mean_regret"])

    @property
    def best(self) -> nn.Module:
        """The model of `best_method`, which maps raw features to costs."""
        return self.predictors[self.best_method]

    @property
    def model(self) -> inference.DecisionModel:
        """The best model with its oracle and its calibration, as `load` would give it."""
        return self._model or inference.DecisionModel(self.best, self.oracle)

    def save(self, folder: str | Path) -> None:
        """Write the best model to `best.ckpt`, and all settings and scores to `results.json`.

        Args:
            folder: The folder to write in. An earlier run's files move to a subfolder of it.
        """
        folder = Path(folder)
        set_aside_earlier_run(folder)
        self.model.save(folder / "best.ckpt", self._data_description)
        results: dict[str, Any] = {
            "format_version": 1,
            "best": self.best_method,
            "methods": {method: _record(winner) for method, winner in self.winners.items()},
            "candidates": [_record(candidate) for candidate in self.candidates],
        }
        if self.trained_on != "exact":
            results["trained_on"] = self.trained_on
        if self.stopped_early:
            results["stopped_early"] = self.stopped_early
        if self.log_report is not None:
            results["estimates"] = {
                split: {name: _finite(scores) for name, scores in found.items()}
                for split, found in self.log_report.evaluations.items()
            }
        with replacing(folder / "results.json") as temporary:
            temporary.write_text(json.dumps(results, indent=2) + "\n")

    def __str__(self) -> str:
        notes = []
        if self.trained_on != "exact":
            stand_in = "pool of known decisions" if self.trained_on == "pool" else self.trained_on
            notes.append(
                f"The models were trained on the {stand_in}, but scored on the full problem."
            )
        if self.stopped_early:
            notes.append(EARLY_SOLVES.format(self.stopped_early))
        return "\n".join([self._table(), *notes])

    def _table(self) -> str:
        if self.log_report is not None:
            of_all = {method: winner.scores for method, winner in self.winners.items()}
            origins = {method: _origin(winner) for method, winner in self.winners.items()}
            best, maximize = self.best_method, self.oracle.maximize
            return "\n".join(table_lines(self.log_report, of_all, origins, best, maximize))
        scores = self.winners[self.best_method].scores
        splits = [split for split in ("train", "val", "test") if f"{split}_regret" in scores]
        # Where every best objective is zero, regret has nothing to be a percentage of.
        relative = all(math.isfinite(scores[f"{split}_regret"]) for split in splits)
        key, style = ("regret", ">14.3%") if relative else ("mean_regret", ">14.4g")
        width = max(map(len, ["method", *self.winners]))
        lines = [
            f"  {'method':<{width}}"
            + "".join(f"{split + ' regret':>14}" for split in splits)
            + "  model"
        ]
        for method, winner in self.winners.items():
            mark = "*" if method == self.best_method else " "
            cells = "".join(format(winner.scores[f"{split}_{key}"], style) for split in splits)
            lines.append(f"{mark} {method:<{width}}{cells}  {_origin(winner)}")
        starred = "* chosen on validation regret" if self._chosen else "* lowest validation regret"
        return "\n".join([*lines, starred, *self._legend(relative)])

    def _legend(self, relative: bool) -> list[str]:
        """What the regrets are measured against."""
        loss = "reward lost" if self.oracle.maximize else "extra cost"
        unit = "a percentage of their objective" if relative else "a mean per instance"
        values = "rewards" if self.oracle.maximize else "costs"
        values = "quantities" if isinstance(self.oracle, Plan) else values
        meaning = (
            f"Regret is the {loss} against the best decisions in hindsight, which know each "
            f"instance's true {values}. It is shown as {unit}."
        )
        source = _source_of_costs(self._data_description.get("settings"), values)
        return [line for text in (meaning, source) for line in textwrap.wrap(text, 88)]


def _source_of_costs(settings: dict[str, Any] | None, values: str) -> str:
    unavoidable = "adds regret that no model can avoid, so compare methods within a column."
    if not settings:
        return (
            f"Each column takes the {values} given for its own split as true. Any noise in them "
            + unavoidable
        )
    if settings.get("path") is not None:
        return (
            f"Each column takes the {values} recorded in its own part of the table as true. Any "
            f"noise in them {unavoidable}"
        )
    if settings.get("task") in (None, "planted", "hinge", "hinge_bounds"):
        return (
            "In this task the train and val costs are noisy, while the test costs are the "
            f"noise-free expected costs, so test regret is on a smaller scale. Noise {unavoidable}"
        )
    return "In this task the train, val and test costs are all drawn in the same way."


def _origin(winner: Candidate) -> str:
    if not winner.averaged:
        return "no candidate beat the starting model, so it was kept"
    others = winner.averaged - 1 + winner.with_start
    if not others:
        return winner.name
    return f"{winner.name}, averaged with {how_many(others, 'other')}"


def _record(candidate: Candidate) -> dict[str, Any]:
    record = asdict(candidate)
    scores = record.pop("scores")
    if not candidate.cut_short:
        del record["cut_short"]
    return record | _finite(scores)


def _finite(scores: Mapping[str, float]) -> dict[str, float | None]:
    return {name: value if math.isfinite(value) else None for name, value in scores.items()}
