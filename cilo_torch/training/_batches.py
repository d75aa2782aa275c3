"""Batches sliced from tensors."""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch
from torch import Tensor

from cilo_torch.oracles import Problem

# Features, true costs and true decisions. A log's estimates to judge by follow, and then a
# `Problem` if rows have sets of their own.
Rows = tuple[Any, ...]


class Batches:
    """Slices of tensors, shuffled if there is a source of seeds.

    A `DataLoader` would collate row by row, and under DDP repeat rows to fill its shares.

    Attributes:
        rows: For models that train together, each one's own rows, `(models, rows)`. A batch then
            has `size` rows for the first model, followed by as many for each of the others.
    """

    def __init__(
        self,
        tensors: Rows,
        size: int,
        seeds: Callable[[], list[int]] | None = None,
        rows: Tensor | None = None,
    ) -> None:
        self.tensors, self.size, self.seeds, self.rows = tensors, size, seeds, rows
        self.count = len(tensors[0]) if rows is None else rows.shape[1]
        self.rank, self.processes = 0, 1

    def __len__(self) -> int:
        return math.ceil(self.count / self.size)

    def __iter__(self) -> Iterator[Rows]:
        order = self._order()
        # Equal sizes, because a last batch of a few rows would give CILO a wild β.
        size, longer = divmod(self.count, len(self))
        for number in range(len(self)):
            start, stop = (n * size + min(n, longer) for n in (number, number + 1))
            share = slice(start + self.rank, stop, self.processes)
            if order is None:
                yield tuple(part[share] for part in self.tensors)
            else:
                rows = order[:, share].flatten()
                yield tuple(_take(part, rows) for part in self.tensors)

    def _order(self) -> Tensor | None:
        order = self.rows
        if self.seeds is not None and len(self) > 1:
            seeds = self.seeds()
            drawn = {
                seed: torch.randperm(self.count, generator=torch.Generator().manual_seed(seed))
                for seed in set(seeds)
            }
            places = torch.stack([drawn[seed] for seed in seeds])
            order = places if order is None else order.gather(1, places)
        return None if order is None else order.to(self.tensors[0].device, non_blocking=True)


def _take(part: Tensor | Problem, rows: Tensor) -> Tensor | Problem:
    return part.index_select(0, rows) if isinstance(part, Tensor) else part[rows]


def unpacked(batch: Rows) -> tuple[Tensor, list[Tensor], dict[str, Any]]:
    """The features, then the arguments and keywords that follow the predictions in a loss."""
    features, *targets = batch
    if targets and isinstance(targets[-1], Mapping | Problem):
        return features, targets[:-1], {"given": targets[-1]}
    return features, targets, {}
