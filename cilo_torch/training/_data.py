"""The Lightning data module: the splits, with their true decisions solved once."""

import copy
import logging
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import islice
from typing import Any, Self, get_args

import numpy as np
import torch
from lightning import LightningDataModule
from lightning.pytorch.utilities import rank_zero_only
from torch import Tensor, nn

from cilo_torch._checks import one_of, require_finite, require_oracle, whole_number
from cilo_torch._modules import evaluating
from cilo_torch._names import how_many
from cilo_torch.data import Table
from cilo_torch.inference import DecisionModel
from cilo_torch.logs import Estimates, Logged
from cilo_torch.metrics import Scores
from cilo_torch.oracles import GivenValues, InfeasibleError, Oracle, Problem
from cilo_torch.training._batches import Batches, Rows, unpacked
from cilo_torch.training._limits import limited_for_training
from cilo_torch.training._log_costs import Estimate, estimated, rows_of
from cilo_torch.training._tables import meet

Split = tuple[Tensor, Tensor] | tuple[Tensor, Tensor, GivenValues]
Instances = Table | Split | Logged | Estimates

# Evaluation keeps no graph, so it can take far more rows at once than training.
_EVALUATION_ROWS = 8192
_CALIBRATION_ROWS = 4096

_warn = rank_zero_only(logging.getLogger("cilo_torch").warning)


