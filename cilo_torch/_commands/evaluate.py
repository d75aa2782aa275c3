"""`cilo validate` and `cilo test`."""

import math
from dataclasses import replace
from typing import Any, Literal

from jsonargparse import Namespace
from lightning.pytorch.callbacks import ProgressBar
from lightning.pytorch.utilities import rank_zero_only

from cilo_torch import training
from cilo_torch._checks import EARLY_SOLVES
from cilo_torch._commands import components
from cilo_torch._commands.job import Job
from cilo_torch._commands.source import Source
from cilo_torch._lightning import default_accelerator
from cilo_torch.data import Table
from cilo_torch.inference import Checkpoint, DecisionModel


def validate(job: Job, ckpt_path: str) -> None:
    """Print a trained model's regret on its validation data, or on a new table.

    The checkpoint remembers its data settings. Only instances that are in its validation part,
    or are new to it, are scored. For a log, the command prints an estimate of what the model's
    decisions would have cost. It writes no file.

    For example:

        cilo validate --ckpt_path runs/sales/best.ckpt

    Args:
        ckpt_path: The checkpoint of the model to score, such as a run's best.ckpt.
    """
    _score(job, ckpt_path, "val")


def test(job: Job, ckpt_path: str) -> None:
    """Print a trained model's regret on its test data, or on a new table.

    The checkpoint remembers its data settings. Only instances that are in its test part, or are
    new to it, are scored. For a log, the command prints an estimate of what the model's
    decisions would have cost. It writes no file.

    For example:

        cilo test --ckpt_path runs/sales/best.ckpt

    Args:
        ckpt_path: The checkpoint of the model to score, such as a run's best.ckpt.
    """
    _score(job, ckpt_path, "test")


def opened(
    stored: Checkpoint, config: Namespace, source: Source, with_costs: bool
) -> tuple[DecisionModel, Table]:
    """The checkpoint's model, with the config's own oracle or network, and the data for it."""
    if source.path is not None:
        settings = source.schema_settings(stored.schema)
        table = stored.read(source.path, with_costs=with_costs, **settings)
    elif source.task or "settings" in stored.description:
        table = source.test_part()
    else:
        raise ValueError(f"{stored.path} does not say what it was trained on; give --data.path")
    dim, oracle = stored.oracle["dim"], config.oracle
    model = stored.build(
        predictor=components.own_predictor(stored, config.predictor, table.features),
        oracle=oracle and components.build_oracle(oracle, table, dim),
    )
    if oracle is not None and len(table.item_names) > dim and stored.oracle["arguments"] is None:
        model = replace(model, oracle=components.build_oracle(oracle, table))  # For larger groups.
    return model, table


def _score(job: Job, ckpt_path: str, part: Literal["val", "test"]) -> None:
    source = job.source
    model, table = opened(Checkpoint(ckpt_path), job.model, source, with_costs=True)
    instances: Table | dict[str, Any] = table
    if source.path is None:
        task = source.draw_task()
        instances = {"train": task.train, part: getattr(task, part)}
    has_bar = any(isinstance(each, ProgressBar) for each in job.options.get("callbacks", []))
    options = {"accelerator": default_accelerator(), "devices": 1, "enable_progress_bar": has_bar}
    scores = training.evaluate(
        model,
        instances,
        part,
        trainer=options | job.options,
        drop_infeasible=source.drop_infeasible,
        regression=components.build_regression(
            job.model.regression, table.features, model.oracle.dim
        ),
        seed=source.seed or 0,
    )
    lines = (f"{part}/{name:<12} {value:.9g}" for name, value in scores.items())
    is_log = "paid" in scores
    rank_zero_only(print)(in_words(scores, model.oracle.maximize) if is_log else "\n".join(lines))
    say_if_approximate(model.oracle.stopped_early)


def say_if_approximate(stopped_early: int) -> None:
    if stopped_early:
        print(EARLY_SOLVES.format(stopped_early))


def in_words(scores: dict[str, float], maximize: bool) -> str:
    """The result of `evaluate_on_log`, as lines to print."""
    word, verb = ("reward", "earned") if maximize else ("cost", "paid")
    estimate = f"Estimated mean {word} of the model's decisions: {scores['cost']:.5g}"
    if not math.isfinite(scores["high"]):
        return f"{estimate}. The log sets no bound on it, so this is only a guess."
    lines = [f"{estimate} (95% interval {scores['low']:.5g} to {scores['high']:.5g})"]
    if math.isfinite(scores["paid"]):
        low, high = scores["change_low"], scores["change_high"]
        verdict = "The log cannot show whether the model beats the logged decisions."
        if low > 0 or high < 0:
            better = "better" if (low > 0) == maximize else "worse"
            verdict = f"By this estimate the model is {better} than the logged decisions."
        lines += [
            f"Mean {word} actually {verb} in the log: {scores['paid']:.5g}",
            f"Estimated change: {scores['change']:+.4g} (95% interval {low:+.4g} to {high:+.4g})",
            verdict,
        ]
    return "\n".join(lines)
