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
from cilo_torch._commands import held_out
from cilo_torch._commands.instances import Instances
from cilo_torch._commands.model_columns import by_name, read_for_model
from cilo_torch._names import how_many
from cilo_torch.data import Table
from cilo_torch.inference import Checkpoint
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
    """The data, which is a built-in task or a table.

    Args:
        task: A built-in synthetic task, which brings its own data and oracle. With neither this nor
            --data.path, the task is planted.
        task_args: Arguments for the task's function in cilo_torch.data, as in "{degree: 8, noise:
            0}". Any that you leave out keep their defaults.
        path: Your table: a CSV, TSV, Parquet or NPZ file. Each row is one instance, unless you set
            --data.group_by or --data.time.
        features: The columns to predict the costs from, which must be known before deciding. Give a
            name, a pattern such as "x_*", or a list of them. Only a time series can do without.
        costs: The columns of true costs (or rewards, if the oracle maximises), one for each item,
            as a name, a pattern or a list. With --data.group_by, name the one cost column. Training
            and scoring need them, except on a log.
        group_by: For a table with a row for each item: the columns, such as a date, whose values
            are the same in all the rows of one instance. Those rows are called a group.
        item: With --data.group_by or --data.time: the column that says which item a row describes.
            Without it, the rows of a group are taken in the file's order.
        keys: Columns that identify a row, such as an ID, which `cilo predict` copies to its output.
            By default the rows are numbered. With --data.group_by, keys need --data.pad and no
            --data.item.
        given: Columns of problem data that differs between instances and is known before deciding,
            such as a capacity. Map each name that the oracle takes to its columns, as in
            "{capacity: truck_kg}", or list names that are also columns, as in "[source,target]". By
            default, all instances have the same constraints.
        given_per_item: With --data.group_by: the names in --data.given that have a value for each
            item, and not one for the whole group. By default they are available, weights, lower and
            upper.
        given_labels: The names in --data.given whose cells are labels, such as place names. All
            others are then read as numbers. By default, a column of words or of codes such as 007
            holds labels.
        pad: With --data.group_by: true lets groups differ in size, by filling them up with
            unavailable items, and a number fills them up to that size. By default, groups are
            padded only if --data.given has the name available and --data.drop_incomplete is false.
        drop_infeasible: Whether to leave out instances whose constraints allow no decision, or
            whose logged decision breaks them. Otherwise such an instance is an error.
        time: The column of timestamps, or a list of a date column and a clock column. It makes the
            table a time series: each day or week is one instance, each time within it is an item,
            and features are built from the past.
        period: For a time series: the span that one decision covers. A week starts on Monday.
        baseline: For a time series: the column of the cost forecast that you already have. Models
            are compared with it, and the winner may be blended with it. Without one, a backtest
            compares with each item's recent mean cost.
        delay: For a time series: how many of the latest periods still have unknown costs when you
            decide the next. With 0, you know all of today's costs when you decide tomorrow.
        fill_gaps: For a time series: whether to fill in missing rows and values from earlier ones.
            Otherwise a gap is an error, unless you set --data.drop_incomplete.
        repeats: For a time series: whether to use the mean, the first or the last of several rows
            that have the same time. By default a repeated time is an error.
        time_zone: For a time series: the time zone whose midnight starts a day, such as
            Europe/Berlin. By default, times are taken as the file shows them.
        decisions: For a log: the decisions that were taken. Give a column for each item, or one
            column that names the chosen option, or with --data.group_by the one column of amounts.
            Use it with --data.paid or --data.unseen.
        paid: For a log: the column of the total cost (or reward) of each decision that was taken.
        probabilities: For a log: the column of the probability with which each decision was chosen.
            By default, the probabilities are estimated from the log.
        unseen: Whether an empty cell in --data.costs is a cost that was never seen, which makes the
            table a log. Otherwise an empty cost counts as a missing value.
        estimate: For a log: how to estimate the unseen costs for training. direct uses a regression
            fitted to what was paid, and has the least noise. inverse-weighted reweights what was
            paid by how likely each decision was. doubly-robust combines the two.
        time_format: For a time series: the format of the timestamps, in the codes of Python's
            strptime. By default, the common formats are recognised.
        categories: Feature columns to read as categories even though they hold numbers, such as
            months. Columns of words are categories anyway.
        impute: Whether to replace a missing feature, or a category that was not seen in training,
            with its mean over the training data. Costs are never imputed.
        drop_incomplete: Whether to leave out instances that lack a value or a row. Otherwise such
            an instance is an error.
        missing: Cell contents that mean a missing value, such as -999. An empty cell, ?, NA, N/A,
            NaN and null always do.
        decimal: The decimal mark in the table's numbers: a point or a comma.
        thousands: The mark that groups digits, as in 1,250: a comma, a point, an apostrophe, or the
            word space. By default, numbers have none.
        encoding: The file's text encoding, such as cp1252.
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
            raise ValueError(
                "the settings name columns but no table; give their file with --data.path"
            )

    @property
    def rows_in_a_batch(self) -> int:
        return (64 if self.time else 256) if self.batch_size is None else self.batch_size

    def for_training(self, start: Checkpoint | None) -> Dataset:
        """Read and split the data. A model to start from fixes the columns and categories."""
        if self.path is None:
            return self._draw_task()
        table = read_for_model(self, start.description if start else {}, with_costs=True)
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
        if start is not None:
            parts = self._unseen_held_out(parts, _parts_in(table, start), start)
        trained_on = table.features[parts["train"]]
        if table.present is not None:
            trained_on = trained_on[table.given["available"][parts["train"]]]
        means = trained_on.flatten(0, -2).double().nanmean(0).nan_to_num()
        description = {
            "settings": settings,
            "item_names": table.item_names,
            "fingerprint": _fingerprint(table),
            "seen": held_out.record(table, parts),
            "categories": table.categories,
            "any_size": table.present is not None and self.item is None,
            "feature_means": means.to(table.features.dtype),
        }
        return Dataset(
            Path(self.path).stem, self._instances(table, parts, description), description
        )

    def for_evaluation(self, split: str, stored: Checkpoint) -> Instances:
        """The instances that were in this held-out part of the model's data, and any new ones."""
        if self.path is None:
            instances = self._draw_task().instances
            return instances if split in instances.logs else instances.only(split)
        table = read_for_model(self, stored.description, with_costs=True)
        found = _parts_in(table, stored)
        (rows,) = torch.where((found == held_out.PARTS.index(split)) | (found == held_out.NEW))
        if not len(rows):
            raise held_out.AllSeenError(
                f"{self.path} has no {split} part held out, and no new instance: the model was "
                "trained on them or chosen by them. Give a table with newer instances"
            )
        if len(rows) == len(found):
            _log.warning("Scoring all of %s: %s", self.path, how_many(len(rows), "instance"))
        else:
            _log.warning("Scoring the %s held out of training", how_many(len(rows), "instance"))
        # A log's estimates come from models that are fitted on its training part.
        (trained,) = torch.where(found == 0)
        parts = {"train": trained} if table.is_log and len(trained) > len(rows) else {}
        return self._instances(table, parts | {split: rows}, stored.description)

    def is_history(self, path: Path, trained_on: dict[str, Any]) -> bool:
        """Whether a file reads as a table that this model could be trained on."""
        try:
            read_for_model(replace(self, path=str(path)), trained_on, with_costs=True)
        except ValueError:
            return False
        return True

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
                    f"{date} cannot be decided: {self.path} lacks too many of that "
                    f"{self.period}'s features or given values, or lacks the costs of an earlier "
                    f"{self.period}"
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
            raise ValueError(
                "--data.impute needs the training means of the features, which a checkpoint "
                "holds only if the cilo command trained it on a table"
            )
        _log.warning(
            "Imputed features in %s", how_many(int(gaps.flatten(1).any(1).sum()), "instance")
        )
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

    def _unseen_held_out(
        self, parts: dict[str, Tensor], found: Tensor, start: Checkpoint
    ) -> dict[str, Tensor]:
        """Hold out only instances that the model to start from was not trained on."""
        order = torch.cat([*parts.values()])
        is_seen, (_, *sizes) = found[order] == 0, map(len, parts.values())
        if not is_seen[-sum(sizes) :].any():
            return parts
        if not (unseen := int((~is_seen).sum())):
            raise ValueError(
                f"{start.path} was trained on every instance of {self.path}, so none is left to "
                "validate on; give a table with newer instances"
            )
        test = min(sum(sizes[1:]), unseen // 2)
        val = min(sizes[0], unseen - test)
        order = torch.cat([order[is_seen], order[~is_seen]])
        split = zip(held_out.PARTS, order.split([len(order) - val - test, val, test]), strict=True)
        return {name: rows for name, rows in split if len(rows)}

    def _split(self, table: Table) -> dict[str, Tensor]:
        count = _with_costs(table)
        val, test = round(count * self.val_fraction), round(count * self.test_fraction)
        if val < 1 or test < 0 or val + test >= count:
            raise ValueError(
                f"val_fraction={self.val_fraction} and test_fraction={self.test_fraction} split "
                f"{how_many(count, 'instance')} into {count - val - test} to train on, {val} to "
                f"validate and {test} to test; training and validation need at least one each"
            )
        order = torch.arange(count)
        if self.split == "random" and not self.time:
            order = torch.randperm(count, generator=torch.Generator().manual_seed(self.seed or 0))
        parts = zip(
            ("train", "val", "test"), order.split([count - val - test, val, test]), strict=True
        )
        # A log's estimates depend on the order of its rows, which `cilo test` must find again.
        return {n: rows.sort().values if table.is_log else rows for n, rows in parts if len(rows)}


def _parts_in(table: Table, stored: Checkpoint) -> Tensor:
    """The number of the part that each instance was in when the model was trained."""
    trained_on, count = stored.description, _with_costs(table)
    found = torch.full((count,), held_out.NEW)
    if "seen" in trained_on:
        found = held_out.parts_in(table, count, trained_on["seen"])
    elif _fingerprint(table) == trained_on.get("fingerprint"):  # All that older files know.
        parts = Source(**trained_on["settings"])._split(table)
        found = held_out.record(table, parts)["parts"].long()
    # A search on a time series also trains on its validation periods.
    is_search = table.period and "optimizer_states" not in stored.contents
    return found.masked_fill(found == 1, 0) if is_search else found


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