class DecisionData(LightningDataModule):
    """A Lightning data module that serves features, true costs and the best decisions for them.

    Each batch is `(features, costs, decisions)`. If rows have their own problem data, an
    `oracles.Problem` that holds it comes last. The best decisions are solved only once, and the
    data moves to the trainer's device only once. In distributed training the processes divide each
    batch between them, with no row repeated, so their number does not change the result.

    Args:
        oracle: The optimisation problem, which maps `dim` costs to the best decision.
        train: The training data: a `data.Table`, such as a part from its `split`, or else
            `(features, costs)` or `(features, costs, given)`. Features are
            `(rows, ...)` and costs are `(rows, dim)`. `given` is a dict of problem data that
            changes from row to row, such as a capacity. It can instead be a log of past decisions
            and what was paid for them: a `data.Logged`, or its `logs.Estimates`. None leaves the
            split out.
        val: The data on which models are chosen, in any of the same forms.
        test: Data that is only reported on, in any of the same forms.
        batch_size: The largest number of rows in a training batch. An epoch is divided into
            batches whose sizes differ by one row at most.
        seed: Fixes the order of the rows, which is different in each epoch.
        drop_infeasible: Whether to leave out the rows whose `given` allows no decision, with a
            warning that counts them. Otherwise such a row is an error.
        estimate: For a log, the estimate of the costs to train on: "direct", "doubly-robust" or
            "inverse-weighted", as defined in `logs.Estimates`. Models are always scored on the
            doubly robust one. The best decisions are unknown in a log, so its "regret" is measured
            against the decisions that are best for the direct estimate.
        regression: For a log, your own network from features to costs, which is fitted to what was
            paid in order to estimate the costs. With None, `logs.Regression` chooses a model.

    Attributes:
        oracle: The optimisation problem, with its costs in the order of a table's items. If an
            `oracles.Pool` was passed, this is its exact oracle.
        schema: The table's schema, which checkpoints keep, or None if the data is tensors.
        seen: The table's instances, which checkpoints keep too, or None.
        estimates: The `logs.Estimates` of each split that is a log, by the split's name.

    Examples:
        >>> import torch
        >>> from cilo_torch import oracles, training
        >>> features, costs = torch.randn(8, 2), torch.rand(8, 3)
        >>> splits = training.DecisionData(oracles.Simplex(3), (features, costs), batch_size=4)
        >>> [tuple(part.shape) for part in next(iter(splits.train_dataloader()))]
        [(4, 2), (4, 3), (4, 3)]
        >>> sorted(splits.score(torch.nn.Linear(2, 3), "train"))
        ['train_cost', 'train_mean_regret', 'train_regret']
    """

    def __init__(
        self,
        oracle: Oracle,
        train: Instances | None = None,
        val: Instances | None = None,
        test: Instances | None = None,
        *,
        batch_size: int = 256,
        seed: int = 0,
        drop_infeasible: bool = False,
        estimate: Estimate = "direct",
        regression: nn.Module | None = None,
    ) -> None:
        super().__init__()
        self.batch_size, self.seed = whole_number("batch_size", batch_size), seed
        self._rows: dict[str, Tensor] = {}
        self._seeds: list[int] = []
        asked = {"train": train, "val": val, "test": test}
        oracle, self.schema, self.seen, splits = meet(
            require_oracle(oracle, Oracle).exact, asked, drop_infeasible
        )
        for split in splits.values():
            if isinstance(split, tuple | list) and len(split) > 1 and np.ndim(split[1]) == 2:
                oracle = oracle.sized_for(np.shape(split[1])[1])
        self.oracle, self._stopped_before = oracle, oracle.stopped_early
        one_of("estimate", estimate, get_args(Estimate))
        bind = partial(bound, oracle=oracle, drop=drop_infeasible)
        self.estimates = estimated(oracle, splits, regression, seed, drop_infeasible, bind)
        self._splits = {
            name: rows_of(name, self.estimates[name], estimate)
            if name in self.estimates
            else _solved(name, split, oracle, drop_infeasible)
            for name, split in splits.items()
            if split is not None
        }
        shapes = {name: tuple(split[0].shape[1:]) for name, split in self._splits.items()}
        if len(set(shapes.values())) > 1:
            raise ValueError(
                f"a row's features must have the same shape in every split, got {shapes}"
            )
        names = {name: sorted(self.split(name)[2].given) for name in self._splits}
        if len({frozenset(each) - {"available"} for each in names.values()}) > 1:
            raise ValueError(f"every split must have the same names in `given`, got {names}")

    def with_limits(self) -> Self:
        """Return a copy whose `oracle` is safe to train on even if some variables have no bounds.

        Predicted costs could send such a variable to infinity, so it gets a limit at least ten
        times beyond its best values for the training costs. A bounded problem is unchanged.
        """
        limited = copy.copy(self)
        _, costs, given = self.split("train")
        if "train" in self.estimates and (open_rows := given.unbounded_rows(given.lift(costs))[0]):
            rows = torch.tensor(sorted({*range(len(costs))} - {*open_rows}) or open_rows)
            costs, given = costs[rows], given[rows]
        limited.oracle = oracle = limited_for_training(self.oracle, costs, given)
        limited._splits = {
            name: tuple(oracle.bind(part) if isinstance(part, Problem) else part for part in rows)
            for name, rows in self._splits.items()
        }
        return limited

    def for_training_on(self, oracle: Oracle) -> Self:
        """Return a copy whose training batches hold the best decisions of another oracle.

        The validation and test data stay as they are.

        Args:
            oracle: The oracle that the loss uses, such as the relaxation of an integer problem.
        """
        relaxed = copy.copy(self)
        features, costs, problem = self.split("train")
        problem = oracle.bind(problem).to(costs.device)
        rows = features, costs, problem.minimize(problem.lift(costs))
        relaxed._splits = self._splits | {"train": (*rows, *[problem] * problem.varies)}
        return relaxed

    @property
    def stopped_early(self) -> int:
        """How many solves have stopped at the oracle's time limit or gap since this was built."""
        return self.oracle.stopped_early - self._stopped_before

    def split(self, name: str) -> tuple[Tensor, Tensor, Problem]:
        """Return all the rows of one split.

        Args:
            name: "train", "val" or "test".

        Returns:
            The features `(rows, ...)`, the costs `(rows, dim)`, and the `oracles.Problem` of those
            rows, which can be passed wherever `given` is taken.
        """
        features, costs, *_, last = self._on_device(name)
        return features, costs, last if isinstance(last, Problem) else self.oracle.bind()

    def score(
        self, predictor: nn.Module, split: str, batches: int | None = None
    ) -> dict[str, float]:
        """Measure how good a predictor's decisions are on one split.

        Args:
            predictor: Any module that maps features to costs. It is moved to the data's device,
                and run in eval mode.
            split: "train", "val" or "test".
            batches: The largest number of evaluation batches to score, or None for all the rows.

        Returns:
            The `regret`, `mean_regret` and `cost` of `metrics.Scores`, under keys that begin with
            the split, such as "val_regret".
        """
        scores = Scores(self.oracle, sync_on_compute=False, is_checked=True)
        for predicted, targets, given in islice(self._predictions(predictor, split), batches):
            scores.update(predicted, *targets, **given)
        return {f"{split}_{name}": value.item() for name, value in scores.compute().items()}

    def _uncalibrated(self, predictor: nn.Module) -> DecisionModel:
        given = self.split(next(iter(self._splits)))[2].given
        needs = tuple(name for name in given if name != "available")
        return DecisionModel(predictor, self.oracle, self.schema, needs=needs, seen=self.seen)

    def calibrated(self, predictor: nn.Module) -> DecisionModel:
        """Join a predictor and the oracle in a model, calibrated on the last 4,096 validation rows.

        With no validation data, the model has no calibration.

        Args:
            predictor: Any module that maps features to costs. It is moved to the data's device.
        """
        if "val" not in self._splits:
            return self._uncalibrated(predictor)
        features, costs, problem = self.split("val")
        rows = slice(-_CALIBRATION_ROWS, None)
        model = self._uncalibrated(predictor.to(features.device))
        return model.calibrated(features[rows], costs[rows], problem[rows])

    def _warn_of_limits(self, predictor: nn.Module, split: str) -> None:
        """Warn if any of a predictor's decisions stop at a limit from `with_limits`."""
        if not self.split(split)[2].open_variables:
            return
        count = 0
        for predicted, _, given in self._predictions(predictor, split):
            problem = self.oracle.bind(given.get("given"))
            count += len(problem.unbounded_rows(problem.lift_forecast(predicted))[0])
        if count:
            _warn(
                "In %s of the %s data, the predicted costs make the problem unbounded, so the "
                "decision stops at an artificial limit and has a large regret. Add bounds to the "
                "variables",
                *(how_many(count, "instance"), split),
            )

    def train_dataloader(self) -> "Batches":
        """Return the training batches, which are shuffled anew in each epoch."""
        batches = self._shared_out(
            Batches(
                self._on_device("train"),
                self.batch_size,
                self._epoch_seeds,
                self._rows.get("train"),
            )
        )
        if (rows := batches.count // len(batches)) < batches.processes:
            raise ValueError(
                f"{batches.processes} processes cannot share a batch of {how_many(rows, 'row')}; "
                "use larger batches or fewer devices"
            )
        return batches

    def val_dataloader(self) -> "Batches | list[Batches]":
        """Return the validation batches, or an empty list if there is no validation data."""
        return self._shared_out(self._evaluation_batches("val")) if "val" in self._splits else []

    def test_dataloader(self) -> "Batches":
        """Return the test batches."""
        return self._shared_out(self._evaluation_batches("test"))

    def transfer_batch_to_device(self, batch: Any, device: Any, dataloader_idx: int) -> Any:
        return batch

    def _shared_out(self, batches: "Batches") -> "Batches":
        if self.trainer is not None:
            batches.rank, batches.processes = self.trainer.global_rank, self.trainer.world_size
        return batches

    def _only(self, **rows: Tensor | slice) -> "DecisionData":
        """A copy with only these rows of these splits."""
        fewer = copy.copy(self)
        fewer._splits = {
            name: tuple(part[chosen] for part in self._splits[name])
            for name, chosen in rows.items()
        }
        return fewer

    def _for_models(
        self, seeds: list[int], train: Sequence[Tensor], val: Sequence[Tensor], batch_size: int
    ) -> "DecisionData":
        """A copy whose batches serve several models, each with its own seed and rows."""
        shared = copy.copy(self)
        shared._rows = {"train": torch.stack([*train]), "val": torch.stack([*val])}
        shared._seeds, shared.batch_size = seeds, batch_size
        shared._splits = dict(self._splits)  # A trainer moves them to its device.
        return shared

    def _predictions(self, predictor: nn.Module, split: str) -> Iterator[Rows]:
        """Each evaluation batch as `unpacked` gives it, with predictions in place of features."""
        for features, targets, given in map(unpacked, self._evaluation_batches(split)):
            with torch.no_grad(), evaluating(predictor):
                predicted = predictor.to(features.device)(features)
            yield predicted, targets, given

    def _evaluation_batches(self, name: str) -> "Batches":
        tensors = self._on_device(name)
        # Large instances, such as images, are evaluated in batches no larger than in training.
        rows = _EVALUATION_ROWS * 256 // max(tensors[0][0].numel(), 256)
        rows //= max(len(self._seeds), 1)
        return Batches(tensors, max(rows, self.batch_size), rows=self._rows.get(name))

    def _epoch_seeds(self) -> list[int]:
        epoch = self.trainer.current_epoch if self.trainer else 0
        return [hash((seed, epoch)) for seed in self._seeds or [self.seed]]

    def _on_device(self, name: str) -> Rows:
        if name not in self._splits:
            raise ValueError(f"there is no {name} data")
        if self.trainer is not None:
            device = self.trainer.strategy.root_device
            with torch.inference_mode(False):
                self._splits[name] = tuple(tensor.to(device) for tensor in self._splits[name])
        return self._splits[name]


def _solved(name: str, split: Split, oracle: Oracle, drop_infeasible: bool) -> Rows:
    is_sequence = isinstance(split, tuple | list) and len(split) in (2, 3)
    if not is_sequence or not all(isinstance(each, Mapping | Problem | None) for each in split[2:]):
        raise TypeError(
            f"{name} must be (features, costs), (features, costs, given) with `given` a dict, or a "
            f"data.Logged, got {type(split).__name__}"
        )
    features, costs = (torch.as_tensor(part).detach() for part in split[:2])
    if costs.ndim != 2 or features.ndim < 2 or len(features) != len(costs) or not len(costs):
        raise ValueError(
            f"{name} must hold features (rows, ...) and costs (rows, {oracle.dim}) with the same "
            f"number of rows, at least one; got {tuple(features.shape)} and {tuple(costs.shape)}"
        )
    given = split[2] if len(split) == 3 else None
    problem = bound(name, given, costs, oracle=oracle, drop=drop_infeasible)
    if problem.kept is not None and len(problem.kept) < len(costs):
        features, costs = features[problem.kept], costs[problem.kept]
    require_finite(f"{name} features", features)
    lifted = problem.lift(costs, f"{name} costs")
    problem.require_bounded(lifted, f"{name} costs", lenient=False)
    # Lifted decisions carry their known cost, so losses need not solve for it again.
    decisions = problem.minimize(problem.as_forecast(lifted))
    rows = features, problem.masked(costs).to(decisions.dtype), decisions
    return (*rows, problem) if problem.varies else rows


def bound(name: str, given: GivenValues, costs: Tensor, *, oracle: Oracle, drop: bool) -> Problem:
    try:
        problem = oracle.bind(given, costs, drop_infeasible=drop)
    except InfeasibleError as error:
        raise ValueError(
            f"in the {name} data, {error}. Set drop_infeasible to leave such rows out"
        ) from error
    except ValueError as error:
        raise ValueError(f"in the {name} data, {error}") from error
    if problem.kept is not None and (dropped := len(costs) - len(problem.kept)):
        if not len(problem.kept):
            raise ValueError(f"every row of the {name} data is infeasible")
        _warn(
            "Dropped %d of the %d rows of the %s data, for which `given` allows no decision",
            dropped,
            len(costs),
            name,
        )
    return problem
