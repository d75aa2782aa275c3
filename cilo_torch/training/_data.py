"""Batches sliced from tensors."""

import copy
import math
from collections.abc import Callable, Iterator
from typing import Any

import torch
from lightning import LightningDataModule
from torch import Tensor

from cilo_torch._checks import require_finite, whole_number
from cilo_torch.oracles import Oracle

Split = tuple[Tensor, Tensor]

# Evaluation keeps no graph, so it can take far more rows at once than training.
_EVALUATION_ROWS = 8192


class DecisionData(LightningDataModule):
    """Serves batches of (features, true costs, true decisions).

    The decisions are solved once, and the data moves to the trainer's device once. Several
    processes share out each batch, with no row repeated, so their number changes no result.

    Args:
        oracle: The problem to decide.
        train: (features, costs), with one instance in each row of both.
        val: The same, to select models on.
        test: The same, to report on.
        batch_size: The most rows in a training batch. An epoch's batches are of equal size.
        seed: With the epoch's number, it fixes the order of the rows.
    """

    def __init__(
        self,
        oracle: Oracle,
        train: Split | None = None,
        val: Split | None = None,
        test: Split | None = None,
        *,
        batch_size: int = 256,
        seed: int = 0,
    ) -> None:
        super().__init__()
        self.batch_size, self.seed = whole_number("batch_size", batch_size), seed
        self._splits = {
            name: _solved(name, split, oracle)
            for name, split in (("train", train), ("val", val), ("test", test))
            if split is not None
        }
        shapes = {name: tuple(split[0].shape[1:]) for name, split in self._splits.items()}
        if len(set(shapes.values())) > 1:
            raise ValueError(f"an instance's features must have one shape, got {shapes}")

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

    def _on_device(self, name: str) -> tuple[Tensor, ...]:
        if name not in self._splits:
            raise ValueError(f"there is no {name} data")
        if self.trainer is not None:
            device = self.trainer.strategy.root_device
            with torch.inference_mode(False):
                self._splits[name] = tuple(tensor.to(device) for tensor in self._splits[name])
        return self._splits[name]


class Batches:
    """Slices of tensors, shuffled if there is a source of seeds."""

    def __init__(
        self, tensors: tuple[Tensor, ...], size: int, seed: Callable[[], int] | None = None
    ) -> None:
        self.tensors, self.size, self.seed = tensors, size, seed
        self.rank, self.processes = 0, 1

    def __len__(self) -> int:
        return math.ceil(len(self.tensors[0]) / self.size)

    def __iter__(self) -> Iterator[tuple[Tensor, ...]]:
        # Equal sizes, because a last batch of a few rows would give CILO a wild β.
        if self.seed is None or len(self) == 1:
            parts = (map(self._share, tensor.tensor_split(len(self))) for tensor in self.tensors)
            yield from zip(*parts, strict=True)
            return
        first = self.tensors[0]
        order = torch.randperm(len(first), generator=torch.Generator().manual_seed(self.seed()))
        for rows in map(self._share, order.to(first.device).tensor_split(len(self))):
            yield tuple(tensor.index_select(0, rows) for tensor in self.tensors)

    def _share(self, rows: Tensor) -> Tensor:
        return rows[self.rank :: self.processes]


def _solved(name: str, split: Split, oracle: Oracle) -> tuple[Tensor, ...]:
    if not isinstance(split, tuple | list) or len(split) != 2:
        raise TypeError(f"{name} must be a pair (features, costs), got {type(split).__name__}")
    features, costs = (torch.as_tensor(part).detach() for part in split)
    if costs.ndim != 2 or features.ndim < 2 or len(features) != len(costs) or not len(costs):
        raise ValueError(
            f"{name} must hold features (rows, ...) and costs (rows, {oracle.dim}) with the same "
            f"rows, at least one; got {tuple(features.shape)} and {tuple(costs.shape)}"
        )
    require_finite(f"{name} features", features)
    # Lifted decisions carry their known cost, so losses need not solve for it again.
    lifted = oracle._lift(costs, f"{name} costs")
    oracle._require_bounded(lifted, f"{name} costs")
    decisions = oracle._minimize(lifted)
    return features, costs.to(decisions.dtype), decisions
