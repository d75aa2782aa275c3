"""Timing rivals against each other, in one run."""

import time
from collections.abc import Callable, Mapping
from statistics import median

import torch
from torch import Tensor, nn


def race(
    runners: Mapping[str, Callable[[], object]], rounds: int = 7, seconds: float = 0.2
) -> dict[str, float]:
    """The median seconds a call. Runners take turns, so that a slow spell hits them all."""
    samples: dict[str, list[float]] = {name: [] for name in runners}
    for run in runners.values():
        run()
    for _ in range(rounds):
        for name, run in runners.items():
            calls, start = 0, time.perf_counter()
            while (elapsed := time.perf_counter() - start) < seconds:
                run()
                calls += 1
            samples[name].append(elapsed / calls)
    return {name: median(times) for name, times in samples.items()}


def stepper(features: Tensor, dim: int, loss: Callable[[Tensor], Tensor]) -> Callable[[], None]:
    torch.manual_seed(0)
    model = nn.Linear(features.shape[1], dim).to(features.device)
    # So small a rate keeps every side's predictions equally hard, however many steps it takes.
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-6)

    def step() -> None:
        optimizer.zero_grad()
        loss(model(features)).backward()
        optimizer.step()

    return step
