"""`cilo validate`, `cilo test` and `cilo predict`."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from jsonargparse import Namespace
from lightning import Trainer
from lightning.pytorch.callbacks import ProgressBar

from cilo_torch._checks import EARLY_SOLVES
from cilo_torch._commands import components
from cilo_torch._commands.decisions import write_decisions
from cilo_torch._commands.held_out import AllSeenError
from cilo_torch._commands.instances import Instances
from cilo_torch._commands.source import Source
from cilo_torch._modules import weight_dtype
from cilo_torch._names import how_many
from cilo_torch.inference import Checkpoint, DecisionModel
from cilo_torch.losses import MSELoss
from cilo_torch.oracles import Oracle
from cilo_torch.predictors import Scaled
from cilo_torch.training import DecisionData, DecisionModule, evaluate_on_log

_DTYPES = {
    "64-true": torch.float64,
    "32-true": torch.float32,
    "16-true": torch.float16,
    "16-mixed": torch.float16,
    "bf16-true": torch.bfloat16,
    "bf16-mixed": torch.bfloat16,
}
_OTHER_FORMATS = re.compile(r"\.(ckpt|gz|html|json|lp|mps|npz|parquet|pq|pt|py|tsv|xlsx|ya?ml)")


def build_trainer(**options: Any) -> Trainer:
    try:
        return Trainer(**options)
    except ImportError as error:  # Some precisions and strategies need a package of their own.
        asked = (name for name in ("precision", "strategy", "model_registry") if name in options)
        settings = ", ".join(f"trainer.{name}={options[name]}" for name in asked)
        reason = " ".join(str(error).split())
        raise ValueError(f"a trainer with {settings} cannot be built: {reason}") from error


def rebuild(
    stored: Checkpoint, model: Namespace, instances: Instances, oracle: Oracle | None = None
) -> DecisionModel:
    """Build the checkpoint's model, taking the oracle or a custom predictor from the config."""
    predictor, table, dim = None, instances.table, stored.oracle["dim"]
    if stored.predictor["arguments"] is None and model.predictor is not None:
        predictor, _ = components.build_predictor(model.predictor, table.features, dim)

    def configured(dim: int, columns: list[str] | None) -> Oracle:
        given = instances.given
        return components.build_oracle(model.oracle, dim, columns, given, earlier=stored.oracle)

    if oracle is None and model.oracle is not None:
        oracle = configured(dim, stored.description.get("item_names"))
    built = stored.build(predictor=predictor, oracle=oracle)
    if table.present is None or (items := table.present.shape[1]) == dim:
        return built
    if (stored.predictor["arguments"] or {}).get("out_features") is not None:
        raise ValueError(
            f"a group has {items} rows, but this model takes at most {dim}; train it with "
            f"--data.pad {items}, or with the default predictor, which takes any number"
        )
    larger = built.oracle.resized(items) if model.oracle is None else configured(items, None)
    return replace(built, oracle=larger)


class Trained:
    def __init__(self, stored: Checkpoint, model: Namespace, source: Source) -> None:
        self.stored, self.model, self.source = stored, model, source
        if not ("settings" in stored.description or source.path or source.task):
            raise ValueError(f"{stored.path} does not say what it was trained on; give --data.path")

    def score(self, split: str, options: dict[str, Any]) -> None:
        try:
            instances = self.source.for_evaluation(split, self.stored)
        except AllSeenError:
            if not (split == "val" and (scores := self.stored.description.get("validation"))):
                raise
            print(
                "The saved model was also trained on its validation periods. These scores are "
                "from the networks that had not seen them, on which it was chosen:"
            )
            for name in ("regret", "mean_regret", "cost"):
                print(f"val/{name:<12} {scores[f'val_{name}']:.7g}")
            return
        model = rebuild(self.stored, self.model, instances)
        module = DecisionModule(model.predictor, MSELoss(model.oracle))
        bound = instances.bind(model.oracle)
        model.problem_for(*bound.splits[split][1:])
        splits = bound.for_training
        features = instances.table.features
        regression = components.build_regression(self.model.regression, features, model.oracle.dim)
        data = DecisionData(
            model.oracle, **splits, seed=self.source.seed or 0, regression=regression
        )
        data.warn_of_limits(model.predictor, split)
        bare = {"logger": False, "enable_progress_bar": _has_bar(options)}
        trainer = build_trainer(**bare | options)
        is_log = split in data.estimates
        (trainer.validate if split == "val" else trainer.test)(module, data, verbose=not is_log)
        if is_log and trainer.is_global_zero:
            scores = evaluate_on_log(model.predictor, data.estimates[split])
            print(in_words(scores, model.oracle.maximize))
        say_if_approximate(data.stopped_early)

    def predict(self, output: Path, options: dict[str, Any], inputs: list[str]) -> None:
        self._require_free(output, inputs)
        instances = self.source.for_prediction(self.stored.description)
        model, table = rebuild(self.stored, self.model, instances), instances.table
        bound = instances.bind(model.oracle)
        (features, _, problem), rows = bound.splits["test"], bound.rows["test"].tolist()
        table = replace(
            table, item_names=table.item_names or self.stored.description.get("item_names", [])
        )
        with _predicting(model, options) as device:
            features = features.to(device)
            # `Scaled` casts its features itself, after centring them.
            if features.is_floating_point() and not isinstance(model.predictor, Scaled):
                features = features.to(weight_dtype(model.predictor))
            write_decisions(output, model, features, problem, table, rows)
        print(f"Wrote decisions for {how_many(len(rows), 'instance')} to {output}")
        say_if_approximate(model.oracle.stopped_early)

    def _require_free(self, output: Path, inputs: list[str]) -> None:
        """Refuse an output that is, or looks like, a file that a model is made from."""
        if _OTHER_FORMATS.fullmatch(output.suffix.lower()):
            raise ValueError(
                f"decisions are written as CSV, so --output {output} should end in .csv"
            )
        trained_on = self.stored.description
        used = [self.stored.path, self.source.path, trained_on.get("settings", {}).get("path")]
        used += [*inputs, *trained_on.get("inputs", [])]
        if output.is_file() and (
            any(path and Path(path).exists() and output.samefile(path) for path in used)
            or self.source.is_history(output, trained_on)
        ):
            raise ValueError(
                f"--output {output} would overwrite a file that the model is made from or reads"
            )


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


def _has_bar(options: dict[str, Any]) -> bool:
    given = options.get("callbacks", [])
    callbacks = given if isinstance(given, list) else [given]
    return any(isinstance(callback, ProgressBar) for callback in callbacks)


@contextmanager
def _predicting(model: DecisionModel, options: dict[str, Any]) -> Iterator[torch.device]:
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
        yield device
