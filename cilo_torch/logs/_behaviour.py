"""The logging policy, estimated from the log, and the weights that undo its preferences.

For totals, the policy is a chance for each *kind* of decision. A kind is one decision, or a cluster
of them where the log has too many. For single costs, it is the chance that each one is seen.
"""

import torch
from torch import Tensor, nn

from cilo_torch.logs._coverage import whitening
from cilo_torch.logs._logged import Seen
from cilo_torch.logs._networks import (
    Network,
    Standardized,
    fitted,
    is_clearly_above_zero,
    outputs_of,
    split_into,
)
from cilo_torch.oracles import Problem

_MOST_KINDS, _MOST_RANK, _NUMBERS_AT_ONCE = 256, 300, 2**23
_FEWEST_ROWS, _ROWS_IN_A_GROUP, _MOST_FLAGGED_GROUPS = 100, 20, 64
# At least this share of the policy is taken to ignore the features, which bounds the weights.
_LEAST_EXPLORATION = 0.02


def given_values(problem: Problem, rows: int) -> Tensor:
    """Each row's `given` as one finite vector."""
    values = [each.double().reshape(rows, -1) for _, each in sorted(problem.given.items())]
    return torch.cat([torch.empty(rows, 0), *values], 1).nan_to_num(posinf=-1, neginf=-1)


def groups_of(values: Tensor) -> Tensor | None:
    """A number for the rows that have the same values, or None if such groups are too small."""
    if not values.shape[1]:
        return torch.zeros(len(values), dtype=torch.long)
    groups = values.unique(dim=0, return_inverse=True)[1]
    return groups if _ROWS_IN_A_GROUP * groups.max() < len(values) else None


