"""What a training step asks of an accelerator: tensor operations, and reads by the host.

It needs no GPU. Tensors deny being on the CPU, and Triton's interpreter runs the fused kernels.
"""

import argparse
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from cilo_torch import losses, oracles

LOSSES: dict[str, Callable[..., losses.Loss]] = {
    "SPO+": losses.SPOPlusLoss,
    "CILO": partial(losses.CILOLoss, fraction=0.5),
}
ORACLES: dict[str, Callable[[], oracles.Oracle]] = {
    "5×5 grid": partial(oracles.GridShortestPath, 5, 5),
    "Top 3 of 10": partial(oracles.TopK, 10, 3, maximize=True),
    "Knapsack of 6": partial(oracles.Knapsack, [2, 3, 4, 5, 6, 7], 12, maximize=True),
}
_READS = (
    *(Tensor.cpu, Tensor.numpy, Tensor.tolist, Tensor.item, Tensor.nonzero),
    *(Tensor.__bool__, Tensor.__float__, Tensor.__int__, Tensor.__index__),
)


@dataclass
class Counts:
    """`operations` includes the `launches` of fused kernels, and not the `views`."""

    operations: int = 0
    launches: int = 0
    views: int = 0
    reads: int = 0
    longest_read: int = 0
    is_in_kernel: bool = False


class AsIfOnAGpu(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.counts = Counts()

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function == Tensor.is_cpu.__get__:  # type: ignore[attr-defined]
            return False
        if function in _READS and not self.counts.is_in_kernel:
            self.counts.reads += 1
            self.counts.longest_read = max([self.counts.longest_read, *args[0].shape])
        return function(*args, **kwargs or {})


class _Operations(TorchDispatchMode):
    def __init__(self, counts: Counts) -> None:
        super().__init__()
        self.counts = counts

    def __torch_dispatch__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function.namespace == "aten" and not self.counts.is_in_kernel:
            self.counts.views += function.is_view
            self.counts.operations += not function.is_view
        return function(*args, **kwargs or {})


@contextmanager
def counting() -> Iterator[Counts]:
    from triton.runtime.interpreter import GridExecutor

    mode, launch = AsIfOnAGpu(), GridExecutor.__call__
    counts = mode.counts

    def counted(*arguments: Any, **keywords: Any) -> None:
        counts.is_in_kernel = True
        launch(*arguments, **keywords)
        counts.is_in_kernel = False
        counts.launches += 1
        counts.operations += 1

    with patch.object(GridExecutor, "__call__", counted), mode, _Operations(counts):
        yield counts


def count_step(loss_name: str, problem: str, rows: int, checks_inputs: bool = False) -> Counts:
    """Forward, backward and Adam. The first step, with the kernel's trial, is not counted."""
    torch.manual_seed(0)
    oracle = ORACLES[problem]()
    features, costs = torch.randn(rows, 5), torch.rand(rows, oracle.dim)
    best, loss = oracle(costs), LOSSES[loss_name](oracle)
    loss.checks_inputs = checks_inputs
    model = nn.Linear(features.shape[1], oracle.dim)
    optimizer = torch.optim.Adam(model.parameters(), fused=True)

    def step() -> None:
        optimizer.zero_grad()
        loss(model(features), costs, best).backward()
        optimizer.step()

    step()
    with AsIfOnAGpu():
        oracle(costs[:1]), oracle(costs[:1].double())
    with counting() as counts:
        step()
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=8)
    parser.add_argument("--checks-inputs", action="store_true")
    options = parser.parse_args()
    os.environ["TRITON_INTERPRET"] = "1"
    print("| Problem | Loss | Operations | Of those, fused kernels | Reads | Views |")
    for problem in ORACLES:
        for name in LOSSES:
            c = count_step(name, problem, options.rows, options.checks_inputs)
            cells = c.operations, c.launches, c.reads, c.views
            print(f"| {problem} | {name} |", *(f"{cell} |" for cell in cells))


if __name__ == "__main__":
    main()
