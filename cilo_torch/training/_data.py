"""The Lightning data module: the splits, with their true decisions solved once."""

import copy
import logging
from collections.abc import Mapping
from functools import partial
from itertools import islice
from typing import Any, Self, get_args

import torch
from lightning import LightningDataModule
from lightning.pytorch.utilities import rank_zero_only
from torch import Tensor, nn

from cilo_torch._checks import one_of, require_finite, require_oracle, whole_number
from cilo_torch._modules import evaluating
from cilo_torch.logs import Estimates, Logged
from cilo_torch.metrics import Scores
from cilo_torch.oracles import GivenValues, InfeasibleError, Oracle, Problem
from cilo_torch.training._batches import Batches, Rows, unpacked
from cilo_torch.training._limits import limited_for_training
from cilo_torch.training._log_costs import Estimate, estimated, rows_of

Split = tuple[Tensor, Tensor] | tuple[Tensor, Tensor, GivenValues]
Instances = Split | Logged | Estimates

# Evaluation keeps no graph, so it can take far more rows at once than training.
_EVALUATION_ROWS = 8192

_warn = rank_zero_only(logging.getLogger("cilo_torch").warning)


class DecisionData(LightningDataModule):
    """Serves batches of (features, true costs, true decisions), then any `given` as a `Problem`.

    The decisions are solved once, and the data moves to the trainer's device once. Several
    processes share out each batch, with no row repeated, so their number changes no result.

    Args:
        oracle: The problem to decide.
        train: (features, costs) or (features, costs, given), with one instance in each row. It can
            also be a `data.Logged`, or the `logs.Estimates` of one.
        val: The same, to select models on.
        test: The same, to report on.
        batch_size: The most rows in a training batch. An epoch's batches are of equal size.
        seed: With the epoch's number, it fixes the order of the rows.
        drop_infeasible: Whether to leave out, and count, the rows whose `given` allows no
            decision. By default they are an error.
        estimate: For a log, which estimate of the costs to train on. Models are always judged on
            the doubly robust one, and their "regret" is then against the regression's decisions.
        regression: For a log, your own network from features to costs, as in `logs.Regression`.

    Attributes:
        oracle: The problem to decide.
        estimates: The `logs.Estimates` of each split that is a log.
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
        self.oracle = oracle = require_oracle(oracle, Oracle).exact
        self._stopped_before = oracle.stopped_early
        splits: dict[str, Any] = {"train": train, "val": val, "test": test}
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
            raise ValueError(f"an instance's features must have one shape, got {shapes}")
        names = {name: sorted(self.split(name)[2].given) for name in self._splits}
        if len({frozenset(each) - {"available"} for each in names.values()}) > 1:
            _warn("The splits differ in `given`, so some use the oracle's own values: %s", names)

    def with_limits(self) -> Self:
        """The same data, with an `oracle` that is ready for training if its set is unbounded."""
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
        """The same data, with training batches for a loss on another oracle, such as a relaxation.

        Validation and test data stay as they are.
        """
        relaxed = copy.copy(self)
        features, costs, problem = self.split("train")
        problem = oracle.bind(problem).to(costs.device)
        rows = features, costs, problem.minimize(problem.lift(costs))
        relaxed._splits = self._splits | {"train": (*rows, *[problem] * problem.varies)}
        return relaxed

    @property
    def stopped_early(self) -> int:
        """How many solves of the oracle have stopped early since this data was prepared."""
        return self.oracle.stopped_early - self._stopped_before

    def split(self, name: str) -> tuple[Tensor, Tensor, Problem]:
        """The features, costs and bound problem of "train", "val" or "test"."""
        features, costs, *_, last = self._on_device(name)
        return features, costs, last if isinstance(last, Problem) else self.oracle.bind()

    @torch.no_grad()
    def score(
        self, predictor: nn.Module, split: str, batches: int | None = None
    ) -> dict[str, float]:
        """A predictor's `regret`, `mean_regret` and `cost` on a split, as in "val_regret".

        It runs in eval mode, on the data's device, and on at most this many `batches`.
        """
        scores = Scores(self.oracle, sync_on_compute=False)  # Each process has all the rows.
        with evaluating(predictor):
            for batch in islice(self._evaluation_batches(split), batches):
                features, targets, given = unpacked(batch)
                scores.update(predictor.to(features.device)(features), *targets, **given)
        return {f"{split}_{name}": value.item() for name, value in scores.compute().items()}

    @torch.no_grad()
    def warn_of_limits(self, predictor: nn.Module, split: str) -> None:
        """Say how many of a predictor's decisions stop at the limits of an unbounded set."""
        if not self.split(split)[2].open_variables:
            return
        count = 0
        with evaluating(predictor):
            for features, _, given in map(unpacked, self._evaluation_batches(split)):
                problem = self.oracle.bind(given.get("given"))
                costs = problem.lift(predictor.to(features.device)(features), "predicted costs")
                count += len(problem.unbounded_rows(costs)[0])
        if count:
            _warn(
                "In %d instances of the %s data, the predicted costs have no best decision, so the "
                "decision stops at a limit and has a large regret. Give the variables bounds",
                *(count, split),
            )

    def train_dataloader(self) -> "Batches":
        batches = self._shared_out(
            Batches(self._on_device("train"), self.batch_size, self._epoch_seed)
        )
        if (rows := len(batches.tensors[0]) // len(batches)) < batches.processes:
            raise ValueError(f"{batches.processes} processes cannot share a batch of {rows} rows")
        return batches

    def val_dataloader(self) -> "Batches | list[Batches]":
        return self._shared_out(self._evaluation_batches("val")) if "val" in self._splits else []

    def test_dataloader(self) -> "Batches":
        return self._shared_out(self._evaluation_batches("test"))

    def transfer_batch_to_device(self, batch: Any, device: Any, dataloader_idx: int) -> Any:
        return batch

    def _shared_out(self, batches: "Batches") -> "Batches":
        if self.trainer is not None:
            batches.rank, batches.processes = self.trainer.global_rank, self.trainer.world_size
        return batches

    def _in_batches_of(self, batch_size: int) -> "DecisionData":
        resized = copy.copy(self)
        resized.batch_size = batch_size
        return resized

    def _evaluation_batches(self, name: str) -> "Batches":
        tensors = self._on_device(name)
        # Large instances, such as images, are evaluated in batches no larger than in training.
        rows = _EVALUATION_ROWS * 256 // max(tensors[0][0].numel(), 256)
        return Batches(tensors, max(rows, self.batch_size))

    def _epoch_seed(self) -> int:
        return hash((self.seed, self.trainer.current_epoch if self.trainer else 0))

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
            f"{name} must be a pair (features, costs), those and a dict of given values, or a "
            f"data.Logged, got {type(split).__name__}"
        )
    features, costs = (torch.as_tensor(part).detach() for part in split[:2])
    if costs.ndim != 2 or features.ndim < 2 or len(features) != len(costs) or not len(costs):
        raise ValueError(
            f"{name} must hold features (rows, ...) and costs (rows, {oracle.dim}) with the same "
            f"rows, at least one; got {tuple(features.shape)} and {tuple(costs.shape)}"
        )
    given = split[2] if len(split) == 3 else None
    problem = bound(name, given, costs, oracle=oracle, drop=drop_infeasible)
    if problem.kept is not None and len(problem.kept) < len(costs):
        features, costs = features[problem.kept], costs[problem.kept]
    require_finite(f"{name} features", features)
    lifted = problem.lift(costs, f"{name} costs")
    problem.require_bounded(lifted, f"{name} costs", lenient=False)
    # Lifted decisions carry their known cost, so losses need not solve for it again.
    decisions = problem.minimize(lifted)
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
            "Dropped %d of the %d rows of the %s data, which are infeasible",
            dropped,
            len(costs),
            name,
        )
    return problem
