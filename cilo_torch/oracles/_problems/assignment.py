"""Linear assignment, by shortest augmenting paths (the Hungarian method).

The members of the smaller side arrive one at a time. The solvers call them agents, whichever side
that is for the user.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import maximum_bipartite_matching
from torch import Tensor

from cilo_torch._checks import whole_number
from cilo_torch._kernel import Floats, Indices, kernel, run_kernel
from cilo_torch.oracles._contract.description import storable
from cilo_torch.oracles._contract.given import Given, InfeasibleError
from cilo_torch.oracles._contract.hull import Lines, shares_of
from cilo_torch.oracles._problems.built_in import BuiltIn

Flags = NDArray[np.bool_]

# A path whose length overflowed would look like one through an unavailable pair. So a row with a
# huge cost is scaled down, by a power of two so that nothing is rounded.
_HUGE, _SHRINK = 2.0**960, 2.0**-64


@storable
class Assignment(BuiltIn):
    """An oracle that matches `n` agents with `m` tasks, one to one, at the lowest total cost.

    A row has `n * m` costs, and entry `m * agent + task` belongs to that pair. The decision is 1
    for each matched pair and 0 elsewhere. Every member of the smaller side is matched. The solver
    is the Hungarian method.

    To forbid pairs in some rows, pass `given={"available": ...}` with a bool for each pair,
    `(..., n * m)`. An agent or task with no available pair is absent from that row, and the smaller
    side is then the one with fewer members present. A row is infeasible if those members cannot all
    be matched.

    Args:
        n: The number of agents. With None, it is `dim // m`.
        m: The number of tasks. With None, it is `dim // n` if both are set, and otherwise `n`.
        dim: The number of pairs, which is needed only to work out `n` from `m`, or `m` from `n`.
        maximize: Whether the costs are rewards.

    Attributes:
        n: The number of agents.
        m: The number of tasks.

    Examples:
        >>> import torch
        >>> from cilo_torch.oracles import Assignment
        >>> costs = torch.tensor([[1.0, 2.0], [1.0, 5.0]])  # Agents by tasks.
        >>> Assignment(2)(costs.flatten()).reshape(2, 2)
        tensor([[0., 1.],
                [1., 0.]])
        >>> second_agent_only = {"available": [False, False, True, True]}
        >>> Assignment(2)(costs.flatten(), given=second_agent_only)
        tensor([0., 0., 1., 0.])
    """

    _is_binary = True

    def __init__(
        self,
        n: int | None = None,
        m: int | None = None,
        *,
        dim: int | None = None,
        maximize: bool = False,
    ) -> None:
        n, m = _sides(n, m, dim)
        super().__init__(n * m, maximize=maximize)
        self.n, self.m = n, m

    @property
    def accepts(self) -> dict[str, Given]:
        """The one name that `given` may have, `available`."""
        return {"available": Given((self._variable_count,), "flag")}

    def prepare(self, available: Tensor) -> dict[str, Any]:
        """Check that each row can be matched, and list the agents and tasks that are present."""
        n, m = self.n, self.m
        pairs = available.numpy().reshape(-1, n, m)
        agents, tasks = pairs.any(2), pairs.any(1)
        agent_count, task_count = agents.sum(1), tasks.sum(1)
        _require_matchings(pairs, agent_count, task_count)
        # Members are listed by offset, so that a pair's entry is the sum of two offsets. The lists
        # are padded with the number of pairs.
        offsets = np.full((2, len(pairs), max(n, m)), n * m)
        offsets[0, :, :n] = np.where(agents, m * np.arange(n), n * m)
        offsets[1, :, :m] = np.where(tasks, np.arange(m), n * m)
        offsets.sort()
        smaller, larger = np.where((agent_count > task_count)[:, None], offsets[::-1], offsets)
        return {
            "available": available,
            "smaller": torch.tensor(smaller[:, : min(n, m)]),
            "larger": torch.tensor(larger),
        }

    def _solve_cpu(self, costs: Tensor, **given: Tensor) -> Tensor:
        n, m = self.n, self.m
        if given:
            own = [given["available"], given["smaller"], given["larger"]]
            return run_kernel(_assign_present, costs, per_row=own, work_per_entry=2 * min(n, m))
        if n <= m:
            return run_kernel(_assign, costs, n, m, work_per_entry=2 * n)
        return _transposed(
            run_kernel(_assign, _transposed(costs, n), m, n, work_per_entry=2 * m), m
        )

    def _works_on(self, costs: Tensor, keywords: Mapping[str, Any]) -> bool:
        return False

    def _linear_constraints(self, given: Mapping[str, Any], keywords: Mapping[str, Any]) -> Lines:
        pairs = given.get("available", np.ones(self._variable_count)) * 1.0
        pairs = pairs.reshape(*pairs.shape[:-1], self.n, self.m)
        agents, tasks = pairs.max(-1), pairs.max(-2)
        surplus = agents.sum(-1, keepdims=True) - tasks.sum(-1, keepdims=True)
        lower = np.concatenate([agents * (surplus <= 0), tasks * (surplus >= 0)], -1)
        upper = np.concatenate([agents, tasks], -1)
        return shares_of(sparse.vstack(self._equations()), lower, upper, given)

    def _equations(self) -> list[Any]:
        agents = sparse.kron(sparse.eye_array(self.n), np.ones((1, self.m)))
        return [agents, sparse.kron(np.ones((1, self.n)), sparse.eye_array(self.m))]

    def _arguments(self) -> dict[str, Any]:
        return {"n": self.n} if self.n == self.m else {"n": self.n, "m": self.m}


def _transposed(tables: Tensor, height: int) -> Tensor:
    return tables.unflatten(1, (height, -1)).mT.flatten(1)


def _sides(n: int | None, m: int | None, dim: int | None) -> tuple[int, int]:
    m = None if m is None else whole_number("m", m)
    if n is None and m is None:
        raise ValueError(
            "an Assignment needs its number of agents as n, or its number of tasks as m. The "
            "number of costs alone does not tell them: 4 costs may be 2 × 2 or 1 × 4"
        )
    if dim is None:
        return (n := whole_number("n", n)), m or n
    dim = whole_number("dim", dim)
    agents = dim // m if m and n is None else whole_number("n", n)
    tasks = m or dim // agents
    if agents * tasks != dim:
        stated = " and ".join(f"{name}={size}" for name, size in (("n", n), ("m", m)) if size)
        raise ValueError(
            f"an Assignment of n agents to m tasks takes n × m costs, which cannot be {dim} with "
            + stated
        )
    return agents, tasks


def _require_matchings(pairs: Flags, agents: Indices, tasks: Indices) -> None:
    """`agents` and `tasks` count the members that are present in each row."""
    needed = np.minimum(agents, tasks)
    matched = needed.copy()
    has_gaps = pairs.sum((1, 2)) < agents * tasks
    if has_gaps.any():
        matched[has_gaps] = _largest_matchings(pairs[has_gaps])
    if len(rows := np.flatnonzero(matched < needed)):
        row = rows[0]
        side = "agents" if agents[row] <= tasks[row] else "tasks"
        raise InfeasibleError(
            rows,
            f"the available pairs can match only {matched[row]} of the {needed[row]} {side} that "
            "are present",
        )


def _largest_matchings(pairs: Flags) -> Indices:
    """The size of each row's, from one graph that has every row as a separate part."""
    rows, n, m = pairs.shape
    tasks = np.broadcast_to(np.arange(rows * m).reshape(rows, 1, m), pairs.shape)[pairs]
    starts = np.append(0, pairs.sum(2).cumsum())
    graph = sparse.csr_array((np.ones(len(tasks), bool), tasks, starts), (rows * n, rows * m))
    return (maximum_bipartite_matching(graph).reshape(rows, m) >= 0).sum(1)


