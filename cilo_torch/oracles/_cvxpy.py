"""From a cvxpy problem to an oracle."""

from collections import Counter
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from cilo_torch.oracles._base import Oracle
from cilo_torch.oracles._convex import ConvexProgram, flattened
from cilo_torch.oracles._cost_map import require_small_map
from cilo_torch.oracles._cvxpy_rewriting import rewritten
from cilo_torch.oracles._linear_program import LinearProgram
from cilo_torch.oracles._lp.polytope import Polytope
from cilo_torch.oracles._naming import ABSENT, Naming

if TYPE_CHECKING:
    import cvxpy

_NOT_AFFINE = "the objective must be affine in the cost, as cost @ (an affine expression) + known"


def from_cvxpy(problem: "cvxpy.Problem", cost: "cvxpy.Parameter") -> Oracle:
    """An oracle for a cvxpy problem whose objective is affine in one Parameter.

    A linear or mixed-integer linear problem becomes a `LinearProgram`. Any other convex one goes
    through cvxpy's solvers. `variables` returns decisions under the problem's own names.

    >>> import cvxpy as cp, torch
    >>> price, buy = cp.Parameter(2), cp.Variable(2, name="buy", nonneg=True)
    >>> oracle = from_cvxpy(cp.Problem(cp.Minimize(price @ buy), [cp.sum(buy) == 3]), price)
    >>> oracle.variables(torch.tensor([2.0, 1.0]))
    {'buy': tensor([0., 3.])}

    Args:
        problem: The problem. It is left unchanged, and its other Parameters are fixed at their
            present values.
        cost: The Parameter to predict. A matrix is flattened row by row.
    """
    import cvxpy as cp

    _check(problem, cost)
    maximize, sign = (True, -1) if isinstance(problem.objective, cp.Maximize) else (False, 1)
    require_small_map(sum(variable.size for variable in problem.variables()), cost.size)
    variables, expression, constraints = rewritten(problem, cost)

    def minimized(costs: Any) -> Any:
        return sign * expression.tree_copy({id(cost): costs})

    # The compiled objective is linear in its parameters. The probe's part of that map shows which
    # column holds each entry of the user's variables.
    costs, probe = (
        cp.Parameter(size, value=np.zeros(size))
        for size in (cost.size, sum(variable.size for variable in variables))
    )
    objective = minimized(cp.reshape(costs, cost.shape, order="C")) + probe @ flattened(variables)
    probed = cp.Problem(cp.Minimize(objective), constraints)
    if not probed.is_dpp():
        raise ValueError(f"{_NOT_AFFINE}, and convex by cvxpy's rules (DCP)")
    is_linear = probed.is_lp()
    data = _compile(probed, is_linear)
    compiled = data["param_prob"]
    require_small_map(compiled.q.shape[0], cost.size)

    def part(matrix: Any, parameter: Any) -> sparse.csc_array:
        start = compiled.param_id_to_col[parameter.id]
        return sparse.csc_array(matrix)[:, start : start + parameter.size]

    # The last row is the objective's constant term, and the last column its known part.
    cost_map = sign * part(compiled.q, costs).toarray()
    known = sign * sparse.csc_array(compiled.q)[:, [-1]].toarray().ravel()
    entries = part(compiled.q, probe).tocoo()
    places = np.full(probe.size, ABSENT)
    places[entries.col] = entries.row
    naming = Naming({variable.name(): variable.shape for variable in variables}, places)
    hidden = ~naming.covers(len(known) - 1)
    if part(compiled.A, costs).count_nonzero() or cost_map[:-1][hidden].any():
        raise ValueError(_NOT_AFFINE)

    if is_linear:
        return _linear_program(data, cost_map, known, naming, maximize)
    # A symmetric variable's entries share columns, so they share those columns' costs.
    shares = (places != ABSENT) / np.bincount(places - ABSENT)[places - ABSENT]
    parts = variables, constraints, minimized(cp.Constant(np.zeros(cost.shape)))
    oracle = ConvexProgram(*parts, replace(naming, places=np.arange(len(places))), maximize)
    has_known = known.any() or not parts[2].is_affine()
    oracle._set_objective(
        np.vstack([shares[:, None] * cost_map[places], cost_map[-1], np.zeros(cost.size)]),
        np.append(np.zeros(len(places) + 1), sign * has_known),
    )
    return oracle


