"""Which costs a log can tell apart."""

import numpy as np
import torch
from scipy.linalg import qr
from torch import Tensor

from cilo_torch.logs._logged import Logged, Seen, checked
from cilo_torch.oracles import Oracle, Problem

_SPARE_PROBES, _PROBED_ROWS, _NAMES_SHOWN, _FEW_ROWS = 16, 8, 8, 5
# What is outside a span by less than this share is the rounding of the records.
_ROUNDING = 1e-2


def varied_decisions(problem: Problem) -> Tensor:
    """Find feasible decisions of which every other is very likely a linear combination.

    They are the best decisions for 2 × dim + 16 fixed random cost vectors, each of which takes a
    solve. Knowing the total cost of each of them therefore gives the total cost of any decision.

    Args:
        problem: A problem that all rows share, from `oracle.bind()`. If the problem data changes
            from row to row, pass a single row, as in `problem[0]`.

    Returns:
        The distinct decisions, `(count, width)`, in float64. The width is `dim`, plus a last column
            for the known part of the objective if there is one.

    Examples:
        >>> from cilo_torch import logs, oracles
        >>> logs.varied_decisions(oracles.Simplex(3).bind()).tolist()
        [[0.0, 0.0, 1.0], [0.0, 1.0, 0.0], [1.0, 0.0, 0.0]]
    """
    dim, random = problem.oracle.dim, torch.Generator().manual_seed(0)
    costs = torch.randn(2 * dim + _SPARE_PROBES, dim, generator=random, dtype=torch.float64)
    # Half have one sign, which suits an unbounded set or a graph with cycles.
    costs[:dim] = problem.sign * (2 * costs[:dim]).exp() * (1 - torch.eye(dim))
    costs[dim : 2 * dim] -= problem.sign * 3 * dim * torch.eye(dim)
    costs[-_SPARE_PROBES // 2 :].abs_()
    lifted = problem.lift(costs)
    lifted[:, dim:] *= 1e-6  # Known costs of any size must not settle the decision.
    is_bounded = torch.ones(len(lifted), dtype=torch.bool)
    is_bounded[problem.unbounded_rows(lifted)[0]] = False
    return problem.minimize(lifted[is_bounded] if is_bounded.any() else lifted).unique(dim=0)


def whitening(amounts: Tensor) -> Tensor:
    """A matrix T, (dim, rank), for which the rows of `amounts @ T` have a second moment of I."""
    sizes = amounts.square().mean(0).sqrt()
    scaled = amounts / sizes.where(sizes > 0, 1)
    values, vectors = torch.linalg.eigh(scaled.T @ scaled / len(amounts))
    is_real = values > min(1e-6 * values[-1].item(), 0.01 / len(amounts))
    return vectors[:, is_real] / values[is_real].sqrt() / sizes.where(sizes > 0, torch.inf)[:, None]


def span_of(seen: Seen) -> Tensor:
    """An orthonormal basis, (dim, rank), of the combinations of costs that were seen."""
    if not seen.is_total:
        return torch.eye(seen.amounts.shape[1], dtype=torch.float64)[:, seen.amounts.any(0)]
    return torch.linalg.qr(seen.amounts.T @ (seen.amounts @ whitening(seen.amounts))).Q


class Coverage:
    """Finds the costs that a log cannot reveal, however many rows like these it has.

    If a road was never driven, its cost is unknown. If two roads were always driven together, no
    total tells their costs apart, which matters only if some feasible decision uses one without the
    other. Printing a `Coverage` gives its findings in words.

    Args:
        oracle: The optimisation problem that the logged decisions were made for.
        log: The log to examine.

    Attributes:
        groups: Lists of the costs that the log cannot tell apart, by index. A list of one is a cost
            that was never seen.
        rare: The indices of the items that were used, but in fewer than 5 rows and in under 2% of
            all rows.

    Examples:
        >>> from cilo_torch import logs, oracles
        >>> log = logs.Logged([[0.0], [1.0]], [0, 1], [3.0, 4.0], names=["rail", "road", "air"])
        >>> coverage = logs.Coverage(oracles.Simplex(3), log)
        >>> print(coverage)
        The log never shows the cost of air.
        >>> coverage.groups
        [[2]]
    """

    def __init__(self, oracle: Oracle, log: Logged) -> None:
        self._look_at(checked(oracle, log), log)

    def _look_at(self, seen: Seen, log: Logged) -> None:
        dim, problem, self._span = seen.amounts.shape[1], seen.problem, span_of(seen)
        self._names = log.names or [f"item {number}" for number in range(dim)]
        if len(self._names) != dim:
            raise ValueError(
                f"names must have one entry for each of the {dim} costs, got {len(self._names)}"
            )
        self.groups: list[list[int]] = []
        uses = (seen.amounts != 0).sum(0)
        self.rare = ((uses > 0) & (uses < min(_FEW_ROWS, len(seen) / 50))).nonzero()[:, 0].tolist()
        if self._span.shape[1] == dim:
            return
        rows = np.unique(np.linspace(0, len(seen) - 1, _PROBED_ROWS).astype(int)).tolist()
        feasible = torch.cat(
            [varied_decisions(problem[row]) for row in rows[: None if problem.varies else 1]]
        )[:, :dim]
        outside = self._outside(feasible[self._is_outside(feasible)])
        if len(outside):
            self.groups = _dependent_groups(self._span.T.numpy(), outside.numpy())

    def leans(self, decisions: Tensor) -> Tensor:
        """Flag the decisions whose total cost depends on what the log shows rarely or never.

        Args:
            decisions: The decisions to check, `(rows, dim)`.

        Returns:
            A bool for each row, `(rows,)`. It is true if the decision uses an item in `rare`, or if
                its total depends on costs that the log cannot tell apart or never shows.
        """
        decisions = decisions.detach().cpu().double()[:, : len(self._span)]
        return self._is_outside(decisions) | (decisions[:, self.rare] != 0).any(1)

    def _is_outside(self, decisions: Tensor) -> Tensor:
        return self._outside(decisions).norm(dim=1) > _ROUNDING * decisions.norm(dim=1)

    def __str__(self) -> str:
        def listed(names: list[str], joint: str = ", ") -> str:
            more = f" and {len(names) - _NAMES_SHOWN} more" * (len(names) > _NAMES_SHOWN)
            return joint.join(names[:_NAMES_SHOWN]) + more

        named = [[self._names[item] for item in group] for group in self.groups]
        unseen = listed([group[0] for group in named if len(group) == 1])
        mixed = listed([listed(group) for group in named if len(group) > 1], "; nor of ")
        sentences = [f"The log never shows the cost of {unseen}."] * bool(unseen)
        sentences += [f"The log cannot tell apart the costs of {mixed}."] * bool(mixed)
        rare = listed([self._names[item] for item in self.rare])
        sentences += [f"The log has under {_FEW_ROWS} rows that use {rare}."] * bool(rare)
        return " ".join(sentences) or "The log shows every cost that matters to a decision."

    def _outside(self, decisions: Tensor) -> Tensor:
        return decisions - decisions @ self._span @ self._span.T


def _dependent_groups(seen: np.ndarray, unseen: np.ndarray) -> list[list[int]]:
    """Small changes of the costs that no row of `seen` notices, and some row of `unseen` does."""
    (rank, dim), sizes = seen.shape, np.linalg.norm(seen, axis=0)
    changes = list(np.eye(dim)[sizes < 1e-9])
    used = np.flatnonzero(sizes >= 1e-9)
    directions = seen[:, used] / sizes[used]
    cosines = directions.T @ directions
    for place, twin in enumerate((np.abs(cosines) > 1 - 1e-9).argmax(1)):
        if twin != place:
            changes.append(np.zeros(dim))
            pair = used[[place, twin]]
            changes[-1][pair] = [1, -cosines[place, twin]] / sizes[pair]
    order = qr(seen, mode="r", pivoting=True)[1]
    others = np.eye(dim)[order[rank:]]
    others[:, order[:rank]] = -np.linalg.solve(seen[:, order[:rank]], seen[:, order[rank:]]).T
    changes += list(others)

    def members(change: np.ndarray) -> list[int]:
        return np.flatnonzero(np.abs(change) > _ROUNDING * np.abs(change).max()).tolist()

    groups, explained = [], np.zeros((0, len(unseen)))
    for change in sorted(changes, key=lambda change: len(members(change))):
        effect = unseen @ (change / np.linalg.norm(change))
        effect -= explained.T @ (explained @ effect)
        if np.abs(effect).max() > _ROUNDING * np.abs(unseen).max():
            explained = np.vstack([explained, effect / np.linalg.norm(effect)])
            groups.append(members(change))
    return groups
