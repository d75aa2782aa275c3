"""The 0/1 knapsack."""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from torch import Tensor

from cilo_torch._checks import as_array, finite_array, whole_number
from cilo_torch._kernel import Floats, run_kernel
from cilo_torch.oracles._contract.description import storable
from cilo_torch.oracles._contract.effort import Effort, on_behalf_of
from cilo_torch.oracles._contract.given import Given
from cilo_torch.oracles._contract.hull import Lines, shares_of
from cilo_torch.oracles._contract.oracle import MOST_COSTS
from cilo_torch.oracles._problems.built_in import BuiltIn
from cilo_torch.oracles._problems.linear_program import LinearProgram
from cilo_torch.oracles._solvers.knapsack.decimals import Measured, as_decimals, in_whole_units
from cilo_torch.oracles._solvers.knapsack.packing import pack_alike, pack_by_highs, pack_each
from cilo_torch.oracles._solvers.knapsack.shares import greedy_shares, shares_by_highs

# Items × units of capacity. Beyond this, branch and bound is the quicker.
_MOST_CELLS = 50_000_000
# The fused kernel keeps a cost for each unit of capacity in 32 KB of shared memory.
_MOST_FUSED_ROOM = 4095


@storable
class Knapsack(BuiltIn):
    """An oracle that takes whole items whose weights add up to at most a capacity.

    The decision is 1 for each item taken and 0 elsewhere. There may be several *resources*, such as
    mass and volume, each with its own weights and capacity.

    The answer is exact unless you set `time_limit` or `gap`. Fast dynamic programming is used if
    there is one resource, the weights are multiples of a common unit with up to six decimal places,
    and items × units of capacity is at most 50 million. Any other knapsack goes to HiGHS, a general
    integer solver that is far slower. This choice is made separately for each row.

    For data that differs from row to row, `given` takes `capacity`, of shape `(...)`, `weights`,
    `(..., dim)`, and `available`, a bool for each item, `(..., dim)`. With several resources, the
    capacity is `(..., resources)` and the weights are `(..., resources, dim)`.

    Args:
        weights: Each item's weight, `(dim,)` or `(resources, dim)`. None of them may be negative.
            With None, every call must pass them in `given`.
        capacity: The limit on the total weight, as a number or `(resources,)`. With None, every
            call must pass it in `given`.
        maximize: True if the costs are the items' values, as is usual. With False, only items with
            a negative cost are worth taking.
        dim: The number of items. With None, it is read from `weights`.
        resources: The number of resources. With None, it is read from `weights` or `capacity`, and
            is 1 if both are None.
        time_limit: The seconds that HiGHS may take for one row, or None for no limit. See
            `Oracle.with_effort`.
        gap: HiGHS stops once its objective is proven to be within this fraction of the best.

    Examples:
        >>> import torch
        >>> from cilo_torch.oracles import Knapsack
        >>> knapsack = Knapsack(weights=[3, 2, 2], capacity=4, maximize=True)
        >>> knapsack(torch.tensor([5.0, 3.0, 3.0]))
        tensor([0., 1., 1.])
        >>> knapsack(torch.tensor([5.0, 3.0, 3.0]), given={"capacity": 3.5})
        tensor([1., 0., 0.])
    """

    _is_binary = _is_integer = True

    def __init__(
        self,
        weights: list[float] | ArrayLike | None = None,
        capacity: float | list[float] | ArrayLike | None = None,
        *,
        maximize: bool,
        dim: int | None = None,
        resources: int | None = None,
        time_limit: float | None = None,
        gap: float = 0.0,
    ) -> None:
        rows = None if weights is None else np.atleast_2d(_amounts("weights", weights))
        limits = None if capacity is None else np.atleast_1d(_amounts("capacity", capacity))
        self._resources, items = _sizes(rows, limits, resources, dim)
        super().__init__(items, maximize=maximize)
        self._weights, self._capacity, self._effort = rows, limits, Effort(time_limit, gap)
        self._program: LinearProgram | None = None
        if rows is None or limits is None:
            return
        measured = in_whole_units(rows, limits)
        if _fits_table(measured):
            self._units = measured.weights[0].astype(np.int64)
            self._room = int(measured.capacity[0])
        else:
            self._program = LinearProgram(*as_decimals(rows, limits), bounds=(0, 1), integrality=1)

    @property
    def accepts(self) -> dict[str, Given]:
        """The names that `given` may have, which are `capacity`, `weights` and `available`."""
        each = () if self._resources == 1 else (self._resources,)
        return {
            "capacity": Given(each),
            "weights": Given((*each, self._variable_count)),
            "available": Given((self._variable_count,), "flag"),
        }

    def prepare(self, **given: Tensor) -> dict[str, Any]:
        """Convert each row's weights and capacity to whole units, and choose the row's solver."""
        rows = len(next(iter(given.values())))
        shape = (rows, self._resources, self._variable_count)
        weights, capacity = self._weights_and_capacity(given)
        available: Any = True
        if "available" in given:
            available = given["available"].numpy()[:, None]
            weights = np.where(available, weights, 0.0)
        for name, values in (("weights", weights), ("capacity", capacity)):
            if values.min() < 0:
                place = tuple(np.argwhere(values < 0)[0])
                raise ValueError(
                    f"given[{name!r}] cannot be negative, but row {place[0]} has {values[place]:g}"
                )
        measured = in_whole_units(weights, capacity)
        weights = np.broadcast_to(np.where(available, measured.weights, np.inf), shape)
        capacity = np.broadcast_to(measured.capacity, shape[:2])
        by_table = np.broadcast_to(_fits_table(measured), rows)
        room = np.where(by_table, capacity[:, 0], 0).astype(np.int64)
        # An item that is not available is one unit too heavy.
        units = np.minimum(weights[:, 0], room[:, None] + 1).astype(np.int64)
        keywords = {
            "units": torch.from_numpy(units),
            "room": torch.from_numpy(room),
            "most_room": int(room.max()),
        }
        if not by_table.all():
            rest = {"by_highs": ~by_table, "weights": weights, "capacity": capacity}
            keywords |= {name: torch.tensor(values) for name, values in rest.items()}
        return keywords

    def _weights_and_capacity(self, given: Mapping[str, Any]) -> tuple[Floats, Floats]:
        """As (rows, resources, items) and (rows, resources). Constructor values have one row."""
        weights = np.asarray(given["weights"]) if "weights" in given else self._weights
        capacity = np.asarray(given["capacity"]) if "capacity" in given else self._capacity
        if weights is None or capacity is None:
            raise _lacking(weights=weights, capacity=capacity)
        resources = self._resources
        return weights.reshape(-1, resources, self._variable_count), capacity.reshape(-1, resources)

    def _require_built(self) -> None:
        if self._weights is None or self._capacity is None:
            raise _lacking(weights=self._weights, capacity=self._capacity)

    def _solve_cpu(self, costs: Tensor, **given: Any) -> Tensor:
        if given:
            own, work = [given["units"], given["room"]], 1 + given["most_room"] // 4
            packed = run_kernel(pack_each, costs, per_row=own, work_per_entry=work)
            with on_behalf_of(self):
                return _with_highs_rows(packed, costs, given)
        if self._program is not None:
            with on_behalf_of(self):
                return self._program.minimize(costs)
        self._require_built()
        work = 1 + self._room // 4
        return run_kernel(pack_alike, costs, self._units, self._room, work_per_entry=work)

    def _works_on(self, costs: Tensor, keywords: Mapping[str, Any]) -> bool:
        room = keywords.get("most_room", getattr(self, "_room", math.inf))
        fits = room <= _MOST_FUSED_ROOM and "by_highs" not in keywords
        return fits and self._agrees_with_cpu(costs, keywords)

    def _solve_on_device(self, costs: Tensor, **given: Any) -> Tensor:
        from cilo_torch.oracles._solvers.knapsack.triton_kernel import pack

        if given:
            return pack(costs, given["units"], given["room"], given["most_room"])
        units = self._constant("_units", costs).expand_as(costs)
        return pack(costs, units, units.new_full((len(costs),), self._room), self._room)

    def _relaxation(self) -> "Knapsack":
        return _FractionalKnapsack(**self._arguments(), maximize=self.maximize)

    def _admits(self, variables: np.ndarray, keywords: Mapping[str, Any]) -> np.ndarray | None:
        if "units" not in keywords:
            return None
        admitted = (
            keywords["units"].double().numpy() @ variables.T <= keywords["room"].numpy()[:, None]
        )
        if (rows := keywords.get("by_highs")) is not None:
            weights, capacity = (keywords[name][rows].numpy() for name in ("weights", "capacity"))
            loads = np.minimum(weights, 2 * capacity[..., None] + 1) @ variables.T
            admitted[rows.numpy()] = (loads <= capacity[..., None]).all(1)
        return admitted

    def _linear_constraints(self, given: Mapping[str, Any], keywords: Mapping[str, Any]) -> Lines:
        if "weights" in given:
            return super()._linear_constraints(given, keywords)
        weights, capacity = self._weights_and_capacity(given)
        capacity = capacity if "capacity" in given else capacity[0]
        lower = np.full(self._resources, -np.inf)
        return shares_of(sparse.csr_array(weights[0]), lower, capacity.astype(np.float64), given)

    def _equations(self) -> list[Any]:
        if self._weights is None or self._capacity is None:
            return []
        never_fits = (self._weights > self._capacity[:, None]).any(0)
        return [sparse.eye_array(self._variable_count, format="csr")[never_fits]]

    def _arguments(self) -> dict[str, Any]:
        built = {"weights": self._weights, "capacity": self._capacity}
        arguments = {name: values.tolist() for name, values in built.items() if values is not None}
        if self._weights is None:
            arguments |= {"dim": self._variable_count, "resources": self._resources}
        return arguments


