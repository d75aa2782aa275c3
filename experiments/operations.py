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

from cilo_torch import data, losses

LOSSES: dict[str, Callable[..., losses.Loss]] = {
    "SPO+": losses.SPOPlusLoss,
    "CILO": partial(losses.CILOLoss, fraction=0.5),
}
_READS = Tensor.cpu, Tensor.tolist, Tensor.item, Tensor.__bool__, Tensor.__float__, Tensor.__int__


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


def count_step(loss_name: str, side: int, rows: int) -> Counts:
    """Forward, backward and Adam. The first step, with the kernel's trial, is not counted."""
    task = data.polynomial(rows, grid=(side, side), test_rows=1)
    (features, costs), loss = task.train, LOSSES[loss_name](task.oracle)
    best = task.oracle(costs)
    torch.manual_seed(0)
    model = nn.Linear(features.shape[1], task.oracle.dim)
    optimizer = torch.optim.Adam(model.parameters(), fused=True)

    def step() -> None:
        optimizer.zero_grad()
        loss(model(features), costs, best).backward()
        optimizer.step()

    step()
    with AsIfOnAGpu():
        task.oracle(costs[:1]), task.oracle(costs[:1].double())
    with counting() as counts:
        step()
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=256)
    parser.add_argument("--sides", nargs="+", type=int, default=[5, 12])
    options = parser.parse_args()
    os.environ["TRITON_INTERPRET"] = "1"
    print("| Grid | Loss | Operations | Of those, fused kernels | Reads | Views |")
    for side in options.sides:
        for name in LOSSES:
            c = count_step(name, side, options.rows)
            cells = c.operations, c.launches, c.reads, c.views
            print(f"| {side}×{side} | {name} |", *(f"{cell} |" for cell in cells))


if __name__ == "__main__":
    main()
