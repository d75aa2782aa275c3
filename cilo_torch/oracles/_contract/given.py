"""Checking the data that gives each row its own problem."""

import math
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

Shape = tuple[int, ...]

_DEMANDS = {
    "any": "a number",
    "number": "a finite number",
    "bound": "a number or an infinity",
    "count": "a whole number of at least 0",
    "flag": "True or False",
}
_NAMES_SHOWN = 12


class InfeasibleError(ValueError):
    """Some rows allow no decision, because their values in `given` cannot be satisfied.

    `Problem.lift_decisions` also raises it, for rows whose decision breaks a constraint.

    Args:
        rows: The indices of all infeasible rows.
        cause: What is wrong in the first of them.

    Attributes:
        rows: Those indices, as a list.
        cause: That explanation.
    """

    def __init__(self, rows: Sequence[int] | Tensor | np.ndarray, cause: str) -> None:
        self.rows, self.cause = [int(row) for row in rows], cause
        super().__init__(self.rows, cause)

    def __str__(self) -> str:
        others = f" (and {len(self.rows) - 1} more)" * (len(self.rows) > 1)
        return f"row {self.rows[0]}{others} is infeasible: {self.cause}"


@dataclass(frozen=True)
class Given:
    """The shape and kind of value that one name in `given` must hold.

    `given` is the dict of problem data that differs from row to row. An oracle's `accepts` maps
    each name to one of these, so that wrong values are refused before they reach the solver.

    Args:
        shape: The shape of one row's value, where `()` is a single number. None allows any shape.
        kind: Which values are allowed, and their dtype when they reach the oracle. A `"number"` is
            finite and a `"bound"` may also be infinite; both arrive as float64. A `"count"` is a
            whole number of at least 0, and arrives as int64. A `"flag"` arrives as bool. `"any"`
            allows every number except NaN, and keeps the dtype.
        labels: The values that a row may hold, such as the names of a graph's nodes. Each arrives
            as its index in this tuple, and `kind` is ignored. With None, the rows hold numbers.

    Examples:
        >>> import torch
        >>> from cilo_torch.oracles import Given, Oracle
        >>> class Order(Oracle):
        ...     @property
        ...     def accepts(self):
        ...         return {"units": Given(shape=(), kind="count")}
        ...     def minimize(self, costs, units):
        ...         return torch.eye(self.dim)[costs.argmin(1)] * units[:, None]
        >>> Order(2)(torch.tensor([[3.0, 1.0]]), given={"units": [7]})
        tensor([[0., 7.]])
        >>> Order(2)(torch.tensor([[3.0, 1.0]]), given={"units": [0.5]})
        Traceback (most recent call last):
        ValueError: given['units'] must hold a whole number of at least 0, but row 0 has 0.5
    """

    shape: Shape | None = ()
    kind: Literal["any", "number", "bound", "count", "flag"] = "number"
    labels: tuple[Hashable, ...] | None = None

    @cached_property
    def _places(self) -> dict[Hashable, int]:
        # A table may hold the node 7 as "7", and an edge list the other way round.
        places = list(enumerate(self.labels or ()))
        return {str(label): n for n, label in places} | {label: n for n, label in places}


def require_names(given: Mapping[str, Any], accepted: Mapping[str, Given], oracle: str) -> None:
    for name in [name for name in given if name not in accepted]:
        listed = ", ".join(list(accepted)[:_NAMES_SHOWN]) + ", …" * (len(accepted) > _NAMES_SHOWN)
        close = get_close_matches(str(name), accepted, 1)
        raise ValueError(
            f"given has the name {name!r}, but this {oracle} takes {listed or 'none'}"
            + (f"; did you mean {close[0]!r}?" if close else "")
        )


