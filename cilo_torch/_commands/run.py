"""What the commands that train share: the data, the oracle and the folder."""

from pathlib import Path
from typing import Any

from jsonargparse import Namespace
from lightning.pytorch.utilities import rank_zero_only

from cilo_torch._commands import components
from cilo_torch._commands.source import Source
from cilo_torch._commands.stopping import Signals
from cilo_torch._files import replacing, unused_path
from cilo_torch.inference import Checkpoint
from cilo_torch.oracles import Pool
from cilo_torch.predictors import Scaled
from cilo_torch.training import (
    DecisionData,
)

# Under DDP every process runs the command.
say = rank_zero_only(print)


class Run:
    def __init__(
        self,
        model: Namespace,
        source: Source,
        options: dict[str, Any],
        config_text: str,
        signals: Signals,
    ) -> None:
        self.signals = signals
        self.model, self.options, self.config_text = model, dict(options), config_text
        self.start = None if model.start_from is None else Checkpoint(model.start_from)
        self.dataset = source.for_training(self.start)
        self.instances = self.dataset.instances
        table, self.any_size = self.instances.table, self.dataset.description.get("any_size", False)
        self.oracle = self.stated_oracle = components.build_oracle(
            model.oracle,
            table.costs.shape[1],
            table.item_names,
            self.instances.given,
            self.dataset.oracle,
        )
        splits = self.instances.bind(self.oracle).for_training
        self.data = DecisionData(
            self.oracle,
            *map(splits.get, ("train", "val", "test")),
            batch_size=source.rows_in_a_batch,
            seed=source.seed or 0,
            estimate=source.estimate,
            regression=components.build_regression(
                model.regression, table.features, self.oracle.dim
            ),
        ).with_limits()
        self.oracle = self.data.oracle
        self.features, self.costs, self.problem = self.data.split("train")
        self.folder = Path(self.options.pop("default_root_dir", Path("runs") / self.dataset.name))
        self.sizes = {name: len(self.data.split(name)[0]) for name in splits}

    def _own_pool(self) -> Pool | None:
        if self.model.pool_share is None:
            return None
        if self.model.train_on not in ("auto", "pool"):
            raise ValueError(
                "--model.pool_share asks for training on a pool, so it cannot be used with "
                f"--model.train_on {self.model.train_on}"
            )
        return Pool(self.oracle, self.model.pool_share, seed=self.data.seed % 2**32)

    def _introduce(self) -> None:
        sizes = ", ".join(f"{size} {name}" for name, size in self.sizes.items())
        say(f"{self.dataset.name}: {sizes} instances; {self.oracle}")

    def _new_predictor(self, defaults_to_item_net: bool) -> Scaled:
        return components.build_scaled_predictor(
            self.model.predictor or (components.ITEM_NET if defaults_to_item_net else None),
            (self.features, self.costs, self.problem),
            any_size=self.any_size,
            is_series=self.instances.table.period is not None,
        )

    def _log_folder(self, name: str) -> Path:
        folder = unused_path(self.folder / "tensorboard", name)
        if rank_zero_only.rank == 0:  # type: ignore[attr-defined]
            with replacing(folder / "config.yaml") as temporary:
                temporary.write_text(self.config_text, encoding="utf-8")
        return folder

    def _say_where(self, files: str) -> None:
        print(f"Wrote {files} to {self.folder}")
        print(f"See the curves with: tensorboard --logdir {self.folder / 'tensorboard'}")
