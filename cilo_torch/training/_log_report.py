"""What models would have paid on a log, beside what was paid."""

import logging
import math
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import nn

from cilo_torch._modules import evaluating
from cilo_torch.logs import Estimates, plain_regression
from cilo_torch.metrics import OffPolicyCost
from cilo_torch.training._data import DecisionData
from cilo_torch.training._realised import PERFECT, as_decided

REGRESSION = "plain regression"
_ROWS_AT_ONCE = 8192

Evaluation = dict[str, float]


@torch.no_grad()
def evaluate_on_log(predictor: nn.Module, estimates: Estimates, *, warn: bool = True) -> Evaluation:
    """Estimate what a predictor's decisions would have cost on the rows of a log.

    A log records past decisions and what was paid for them, but not what other decisions would
    have cost. This function uses the doubly robust estimates of those missing costs.

    Args:
        predictor: A module that maps features to costs. For a fair estimate, it should have been
            neither trained nor chosen on these rows.
        estimates: The log with its estimated costs, from `logs.Estimator`.
        warn: Whether to log a warning if the log says too little about the predictor's decisions.

    Returns:
        A dict of means over the rows. `cost` is the estimated objective of the predictor's
        decisions, with a 95% interval from `low` to `high`. `paid` is the objective of the logged
        decisions. `change` is `cost` minus `paid`, with an interval from `change_low` to
        `change_high`. `unseen` is the share of decisions that depend on costs which the log cannot
        reveal. `support`, the mean of `Estimates.support`, is a noisy estimate of the share of
        decisions that were also tried in the log for similar features, and should be near 1. The
        intervals are those of `metrics.OffPolicyCost`, and are infinite if the log sets no bound.

    Examples:
        The log alternates between two options that cost 3 and 4. A model that always takes the
        first one would have saved 0.5 per row:

        >>> import torch
        >>> from cilo_torch import data, logs, oracles, training
        >>> features, taken = torch.ones(20, 1), torch.arange(20) % 2
        >>> log = data.Logged(features, taken, 3.0 + taken, probabilities=torch.full([20], 0.5))
        >>> estimates = logs.Estimator(oracles.Simplex(2), log).estimates
        >>> model = torch.nn.Linear(1, 2, bias=False)
        >>> model.weight.data = torch.tensor([[1.0], [2.0]])
        >>> scores = training.evaluate_on_log(model, estimates)
        >>> round(scores["paid"], 1), round(scores["change"], 1)
        (3.5, -0.5)
    """
    features, problem = estimates.log.features, estimates.problem
    device = next(predictor.parameters(), features).device
    with evaluating(predictor):
        parts = [predictor(part.to(device)).cpu() for part in features.split(_ROWS_AT_ONCE)]
    predicted, metric = torch.cat(parts), OffPolicyCost(problem.oracle, sync_on_compute=False)
    metric.update(predicted, estimates.doubly_robust, estimates.paid, given=problem)
    decisions = problem.minimize(problem.lift(predicted.double()))
    unseen, support = estimates.coverage.leans(decisions), estimates.support(decisions)
    scores = {name: value.item() for name, value in metric.compute().items()}
    scores |= {"unseen": unseen.double().mean().item(), "support": support.mean().item()}
    log = logging.getLogger("cilo_torch").warning
    is_bounded = math.isfinite(scores["high"])
    if warn and unseen.any():
        log(
            "In %d of %d rows, the model's decision depends on costs that the log cannot show, so "
            "%s. %s",
            *(unseen.sum(), len(unseen)),
            "its interval is wider" if is_bounded else "the log sets no bound on its cost",
            estimates.coverage,
        )
    elif warn and not is_bounded:
        log(
            "The log sets no bound on the model's cost. Either the policy that made it seldom took "
            "the model's decisions in similar rows, or it has too few different outcomes. It "
            "covers about %.0f%% of those decisions",
            100 * min(max(scores["support"], 0), 1),
        )
    return scores


