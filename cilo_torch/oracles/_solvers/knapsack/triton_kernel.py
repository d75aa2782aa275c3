"""The knapsack by dynamic programming, with one block of threads for each row."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from cilo_torch.oracles._solvers.gate import launching_on

# One launch keeps at most this many bytes of choices.
_MOST_CELLS = 2**29


def pack(costs: Tensor, units: Tensor, rooms: Tensor, most_room: int) -> Tensor:
    """`units` is (rows, items) and `rooms` is (rows,). Either may repeat one row by its stride."""
    costs, items = costs.contiguous(), costs.shape[1]
    units = units if units.stride(1) == 1 else units.contiguous()
    size = max(triton.next_power_of_2(most_room + 1), 32)
    decisions, at_once = torch.empty_like(costs), max(_MOST_CELLS // (items * size), 1)
    takes = costs.new_empty((min(len(costs), at_once), items, size), dtype=torch.int8)
    with launching_on(costs):
        for first in range(0, len(costs), at_once):
            knapsacks[(min(at_once, len(costs) - first),)](
                *(costs, decisions, takes, units, rooms),
                *(units.stride(0), rooms.stride(0), first, items),
                SIZE=size,
                num_warps=min(max(size // 256, 1), 16),
            )
    return decisions


@triton.jit(do_not_specialize=["units_stride", "rooms_stride", "first_row", "items"])
def knapsacks(
    costs: tl.tensor,
    decisions: tl.tensor,
    takes: tl.tensor,
    units: tl.tensor,
    rooms: tl.tensor,
    units_stride: tl.int32,
    rooms_stride: tl.int32,
    first_row: tl.int32,
    items: tl.int32,
    SIZE: tl.constexpr,
):
    """`lowest` holds the least cost within each capacity, and `takes` whether an item helps it."""
    block = tl.program_id(0).to(tl.int64)
    row = first_row + block
    costs, decisions = costs + row * items, decisions + row * items
    takes, units = takes + block * items * SIZE, units + row * units_stride
    left = tl.load(rooms + row * rooms_stride)
    space = tl.arange(0, SIZE)
    lowest = tl.zeros([SIZE], tl.float64)

    item = tl.full([], 0, tl.int64)
    while item < items:
        cost = tl.load(costs + item).to(tl.float64)
        rest = space - tl.minimum(tl.load(units + item), SIZE).to(tl.int32)
        with_item = tl.gather(lowest, tl.maximum(rest, 0), 0) + cost
        is_better = (rest >= 0) & (with_item < lowest)
        tl.store(takes + item * SIZE + space, is_better.to(tl.int8))
        lowest = tl.where(is_better, with_item, lowest)
        item += 1

    tl.debug_barrier()
    while item > 0:
        item -= 1
        is_taken = tl.load(takes + item * SIZE + left) != 0
        tl.store(decisions + item, tl.where(is_taken, 1.0, 0.0))
        left -= tl.where(is_taken, tl.load(units + item), 0)
