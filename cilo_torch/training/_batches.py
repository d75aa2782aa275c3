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
    """Slices of tensors, shuffled if there is a source of seeds."""

    def __init__(self, tensors: Rows, size: int, seed: Callable[[], int] | None = None) -> None:
        self.tensors, self.size, self.seed = tensors, size, seed
        self.rank, self.processes = 0, 1

    def __len__(self) -> int:
        return math.ceil(len(self.tensors[0]) / self.size)

    def __iter__(self) -> Iterator[Rows]:
        first, is_shuffled = self.tensors[0], self.seed is not None and len(self) > 1
        if self.seed is not None and is_shuffled:
            order = torch.randperm(len(first), generator=torch.Generator().manual_seed(self.seed()))
            order = order.to(first.device)
        # Equal sizes, because a last batch of a few rows would give CILO a wild β.
        size, longer = divmod(len(first), len(self))
        for number in range(len(self)):
            start, stop = (n * size + min(n, longer) for n in (number, number + 1))
            share = slice(start + self.rank, stop, self.processes)
            if is_shuffled:
                yield tuple(_take(part, order[share]) for part in self.tensors)
            else:
                yield tuple(part[share] for part in self.tensors)


def _take(part: Tensor | Problem, rows: Tensor) -> Tensor | Problem:
    return part.index_select(0, rows) if isinstance(part, Tensor) else part[rows]


def unpacked(batch: Rows) -> tuple[Tensor, list[Tensor], dict[str, Any]]:
    """The features, then the arguments and keywords that follow the predictions in a loss."""
    features, *targets = batch
    if targets and isinstance(targets[-1], Mapping | Problem):
        return features, targets[:-1], {"given": targets[-1]}
    return features, targets, {}