@kernel
def _assign(costs: Floats, decisions: Floats, n: int, m: int) -> None:
    """For n ≤ m. An infinite cost forbids a pair, and some matching must avoid all of those."""
    prices, distance = np.empty(m), np.empty(m)
    holder, previous = np.empty(m, np.int64), np.empty(m, np.int64)
    visited = np.empty(m, np.bool_)
    for row in range(costs.shape[0]):
        prices[:], holder[:] = 0, -1
        for newcomer in range(n):
            distance[:], visited[:] = np.inf, False
            agent, task, offset = newcomer, -1, 0.0
            while True:
                reach, nearest = np.inf, 0
                for other in range(m):
                    onward = costs[row, np.uint64(m * agent + other)] - prices[other] + offset
                    shorter = ~visited[other] & (onward < distance[other])
                    previous[other] = task if shorter else previous[other]
                    distance[other] = length = onward if shorter else distance[other]
                    closer = ~visited[other] & (length < reach)
                    reach, nearest = length if closer else reach, other if closer else nearest
                task, agent = nearest, holder[nearest]
                if agent < 0:
                    break
                visited[task] = True
                offset = reach - (costs[row, m * agent + task] - prices[task])
            for other in range(m):
                prices[other] += distance[other] - reach if visited[other] else 0.0
            while task >= 0:
                before = previous[task]
                holder[task], task = holder[before] if before >= 0 else newcomer, before
        for task in range(m):
            if holder[task] >= 0:
                decisions[row, m * holder[task] + task] = 1


@kernel
def _assign_present(
    costs: Floats, decisions: Floats, available: Flags, smaller: Indices, larger: Indices
) -> None:
    """Solve each row as the smaller table of the members that are present."""
    dim = costs.shape[1]
    table, chosen, entries = np.empty((1, dim)), np.empty((1, dim)), np.empty(dim, np.int64)
    for row in range(costs.shape[0]):
        n = m = 0
        for offset in smaller[row]:
            n += offset < dim
        for offset in larger[row]:
            m += offset < dim
        is_huge = False
        for agent in range(n):
            for task in range(m):
                pair, entry = m * agent + task, smaller[row, agent] + larger[row, task]
                cost, is_available = costs[row, entry], available[row, entry]
                table[0, pair] = cost if is_available else np.inf
                entries[pair], chosen[0, pair] = entry, 0
                is_huge |= is_available & (abs(cost) >= _HUGE)
        if is_huge:
            for pair in range(n * m):
                table[0, pair] *= _SHRINK
        _assign(table, chosen, n, m)
        for pair in range(n * m):
            decisions[row, entries[pair]] = chosen[0, pair]
