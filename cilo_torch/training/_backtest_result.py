"""What a backtest found, as objects, words and files."""

import json
import math
import textwrap
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from cilo_torch._files import replacing, set_aside_earlier_run
from cilo_torch._names import amount, how_many, percent
from cilo_torch.data import Table
from cilo_torch.inference import DecisionModel
from cilo_torch.oracles import Oracle, Plan, Problem
from cilo_torch.training._bootstrap import Gain, total_gain
from cilo_torch.training._realised import PERFECT
from cilo_torch.training._report.page import report
from cilo_torch.training._result import SearchResult

_FORMAT_VERSION = 1
_ROUNDING = 1e-10
_SAFETY = "safety stock"


@dataclass(frozen=True)
class Fold:
    """One test block of a backtest, and the forecast (the *winner*) that was chosen before it.

    The example of `backtest` shows where to find them.

    Attributes:
        first: The date of the block's first period.
        last: The date of its last period.
        choice: A description of the winner, such as "spo+, mixed with 30% of the baseline".
        model: The model in the winner, before any mixing: the name of a method, "the average of the
            methods" or "the recent mean".
        baseline_weight: The share, from 0 to 1, of your own forecast (the baseline) in the winner.
        val_mean_regrets: Each forecast's mean regret on the validation periods before the block.
    """

    first: str
    last: str
    choice: str
    model: str
    baseline_weight: float
    val_mean_regrets: dict[str, float]


