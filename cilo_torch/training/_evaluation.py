"""Scoring a trained model on instances that it has not seen."""

import logging
from collections.abc import Mapping
from typing import Any, Literal

from torch import nn

from cilo_torch._checks import one_of
from cilo_torch._lightning import build_trainer, quiet_lightning
from cilo_torch._names import how_many
from cilo_torch.data import Logged, Table
from cilo_torch.inference import DecisionModel
from cilo_torch.losses import Loss
from cilo_torch.training._data import DecisionData
from cilo_torch.training._log_report import evaluate_on_log
from cilo_torch.training._module import DecisionModule
from cilo_torch.training._tables import as_split

_warn = logging.getLogger("cilo_torch").warning


def evaluate(
    model: DecisionModel,
    table: Any,
    part: Literal["val", "test"] = "test",
    *,
    trainer: Mapping[str, Any] | None = None,
    drop_infeasible: bool = False,
    regression: nn.Module | None = None,
    seed: int = 0,
) -> dict[str, float]:
    r"""Score a model on a table, as `cilo test` and `cilo validate` do.

    The instances that count are those that were held out as `part` when the model was trained, and
    any that are new to it. It is an error if there are none.

    Args:
        model: The model, as from `inference.load`.
        table: A path or a data frame, which is read as the training table was, or a `data.Table`.
            It can also be a dict of splits as `DecisionData` takes them, of which `part` is scored.
        part: "val" or "test".
        trainer: Arguments for Lightning's `Trainer`. By default the model is scored on the CPU.
        drop_infeasible: Whether to leave out the instances that allow no decision.
        regression: For a log, your own network to estimate the costs, as in `search`.
        seed: For a log, the seed of that estimate.

    Returns:
        The `regret`, `mean_regret` and `cost` of `metrics.Scores`. For a log, the figures of
        `evaluate_on_log` instead.

    Examples:
        >>> import tempfile
        >>> from pathlib import Path
        >>> from cilo_torch import data, oracles, predictors, training
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = Path(folder, "t.csv")
        ...     _ = path.write_text("x,a,b\n" + "".join(f"{n},{n},9.5\n" for n in range(20)))
        ...     table = data.read_table(path, "x", ["a", "b"])
        >>> result = training.search(
        ...     predictors.Linear(1, 2), oracles.Simplex(2), table, methods=[], progress=False
        ... )
        >>> training.evaluate(result.model, table)["regret"]
        0.0
    """
    one_of("part", part, ("val", "test"))
    splits, oracle = table, model.oracle
    if not isinstance(table, Mapping):
        table = model.read(table)
        if not (parts := _unseen(model, table, part)):
            return _earlier_scores(model, table, part)
        bound = {n: model.bind(each, drop_infeasible=drop_infeasible) for n, each in parts.items()}
        splits, oracle = (
            {n: as_split(each) for n, each in bound.items()},
            bound[part].problem.oracle,
        )
    # A log's estimates come from models that are fitted on its training part.
    splits = splits if isinstance(splits[part], Logged) else {part: splits[part]}
    data = DecisionData(
        oracle, **splits, seed=seed, regression=regression, drop_infeasible=drop_infeasible
    )
    data._warn_of_limits(model.predictor, part)
    if part in data.estimates:
        return evaluate_on_log(model.predictor, data.estimates[part])
    options = {
        "accelerator": "cpu",
        "logger": False,
        "enable_progress_bar": False,
        **(trainer or {}),
    }
    with quiet_lightning():
        runner, module = (
            build_trainer(**options),
            DecisionModule(model.predictor, Loss(data.oracle)),
        )
        found = (runner.validate if part == "val" else runner.test)(module, data, verbose=False)
    return {name.partition("/")[2]: value for each in found for name, value in each.items()}


def _unseen(model: DecisionModel, table: Table, part: str) -> dict[str, Table]:
    if not (table.is_log or table.costs.numel()):
        raise ValueError(
            f"a score needs the true costs, so name them in `costs` for {table.source}"
        )
    known = scored = table.known
    if model.seen is not None and not len(
        scored := known[model.seen.instances_in(table, part, "new")]
    ):
        return {}
    if len(scored) == len(known):
        reason = (
            "is new to the model"
            if model.seen and not model.seen.whole
            else "the model cannot tell from its training data"
        )
        _warn(
            "Scoring all of %s, which %s: %s",
            table.source,
            reason,
            how_many(len(scored), "instance"),
        )
    else:
        _warn("Scoring the %s held out of training", how_many(len(scored), "instance"))
    if table.is_log and model.seen is not None:
        trained = known[model.seen.instances_in(table, "train")]
        return {"train": trained, part: scored} if len(trained) > len(scored) else {part: scored}
    return {part: scored}


def _earlier_scores(model: DecisionModel, table: Table, part: str) -> dict[str, float]:
    if part != "val" or model.seen is None or model.seen.validation is None:
        raise ValueError(
            f"{table.source} has no {part} part held out: the model was trained on all its "
            "instances, or chosen by them. Give a table with newer instances"
        )
    _warn(
        "The model was also trained on its validation periods, so these scores are from the "
        "networks that had not seen them, on which it was chosen"
    )
    return model.seen.validation
