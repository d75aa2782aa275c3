"""Shortest paths across a grid, with one thread for each column of nodes.

Along a row of nodes, dⱼ = min(eⱼ, dⱼ₋₁ + aⱼ), where eⱼ is the length by way of the node above, and
aⱼ the cost of the arc from the left. Such steps compose associatively, so one scan does a row.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from cilo_torch.oracles._solvers.gate import launching_on

_WARP = 32


def cheapest(costs: Tensor, height: int, width: int) -> Tensor:
    costs, columns = costs.contiguous(), max(triton.next_power_of_2(width), 2)
    grids = max(_WARP // columns, 1)  # Narrow grids share a warp.
    decisions = torch.empty_like(costs)
    from_above = costs.new_empty((len(costs), height, width), dtype=torch.int8)
    with launching_on(costs):
        grid_paths[(triton.cdiv(len(costs), grids),)](
            *(costs, decisions, from_above, len(costs), height, width),
            GRIDS=grids,
            COLUMNS=columns,
            num_warps=min(max(columns // _WARP, 1), 8),
        )
    return decisions


@triton.jit
def _then(across: tl.tensor, length: tl.tensor, next_across: tl.tensor, next_length: tl.tensor):
    return across + next_across, tl.minimum(length + next_across, next_length)


@triton.jit(do_not_specialize=["rows", "height", "width"])
def grid_paths(
    costs: tl.tensor,
    decisions: tl.tensor,
    from_above: tl.tensor,
    rows: tl.int32,
    height: tl.int32,
    width: tl.int32,
    GRIDS: tl.constexpr,
    COLUMNS: tl.constexpr,
):
    """No address or loop depends on a cost, so NaN only gives some other path."""
    row = tl.program_id(0).to(tl.int64) * GRIDS + tl.arange(0, GRIDS)[:, None]
    x = tl.arange(0, COLUMNS)[None, :]
    is_node = (row < rows) & (x < width)
    stride = 2 * width - 1
    # In row y, the arcs into a node are at y × stride plus this, less 1 or less the width.
    arc = row * (height * stride - width) + x
    node = row * height * width + x

    distance = tl.where(is_node & (x == 0), 0.0, float("inf")).to(tl.float64)
    y = tl.full([], 0, tl.int64)
    while y < height:
        has_above = is_node & (y * width + x >= width)
        down = tl.load(costs + arc + y * stride - width, has_above, 0.0).to(tl.float64)
        right = tl.load(costs + arc + y * stride - 1, is_node & (x > 0), 0.0).to(tl.float64)
        above = distance + down
        _, distance = tl.associative_scan((right, above), 1, _then)
        # As on the CPU, a tie goes to the arc from above.
        tl.store(
            from_above + node + y * width, ((above <= distance) & has_above).to(tl.int8), is_node
        )
        y += 1

    tl.debug_barrier()
    leaves = tl.zeros([GRIDS, 1], tl.int32) + width - 1
    while y > 0:
        y -= 1
        has_above = is_node & (y * width + x >= width)
        is_entry = tl.load(from_above + node + y * width, is_node, 0) != 0
        enters = tl.max(tl.where(is_entry & (x <= leaves), x, 0), 1)[:, None]
        along = tl.where((enters < x) & (x <= leaves), 1.0, 0.0)
        tl.store(decisions + arc + y * stride - 1, along, is_node & (x > 0))
        entry = tl.where(x == enters, 1.0, 0.0)
        tl.store(decisions + arc + y * stride - width, entry, has_above)
        leaves = enters
