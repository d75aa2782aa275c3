"""Checking decisions that were made elsewhere against a problem's linear constraints."""

from collections.abc import Callable

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from cilo_torch.oracles._contract.hull import Lines
from cilo_torch.oracles._contract.problem import Problem
from cilo_torch.oracles._contract.taken import ROUNDING, refuse
from cilo_torch.oracles._solvers.lp.highs import Highs
from cilo_torch.oracles._solvers.lp.polytope import Polytope, Vector


def check_by_constraints(
    problem: Problem,
    taken: Tensor,
    name_of: Callable[[int], str],
    is_whole: np.ndarray | None = None,
) -> Tensor:
    """Each decision's known cost. `name_of` names the variables, and then the constraints."""
    oracle, count = problem.oracle, problem.oracle._variable_count
    known = np.zeros(count) if oracle._known_costs is None else oracle._known_costs
    is_whole = np.zeros(count, bool) if is_whole is None else is_whole
    matrix, *bounds = problem.linear_constraints()
    lower, upper = (np.broadcast_to(b, (len(taken), count + matrix.shape[0])) for b in bounds)
    picked = np.arange(count) if oracle._cost_map is None else oracle._picked
    if picked is None or len(picked) < count:
        return _completed(problem, taken.numpy(), (matrix, lower, upper), is_whole, known, name_of)

    variables = taken.numpy()[:, np.argsort(picked)]
    lines = sparse.vstack([sparse.eye_array(count), matrix], format="csr")
    values, sizes = variables @ lines.T, np.abs(variables)
    allowed = ROUNDING * ((sizes + 0.01 * sizes.max(1, keepdims=True)) @ abs(lines).T)
    is_broken = (values < lower - allowed) | (values > upper + allowed)
    is_fraction = is_whole & (np.abs(variables - variables.round()) > ROUNDING)
    if (is_faulty := is_broken.any(1) | is_fraction.any(1)).any():
        row = int(is_faulty.argmax())
        line = int((is_broken[row] if is_broken[row].any() else is_fraction[row]).argmax())
        name = name_of(line)
        if line >= count:
            refuse(is_faulty, f"it breaks {name}")
        rule = "outside its bounds" if is_broken[row].any() else "not a whole number"
        refuse(is_faulty, f"{name} is {variables[row, line]:g}, which is {rule}")
    return torch.from_numpy(variables @ known)


def _completed(
    problem: Problem,
    taken: Vector,
    lines: Lines,
    is_whole: np.ndarray,
    known: Vector,
    name_of: Callable[[int], str],
) -> Tensor:
    """Each decision's known cost, if the variables that it leaves open take their best values."""
    cost_map, count = problem.oracle._cost_map, len(known)
    assert cost_map is not None
    matrix, lower, upper = lines
    matrix = sparse.vstack([matrix, sparse.csr_array(cost_map.T)], format="csr")
    costs, found = problem.sign * known / (np.abs(known).max() or 1), np.full(len(taken), np.nan)
    for row, amounts in enumerate(taken):
        for leeway in (0.0, ROUNDING * np.abs(amounts).max()):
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
        if (picked := oracle._picked) is not None:
            excess = np.maximum(lower[row, picked] - taken[row], taken[row] - upper[row, picked])
            if excess[place := excess.argmax()] > 0:
                name = name_of(int(picked[place]))
                cause = f"{name} is {taken[row, place]:g}, which is outside its bounds"
        refuse(np.isnan(found), cause)
    return torch.from_numpy(found)
