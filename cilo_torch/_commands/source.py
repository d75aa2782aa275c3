"""The `data` section: where instances come from, and how they are split."""

import hashlib
import inspect
import logging
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import torch
from torch import Tensor

from cilo_torch import data
from cilo_torch._commands.instances import Instances
from cilo_torch._commands.model_columns import by_name, read_for_model
from cilo_torch.data import Table
from cilo_torch.oracles import Oracle

_log = logging.getLogger("cilo_torch")


@dataclass(frozen=True)
class Dataset:
    """Split instances, with the description that a checkpoint keeps of them."""

    name: str
    instances: Instances
    description: dict[str, Any]
    oracle: Oracle | None = None


@dataclass
class Source:
    """A built-in task or a table.

    Args:
        task: A built-in task. The planted one, if there is no path either.
        task_args: The task's arguments, such as {degree: 8, noise: 0}.
        path: A CSV, TSV, Parquet or NPZ file.
        features: The columns known before deciding, by name or pattern.
        costs: A column for each item, or the one cost column with group_by.
        group_by: Rows that agree on these columns are the items of one instance.
        item: With group_by, the column that says which item a row is.
        keys: The columns that identify a row in the decisions file. With group_by they need pad.
        given: The columns of each instance's own problem data, as in {capacity: truck_kg}.
        given_per_item: With group_by, the names in given that have a value for each item.
        given_labels: The names in given whose cells are labels and not numbers.
        pad: Whether groups may differ in size, or a number of items to make room for.
        drop_infeasible: Leave out, rather than refuse, instances that allow no decision, or
            whose logged decision is not allowed.
        time: The column of times. It makes the table a time series, with features from its past.
        period: With time, what one decision covers.
        baseline: With time, the column of your own forecast of the costs.
        delay: How many periods just before a period have costs that are not yet known.
        fill_gaps: Fill in, rather than refuse, a time series' missing rows and values.
        repeats: What counts where a time has several rows.
        time_zone: Whose clock sets the periods, such as Europe/Berlin. By default, the file's.
        decisions: For a log, the decisions that were taken: a column for each item, or the one
            column with group_by, or one column that names the option that was chosen.
        paid: For a log, the column of each decision's total.
        probabilities: For a log, the column of the chance that each decision had, if it is known.
        unseen: Read an empty cost as one that was not seen, which makes the table a log.
        estimate: For a log, which estimate of the costs to train on.
        time_format: The form of the times, as for Python's strptime, if it is unusual.
        categories: Feature columns to read as categories, though they look like numbers.
        impute: Give a missing feature, or an unknown category, the training part's mean.
        drop_incomplete: Leave out, rather than refuse, instances that lack a value or a row.
        missing: More marks of a missing value.
        decimal: The decimal mark.
        thousands: The mark that groups digits: a comma, a point, an apostrophe, or the word space.
        encoding: The file's text encoding.
        split: Shuffle a table's instances, or keep their order: train, then validation, then test.
            A time series always keeps it.
        val_fraction: The share of a table's instances to select models on.
        test_fraction: The share of a table's instances to report on.
        batch_size: The most instances in a training batch: 256 by default, or 64 periods.
        seed: Fixes the task's draw, the split and the batches. By default, seed_everything.
    """

    task: (
        Literal[
            "planted",
            "hinge",
            "polynomial",
            "missing_features",
            "hinge_bounds",
            "trips",
            "logged_routes",
            "tours",
        ]
        | None
    ) = None
    task_args: dict[str, Any] = field(default_factory=dict)
    path: str | None = None
    features: list[str] | str | None = None
    costs: list[str] | str | None = None
    group_by: list[str] | str | None = None
    item: str | None = None
    keys: list[str] | str | None = None
    categories: list[str] | str | None = None
    impute: bool = False
    drop_incomplete: bool = False
    missing: list[str] | str | None = None
    decimal: Literal[".", ","] = "."
    thousands: str | None = None
    encoding: str = "utf-8"
    split: Literal["random", "ordered"] = "random"
    val_fraction: float = 0.15
    test_fraction: float = 0.15
    batch_size: int | None = None
    seed: int | None = None
    given: dict[str, list[str] | str] | list[str] | str | None = None
    given_per_item: list[str] | str | None = None
    given_labels: list[str] | str | None = None
    pad: bool | int | None = None
    drop_infeasible: bool = False
    time: list[str] | str | None = None
    period: Literal["day", "week"] = "day"
    baseline: list[str] | str | None = None
    delay: int = 0
    fill_gaps: bool = False
    repeats: Literal["mean", "first", "last"] | None = None
    time_zone: str | None = None
    time_format: str | None = None
    decisions: list[str] | str | None = None
    paid: str | None = None
    probabilities: list[str] | str | None = None
    unseen: bool = False
    estimate: Literal["direct", "doubly-robust", "inverse-weighted"] = "direct"

    def __post_init__(self) -> None:
        if self.path is not None and self.task is not None:
            raise ValueError("give either --data.path or --data.task, not both")
        if self.path is None and any((self.features, self.costs, self.given, self.time, self.paid)):
            raise ValueError("the config names columns; give their file with --data.path")

    @property
    def rows_in_a_batch(self) -> int:
        return (64 if self.time else 256) if self.batch_size is None else self.batch_size

    def for_training(self, started_on: dict[str, Any]) -> Dataset:
        """A model to start from fixes the order of the columns, and their categories."""
        if self.path is None:
            return self._draw_task()
        table = read_for_model(self, started_on, with_costs=True)
        settings = asdict(self) | {
            "path": str(Path(self.path).resolve()),
            "features": table.feature_names,
            "costs": table.cost_names,
        }
        settings |= {name: columns for name, columns in table.log_names.items() if columns[1:]}
        if table.given_names:
            asked = by_name(self.given).items()
            settings["given"] = {
                name: table.given_names.get(name, columns) for name, columns in asked
            }
        parts = self._split(table)
        trained_on = table.features[parts["train"]]
        if table.present is not None:
            trained_on = trained_on[table.given["available"][parts["train"]]]
        means = trained_on.flatten(0, -2).double().nanmean(0).nan_to_num()
        description = {
            "settings": settings,
            "item_names": table.item_names,
            "fingerprint": _fingerprint(table),
            "categories": table.categories,
            "any_size": table.present is not None and self.item is None,
            "feature_means": means.to(table.features.dtype),
        }
        return Dataset(
            Path(self.path).stem, self._instances(table, parts, description), description
        )

    def for_evaluation(
        self, split: str, trained_on: dict[str, Any], whole: bool = False
    ) -> Instances:
        """The held-out part of a model's own data, or all of any other table or a `whole` one."""
        if self.path is None:
            instances = self._draw_task().instances
            return instances if split in instances.logs else instances.only(split)
        table = read_for_model(self, trained_on, with_costs=True)
        if whole or _fingerprint(table) != trained_on.get("fingerprint"):
            _log.warning("Scoring all %d instances of %s", _with_costs(table), self.path)
            return self._instances(table, {split: torch.arange(_with_costs(table))}, trained_on)
        parts = Source(**trained_on["settings"])._split(table)
        if (held_out := parts.get(split)) is None:
            raise ValueError(f"the model was trained on {self.path} with no {split} part held out")
        _log.warning("Scoring the %d instances held out of training", len(held_out))
        # A log's estimates come from models that are fitted on its training part.
        parts = {"train": parts["train"]} if table.is_log else {}
        return self._instances(table, parts | {split: held_out}, trained_on)

    def for_prediction(self, trained_on: dict[str, Any]) -> Instances:
        """What to decide, as the part "test": a table, or a task's test part.

        Of a time series, it is only the periods whose costs are still to come, if there are any.
        """
        if self.path is None:
            return self._draw_task().instances.only("test")
        table = read_for_model(self, trained_on, with_costs=bool(self.time))
        rows = torch.arange(len(table.keys))
        if self.time and not len(rows := rows[_with_costs(table) :]):
            for date in table.undecided[:1]:
                raise ValueError(
                    f"{date} cannot be decided, since {self.path} lacks too much of its own "
                    f"features or given values, or the costs of a {self.period} before it"
                )
            _log.warning(
                "Every %s in %s has its costs, so all are decided. To decide a new one, add its "
                "rows with the costs empty",
                *(self.period, self.path),
            )
            rows = torch.arange(len(table.keys))
        return self._instances(table, {"test": rows}, trained_on)

    def _instances(
        self, table: Table, parts: dict[str, Tensor], trained_on: dict[str, Any]
    ) -> Instances:
        patterns = tuple(name for name in by_name(self.given) if "*" in name)
        filled = replace(table, features=self._filled(table.features, trained_on))
        return Instances(filled, parts, str(self.path), self.drop_infeasible, patterns)

    def _filled(self, features: Tensor, trained_on: dict[str, Any]) -> Tensor:
        if not self.impute or not (gaps := features.isnan()).any():
            return features
        if "feature_means" not in trained_on:
            raise ValueError("`impute` needs a checkpoint that the cilo command trained on a table")
        _log.warning("Imputed features in %d instances", gaps.flatten(1).any(1).sum())
        return torch.where(gaps, trained_on["feature_means"], features)

    def _draw_task(self) -> Dataset:
        name = self.task or "planted"
        draw = getattr(data, name)
        known = list(inspect.signature(draw).parameters)
        for argument in self.task_args.keys() - known:
            raise ValueError(f"the {name} task has no argument {argument!r}; it has {known}")
        task = draw(**{"seed": self.seed, **self.task_args})
        splits = {"train": task.train, "val": task.val, "test": task.test}
        return Dataset(
            name,
            Instances.of_splits(name, splits, task.oracle.dim),
            {"settings": asdict(self)},
            task.oracle,
        )

    def _split(self, table: Table) -> dict[str, Tensor]:
        count = _with_costs(table)
        val, test = round(count * self.val_fraction), round(count * self.test_fraction)
        if val < 1 or test < 0 or val + test >= count:
            raise ValueError(
                f"val_fraction={self.val_fraction} and test_fraction={self.test_fraction} split "
                f"{count} instances into {count - val - test} to train on, {val} to validate and "
                f"{test} to test; the first two need at least one each"
            )
        order = torch.arange(count)
        if self.split == "random" and not self.time:
            order = torch.randperm(count, generator=torch.Generator().manual_seed(self.seed or 0))
        parts = zip(
            ("train", "val", "test"), order.split([count - val - test, val, test]), strict=True
        )
        return {name: rows for name, rows in parts if len(rows)}


def _with_costs(table: Table) -> int:
    """How many instances there are before those at the end of a time series that lack costs."""
    return len(table.costs) if table.is_log else int(table.costs.isfinite().all(1).sum())


def _fingerprint(table: Table) -> str:
    # Always in float32, so that a table is recognised in whichever precision it was read.
    digest = hashlib.sha256(table.features.float().numpy().data)
    digest.update(table.costs.numpy().data)
    for values in (table.decisions, table.paid):
        digest.update(b"" if values is None else values.contiguous().numpy().data)
    return digest.hexdigest()
