"""Telling which instances of a table a stored model has seen, so that no score counts them."""

import hashlib
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cilo_torch.data import Table

PARTS = ("train", "val", "test")
NEW = len(PARTS)
# If fewer instances than this share are unique, a new one can equal an old one by chance.
_UNIQUE_ENOUGH = 0.95


class AllSeenError(ValueError):
    """A table has no instance left to score."""


def record(table: Table, parts: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """What a checkpoint keeps: a hash of each instance, and the number of its part."""
    numbers = torch.empty(sum(map(len, parts.values())), dtype=torch.int8)
    for name, rows in parts.items():
        numbers[rows] = PARTS.index(name)
    return {"hashes": _hashes(table)[: len(numbers)].clone(), "parts": numbers}


def parts_in(table: Table, count: int, seen: Mapping[str, Any]) -> Tensor:
    """For the table's first `count` instances, the number of the part that each was in, or NEW."""
    hashes, old, found = _hashes(table)[:count], seen["hashes"], torch.full((count,), NEW)
    if torch.equal(hashes[: len(old)], old):
        found[: len(old)] = seen["parts"]
    elif (old.unique(return_counts=True)[1] == 1).sum() >= _UNIQUE_ENOUGH * len(old):
        for part in reversed(range(NEW)):
            found[torch.isin(hashes, old[seen["parts"] == part])] = part
    return found


def _hashes(table: Table) -> Tensor:
    known = table.features
    if table.period:  # A period's features depend on where the file begins.
        known = torch.tensor([[np.datetime64(key[0], "D").astype(int)] for key in table.keys])
    parts = (known, table.costs, table.decisions, table.paid)
    rows = torch.cat([p.float().reshape(len(known), -1) for p in parts if p is not None], 1)
    digests = (hashlib.blake2b(row, digest_size=8).digest() for row in rows.nan_to_num().numpy())
    return torch.frombuffer(bytearray().join(digests), dtype=torch.int64)
