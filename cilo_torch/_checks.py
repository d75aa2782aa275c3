"""Checks of arguments, with messages that name the cause."""

import math
from collections.abc import Collection
from contextvars import ContextVar
from numbers import Integral
from typing import TypeVar

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

MOST_NUMBERS = 500_000_000
EARLY_SOLVES = (
    "The results are approximate: {} of the solves stopped at the oracle's time_limit or gap."
)

Base = TypeVar("Base")

_waiting: ContextVar[list[tuple[str, Tensor]] | None] = ContextVar("waiting", default=None)


class NotFiniteError(ValueError):
    """A tensor holds NaN or an infinity."""


def whole_number(name: str, value: object, minimum: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise ValueError(f"{name} must be a whole number of at least {minimum}, got {value!r}")
    return int(value)


def at_most(things: str, count: int, limit: int) -> int:
    if count > limit:
        raise ValueError(f"there would be {count:,} {things}, and the limit is {limit:,}")
    return count


def require_oracle(oracle: object, base: type[Base]) -> Base:
    if not isinstance(oracle, base):
        raise TypeError(
            f"oracle must come from cilo_torch.oracles, got {type(oracle).__name__}; to use a "
            "solver of your own, wrap it with oracles.from_function"
        )
    return oracle


def positive_number(name: str, value: float) -> float:
    if not 0 < value < math.inf:
        raise ValueError(f"{name} must be a positive number, got {value!r}")
    return float(value)


def one_of(name: str, value: str, choices: Collection[str]) -> str:
    if value not in choices:
        raise ValueError(f"{name} must be one of {tuple(choices)}, got {value!r}")
    return value


def seed_or_drawn(seed: int | None) -> int:
    """The checked seed, or for None one drawn from torch's global generator."""
    if seed is None:
        return int(torch.randint(2**62, (), device="cpu"))
    if whole_number("seed", seed, 0) >= 2**63:
        raise ValueError(f"seed must be below 2**63, got {seed}")
    return int(seed)


def as_array(values: ArrayLike | Tensor, most: int = MOST_NUMBERS) -> NDArray[np.float64]:
    """A float64 copy on the CPU, which shares no memory with `values`."""
    at_most("numbers in one array", math.prod(getattr(values, "shape", ())), most)
    if isinstance(values, Tensor):
        values = values.detach().cpu().double().numpy()
    return np.array(values, dtype=np.float64, order="C")


def finite_array(
    name: str, values: ArrayLike | Tensor, most: int = MOST_NUMBERS
) -> NDArray[np.float64]:
    array = as_array(values, most)
    if not np.isfinite(array).all():
        raise ValueError(f"{name} must be finite, but holds {array[~np.isfinite(array)][0]}")
    return array


class checked_together:
    """Defers `require_finite` on accelerator tensors to the end of the block, to sync only once.

    With `reads=False` those checks are dropped. Tensors on the CPU are always checked at once.
    """

    def __init__(self, reads: bool = True) -> None:
        self._reads = reads

    def __enter__(self) -> None:
        self._token = _waiting.set([])

    def __exit__(self, error_type: object, *_: object) -> None:
        waiting = _waiting.get()
        _waiting.reset(self._token)
        if waiting and self._reads and error_type is None:
            sums = torch.stack([values.sum() for _, values in waiting])
            if not math.isfinite(sum(sums.tolist())):
                for name, values in waiting:
                    _refuse_any_fault(name, values)


def require_finite(name: str, values: Tensor) -> None:
    if values.is_cpu and values.dtype in (torch.float32, torch.float64):
        # NumPy, because torch would wake its threads, which then spin on the cores a kernel needs.
        if not np.isfinite(values.numpy(force=True)).all():
            _refuse_any_fault(name, values)
    elif (
        waiting := _waiting.get()
    ) is not None and not torch._C._are_functorch_transforms_active():
        waiting.append((name, values))
    elif not math.isfinite(values.sum().item()):  # Only overflow makes this a false alarm.
        _refuse_any_fault(name, values)


def _refuse_any_fault(name: str, values: Tensor) -> None:
    faults = torch.atleast_2d(~values.isfinite()).nonzero()
    if len(faults):
        *row, column = faults[0].tolist()
        value = torch.atleast_2d(values)[(*row, column)].item()
        where = row[0] if len(row) == 1 else tuple(row)
        raise NotFiniteError(
            f"{name} must be finite, but row {where} has {value} in column {column}"
        )
