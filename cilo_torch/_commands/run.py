"""What the commands that train share: the data, the oracle and the folder."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from lightning.pytorch.utilities import rank_zero_only

from cilo_torch import data
from cilo_torch._commands import components
from cilo_torch._commands.job import Job
from cilo_torch._files import replacing, unused_path
from cilo_torch._lightning import default_accelerator
from cilo_torch.inference import Checkpoint
from cilo_torch.oracles import Oracle, Pool, match_costs
from cilo_torch.predictors import Scaled
from cilo_torch.training import DecisionData

# Under DDP every process runs the command.
say = rank_zero_only(print)


class Run:
    """A table or a task, with the oracle that the config states for it."""

    def __init__(
        self, job: Job, start: Checkpoint | None = None, carried: Sequence[str] = ()
    ) -> None:
        self.job, self.model, self.source, self.start = job, job.model, job.source, start
        self.options = {"accelerator": default_accelerator(), "devices": 1, **job.options}
        self.folder = Path(self.options.pop("default_root_dir", Path("runs") / self.source.name))
        self.description = {"settings": self.source.notes(), "inputs": job.inputs}
        self.table: data.Table | None = None
        if self.source.path is None:
            self._task = self.source.draw_task()
            self.oracle = self._task.oracle
            if self.model.oracle is not None:
                stated = components.build_oracle(self.model.oracle, self.source.test_part())
                self.oracle = match_costs(stated, self.oracle.dim)[0]
            return
        self.table = self.source.read(start.schema if start else None)
        stated = components.build_oracle(self.model.oracle, self.table, carried=carried)
        self.oracle, schema, words = data.match(self.table.schema, stated)
        self.table = self.table.conformed_to(schema)
        if words:
            say(words)

    @cached_property
    def parts(self) -> dict[str, Any]:
        source, table, start = self.source, self.table, self.start
        if table is None:
            return {"train": self._task.train, "val": self._task.val, "test": self._task.test}
        return table.split(
            source.val_fraction,
            source.test_fraction,
            order=source.split,
            seed=source.seed or 0,
            trained=start.seen.instances_in(table, "train") if start and start.seen else None,
        )

    def load_data(self) -> DecisionData:
        source, train = self.source, self.parts["train"]
        features = train[0] if isinstance(train, tuple) else train.features
        splits = DecisionData(
            self.oracle,
            **self.parts,
            batch_size=source.rows_in_a_batch,
            seed=source.seed or 0,
            drop_infeasible=source.drop_infeasible,
            estimate=source.estimate,
            regression=components.build_regression(
                self.model.regression, features, self.oracle.dim
            ),
        ).with_limits()
        self.introduce({name: len(splits.split(name)[0]) for name in self.parts})
        return splits

    def introduce(self, sizes: dict[str, int]) -> None:
        counts = ", ".join(f"{size} {name}" for name, size in sizes.items())
        say(f"{self.source.name}: {counts} instances; {self.oracle}")

    def own_pool(self, oracle: Oracle) -> Pool | None:
        if self.model.pool_share is None:
            return None
        if self.model.train_on not in ("auto", "pool"):
            raise ValueError(
                "--model.pool_share asks for training on a pool, so it cannot be used with "
                f"--model.train_on {self.model.train_on}"
            )
        return Pool(oracle, self.model.pool_share, seed=(self.source.seed or 0) % 2**32)

    def new_predictor(self, splits: DecisionData, defaults_to_item_net: bool) -> Scaled:
        config = self.model.predictor or (components.ITEM_NET if defaults_to_item_net else None)
        return components.build_scaled_predictor(config, splits)

    def log_folder(self, name: str) -> Path:
        folder = unused_path(self.folder / "tensorboard", name)
        if rank_zero_only.rank == 0:  # type: ignore[attr-defined]
            with replacing(folder / "config.yaml") as temporary:
                temporary.write_text(self.job.config_text, encoding="utf-8")
        return folder

    def say_where(self, files: str) -> None:
        print(f"Wrote {files} to {self.folder}")
        print(f"See the curves with: tensorboard --logdir {self.folder / 'tensorboard'}")
