"""The `data` section: where instances come from, and how they are split."""

import inspect
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Literal

from cilo_torch import data
from cilo_torch.data import Schema, Table
from cilo_torch.inference import Checkpoint

TaskName = Literal[
    "planted",
    "hinge",
    "polynomial",
    "missing_features",
    "hinge_bounds",
    "trips",
    "logged_routes",
    "tours",
]
SCHEMA_SETTINGS = [each.name for each in fields(Schema) if each.name != "settled"]


@dataclass(frozen=True, kw_only=True)
class _Origin:
    """Where the data comes from.

    Args:
        path: Your table: a CSV, TSV, Parquet or NPZ file, or a folder of Parquet files. Each row is
            one instance, unless you set --data.group_by or --data.time.
        task: A built-in synthetic task, which brings its own data and oracle. With neither this nor
            --data.path, the task is planted.
        task_args: Arguments for the task's function in cilo_torch.data, as in "{degree: 8, noise:
            0}". Any that you leave out keep their defaults.
    """

    path: str | None = None
    task: TaskName | None = None
    task_args: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Source(data.Log, data.Series, data.Parsing, data.Columns, _Origin):
    """The data.

    Args:
        drop_infeasible: Whether to leave out instances whose constraints allow no decision, or
            whose logged decision breaks them. Otherwise such an instance is an error.
        estimate: For a log: how to estimate the unseen costs for training. direct uses a regression
            fitted to what was paid, and has the least noise. inverse-weighted reweights what was
            paid by how likely each decision was. doubly-robust combines the two.
        split: How a table is split into training, validation and test parts. random shuffles the
            instances first, and ordered trains on the first and tests on the last. A time series is
            always split in time order.
        val_fraction: The fraction of a table's instances that is held out to choose the best model.
        test_fraction: The fraction of a table's instances that is held out for the final score.
        batch_size: The number of instances in a training batch. By default it is 256, or 64 for a
            time series.
        seed: The random seed for a task's data, a table's split and the order of the batches. By
            default, the value of --seed_everything.
    """

    drop_infeasible: bool = False
    estimate: Literal["direct", "doubly-robust", "inverse-weighted"] = "direct"
    split: Literal["random", "ordered"] = "random"
    val_fraction: float = 0.15
    test_fraction: float = 0.15
    batch_size: int | None = None
    seed: int | None = None

    def __post_init__(self) -> None:
        if self.path is not None and self.task is not None:
            raise ValueError("give either --data.path or --data.task, not both")
        if self.path is None and any((self.features, self.costs, self.given, self.time, self.paid)):
            raise ValueError(
                "the settings name columns but no table; give their file with --data.path"
            )

    @property
    def name(self) -> str:
        return Path(self.path).stem if self.path is not None else (self.task or "planted")

    @property
    def rows_in_a_batch(self) -> int:
        return (64 if self.time else 256) if self.batch_size is None else self.batch_size

    def schema_settings(self, stored: Schema | None = None) -> dict[str, Any]:
        """The settings of `read_table` that differ from a stored schema's, or from the defaults."""
        usual = stored or Source()
        settings = {name: getattr(self, name) for name in SCHEMA_SETTINGS}
        return {name: value for name, value in settings.items() if value != getattr(usual, name)}

    def notes(self) -> dict[str, Any]:
        """The settings that a checkpoint keeps besides the schema."""
        own = {name: value for name, value in vars(self).items() if name not in SCHEMA_SETTINGS}
        return own | {"path": self.path and str(Path(self.path).resolve())}

    def read(self, stored: Schema | None) -> Table:
        """The table to train on. A model to start from fixes its columns and categories."""
        if not (self.features or self.time) or not any(
            (self.costs, self.uncertain, self.decisions, self.paid)
        ):
            needed = "--data.costs" if self.time else "--data.features and --data.costs"
            raise ValueError(f"name the columns of {self.path} with {needed}")
        return data.read_table(self.path, schema=stored, **self.schema_settings(stored))

    def draw_task(self) -> data.Task[Any]:
        draw = getattr(data, self.name)
        known = list(inspect.signature(draw).parameters)
        for argument in self.task_args.keys() - known:
            raise ValueError(f"the {self.name} task has no argument {argument!r}; it has {known}")
        return draw(**{"seed": self.seed, **self.task_args})

    def test_part(self) -> Table:
        """A task's test part, as a table."""
        features, costs, *given = self.draw_task().test
        keys: Any = [(str(row + 1),) for row in range(len(costs))]
        table = Table(features, costs, keys, ["row"], [], [], [], dropped=0, source=self.name)
        return replace(table, given=given[0]) if given else table


def stored_settings(stored: Checkpoint, path: str | None, task: str | None) -> dict[str, Any]:
    """The settings that a model was trained with, as far as they suit this table or task."""
    settings = dict(stored.description.get("settings", {}))
    if task is not None:
        return settings if task == settings.get("task") else {}
    if path is None and settings.get("path") and not Path(settings["path"]).exists():
        raise ValueError(
            f"{stored.path} was trained on {settings['path']}, which is not there; say where the "
            "table is now with --data.path"
        )
    if stored.schema is not None:
        settings |= {name: getattr(stored.schema, name) for name in SCHEMA_SETTINGS}
    return settings if path is None else settings | {"task": None}
