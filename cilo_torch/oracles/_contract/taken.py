"""Checking decisions that were made elsewhere, and finding what their known costs were."""

from collections.abc import Callable
from typing import NoReturn

import numpy as np
import torch
from torch import Tensor

from cilo_torch.oracles._contract.given import InfeasibleError
from cilo_torch.oracles._contract.problem import Problem

# Records are rounded, so a constraint may be missed by this share of its terms.
ROUNDING = 1e-3
_SEPARATION_STEPS, _ROWS_AT_ONCE = 8, 8192


def lift_taken(
    problem: Problem, decisions: Tensor, check: Callable[[Problem, Tensor, bool], Tensor]
) -> Tensor:
    """From float64 decisions on the CPU, (rows, dim) or already (rows, width)."""
    oracle, parts, faulty = problem.oracle, [], []
    needs_known = decisions.shape[1] < problem.width
    for rows in torch.arange(len(decisions)).split(_ROWS_AT_ONCE) if len(decisions) else ():
        taken, places = decisions[rows, : oracle.dim], torch.arange(len(rows))
        if not problem.varies:
            taken, places = taken.unique(dim=0, return_inverse=True)
        try:
            parts.append(check(problem[rows], taken, needs_known)[places])
        except InfeasibleError as error:
            faulty += rows[np.isin(places, error.rows)].tolist()
            cause = error.cause
    if faulty:
        try:  # The cause must be that of the first row.
            check(problem[torch.tensor(faulty[:1])], decisions[faulty[:1], : oracle.dim], False)
        except InfeasibleError as error:
            cause = error.cause
        if not problem.varies and oracle._naming and oracle.accepts.keys() - {"available"}:
            cause += " (no `given` was passed, so the problem's default values were used)"
        raise InfeasibleError(faulty, cause)
    if needs_known and parts:
        return torch.column_stack([decisions, torch.cat(parts)])
    return decisions.reshape(-1, problem.width)


def refuse(is_faulty: np.ndarray | Tensor, cause: str) -> NoReturn:
    raise InfeasibleError(np.flatnonzero(is_faulty), cause)


def check_by_solving(problem: Problem, taken: Tensor, needs_known: bool) -> Tensor:
    """Look for costs under which a decision beats the oracle's best, so that it cannot be feasible.

    For decisions of zeros and ones, the costs 1 − 2z settle the question.
    """
    oracle, dim = problem.oracle, problem.oracle.dim
    is_fraction = ((taken != 0) & (taken != 1)).any(1)
    is_binary = oracle._is_binary and (oracle._cost_map is None or oracle._picked is not None)

    def solve(rows: Tensor, costs: Tensor, known_weight: float = 0.0) -> Tensor:
        padded = torch.nn.functional.pad(costs, (0, problem.width - dim), value=known_weight)
        return problem[rows].minimize(padded)

    every = rows = torch.arange(len(taken))
    costs, nearest, is_faulty = 1 - 2 * taken, None, torch.zeros(len(taken), dtype=torch.bool)
    for _ in range(_SEPARATION_STEPS):
        found, own = solve(rows, costs)[:, :dim], taken[rows]
        terms = (costs.abs() * (found.abs() + own.abs())).sum(1)
        margin = ROUNDING * terms.where(is_fraction[rows], 1)
        is_faulty[rows] = (costs * (found - own)).sum(1) > margin
        if nearest is not None:  # A step of Frank-Wolfe towards the decision.
            share = (costs * (nearest - found)).sum(1) / (nearest - found).square().sum(1)
            found = torch.lerp(nearest, found, share.nan_to_num().clamp(0, 1).unsqueeze(1))
        is_open = ~is_faulty[rows] & ((found - own).norm(dim=1) > ROUNDING * own.norm(dim=1))
        if not is_open.any():
            break
        rows, nearest, costs = rows[is_open], found[is_open], (found - own)[is_open]
    if is_binary and is_fraction.any():
        refuse(is_faulty | is_fraction, "each of its entries must be 0 or 1")
    if is_faulty.any():
        name = type(oracle).__name__.lstrip("_")
        refuse(is_faulty, f"it is not one of the decisions that this {name} can make")
    if not needs_known:
        return taken.new_zeros(len(taken))

    assert oracle._known_costs is not None
    found = solve(every, 1 - 2 * taken, problem.sign / (2 * np.abs(oracle._known_costs).sum()))
    others = solve(every, 2 * taken - 1, problem.sign)[:, dim]
    is_constant = len(taken) > 1 and torch.allclose(torch.cat([found[:, dim], others]), others[0])
    if not (is_constant or torch.allclose(found[:, :dim], taken)):
        raise ValueError(
            "this problem has known costs that cannot be worked out from the decisions; append "
            "each decision's known cost to it as a last entry"
        )
    return found[:, dim]