def _check(problem: Any, cost: Any) -> None:
    import cvxpy as cp

    if not isinstance(problem, cp.Problem) or not isinstance(cost, cp.Parameter):
        raise TypeError(
            f"give a cvxpy Problem and Parameter, got {type(problem).__name__} and "
            f"{type(cost).__name__}"
        )
    for variable in problem.variables():
        if any(parameter is cost for parameter in variable.parameters()):
            raise ValueError(
                f"the feasible set must be fixed, but the cost is in the bounds of {variable}"
            )
    if not any(parameter is cost for parameter in problem.objective.parameters()):
        raise ValueError(f"the cost {cost.name()} is not in the objective")
    for constraint in problem.constraints:
        if any(parameter is cost for parameter in constraint.parameters()):
            raise ValueError(f"the feasible set must be fixed, but the cost is in {constraint}")
    for parameter in problem.parameters():
        if parameter is not cost and parameter.value is None:
            raise ValueError(f"only the cost is predicted, so give {parameter.name()} a value")
    for name, uses in Counter(variable.name() for variable in problem.variables()).items():
        if uses > 1:
            raise ValueError(f"{uses} variables are named {name!r}; give each its own name")
    if not problem.variables() or any(variable.is_complex() for variable in problem.variables()):
        raise ValueError("the problem must have variables, and all of them real")


def _compile(problem: Any, is_linear: bool) -> dict[str, Any]:
    import cvxpy as cp

    solver = cp.SCIPY if is_linear else None if problem.is_mixed_integer() else cp.CLARABEL
    try:
        return problem.get_problem_data(solver, solver_opts={"use_quad_obj": False})[0]
    except cp.SolverError as error:
        kind = "problem"
        if problem.is_mixed_integer():
            kind = "nonlinear problem with integer variables or a FiniteSet"
        raise ValueError(f"cvxpy has no solver for this {kind}: {error}") from None


def _linear_program(
    data: dict[str, Any], cost_map: np.ndarray, known: np.ndarray, naming: Naming, maximize: bool
) -> LinearProgram:
    count = len(known) - 1
    lower, upper = (
        np.full(count, default) if data.get(name) is None else data[name].astype(float)
        for name, default in (("lower_bounds", -np.inf), ("upper_bounds", np.inf))
    )
    booleans = data.get("bool_vars_idx", [])
    # cvxpy leaves a boolean's bounds to the solver.
    lower[booleans], upper[booleans] = lower[booleans].clip(min=0), upper[booleans].clip(max=1)
    whole = np.isin(np.arange(count), [*booleans, *data.get("int_vars_idx", [])])
    polytope = Polytope.from_scipy(
        data["G"], data["h"], data["A"], data["b"], np.stack([lower, upper], 1), whole
    )
    penalties = np.append((-1 if maximize else 1) * known[:-1] * ~naming.covers(count), 0)
    if known[-1] or cost_map[-1].any():
        polytope = polytope.with_constant()
    else:
        cost_map, known, penalties = cost_map[:-1], known[:-1], penalties[:-1]
    oracle = LinearProgram._of(
        polytope, maximize, naming, None, penalties if penalties.any() else None
    )
    is_square = len(cost_map) == cost_map.shape[1] == np.count_nonzero(cost_map)
    is_identity = is_square and (cost_map.diagonal() == 1).all()
    oracle._set_objective(None if is_identity else cost_map, known)
    return oracle
