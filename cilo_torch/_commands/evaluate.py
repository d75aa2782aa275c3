"""`cilo validate`, `cilo test` and `cilo predict`."""

from pathlib import Path
from typing import Any

from jsonargparse import Namespace
from lightning import Trainer
from torch import Tensor

from cilo_torch._commands import components
from cilo_torch._commands.decisions import write_decisions
from cilo_torch._commands.source import Source
from cilo_torch.losses import MSELoss
from cilo_torch.oracles import Oracle
from cilo_torch.training import DecisionData, DecisionModel, DecisionModule, _checkpoint


def rebuild(
    stored: dict[str, Any],
    path: str,
    model: Namespace,
    features: Tensor,
    oracle: Oracle | None = None,
) -> DecisionModel:
    """The checkpoint's model, with the config's oracle if it has one, and the user's own class."""
    predictor = None
    dim = stored["oracle"]["dim"]
    if stored["predictor"]["arguments"] is None and model.predictor is not None:
        predictor, _ = components.build_predictor(model.predictor, features, dim)
    if oracle is None and model.oracle is not None:
        oracle = components.build_oracle(model.oracle, dim, None)
        components.pair_costs(oracle, stored["data"].get("item_names") or [], stored["oracle"])
    return _checkpoint.unpack(stored, path, predictor, oracle)


class Trained:
    def __init__(self, stored: dict[str, Any], path: str, model: Namespace, source: Source) -> None:
        self.stored, self.path, self.model, self.source = stored, path, model, source
        if not (stored["data"] or source.path or source.task):
            raise ValueError(f"{path} does not say what it was trained on; give --data.path")

    def score(self, split: str, options: dict[str, Any]) -> None:
        features, costs = self.source.for_evaluation(split, self.stored["data"])
        model = rebuild(self.stored, self.path, self.model, features)
        module = DecisionModule(model.predictor, MSELoss(model.oracle))
        data = DecisionData(model.oracle, **{split: (features, costs)})  # type: ignore[arg-type]
        trainer = Trainer(**{"logger": False, "enable_progress_bar": False, **options})
        (trainer.validate if split == "val" else trainer.test)(module, data)

    def predict(self, output: Path) -> None:
        for name, used in (("checkpoint", self.path), ("table", self.source.path)):
            if used is not None and output.resolve() == Path(used).resolve():
                raise ValueError(f"--output {output} would overwrite the {name}")
        if output.suffix.lower() in (".parquet", ".npz", ".xlsx", ".tsv", ".json"):
            raise ValueError(f"decisions are written as CSV, so name {output} .csv")
        features, key_names, keys = self.source.for_prediction(self.stored["data"])
        model = rebuild(self.stored, self.path, self.model, features)
        item_names = self.stored["data"].get("item_names")
        write_decisions(output, model, features, key_names, keys, item_names)
        print(f"Wrote decisions for {len(keys)} instances to {output}")