@dataclass(frozen=True)
class LogReport:
    """What each model's decisions are estimated to cost, when `search` validates or tests on a log.

    A log records past decisions and what was paid for them. The report is the `log_report` of a
    `SearchResult`, and the example of `evaluate_on_log` shows the figures in it.

    Attributes:
        evaluations: The results of `evaluate_on_log`, as `evaluations[split][method]`, for each of
            "val" and "test" that is a log. If the training data is a log too, the methods include
            a baseline named "plain regression".
        regression: That baseline, from `logs.plain_regression`: a linear model fitted to what was
            paid by least squares. It is None if the training data is not a log.
        regression_scores: The baseline's scores on any split that has true costs, under keys such
            as "test_regret".
    """

    evaluations: dict[str, dict[str, Evaluation]]
    regression: nn.Module | None
    regression_scores: dict[str, float]


def report_on_logs(
    data: DecisionData, predictors: Mapping[str, nn.Module], best: str
) -> LogReport | None:
    judged = {name: each for name, each in data.estimates.items() if name != "train"}
    if not judged:
        return None
    regression = None
    scores: dict[str, float] = {}
    if "train" in data.estimates:
        regression = plain_regression(
            data.estimates["train"].problem.oracle, data.estimates["train"].log
        )
        predictors = {REGRESSION: regression, **predictors}
        for split in data._splits.keys() - data.estimates.keys():
            features, true, problem = data.split(split)
            predicted = regression(features.cpu()).detach().to(features.device)
            forecasts = {REGRESSION: predicted, PERFECT: true}
            own = as_decided(forecasts, true, dict.fromkeys(forecasts, problem))[REGRESSION][1]
            scores |= {f"{split}_{name}": value for name, value in own.items()}
    last = [*judged][-1]
    evaluations = {
        split: {
            name: evaluate_on_log(predictor, estimates, warn=(name, split) == (best, last))
            for name, predictor in predictors.items()
        }
        for split, estimates in judged.items()
    }
    return LogReport(evaluations, regression, scores)


def table_lines(
    report: LogReport,
    scores: Mapping[str, Mapping[str, float]],
    origins: Mapping[str, str],
    best: str,
    maximize: bool,
) -> list[str]:
    """The comparison table, from each method's `scores` and the words for its model."""
    word, first = "reward" if maximize else "cost", next(iter(report.evaluations.values()))
    scores = {REGRESSION: report.regression_scores, **scores}
    columns = [["method", "logging policy", *first]]
    for split in ("val", "test"):
        if (found := report.evaluations.get(split)) is not None:
            paid = found[best]["paid"]
            columns.append([f"{split} {word} (est.)", _number(paid)])
            columns[-1] += [_number(each["cost"]) for each in found.values()]
            prefix = "change_" if math.isfinite(paid) else ""
            columns.append(["against paid" if prefix else "interval", ""])
            for each in found.values():
                ends = _interval(each[f"{prefix}low"], each[f"{prefix}high"], bool(prefix))
                columns[-1].append(f"{each['change']:+.3g} {ends}" if prefix else ends)
        elif f"{split}_regret" in scores[best]:
            key, style = f"{split}_regret", ".3%"
            if not math.isfinite(scores[best][key]):
                key, style = f"{split}_mean_regret", ".4g"
            columns.append([f"{split} regret", "", *(format(scores[n][key], style) for n in first)])
    notes = {"method": "model", "logging policy": "what was paid", **origins}
    notes[REGRESSION] = "linear least squares on what was paid"
    widths = [max(map(len, column)) for column in columns]
    lines = [
        f"{'*' if name == best else ' '} {name:<{widths[0]}}"
        + "".join(f"  {cell:>{width}}" for cell, width in zip(cells, widths[1:], strict=True))
        + f"  {notes[name]}"
        for name, *cells in zip(*columns, strict=True)
    ]
    legend = (
        f"Each model's {word} is a mean per instance, estimated from the log by the doubly robust "
        "method, and brackets give a 95% interval. The logging policy is whatever made the "
        "logged decisions. The best model was chosen on the validation rows, so its estimate "
        "there is slightly optimistic."
    )
    return [*lines, "* best on validation", *textwrap.wrap(legend, 88)]


def _interval(low: float, high: float, is_change: bool) -> str:
    style = "+.3g" if is_change else ".5g"
    return f"[{low:{style}}, {high:{style}}]" if math.isfinite(high - low) else "[no bound]"


def _number(value: float) -> str:
    return f"{value:.5g}" if math.isfinite(value) else "unknown"
