"""Telling which instances of a table a model has seen, so that no score counts them."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor

from cilo_torch.data import Table

PARTS = ("train", "val", "test", "new")
_NEW, _LEVELS = PARTS.index("new"), 16


@dataclass(frozen=True)
class Seen:
    """The instances that a model was trained, chosen and tested on, as a model's `seen` holds them.

    If many instances equal each other and have no keys, only appended rows are recognised as new.

    Attributes:
        hashes: For each instance in the order of its table, a hash of its key, of its features and
            of its costs. Any of these can identify it after the others were corrected or rounded.
        levels: In which sixteenth of all instances each one's costs lie, to check such a match.
        bounds: The values that divide those sixteenths.
        parts: 0 for each that was trained on, 1 for validation and 2 for the test.
        validation: If the model was also trained on its validation instances, the scores that
            they gave before that.
        whole: In place of the hashes, a checkpoint of format 1 or 2 has one for the whole table,
            with the settings that split it.
    """

    hashes: Tensor
    levels: Tensor
    bounds: Tensor
    parts: Tensor
    validation: dict[str, float] | None = None
    whole: dict[str, Any] | None = None

    @classmethod
    def of(cls, parts: Mapping[str, Table], validation: dict[str, float] | None = None) -> Self:
        """Record the instances of a table's parts.

        Args:
            parts: The tables under "train", "val" and "test".
            validation: As for the attribute.
        """
        tables = parts.values()
        rows = torch.cat([torch.arange(len(t)) if t.rows is None else t.rows for t in tables])
        numbers = torch.cat([torch.full((len(t),), PARTS.index(name)) for name, t in parts.items()])
        order = rows.argsort(stable=True)
        hashes, sizes = (torch.cat([*map(each, tables)])[order] for each in (_hashes, _sizes))
        bounds = sizes.sort().values[torch.arange(1, _LEVELS) * len(sizes) // _LEVELS]
        levels = torch.bucketize(sizes, bounds).byte()
        return cls(hashes, levels, bounds, numbers[order].byte(), validation)

    def instances_in(self, table: Table, *parts: str) -> Tensor:
        """Return a bool for each instance of `table.known`, which is True if it is in these parts.

        Args:
            table: Any table that was read by the model's schema.
            *parts: Some of "train", "val", "test" and "new".
        """
        found = self._in_whole(table, self.whole) if self.whole else self._by_hash(table.known)
        return torch.isin(found, torch.tensor([*map(PARTS.index, parts)]))

    def is_all_of(self, table: Table) -> bool:
        """Return whether a table has exactly these instances, in the same order.

        Args:
            table: Any table that was read by the model's schema.
        """
        if self.whole:
            return not self.instances_in(table, "new").any()
        return torch.equal(_hashes(table.known), self.hashes)

    def _by_hash(self, table: Table) -> Tensor:
        hashes, old, found = _hashes(table), self.hashes, torch.full((len(table),), _NEW)
        if torch.equal(hashes[: len(old), 1:], old[:, 1:]):  # At most, rows were appended.
            found[: len(old)] = self.parts
            return found
        levels = torch.bucketize(_sizes(table), self.bounds)
        is_unclaimed = torch.ones(len(old), dtype=torch.bool)
        for columns in ([1, 2], [0], [2], [1]):  # The surest sign comes first.
            now, before = hashes[:, columns].sum(1), old[:, columns].sum(1)
            by_part = self.parts.argsort(stable=True)
            order = by_part[before[by_part].argsort(stable=True)]
            rows = order[torch.searchsorted(before[order], now).clamp(max=len(old) - 1)]
            is_match = before[rows] == now
            # Another table may use the same keys, or the same features, for other instances.
            is_alike = (levels - self.levels[rows])[is_match].abs() <= 1
            if _recur_beyond_chance(before, now) and is_alike.float().mean() > 0.5:
                is_match &= is_unclaimed[rows] & (found == _NEW)
                found = self.parts[rows].long().where(is_match, found)
                is_unclaimed[rows[is_match]] = False
        return found

    @staticmethod
    def _in_whole(table: Table, whole: dict[str, Any]) -> Tensor:
        found = torch.full((len(table.known),), _NEW)
        values = (table.features.float(), table.costs.float(), table.decisions, table.paid)
        content = b"".join(each.numpy().tobytes() for each in values if each is not None)
        if hashlib.sha256(content).hexdigest() == whole["fingerprint"]:
            for name, part in table.split(**whole["split"]).items():
                found[part.rows] = 0 if name in whole["trained"] else PARTS.index(name)
        return found


def _recur_beyond_chance(before: Tensor, now: Tensor) -> bool:
    """New rows repeat old values by chance about as often as the old rows repeat each other."""
    values, uses = before.unique(return_counts=True)
    by_chance = 2 * (uses == 2).sum() * len(now) / len(before)
    recurring = torch.isin(values[uses == 1], now).sum()
    return bool(recurring > 2 * by_chance and 2 * (uses == 1).sum() > len(before))


def _outcomes(table: Table) -> Tensor:
    parts = (each for each in (table.costs, table.decisions, table.paid) if each is not None)
    return torch.cat([each.cpu().float().reshape(len(table), -1) for each in parts], 1).nan_to_num()


def _sizes(table: Table) -> Tensor:
    outcomes = _outcomes(table).double()
    return outcomes @ torch.arange(1.0, outcomes.shape[1] + 1).double().cos()


def _hashes(table: Table) -> Tensor:
    keys = ("" if table.key_names == ["row"] else "\0".join(key) for key in table.keys)
    features = table.features.cpu().float().flatten(1).nan_to_num().numpy()
    rows = zip(map(str.encode, keys), features, _outcomes(table).numpy(), strict=True)
    digests = (hashlib.blake2b(bytes(each), digest_size=8).digest() for row in rows for each in row)
    return torch.frombuffer(bytearray().join(digests), dtype=torch.int64).view(-1, 3).clone()