@dataclass(frozen=True, repr=False)
class BacktestResult:
    """The forecasts that a `backtest` made, and how good their decisions were.

    Printing it gives the verdict and a table. The example of `backtest` shows its use.

    Each forecast has a name. "baseline" is your own forecast, or each item's recent mean cost if
    the table has none. Each method goes by its own name. "best" is the *winner*, the model that was
    chosen before each test block. `objectives`, `regret`, `gains` and `gain` also know "perfect",
    for perfect foresight: deciding on the true costs. For a plan, "safety stock" is the baseline
    with scenarios from its own past errors.

    Attributes:
        table: The whole time series.
        problem: The optimisation problem of each tested period, as an `oracles.Problem`.
        costs: The true costs of those periods, `(folds × test_size, dim)`, in time order.
        dates: The date of each tested period.
        predictions: Each forecast's predicted costs by name, in the same shape as `costs`, or a
            plan's scenarios. A method
            that failed to train before some block is left out.
        folds: The test blocks, each with the winner that was chosen for it.
        final: The result of the last search, which used all the periods.
        unit: The unit of the objective, such as "EUR".
        intervals: For a plan, the winner's 80% interval for each item, `(periods, items, 2)`.
        carried: With `carry`, each forecast's own problem, which has the states that it led to.
            "perfect" then knows one period at a time, so a forecast can beat it.
        state_names: The names in `given` that were carried.
    """

    table: Table
    problem: Problem
    costs: Tensor
    dates: list[str]
    predictions: dict[str, Tensor]
    folds: list[Fold]
    final: SearchResult
    unit: str = ""
    intervals: Tensor | None = None
    carried: dict[str, Problem] = field(default_factory=dict)
    state_names: list[str] = field(default_factory=list)

    @property
    def best(self) -> nn.Module:
        """The predictor to use from now on, which was chosen by the last search."""
        return self.final.best

    @property
    def model(self) -> DecisionModel:
        """That predictor with its oracle and schema, as `load` would give it."""
        return self.final.model

    @property
    def oracle(self) -> Oracle:
        """The optimisation problem, with its costs in the order of the table's items."""
        return self.final.oracle

    @property
    def blocks(self) -> list[slice]:
        """For each fold, the slice that selects its periods from `costs` or `predictions`."""
        size = len(self.dates) // len(self.folds)
        return [slice(start, start + size) for start in range(0, len(self.dates), size)]

    @cached_property
    def objectives(self) -> dict[str, Tensor]:
        """The true objective of each forecast's decisions, by name, as `(folds × test_size,)`.

        The entry "perfect" decides each period on its true values.
        """
        return {
            name: self._of(name).realised(each, self.costs) for name, each in self._lifted.items()
        }

    @cached_property
    def decisions(self) -> dict[str, Tensor]:
        """Each forecast's decisions, by the same names, as calling the oracle returns them."""
        return {name: self.problem.unlift(each, each) for name, each in self._lifted.items()}

    @property
    def states(self) -> dict[str, dict[str, Tensor]]:
        """With `carry`, the state at the start of each period, by forecast and then by its name."""
        problems = self.carried.items()
        return {name: {n: each.given[n] for n in self.state_names} for name, each in problems}

    @cached_property
    def service(self) -> dict[str, dict[str, float]]:
        """For a `Newsvendor`, each forecast's `fill_rate` and `waste`, as in `Plan.service`."""
        plan, named = self.problem.oracle, self.decisions.items()
        if not isinstance(plan, Plan):
            return {name: {} for name, _ in named}
        return {name: plan.service(each, self.costs, self._of(name)) for name, each in named}

    @property
    def coverage(self) -> float | None:
        """How often the winner's `intervals` held the true quantity, if it has any."""
        if self.intervals is None:
            return None
        low, high = self.intervals.unbind(-1)
        held = self.problem.masked(((low <= self.costs) & (self.costs <= high)).double())
        return (held.sum() / self.problem.masked(torch.ones_like(held)).sum()).item()

    @cached_property
    def _lifted(self) -> dict[str, Tensor]:
        forecasts = self.predictions | {PERFECT: self.problem.as_forecast(self.costs)}
        return {name: self._of(name).decide(each) for name, each in forecasts.items()}

    def _of(self, name: str) -> Problem:
        return self.carried.get(name, self.problem)

    def regret(self, name: str, periods: slice = slice(None)) -> float:
        """Return how far a forecast's decisions fell short of perfect foresight, as a share.

            regret = Σ (objective − perfect objective) / Σ |perfect objective|

        When maximising, the difference is the other way round. With `carry` it can be negative.

        Args:
            name: The forecast, such as "best", "baseline" or "spo+".
            periods: The tested periods to sum over, such as one of `blocks`. The default is all.
        """
        best = self.objectives[PERFECT][periods]
        shortfall = self.problem.sign * (self.objectives[name][periods] - best)
        shortfall = shortfall if self.carried else shortfall.clamp(min=0)
        return (shortfall.sum() / best.abs().sum()).item()

    def gains(self, name: str = "best", against: str = "baseline") -> Tensor:
        """Return how much better one forecast's decisions were than another's, in each period.

        Args:
            name: The forecast to judge.
            against: The forecast to compare it with.

        Returns:
            The gains, `(folds × test_size,)`, in the unit of the objective. A positive gain means
            that `name` did better, whether the problem minimises or maximises.
        """
        own, other = self.objectives[name], self.objectives[against]
        is_rounding = (other - own).abs() <= _ROUNDING * own.abs()
        return (self.problem.sign * (other - own)).masked_fill(is_rounding, 0.0)

    def gain(self, name: str = "best", against: str = "baseline") -> Gain:
        """Return the total of `gains` over all tested periods, with its 95% confidence interval.

        Args:
            name: The forecast to judge.
            against: The forecast to compare it with.
        """
        return total_gain(self.gains(name, against).numpy(), self.cycle)

    @property
    def cycle(self) -> int:
        """The shortest run of periods that `gain` resamples for its interval, such as 7 days."""
        return {"hour": 24, "day": 7}.get(str(self.table.period), 2)

    @property
    def earns(self) -> bool:
        """Whether the results speak of earnings rather than costs.

        They do if the problem maximises, or if its best total cost is negative, as it is for a
        battery that trades at a profit.
        """
        return self.problem.oracle.maximize or bool(self.objectives[PERFECT].sum() < 0)

    @property
    def baseline_name(self) -> str:
        """What the baseline is, in words."""
        recent = "the recent level" if isinstance(self.oracle, Plan) else "the recent mean"
        return recent if self.table.baseline is None else "your own forecast"

    @property
    def verdict(self) -> str:
        """The winner's gain over the baseline, and whether that could be chance, in words."""
        rival = self.baseline_name
        span = f"Over the {how_many(len(self.dates), str(self.table.period))}"
        span += f" from {self.dates[0]} to {self.dates[-1]}"
        sentences = [f"{span}, {self._comparison('baseline', rival)}"]
        if _SAFETY in self.predictions:
            comparison = self._comparison(_SAFETY, "that rival")
            sentences.append(f"The fairer rival adds a safety stock, and {comparison}")
        return " ".join(sentences)

    def _comparison(self, against: str, rival: str) -> str:
        gain, unit = self.gain("best", against), f" {self.unit}".rstrip()
        if not self.gains("best", against).any():
            return f"the winner's decisions did exactly as well as those from {rival}."
        size = f"{amount(abs(gain.total))}{unit}"
        if self.earns:
            outcome = f"earned {size} {'more' if gain.total >= 0 else 'less'} than"
        else:
            outcome = f"saved {size} against" if gain.total >= 0 else f"cost {size} more than"
        sentence = f"the winner {outcome} {rival}"
        if math.isnan(gain.low):
            return f"{sentence}. That is too short a test to tell whether this is chance."
        interval = f"95% interval of the gain: {amount(gain.low)} to {amount(gain.high)}{unit}"
        chance = "could be chance" if gain.could_be_chance else "is unlikely to be chance"
        return f"{sentence} ({interval}). This difference {chance}."

    def save(self, folder: str | Path) -> None:
        """Write the report to `report.html`, its figures to `backtest.json`, and `best.ckpt`.

        Args:
            folder: The folder to write in. An earlier run's files move to a subfolder of it.
        """
        folder, final = Path(folder), self.final
        files = {"report.html": report(self), "backtest.json": json.dumps(self._record(), indent=2)}
        set_aside_earlier_run(folder)
        final.model.save(folder / "best.ckpt", final._data_description)
        for name, text in files.items():
            with replacing(folder / name) as temporary:
                temporary.write_text(text + "\n", encoding="utf-8")

    def __str__(self) -> str:
        width = max(map(len, self.objectives))
        # With perfect foresight a plan may cost nothing, so a percentage of that says little.
        is_plan = isinstance(self.oracle, Plan)
        first = "total" if is_plan else "regret"
        lines = [f"{'':<{width}}  {first:>8}  {'gain over the baseline':>24}  95% interval"]
        for name in self.objectives:
            gain = self.gain(name)
            has_interval = name != "baseline" and not math.isnan(gain.low)
            interval = f"{amount(gain.low)} to {amount(gain.high)}" * has_interval
            total = amount(self.objectives[name].sum().item())
            score = total if is_plan else percent(self.regret(name))
            lines.append(
                f"{name:<{width}}  {score:>8}  {amount(gain.total):>24}  {interval}".rstrip()
            )
        legend = (
            'The row "mse" is trained for accuracy, and other methods for good decisions. '
            + 'The row "perfect" decides on what came true. '
            + "It looks only one period ahead, so it can be beaten. " * bool(self.carried)
            + "Regret is how far a forecast falls short of that result, as a percentage of it. "
            * (not is_plan)
            + 'The row "best" is the winner, which was chosen before each test block from earlier '
            "periods alone."
        )
        return "\n".join([*textwrap.wrap(self.verdict, 88), *lines, *textwrap.wrap(legend, 88)])

    def _record(self) -> dict[str, Any]:
        def finite(value: float) -> float | None:
            return value if math.isfinite(value) else None

        return {
            "format_version": _FORMAT_VERSION,
            "verdict": self.verdict,
            "baseline": self.table.baseline_names,
            "unit": self.unit,
            "gaps": {"filled_values": self.table.filled, "dropped_periods": self.table.dropped},
            "methods": {
                name: {
                    "regret": finite(self.regret(name)),
                    "objective": objectives.sum().item(),
                    **{key: finite(share) for key, share in self.service[name].items()},
                    "gain": {
                        key: finite(value) for key, value in self.gain(name)._asdict().items()
                    },
                }
                for name, objectives in self.objectives.items()
            },
            "folds": [
                asdict(fold)
                | {"regrets": {name: finite(self.regret(name, block)) for name in self.predictions}}
                for fold, block in zip(self.folds, self.blocks, strict=True)
            ],
            "final_choice": self.final.winners["best"].name,
            **({} if self.coverage is None else {"interval_coverage": self.coverage}),
            **({"carried": self.state_names} if self.carried else {}),
            "dates": self.dates,
            "objectives": {name: each.tolist() for name, each in self.objectives.items()},
        }
