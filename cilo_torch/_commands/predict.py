"""`cilo predict`."""

import csv
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

import torch

from cilo_torch._commands.evaluate import opened, say_if_approximate
from cilo_torch._commands.job import Job
from cilo_torch._files import replacing
from cilo_torch._lightning import build_trainer
from cilo_torch._names import how_many
from cilo_torch.inference import Checkpoint, DecisionModel

_DTYPES = {
    "64-true": torch.float64,
    "32-true": torch.float32,
    "16-true": torch.float16,
    "16-mixed": torch.float16,
    "bf16-true": torch.bfloat16,
    "bf16-mixed": torch.bfloat16,
}
_OTHER_FORMATS = re.compile(r"\.(ckpt|gz|html|json|lp|mps|npz|parquet|pq|pt|py|tsv|xlsx|ya?ml)")
_FORECAST = re.compile(r"predicted_|(expected|low|high)(\[|$)")
_FORMULA = re.compile(r"(?![+-]?\d+(\.\d+)?$)[=+\-@\t\r]")


def predict(job: Job, ckpt_path: str, output: str = "decisions.csv") -> None:
    """Write a trained model's decisions for a table of features.

    The command writes a CSV file with each instance's key, decision and predicted objective.
    The checkpoint remembers its columns and data settings, so a new table needs only
    --data.path, and no cost columns. Without --data.path, the table that the model was trained
    on is decided, or the test part of its built-in task. For a time series, append the coming
    period's rows to the history, and leave their costs empty.

    For example:

        cilo predict --ckpt_path runs/sales/best.ckpt --data.path next_week.csv

    Args:
        ckpt_path: The checkpoint of the model to decide with, such as a run's best.ckpt.
        output: The CSV file to write. An existing file is replaced, unless the model is made
            from it or reads it.
    """
    stored = Checkpoint(ckpt_path)
    _require_free(Path(output), stored, job)
    model, table = opened(stored, job.model, job.source, with_costs=False)
    with _predicting(model, job.options):
        rows = model.decide(table, drop_infeasible=job.source.drop_infeasible)
    lines = zip(*(_cells(name, values) for name, values in rows.items()), strict=True)
    with replacing(output) as temporary, temporary.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(lines)
    print(f"Wrote {how_many(len(next(iter(rows.values()))), 'row')} of decisions to {output}")
    say_if_approximate(model.oracle.stopped_early)


def _cells(name: str, values: Any) -> Iterator[str]:
    yield _as_text(name)
    if isinstance(values, list):
        yield from map(_as_text, values)
    else:
        form = ".7g" if _FORECAST.match(name) else ".15g"
        yield from (
            "" if math.isnan(value) else format(value + 0.0, form) for value in map(float, values)
        )


def _as_text(cell: str) -> str:
    """An apostrophe stops a spreadsheet from running a cell as a formula."""
    return f"'{cell}" if _FORMULA.match(cell) else cell


def _require_free(output: Path, stored: Checkpoint, job: Job) -> None:
    """Refuse an output that is, or looks like, a file that a model is made from."""
    if _OTHER_FORMATS.fullmatch(output.suffix.lower()):
        raise ValueError(f"decisions are written as CSV, so --output {output} should end in .csv")
    if not output.is_file():
        return
    notes = stored.description
    used = [stored.path, job.source.path, notes.get("settings", {}).get("path")]
    used += [*job.inputs, *notes.get("inputs", [])]
    is_input = any(path and Path(path).exists() and output.samefile(path) for path in used)
    with suppress(ValueError):  # It may be a copy of the training table.
        is_input = is_input or len(stored.read(output)) > 0
    if is_input:
        raise ValueError(
            f"--output {output} would overwrite an input of the model, or a table like its own"
        )


@contextmanager
def _predicting(model: DecisionModel, options: dict[str, Any]) -> Iterator[None]:
    """Gives the predictor the device and precision asked for: by default, the CPU and its own."""
    asked = {name: options[name] for name in ("accelerator", "precision") if name in options}
    trainer = build_trainer(**{"accelerator": "cpu", **asked}, devices=1, barebones=True)
    device, precision = trainer.strategy.root_device, trainer.precision
    if precision not in _DTYPES:
        raise ValueError(f"predict cannot use trainer.precision={precision}")
    model.predictor.to(device)
    if "precision" in asked and precision.endswith("-true"):
        model.predictor.to(_DTYPES[precision])
    mixed = precision.endswith("-mixed")
    with torch.autocast(device.type, _DTYPES[precision]) if mixed else nullcontext():
        yield