def as_rows(
    given: Mapping[str, Any], accepted: Mapping[str, Given], shape: Shape | None
) -> tuple[dict[str, Tensor], Shape]:
    """Checked copies on the CPU with one leading dimension, and the dimensions that it replaces."""
    rows, source = {}, "the costs"
    for name, value in given.items():
        wanted, label = accepted[name], f"given[{name!r}]"
        tensor = _as_tensor(label, value, wanted)
        if shape is None:
            shape, source = _leading(tuple(tensor.shape), wanted.shape), label
        own = tuple(tensor.shape[len(shape) :])
        if tensor.shape[: len(shape)] != shape or not _fits(own, wanted.shape):
            expected = (*shape, *(own if wanted.shape is None else wanted.shape))
            raise ValueError(
                f"{label} must have shape {expected}, with a value for each row of {source}, "
                f"but its shape is {tuple(tensor.shape)}"
            )
        tensor = tensor.reshape(math.prod(shape), *(own if wanted.shape is None else wanted.shape))
        rows[name] = tensor if wanted.labels else _of_kind(label, tensor, wanted.kind)
    assert shape is not None
    return rows, shape


def _fits(shape: Shape, wanted: Shape | None) -> bool:
    """An axis of length 1 may be left out or added, as a table's single column is."""
    return wanted is None or [n for n in shape if n != 1] == [n for n in wanted if n != 1]


def _leading(shape: Shape, wanted: Shape | None) -> Shape:
    if wanted is None or _fits(shape[1:], wanted):
        return shape[:1]
    return shape[: max(len(shape) - len(wanted), 0)]


def _as_tensor(label: str, value: Any, wanted: Given) -> Tensor:
    if wanted.labels is not None:
        value = value.tolist() if hasattr(value, "tolist") else value
        value = _label_places(label, value, wanted._places, ())
    if isinstance(value, Tensor):
        return value.detach().to("cpu", copy=True)
    try:
        # NumPy keeps Python's numbers in float64, where torch would round them to float32.
        return torch.from_numpy(np.array(value, order="C"))
    except (TypeError, ValueError):
        raise ValueError(
            f"{label} must be a tensor or an array of numbers, got {str(value)[:80]}"
        ) from None


def _label_places(label: str, value: Any, places: dict[Hashable, int], row: Shape) -> Any:
    if isinstance(value, list) and not row:
        with suppress(KeyError, TypeError):  # Most often each row is a label, exactly as listed.
            return [places[each] for each in value]
    key = _hashable(value)
    if isinstance(key, float) and key.is_integer():
        key = int(key)
    for spelling in (key,) if isinstance(key, tuple) else (key, str(key)):
        # A list holds rows, even if the same numbers as a tuple would be a label.
        if spelling in places and (row or not isinstance(value, list)):
            return places[spelling]
    if isinstance(value, list | tuple) and not (row and isinstance(value, tuple)):
        return [_label_places(label, each, places, (*row, n)) for n, each in enumerate(value)]
    raise ValueError(
        f"{label} has {key!r} in row {row[0] if row else 0}, but the problem has no such label"
    )


def _hashable(value: Any) -> Hashable:
    value = value.tolist() if hasattr(value, "tolist") else value
    return tuple(map(_hashable, value)) if isinstance(value, list | tuple) else value


def _of_kind(label: str, tensor: Tensor, kind: str) -> Tensor:
    if kind == "flag" and tensor.dtype == torch.bool:
        return tensor
    numbers = tensor.double().numpy()
    is_valid = ~np.isnan(numbers) if kind in ("any", "bound") else np.isfinite(numbers)
    if kind in ("count", "flag"):
        most = 1 if kind == "flag" else 2**53
        is_valid &= (numbers >= 0) & (numbers <= most) & (numbers == numbers.round())
    if not is_valid.all():
        place = tuple(np.argwhere(~is_valid)[0])
        raise ValueError(
            f"{label} must hold {_DEMANDS[kind]}, but row {place[0]} has {numbers[place]:g}"
        )
    dtypes = {"any": tensor.dtype, "count": torch.int64, "flag": torch.bool}
    return tensor.to(dtypes.get(kind, torch.float64))
