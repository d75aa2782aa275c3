"""Shortest paths in an acyclic graph, with one thread for each row."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from cilo_torch.oracles._solvers.gate import launching_on
from cilo_torch.oracles._solvers.paths.acyclic import Acyclic
from cilo_torch.oracles._solvers.paths.trips import Trips

# One warp. Each thread then reads back only what it wrote itself.
LANES = 32


def cheapest(graph: Acyclic, costs: Tensor, trips: Trips | None) -> Tensor:
    costs, (rows, edges), nodes = costs.contiguous(), costs.shape, len(graph.ranks)
    decisions = torch.zeros_like(costs)
    arrays = [graph.tensor(name, costs) for name in ("starts", "incoming", "tails", "ranks")]
    # The kernel does not read the ones that stand in for what the trips lack.
    own = [arrays[0] if each is None else each.contiguous() for each in trips or (None,) * 3]
    with launching_on(costs):
        acyclic_paths[(triton.cdiv(rows, LANES),)](
            costs,
            decisions,
            costs.new_empty((nodes, rows), dtype=torch.float64),
            costs.new_empty((nodes, rows), dtype=torch.int64),
            *arrays,
            *own,
            rows,
            edges,
            nodes,
            OWN_ENDS=trips is not None,
            CAN_CLOSE=trips is not None and trips.available is not None,
            LANES=LANES,
            num_warps=1,
        )
    return decisions


@triton.jit(do_not_specialize=["rows", "edges", "nodes"])
def acyclic_paths(
    costs: tl.tensor,
    decisions: tl.tensor,
    distance: tl.tensor,
    last_edge: tl.tensor,
    starts: tl.tensor,
    incoming: tl.tensor,
    tails: tl.tensor,
    ranks: tl.tensor,
    source: tl.tensor,
    target: tl.tensor,
    available: tl.tensor,
    rows: tl.int32,
    edges: tl.int32,
    nodes: tl.int32,
    OWN_ENDS: tl.constexpr,
    CAN_CLOSE: tl.constexpr,
    LANES: tl.constexpr,
):
    """`distance` and `last_edge` are (nodes, rows). A last edge of −1 marks a node as unreached."""
    row = tl.program_id(0).to(tl.int64) * LANES + tl.arange(0, LANES)
    is_row = row < rows
    first = tl.zeros([LANES], tl.int64)
    last = first + nodes - 1
    if OWN_ENDS:
        first = tl.load(ranks + tl.load(source + row, is_row, 0))
        last = tl.load(ranks + tl.load(target + row, is_row, 0))

    node = tl.full([], 0, tl.int64)
    position = tl.full([], 0, tl.int64)
    while node < nodes:
        lowest = tl.zeros([LANES], tl.float64)
        best = tl.full([LANES], -1, tl.int64)
        stop = tl.load(starts + node + 1)
        while position < stop:
            edge = tl.load(incoming + position)
            tail = tl.load(tails + edge) * rows + row
            is_open = is_row
            if OWN_ENDS:
                is_open = is_open & (tl.load(last_edge + tail, is_row, -1) >= 0)
            if CAN_CLOSE:
                is_open = is_open & (tl.load(available + row * edges + edge, is_row, 0) != 0)
            cost = tl.load(costs + row * edges + edge, is_open, 0.0).to(tl.float64)
            length = tl.load(distance + tail, is_open, 0.0) + cost
            is_shorter = is_open & ((length < lowest) | (best < 0))
            lowest = tl.where(is_shorter, length, lowest)
            best = tl.where(is_shorter, edge, best)
            position += 1
        tl.store(distance + node * rows + row, tl.where(node == first, 0.0, lowest), is_row)
        tl.store(last_edge + node * rows + row, tl.where(node == first, 0, best), is_row)
        tl.debug_barrier()
        node += 1

    is_on_way = is_row & (last > first)
    while tl.max(is_on_way.to(tl.int32), 0) > 0:
        taken = tl.load(last_edge + last * rows + row, is_on_way, -1)
        is_on_way = taken >= 0
        tl.store(decisions + row * edges + taken, 1.0, is_on_way)
        last = tl.load(tails + taken, is_on_way, 0)
        is_on_way = is_on_way & (last > first)