class _FractionalKnapsack(Knapsack):
    """`Knapsack.relaxed` makes one."""

    _is_binary = _is_integer = False

    def prepare(self, **given: Tensor) -> dict[str, Any]:
        super().prepare(**given)
        rows, (weights, capacity) = (
            len(next(iter(given.values()))),
            self._weights_and_capacity(given),
        )
        upper = given.get(
            "available", torch.ones(rows, self._variable_count, device="cpu")
        ).double()
        limits = torch.tensor(capacity).expand(rows, -1)
        if self._resources > 1 and "weights" not in given:
            return dict(self._shares._prepared({"b_ub": limits.contiguous(), "upper": upper}))
        return {
            "weights": torch.tensor(weights).expand(rows, -1, -1),
            "limits": limits,
            "upper": upper,
        }

    @cached_property
    def _shares(self) -> LinearProgram:
        limits = np.ones(self._resources) if self._capacity is None else self._capacity
        return LinearProgram(self._weights, limits, bounds=(0, 1))

    def _works_on(self, costs: Tensor, keywords: Mapping[str, Any]) -> bool:
        return False

    def _solve_cpu(self, costs: Tensor, **given: Any) -> Tensor:
        if not given:
            self._require_built()
        if self._resources > 1 and "weights" not in given:
            return self._shares._solve_cpu(costs, **given)
        if not given:
            weights, limit = (self._constant(n, costs.double()) for n in ("_weights", "_capacity"))
            return greedy_shares(costs, weights, limit, torch.ones(()))
        if self._resources == 1:
            return greedy_shares(costs, given["weights"][:, 0], given["limits"], given["upper"])
        return shares_by_highs(
            costs, *(as_array(given[name]) for name in ("weights", "limits", "upper"))
        )

    def _equations(self) -> list[Any]:
        return []


