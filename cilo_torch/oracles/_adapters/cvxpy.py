"""From a cvxpy problem to an oracle."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from scipy import sparse

from cilo_torch.oracles._adapters.convex import ConvexProgram, flattened
from cilo_torch.oracles._adapters.cvxpy_checks import check_problem
from cilo_torch.oracles._adapters.cvxpy_rewriting import rewritten
from cilo_torch.oracles._contract.cost_map import require_small_map
from cilo_torch.oracles._contract.naming import ABSENT, Naming
from cilo_torch.oracles._contract.oracle import Oracle
from cilo_torch.oracles._problems.linear_program import LinearProgram
from cilo_torch.oracles._problems.quadratic_program import QuadraticProgram
from cilo_torch.oracles._solvers.lp.inputs import Inputs
from cilo_torch.oracles._solvers.lp.polytope import Polytope

if TYPE_CHECKING:
    import cvxpy

_NOT_AFFINE = (
    "the objective must be affine in the cost, as in `cost @ (an affine expression of the "
    "variables) + (terms without the cost)`"
)


def from_cvxpy(
    problem: "cvxpy.Problem", cost: "cvxpy.Parameter", *, given: Sequence["cvxpy.Parameter"] = ()
) -> Oracle:
    """Make an oracle from a cvxpy problem in which one Parameter holds the costs to predict.

    The objective must be affine in that Parameter, as in `cost @ expression + known`, where
    `expression` is affine in the variables and `known` does not contain the cost. Calling the
    oracle returns the value of `expression` at the optimum. Its `variables` method returns the
    variables under their cvxpy names.

    Linear constraints, `abs` and the like, `FiniteSet` and integer variables compile to a
    `LinearProgram`. A continuous problem with linear constraints and a known convex quadratic cost
    is solved in batches too. Its covariance may be singular, but its constraints must bound every
    variable. Moreau's active-set method solves it, each answer is checked, and Clarabel solves
    large problems and the rows that fail the check. Any other convex problem must be bounded too.
    cvxpy solves it one row at a time, and only to its solver's tolerance.

    A Parameter in `given` keeps the batched solvers if it only shifts a constraint or a term, as
    `held` does in `cp.norm1(weights - held)`.

    Args:
        problem: The problem, which is left unchanged. Parameters other than `cost` and those in
            `given` are fixed at their present values.
        cost: The Parameter to predict. A matrix is flattened row by row, so `dim` is `cost.size`.
        given: The Parameters that may differ from row to row. Their names become the names in the
            oracle's `given` dict, and their present values are the defaults.

    Returns:
        A `LinearProgram` if the problem is linear or mixed-integer linear, and the Parameters in
            `given` only shift its constraints and bounds. A continuous problem that also has a
            known convex quadratic cost gives a batched oracle too, which a checkpoint can hold.
            Otherwise, as when such a Parameter is a coefficient or a known cost, an oracle that
            calls cvxpy's solvers for each row, which is far slower.

    Examples:
        >>> import cvxpy as cp, torch
        >>> from cilo_torch.oracles import from_cvxpy
        >>> price, buy = cp.Parameter(2), cp.Variable(2, name="buy", nonneg=True)
        >>> oracle = from_cvxpy(cp.Problem(cp.Minimize(price @ buy), [cp.sum(buy) == 3]), price)
        >>> oracle.variables(torch.tensor([2.0, 1.0]))
        {'buy': tensor([0., 3.])}
    """
    import cvxpy as cp

    given = [given] if isinstance(given, cp.Parameter) else list(given)
    check_problem(problem, cost, given)
    require_small_map(sum(variable.size for variable in problem.variables()), cost.size)
    shifted = _shifted(problem, cost, given) if given else None
    if shifted and (oracle := _batched_program(*shifted)) is not None:
        return oracle
    compiled = _Compiled(problem, cost, rewritten(problem, cost))
    if not given and (oracle := _batched_program(compiled, None)) is not None:
        return oracle
    return _convex_program(compiled, problem, given)


def staged_cvxpy(
    problem: Any, first: Sequence[Any], uncertain: Sequence[Any], given: Sequence[Any]
) -> tuple[LinearProgram, list[int], list[str]]:
    """The problem with all its costs known, the places of `first`, and the names of `uncertain`."""
    import cvxpy as cp

    parameters = [*uncertain, *given]
    for role, stated, known in (
        ("first", first, problem.variables()),
        ("uncertain` and `given", parameters, problem.parameters()),
    ):
        for each in (each for each in stated if not any(each is other for other in known)):
            kind = "Variables" if role == "first" else "Parameters"
            raise ValueError(f"`{role}` must be {kind} of the problem, but {each} is not one")
    # A copy that is tied to it by a constraint takes a Parameter's place in the objective.
    copies = [(each, cp.Variable(each.shape)) for each in problem.objective.parameters()]
    copies = [pair for pair in copies if any(pair[0] is each for each in parameters)]
    objective = problem.objective.expr.tree_copy({id(old): new for old, new in copies})
    unused = cp.Parameter(1, value=[0.0])
    staged = cp.Problem(
        type(problem.objective)(objective + unused @ flattened([*first])[:1]),
        [*problem.constraints, *(new == old for old, new in copies)],
    )
    if (shifted := _shifted(staged, unused, parameters)) is None or not shifted[0].is_linear:
        raise ValueError(
            "the model must be linear, and the Parameters in `uncertain` and `given` may be added "
            "to its terms but may not multiply a variable"
        )
    program = _linear_program(*shifted)
    assert program._naming is not None
    columns = program._naming.arrays(torch.arange(program._variable_count))
    places = [place for each in first for place in columns[each.name()].flatten().tolist()]
    return program, places, [each.name() for each in uncertain]


class _Compiled:
    """cvxpy's matrices for a rewritten problem, and where the user's variables and costs went."""

    def __init__(self, problem: Any, cost: Any, parts: tuple[list[Any], Any, list[Any]]) -> None:
        import cvxpy as cp

        variables, expression, constraints = parts
        self.maximize, self.cost = isinstance(problem.objective, cp.Maximize), cost
        self.sign = sign = -1 if self.maximize else 1
        # The compiled objective is linear in its parameters. The probe's part of that map shows
        # which column holds each entry of the user's variables.
        costs, probe = (
            cp.Parameter(size, value=np.zeros(size))
            for size in (cost.size, sum(variable.size for variable in variables))
        )
        objective = self.minimized(expression, cp.reshape(costs, cost.shape, order="C"))
        probed = cp.Problem(cp.Minimize(objective + probe @ flattened(variables)), constraints)
        if not probed.is_dpp():
            raise ValueError(f"{_NOT_AFFINE}, and convex by cvxpy's rules (DCP)")
        self.is_linear = probed.is_lp()
        quadratic = None if self.is_linear else _compile_quadratic(probed)
        self.is_quadratic = quadratic is not None
        self.data = quadratic or _compile(probed, self.is_linear)
        self.maps = maps = self.data["param_prob"]
        require_small_map(maps.q.shape[0], cost.size)

        # The last row is the objective's constant term, and the last column its known part.
        self.cost_map = sign * self.part(maps.q, costs).toarray()
        self.known = sign * sparse.csc_array(maps.q)[:, [-1]].toarray().ravel()
        entries = self.part(maps.q, probe).tocoo()
        places = np.full(probe.size, ABSENT)
        places[entries.col] = entries.row
        self.naming = Naming({variable.name(): variable.shape for variable in variables}, places)
        hidden = ~self.naming.covers(len(self.known) - 1)
        if self.part(maps.A, costs).count_nonzero() or self.cost_map[:-1][hidden].any():
            raise ValueError(_NOT_AFFINE)

    def minimized(self, expression: Any, costs: Any) -> Any:
        return self.sign * expression.tree_copy({id(self.cost): costs})

    def part(self, matrix: Any, parameter: Any) -> sparse.csc_array:
        start = self.maps.param_id_to_col[parameter.id]
        return sparse.csc_array(matrix)[:, start : start + parameter.size]


def _shifted(
    problem: Any, cost: Any, given: list[Any]
) -> tuple[_Compiled, Callable[[Polytope], Inputs]] | None:
    """The linear or quadratic program, if the given Parameters only move its right-hand sides."""
    import cvxpy as cp

    flat = [cp.Parameter(old.size, value=_dense(old).ravel()) for old in given]
    shaped = [(o, cp.reshape(n, o.shape, order="C")) for o, n in zip(given, flat, strict=True)]
    try:
        compiled = _Compiled(problem, cost, rewritten(problem, cost, shaped))
    except ValueError:  # Any fault that is not due to these Parameters is found again without them.
        return None
    objective = [compiled.maps.q, compiled.maps.P] if compiled.is_quadratic else [compiled.maps.q]
    if not (compiled.is_linear or compiled.is_quadratic) or any(
        compiled.part(part, p).count_nonzero() for part in objective for p in flat
    ):
        return None
    # cvxpy stacks the columns of [A | b], where Aw + b is zero in the first rows and at least zero
    # in the others.
    count, equalities = len(compiled.known) - 1, compiled.data["dims"].zero
    whole = sparse.csc_array(compiled.maps.A)
    rows = whole.shape[0] // (count + 1)
    moved = sparse.hstack([compiled.part(whole, parameter) for parameter in flat], format="coo")
    moved.eliminate_zeros()
    if (moved.row < rows * count).any():
        return None
    sides = sparse.csr_array(
        (moved.data, (moved.row - rows * count, moved.col)), (rows, moved.shape[1])
    )
    constant = whole[:, [-1]].tocoo()
    is_side = constant.row >= rows * count
    offsets = np.bincount(constant.row[is_side] - rows * count, constant.data[is_side], rows)

    def inputs(polytope: Polytope) -> Inputs:
        count, inequalities = len(polytope.lower), rows - equalities
        lower = count + inequalities + np.arange(equalities)
        upper = 2 * count + rows + np.roll(np.arange(rows), equalities)
        entries = np.ones(equalities + rows), (np.r_[lower, upper], np.r_[:equalities, :rows])
        to_ends = sparse.csr_array(entries, (2 * (count + rows), rows))
        return Inputs(
            {old.name(): old.shape for old in given},
            np.concatenate([parameter.value for parameter in flat]),
            sparse.csc_array(to_ends @ sides),
            to_ends @ offsets,
        )

    return compiled, inputs


def _batched_program(
    compiled: _Compiled, inputs: Callable[[Polytope], Inputs] | None
) -> Oracle | None:
    if not (compiled.is_linear or compiled.is_quadratic):
        return None
    linear = _linear_program(compiled, inputs)
    if compiled.is_linear or not compiled.data["P"].count_nonzero():
        return linear
    # Losses also solve without the quadratic term. `ConvexProgram` explains why that needs bounds.
    return None if linear._is_open else QuadraticProgram(linear, compiled.data["P"])


def _convex_program(compiled: _Compiled, problem: Any, given: list[Any]) -> ConvexProgram:
    import cvxpy as cp

    cost, naming, cost_map = compiled.cost, compiled.naming, compiled.cost_map
    own = [cp.Parameter(old.shape, old.name(), old.value, **old.attributes) for old in given]
    variables, expression, constraints = rewritten(
        problem, cost, list(zip(given, own, strict=True))
    )
    if given and not compiled.minimized(expression, cp.Parameter(cost.shape)).is_dpp():
        raise ValueError(
            "in the objective, a given Parameter may multiply variables, but not the cost or "
            "another given Parameter. Give the product a variable or Parameter of its own"
        )
    known = compiled.minimized(expression, cp.Constant(np.zeros(cost.shape)))
    places = naming.places
    # A symmetric variable's entries share columns, so they share those columns' costs.
    shares = (places != ABSENT) / np.bincount(places - ABSENT)[places - ABSENT]
    naming = replace(naming, places=np.arange(len(places)))
    oracle = ConvexProgram(variables, constraints, known, own, naming, compiled.maximize)
    has_known = compiled.known.any() or not known.is_affine() or bool(known.parameters())
    oracle._set_objective(
        np.vstack([shares[:, None] * cost_map[places], cost_map[-1], np.zeros(cost.size)]),
        np.append(np.zeros(len(places) + 1), compiled.sign * has_known),
    )
    return oracle


def _dense(parameter: Any) -> np.ndarray:
    """Its value. Only a `TwoStage` may leave it out, and it then counts as 1."""
    value: Any = np.ones(parameter.shape) if parameter.value is None else parameter.value
    return np.asarray(value.toarray() if sparse.issparse(value) else value, dtype=np.float64)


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


def _compile_quadratic(problem: Any) -> dict[str, Any] | None:
    """The matrices of a quadratic program, named as for a linear one. None if it is not one."""
    import cvxpy as cp

    if problem.is_mixed_integer() or not problem.is_qp():
        return None
    data = problem.get_problem_data(cp.CLARABEL, solver_opts={"use_quad_obj": True})[0]
    A, b, zero = sparse.csr_array(data["A"]), data["b"], data["dims"].zero
    if "P" not in data or zero + data["dims"].nonneg < len(b):
        return None
    P = sparse.csr_array(data["P"] + data["P"].T) / 2
    return data | {"P": P, "A": A[:zero], "b": b[:zero], "G": A[zero:], "h": b[zero:]}


def _linear_program(
    compiled: _Compiled, inputs: Callable[[Polytope], Inputs] | None
) -> LinearProgram:
    data, cost_map, known, naming = (
        compiled.data,
        compiled.cost_map,
        compiled.known,
        compiled.naming,
    )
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
    penalties = np.append(compiled.sign * known[:-1] * ~naming.covers(count), 0)
    if known[-1] or cost_map[-1].any():
        polytope = polytope.with_constant()
    else:
        cost_map, known, penalties = cost_map[:-1], known[:-1], penalties[:-1]
    oracle = LinearProgram._of(
        polytope,
        compiled.maximize,
        naming,
        penalties if penalties.any() else None,
        inputs and inputs(polytope),
    )
    is_square = len(cost_map) == cost_map.shape[1] == np.count_nonzero(cost_map)
    is_identity = is_square and (cost_map.diagonal() == 1).all()
    oracle._set_objective(None if is_identity else cost_map, known)
    return oracle
