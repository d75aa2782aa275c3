"""Making a `Problem` from an oracle and the values that its rows are given."""

import math
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from cilo_torch._autograd import untracked
from cilo_torch.oracles._contract.given import InfeasibleError, Shape, as_rows
from cilo_torch.oracles._contract.problem import Problem


def bind_values(
    unbound: Problem, given: Mapping[str, Any], shape: Shape | None, drop_infeasible: bool
) -> Problem:
    oracle = unbound.oracle
    accepted = oracle._accepted(given)
    tensors = {name: value for name, value in given.items() if isinstance(value, Tensor)}
    found: list[Problem] = []

    def bind_plain(*plain: Tensor) -> None:
        values = dict(zip(tensors, plain, strict=False))
        # `torch.func.vmap` hands over all of its batches at once.
        outer = next((plain[0].shape[: plain[0].ndim - t.ndim] for t in tensors.values()), ())
        whole = None if shape is None else (*outer, *shape)
        rows, whole = as_rows({**given, **values}, accepted, whole)
        problem = prepared(unbound, rows, whole, drop_infeasible)
        if outer:
            problem.shape, problem._batches = whole[len(outer) :], math.prod(outer)
        found.append(problem)

    untracked(bind_plain, *tensors.values(), torch.empty(0))
    (problem,) = found
    if problem._batches > 1 and problem.available is not None:  # Lifting runs inside the vmap.
        problem.available = tensors["available"].bool().reshape(-1, oracle.dim)
    return problem


def prepared(
    unbound: Problem, rows: dict[str, Tensor], shape: Shape, drop_infeasible: bool
) -> Problem:
    oracle = unbound.oracle
    problem = type(unbound)(oracle)
    kept = torch.arange(math.prod(shape), device="cpu")
    while len(kept):
        try:
            problem._keywords = oracle._prepared(rows)
            break
        except InfeasibleError as error:
            if not drop_infeasible:
                raise
            is_kept = torch.ones_like(kept, dtype=torch.bool)
            is_kept[error.rows] = False
            kept, rows = kept[is_kept], {name: values[is_kept] for name, values in rows.items()}
    problem.given, problem.shape = rows, shape
    if drop_infeasible:
        problem.shape, problem.kept = (len(kept),), kept
    available, is_by_cost = rows.get("available"), oracle._flags_costs or oracle._cost_map is None
    if available is not None and available.dtype == torch.bool and is_by_cost:
        problem.available = available if available.shape[1:] == (oracle.dim,) else None
    return problem