def _amounts(name: str, values: ArrayLike) -> Floats:
    amounts = finite_array(name, values, MOST_COSTS)
    if (amounts < 0).any():
        raise ValueError(f"{name} cannot be negative, got {amounts.min():g}")
    return amounts


def _sizes(
    weights: Floats | None, capacity: Floats | None, resources: int | None, dim: int | None
) -> tuple[int, int]:
    """The numbers of resources and of items, on which all the arguments must agree."""
    amounts = {"weights": weights, "capacity": capacity}
    shapes = {name: () if values is None else values.shape for name, values in amounts.items()}
    counts = {shape[0] for shape in shapes.values() if shape}
    if len(counts) > 1 or any(
        len(shape) > most or 0 in shape for shape, most in zip(shapes.values(), (2, 1), strict=True)
    ):
        raise ValueError(
            "give a vector of weights and one capacity, or a row of weights for each capacity; got "
            + " and ".join(f"{name} of shape {shape}" for name, shape in shapes.items() if shape)
        )
    if resources is not None and counts - {whole_number("resources", resources)}:
        raise ValueError(
            f"resources is {resources}, but the shape of weights or capacity implies {counts.pop()}"
        )
    if weights is not None and dim not in (None, weights.shape[1]):
        raise ValueError(f"there are {dim} items, but weights for {weights.shape[1]}")
    items = dim if weights is None else weights.shape[1]
    if items is None:
        raise ValueError("a Knapsack needs its weights, or dim for the number of items")
    return counts.pop() if counts else int(resources or 1), items


def _lacking(**amounts: Floats | None) -> ValueError:
    names = " and ".join(repr(name) for name, values in amounts.items() if values is None)
    return ValueError(
        f"given lacks {names}, for which this Knapsack has no default. Set the values when you "
        "build the Knapsack, or pass each row's values in `given`"
    )


def _fits_table(measured: Measured) -> NDArray[np.bool_]:
    """Whether dynamic programming takes each row. Its weights are (..., resources, items)."""
    resources, items = measured.weights.shape[-2:]
    is_small = measured.capacity[..., 0] + 1 <= _MOST_CELLS / items
    return measured.is_whole[..., 0] & is_small & (resources == 1)


def _with_highs_rows(decisions: Tensor, costs: Tensor, given: dict[str, Any]) -> Tensor:
    if (rows := given.get("by_highs")) is not None:
        decisions[rows] = pack_by_highs(
            costs[rows], given["weights"][rows], given["capacity"][rows]
        )
    return decisions
