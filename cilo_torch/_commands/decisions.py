"""The file that `cilo predict` writes."""

import csv
import re
from collections.abc import Iterator
from pathlib import Path

import torch
from torch import Tensor

from cilo_torch._files import replacing
from cilo_torch.inference import DecisionModel
from cilo_torch.oracles import variable_names

_ROWS_AT_ONCE = 8192
_FORMULA = re.compile(r"(?![+-]?\d+(\.\d+)?$)[=+\-@\t\r]")


def write_decisions(
    path: Path,
    model: DecisionModel,
    features: Tensor,
    key_names: list[str],
    keys: list[tuple[str, ...]],
    item_names: list[str] | None,
) -> None:
    """One row for each instance: its key, its decisions, and their predicted objective."""
    names, places = zip(*variable_names(model.oracle, item_names), strict=True)
    header = [*key_names, *names, "predicted_objective"]
    with replacing(path) as temporary, temporary.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(map(_as_text, header))
        for key, numbers in zip(keys, _decide(model, features, list(places)), strict=True):
            writer.writerow([*map(_as_text, key), *numbers])


def _as_text(cell: str) -> str:
    """An apostrophe stops a spreadsheet from running a cell as a formula."""
    return f"'{cell}" if _FORMULA.match(cell) else cell


@torch.no_grad()
def _decide(model: DecisionModel, features: Tensor, places: list[int]) -> Iterator[list[str]]:
    oracle = model.oracle
    predicted = torch.cat([model.predictor(batch) for batch in features.split(_ROWS_AT_ONCE)])
    # In float64 a decision at a bound such as 0.1 is written as that bound.
    problem = oracle.bind()
    whole = problem.lift(predicted.double(), "predicted costs")
    problem.require_bounded(whole, "predicted costs")
    for lifted in whole.split(_ROWS_AT_ONCE):
        variables = problem.variables(lifted)
        objectives = problem.sign * (lifted * problem.from_variables(variables)).sum(-1)
        variables = torch.nn.functional.pad(variables, (0, 1))[:, places]  # Place −1 is a zero.
        for row, objective in zip(variables.tolist(), objectives.tolist(), strict=True):
            yield [*(f"{value + 0.0:.15g}" for value in row), f"{objective + 0.0:.7g}"]