class Behaviour:
    """The estimated logging policy.

    Each kind's chance is its share of the log, unless a network predicts held-out rows better.

    Attributes:
        held_out: The weights of the log's own rows.
    """

    def __init__(self, seen: Seen, folds: int, seed: int) -> None:
        self._is_total, self._names = seen.is_total, sorted(seen.problem.given)
        outcomes = self._find_kinds(seen.amounts, seed) if seen.is_total else seen.amounts
        self._count(seen, outcomes)
        usual, parts = self._usual(seen), split_into(folds, len(seen), seed)
        raw = self._inputs(seen)
        self._standardized, self._networks = Standardized(raw, None), []
        inputs, chances = self._standardized(raw), usual.clone()

        def losses(network: nn.Module | None, rows: Tensor) -> Tensor:
            own = usual[rows] if network is None else network(inputs[rows], usual[rows])
            if self._is_total:
                return -own.gather(1, outcomes[rows].unsqueeze(1))[:, 0].log()
            return -torch.where(outcomes[rows] > 0, own, 1 - own).log().sum(1)

        is_affordable = not seen.is_total or self._moments is not None
        for fold in range(folds if len(seen) >= _FEWEST_ROWS and is_affordable else 0):
            (own,), (others,) = (parts == fold).nonzero().T, (parts != fold).nonzero().T
            network = fitted(self._new_network, losses, others, seed + fold)
            if not fold and not is_clearly_above_zero(losses(None, own) - losses(network, own), 2):
                break
            self._networks.append(network)
            chances[own] = network(inputs[own], usual[own])
        self.held_out = self._weights(seen, chances)

    def weights(self, seen: Seen) -> Tensor:
        """The weights of other rows from the same logging policy."""
        if seen.is_total != self._is_total or sorted(seen.problem.given) != self._names:
            raise ValueError(
                "this log must have the same form as the log that was fitted: both with totals "
                "(paid=) or both with single costs (costs=), and with the same names in `given`"
            )
        chances = self._usual(seen)
        if self._networks:
            inputs = self._standardized(self._inputs(seen))
            chances = torch.stack([network(inputs, chances) for network in self._networks]).mean(0)
        return self._weights(seen, chances)

    def _find_kinds(self, decisions: Tensor, seed: int) -> Tensor:
        self._whitening = whitening(decisions)
        whitened = decisions @ self._whitening
        distinct, kinds = decisions.unique(dim=0, return_inverse=True)
        if len(distinct) > _MOST_KINDS:
            kinds = _clusters(whitened, min(_MOST_KINDS, len(decisions) // _ROWS_IN_A_GROUP), seed)
        members = [kinds == kind for kind in range(int(kinds.max()) + 1)]
        self._always_uses = torch.stack(
            [(decisions[rows] != 0).all(0) for rows in members]
        ).double()
        centres = torch.stack([decisions[rows].mean(0) for rows in members])
        centres -= centres.mean(0)
        self._centres = centres / (centres.norm(dim=1).mean().item() or 1.0)
        self._moments = None
        if whitened.shape[1] <= _MOST_RANK:
            moments = [whitened[rows].T @ whitened[rows] / rows.sum() for rows in members]
            self._moments = torch.stack(moments)
        return kinds

    def _count(self, seen: Seen, outcomes: Tensor) -> None:
        """How often each outcome came about, in all rows and in each group with one `given`."""
        counts = nn.functional.one_hot(outcomes).double() if self._is_total else outcomes
        offered = seen.problem.available
        rows = len(seen) if self._is_total or offered is None else offered.sum(0).clamp(min=1)
        self._overall = counts.sum(0) / rows
        self._groups: dict[bytes, int] = {}
        self._in_groups = self._overall.unsqueeze(0)
        values = given_values(seen.problem, len(seen))
        if seen.problem.varies and (groups := groups_of(values)) is not None:
            self._groups = dict(zip(map(_key, values), groups.tolist(), strict=True))
            # One row's worth of the overall shares keeps every chance above zero.
            sums = self._overall.repeat(len(self._groups), 1).index_add_(0, groups, counts)
            self._in_groups = torch.cat([sums / (groups.bincount()[:, None] + 1), self._in_groups])

    def _group_of(self, seen: Seen) -> Tensor:
        if not self._groups:
            return torch.zeros(len(seen), dtype=torch.long)
        values = given_values(seen.problem, len(seen))
        return torch.tensor([self._groups.get(_key(row), len(self._groups)) for row in values])

    def _usual(self, seen: Seen) -> Tensor:
        """The chances, if they do not depend on the features."""
        chances, offered = self._in_groups[self._group_of(seen)], seen.problem.available
        if not self._is_total:
            return (chances if offered is None else chances * offered).clamp(1e-9, 1 - 1e-9)
        if offered is not None:
            chances = chances * torch.where((~offered).double() @ self._always_uses.T > 0, 1e-6, 1)
        return chances / chances.sum(1, keepdim=True)

    def _inputs(self, seen: Seen) -> Tensor:
        parts = [seen.features.flatten(1).double(), given_values(seen.problem, len(seen))]
        if 0 < len(self._groups) <= _MOST_FLAGGED_GROUPS:
            parts.append(nn.functional.one_hot(self._group_of(seen), len(self._groups) + 1))
        return torch.cat(parts, 1)

    def _new_network(self) -> nn.Module:
        centres = self._centres if self._is_total else None
        dim = len(self._overall) if centres is None else centres.shape[1]
        return _Chances(Network(self._standardized, dim), centres)

    def _weights(self, seen: Seen, chances: Tensor) -> Tensor:
        if not self._is_total:
            # An item that the fitted log never showed has no chance to divide by.
            return (seen.amounts / chances).where(chances > 1e-8, 0)
        whitened = seen.amounts @ self._whitening
        if self._moments is not None and (self._networks or seen.problem.varies):
            step = max(_NUMBERS_AT_ONCE // self._moments[0].numel(), 1)
            parts = [
                torch.linalg.solve(torch.tensordot(shares, self._moments, 1), own)
                for shares, own in zip(chances.split(step), whitened.split(step), strict=True)
            ]
            whitened = torch.cat(parts)
        return whitened @ self._whitening.T


class _Chances(nn.Module):
    """A policy that weighs the items by the features, mixed with one that ignores them."""

    def __init__(self, network: Network, centres: Tensor | None) -> None:
        super().__init__()
        self.network, self.centres = network, centres
        self.exploration = nn.Parameter(torch.tensor(-1.0))

    def forward(self, inputs: Tensor, usual: Tensor) -> Tensor:
        scores = outputs_of(self.network, inputs)
        if self.centres is None:
            chances = (usual.logit() + scores).sigmoid()
        else:
            chances = (usual.log() + scores @ self.centres.T).softmax(1)
        share = _LEAST_EXPLORATION + (1 - _LEAST_EXPLORATION) * self.exploration.sigmoid()
        return torch.lerp(chances, usual, share.double())


def _key(row: Tensor) -> bytes:
    return (row + 0.0).numpy().tobytes()


def _clusters(points: Tensor, count: int, seed: int) -> Tensor:
    """Each point's cluster, after a few rounds of k-means."""
    order = torch.randperm(len(points), generator=torch.Generator().manual_seed(seed))
    centres = points[order[:count]]
    for _ in range(5):
        kinds = torch.cdist(points, centres).argmin(1).unique(return_inverse=True)[1]
        sums = points.new_zeros(int(kinds.max()) + 1, points.shape[1]).index_add_(0, kinds, points)
        centres = sums / kinds.bincount()[:, None]
    return kinds
