"""Checking decisions that were made elsewhere, and finding what their known costs were."""

from typing import NoReturn

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from cilo_torch.oracles._box import Box
from cilo_torch.oracles._given import InfeasibleError
from cilo_torch.oracles._hull import Lines, lines_of
from cilo_torch.oracles._linear_program import LinearProgram
from cilo_torch.oracles._lp.highs import Highs
from cilo_torch.oracles._lp.polytope import Polytope, Vector
from cilo_torch.oracles._problem import Problem
from cilo_torch.oracles._top_k import Simplex

# Records are rounded, so a constraint may be missed by this share of its terms.
_ROUNDING = 1e-3
_SEPARATION_STEPS, _ROWS_AT_ONCE = 8, 8192


def lift_taken(problem: Problem, decisions: Tensor) -> Tensor:
    """From float64 decisions on the CPU, (rows, dim) or already (rows, width)."""
    oracle, parts, faulty = problem.oracle, [], []
    is_linear = isinstance(oracle, Box | Simplex) or getattr(oracle, "_is_linear", False)
    check = _by_constraints if is_linear else _by_solving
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
        if not problem.varies and oracle._naming is not None and oracle.accepts:
            cause += " (no `given` was passed, so the problem's default values were used)"
        raise InfeasibleError(faulty, cause)
    if needs_known and parts:
        return torch.column_stack([decisions, torch.cat(parts)])
    return decisions.reshape(-1, problem.width)


def _refuse(is_faulty: np.ndarray | Tensor, cause: str) -> NoReturn:
    raise InfeasibleError(np.flatnonzero(is_faulty), cause)


def _by_constraints(problem: Problem, taken: Tensor, needs_known: bool) -> Tensor:
    oracle, count = problem.oracle, problem.oracle._variable_count
    known = np.zeros(count) if oracle._known_costs is None else oracle._known_costs
    is_whole = np.zeros(count, bool)
    if isinstance(oracle, LinearProgram):
        matrix, *bounds = oracle._lines(problem._keywords)
        is_whole = oracle._polytope.integer
    else:
        matrix, *bounds = lines_of(problem)
    lower, upper = (np.broadcast_to(b, (len(taken), count + matrix.shape[0])) for b in bounds)
    picked = np.arange(count) if oracle._cost_map is None else oracle._picked
    if picked is None or len(picked) < count:
        return _completed(problem, taken.numpy(), (matrix, lower, upper), is_whole, known)

    variables = taken.numpy()[:, np.argsort(picked)]
    lines = sparse.vstack([sparse.eye_array(count), matrix], format="csr")
    values, sizes = variables @ lines.T, np.abs(variables)
    allowed = _ROUNDING * ((sizes + 0.01 * sizes.max(1, keepdims=True)) @ abs(lines).T)
    is_broken = (values < lower - allowed) | (values > upper + allowed)
    is_fraction = is_whole & (np.abs(variables - variables.round()) > _ROUNDING)
    if (is_faulty := is_broken.any(1) | is_fraction.any(1)).any():
        row = int(is_faulty.argmax())
        line = int((is_broken[row] if is_broken[row].any() else is_fraction[row]).argmax())
        name = f"amount {line}" if line < count else "the rule that the shares add up to 1"
        if isinstance(oracle, LinearProgram):
            name = oracle._program.wording.line_name(line)
        if line >= count:
            _refuse(is_faulty, f"it breaks {name}")
        rule = "outside its bounds" if is_broken[row].any() else "not a whole number"
        _refuse(is_faulty, f"{name} is {variables[row, line]:g}, which is {rule}")
    return torch.from_numpy(variables @ known)


def _completed(
    problem: Problem, taken: Vector, lines: Lines, is_whole: np.ndarray, known: Vector
) -> Tensor:
    """Each decision's known cost, if the variables that it leaves open take their best values."""
    cost_map, count = problem.oracle._cost_map, len(known)
    assert cost_map is not None
    matrix, lower, upper = lines
    matrix = sparse.vstack([matrix, sparse.csr_array(cost_map.T)], format="csr")
    costs, found = problem.sign * known / (np.abs(known).max() or 1), np.full(len(taken), np.nan)
    for row, amounts in enumerate(taken):
        for leeway in (0.0, _ROUNDING * np.abs(amounts).max()):
            ends = (
                np.r_[lower[row, count:], amounts - leeway],
                np.r_[upper[row, count:], amounts + leeway],
            )
            bounds = lower[row, :count].copy(), upper[row, :count].copy()
            highs = Highs(Polytope(matrix, *ends, *bounds, is_whole))
            if highs.run_afresh(costs) == "Optimal":
                found[row] = highs.solution()[0][:count] @ known
                break
    if np.isnan(found).any():
        row, oracle = int(np.isnan(found).argmax()), problem.oracle
        cause = "no values of the other variables satisfy the constraints"
        if (picked := oracle._picked) is not None and isinstance(oracle, LinearProgram):
            excess = np.maximum(lower[row, picked] - taken[row], taken[row] - upper[row, picked])
            if excess[place := excess.argmax()] > 0:
                name = oracle._program.wording.line_name(int(picked[place]))
                cause = f"{name} is {taken[row, place]:g}, which is outside its bounds"
        _refuse(np.isnan(found), cause)
    return torch.from_numpy(found)


def _by_solving(problem: Problem, taken: Tensor, needs_known: bool) -> Tensor:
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
        margin = _ROUNDING * terms.where(is_fraction[rows], 1)
        is_faulty[rows] = (costs * (found - own)).sum(1) > margin
        if nearest is not None:  # A step of Frank-Wolfe towards the decision.
            share = (costs * (nearest - found)).sum(1) / (nearest - found).square().sum(1)
            found = torch.lerp(nearest, found, share.nan_to_num().clamp(0, 1).unsqueeze(1))
        is_open = ~is_faulty[rows] & ((found - own).norm(dim=1) > _ROUNDING * own.norm(dim=1))
        if not is_open.any():
            break
        rows, nearest, costs = rows[is_open], found[is_open], (found - own)[is_open]
    if is_binary and is_fraction.any():
        _refuse(is_faulty | is_fraction, "each of its entries must be 0 or 1")
    if is_faulty.any():
        name = type(oracle).__name__.lstrip("_")
        _refuse(is_faulty, f"it is not one of the decisions that this {name} can make")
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
