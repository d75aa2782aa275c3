"""Whether a fused kernel may run on a device. It must first agree with the CPU there."""

import os
import warnings
from collections.abc import Callable, Hashable
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor

TRIAL_ROWS = 8


class Gate:
    """One problem's verdicts. A copy starts afresh, since it may end up on another machine."""

    def __init__(self) -> None:
        self._verdicts: dict[Hashable, bool] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Gate, ()

    def admits(self, name: str, like: Tensor, agrees: Callable[[], bool], *kind: Hashable) -> bool:
        """`agrees` runs once for each device, dtype and `kind`, which compile separately."""
        is_emulated = os.environ.get("TRITON_INTERPRET") == "1"
        if not ((like.device.type == "cuda" or is_emulated) and _has_triton()):
            return False
        key = like.device, like.dtype, *kind
        if key not in self._verdicts:
            try:
                fault = None if agrees() else "gave other decisions than the CPU on a trial batch"
            except Exception as error:  # Triton needs a driver and a C compiler that suit it.
                fault = f"failed with {type(error).__name__}: {error}"
            self._verdicts[key] = fault is None
            if fault is not None:
                warnings.warn(
                    f"on {like.device}, the fused kernel for {name} {fault}. This problem is "
                    "solved on the CPU instead, which is exact but may be slower",
                    RuntimeWarning,
                    stacklevel=2,
                )
        return self._verdicts[key]


@cache
def _has_triton() -> bool:
    return find_spec("triton") is not None


def trial_costs(rows: int, width: int, dtype: torch.dtype) -> Tensor:
    """Costs of both signs, on the CPU. They tie no two decisions."""
    random = torch.Generator().manual_seed(0)
    return torch.randn(rows, width, generator=random, dtype=dtype, device="cpu")


def launching_on(tensor: Tensor) -> AbstractContextManager[Any]:
    """Triton launches on the current GPU, wherever the tensors are."""
    return torch.cuda.device(tensor.device) if tensor.device.type == "cuda" else nullcontext()
