"""Linear assignment, by shortest augmenting paths (the Hungarian method)."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from cilo_torch._checks import whole_number
from cilo_torch._kernel import Floats, kernel, run_kernel
from cilo_torch.oracles._built_in import BuiltIn


class Assignment(BuiltIn):
    """Give each of `n` agents one of `n` tasks. Entry `n * agent + task` is that pair's.

    >>> Assignment(2)(torch.tensor([1.0, 2.0, 1.0, 5.0]))
    tensor([0., 1., 1., 0.])

    Args:
        n: The number of agents, and of tasks.
        maximize: Whether the costs are rewards.
    """

    def __init__(self, n: int, *, maximize: bool = False) -> None:
        n = whole_number("n", n)
        super().__init__(n * n, maximize=maximize)
        self.n = n

    def _solve_cpu(self, costs: Tensor) -> Tensor:
        return run_kernel(_assign, costs, self.n, work_per_entry=2 * self.n)

    def _solve_tensor(self, costs: Tensor) -> Tensor:
        rows, n = len(costs), self.n
        table = costs.double().view(rows, n, n)
        prices = table.new_zeros(rows, n)
        holder = torch.full((rows, n), -1, device=costs.device)
        tasks = torch.arange(n, device=costs.device)

        def margins(agent: Tensor) -> Tensor:
            return table.gather(1, agent.unsqueeze(2).expand(-1, 1, n)).squeeze(1) - prices

        # A path visits at most the tasks taken so far, so no loop needs to read the device.
        for newcomer in range(n):
            distance = table[:, newcomer] - prices
            previous, visited = (
                torch.full_like(holder, -1),
                torch.zeros_like(holder, dtype=torch.bool),
            )
            reach, task = distance.min(1, keepdim=True)
            for _ in range(newcomer):
                agent = holder.gather(1, task)
                visited |= (tasks == task) & (agent >= 0)
                onward = margins(agent.clamp(min=0))
                onward = onward - onward.gather(1, task) + reach
                shorter = (agent >= 0) & ~visited & (onward < distance)
                distance, previous = onward.where(shorter, distance), task.where(shorter, previous)
                reach, task = distance.masked_fill(visited, torch.inf).min(1, keepdim=True)
            prices = prices + (distance - reach) * visited
            for _ in range(newcomer + 1):
                before = previous.gather(1, task.clamp(min=0)).where(task >= 0, task)
                agent = holder.gather(1, before.clamp(min=0)).masked_fill(before < 0, newcomer)
                holder, task = agent.where(tasks == task, holder), before
        return torch.zeros_like(costs).scatter_(1, n * holder + tasks, 1.0)

    def _arguments(self) -> dict[str, Any]:
        return {"n": self.n}


@kernel
def _assign(costs: Floats, decisions: Floats, n: int) -> None:
    prices, distance = np.empty(n), np.empty(n)
    holder, previous = np.empty(n, np.int64), np.empty(n, np.int64)
    visited = np.empty(n, np.bool_)
    for row in range(costs.shape[0]):
        prices[:], holder[:] = 0, -1
        for newcomer in range(n):
            distance[:], visited[:] = np.inf, False
            agent, task, offset = newcomer, -1, 0.0
            while True:
                reach, nearest = np.inf, 0
                for other in range(n):
                    onward = costs[row, np.uint64(n * agent + other)] - prices[other] + offset
                    shorter = ~visited[other] & (onward < distance[other])
                    previous[other] = task if shorter else previous[other]
                    distance[other] = length = onward if shorter else distance[other]
                    closer = ~visited[other] & (length < reach)
                    reach, nearest = length if closer else reach, other if closer else nearest
                task, agent = nearest, holder[nearest]
                if agent < 0:
                    break
                visited[task] = True
                offset = reach - (costs[row, n * agent + task] - prices[task])
            for other in range(n):
                prices[other] += distance[other] - reach if visited[other] else 0.0
            while task >= 0:
                before = previous[task]
                holder[task], task = holder[before] if before >= 0 else newcomer, before
        for task in range(n):
            decisions[row, n * holder[task] + task] = 1
