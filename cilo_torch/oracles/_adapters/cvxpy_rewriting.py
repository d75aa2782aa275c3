"""Rewriting a cvxpy problem in forms that compile to a linear map from the cost."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from cilo_torch.oracles._contract.cost_map import MOST_MAP_ENTRIES

# The constraints that cvxpy itself compiles, or hands to a solver, whatever the solver.
_COMPILED = {
    *("Equality", "Zero", "Inequality", "NonNeg", "NonPos", "SOC", "PSD", "ExpCone"),
    *("PowCone3D", "PowCone3DApprox", "PowConeND", "RelEntrConeQuad", "OpRelEntrConeQuad"),
}


def rewritten(
    problem: Any, cost: Any, given: Sequence[tuple[Any, Any]] = ()
) -> tuple[list[Any], Any, list[Any]]:
    """The problem's variables, objective and constraints, with no Parameter left but the cost.

    Each pair in `given` is a Parameter and the expression that takes its place.
    """
    kept = {id(cost): cost} | {id(old): new for old, new in given}
    variables, limits = {}, []
    for old in problem.variables():
        if not any(id(parameter) in kept for parameter in old.parameters()):
            variables[id(old)] = _with_fixed_bounds(old)
            continue
        variables[id(old)] = new = type(old)(
            old.shape, old.name(), **old.attributes | {"bounds": None}
        )
        limits += [
            _within(new, sign, bound, kept)
            for sign, bound in zip((-1, 1), old.attributes["bounds"], strict=True)
        ]
    replaced = kept | variables
    constraints = [
        plain
        for constraint in problem.constraints
        for plain in _plain(_fixed(constraint, replaced), constraint)
    ]
    constraints += [limit for limit in limits if limit is not None]
    return (
        list(variables.values()),
        _expanded(_fixed(problem.objective.expr, replaced)),
        constraints,
    )


def _within(variable: Any, sign: int, bound: Any, kept: dict[int, Any]) -> Any:
    """A variable's bound as a constraint, in which a Parameter can stay."""
    import cvxpy as cp

    if isinstance(bound, cp.Expression):
        return sign * variable <= sign * _fixed(bound, kept)
    limits = np.broadcast_to(
        sign * (sign * np.inf if bound is None else bound), variable.shape
    ).ravel()
    (finite,) = np.isfinite(limits).nonzero()
    return sign * cp.vec(variable, order="C")[finite] <= limits[finite] if len(finite) else None


def _with_fixed_bounds(variable: Any) -> Any:
    import cvxpy as cp

    bounds = variable.attributes["bounds"]
    if bounds is None or not any(isinstance(bound, cp.Expression) for bound in bounds):
        return variable
    values = [
        np.full(variable.shape, bound.value) if isinstance(bound, cp.Expression) else bound
        for bound in bounds
    ]
    return cp.Variable(variable.shape, variable.name(), **variable.attributes | {"bounds": values})


def _fixed(node: Any, replaced: dict[int, Any]) -> Any:
    """A copy in which whatever depends on nothing that is `replaced` is a number."""
    import cvxpy as cp
    from cvxpy.transforms.partial_optimize import PartialProblem

    if isinstance(node, cp.transforms.indicator | PartialProblem):
        raise ValueError(
            f"{type(node).__name__} cannot be compiled; put its constraints in the problem itself"
        )
    if id(node) in replaced or isinstance(node, cp.Variable):
        return replaced.get(id(node), node)
    if isinstance(node, cp.Constant) or not hasattr(node, "args"):
        return node
    is_known = isinstance(node, cp.Expression) and not node.variables()
    if is_known and all(id(parameter) not in replaced for parameter in node.parameters()):
        with np.errstate(all="ignore"):
            value = node.value
        if np.isnan(value.data if sparse.issparse(value) else value).any():
            raise ValueError(f"{node} is not a number at its Parameters' present values")
        return cp.Constant(value if sparse.issparse(value) else np.reshape(value, node.shape))
    arguments = [_fixed(argument, replaced) for argument in node.args]
    # A Parameter may also be a setting of an atom, such as the exponent of a power.
    settings = node.get_data() or []
    if any(isinstance(item, cp.Expression) and item.parameters() for item in settings):
        return type(node)(*arguments, *(_fixed(item, replaced) for item in settings))
    return node.copy(arguments)


def _plain(constraint: Any, original: Any) -> list[Any]:
    import cvxpy as cp

    kind = type(constraint)
    if kind is not cp.FiniteSet and kind.__name__ not in _COMPILED:
        raise ValueError(f"a constraint of the class {kind.__name__} cannot be compiled")
    if not constraint.is_dcp():
        raise ValueError(f"the constraint {original} is not convex by cvxpy's rules (DCP)")
    if kind is not cp.FiniteSet:
        return [constraint]
    entries, values = (cp.vec(argument, order="C") for argument in constraint.args)
    if not values.is_constant() or values.parameters():
        raise ValueError(f"the values of {original} must be constants")
    chosen = cp.Variable((entries.size, values.size), boolean=True)
    return [cp.sum(chosen, axis=1) == 1, chosen @ values.value == entries]


def _expanded(node: Any) -> Any:
    """The objective with plain products for cumsum, kron and convolve.

    cvxpy would add variables for the first, and takes no Parameter in the others.
    """
    import cvxpy as cp
    from cvxpy.atoms.affine.affine_atom import AffAtom

    if not isinstance(node, AffAtom):
        return node
    arguments = [_expanded(argument) for argument in node.args]
    if isinstance(node, cp.real | cp.conj) and arguments[0].is_real():
        return arguments[0]
    if isinstance(node, cp.cumsum):
        sums = _running_sums(arguments[0].shape, node.axis)
        return cp.reshape(sums @ cp.vec(arguments[0], order="C"), node.shape, order="C")
    if not isinstance(node, cp.kron | cp.convolve | cp.conv) or not node.parameters():
        return node.copy(arguments)
    first, second = (np.arange(part.size).reshape(part.shape) for part in arguments)
    if isinstance(node, cp.kron):
        pairs = np.kron(first, np.ones_like(second)), np.kron(np.ones_like(first), second)
        targets = np.arange(node.size)
    else:
        pairs = np.repeat(first, second.size), np.tile(second.ravel(), first.size)
        targets = pairs[0] + pairs[1]
    factors = (
        cp.vec(part, order="C")[places.ravel()]
        for part, places in zip(arguments, pairs, strict=True)
    )
    adding = sparse.csr_array((np.ones(len(targets)), (targets, np.arange(len(targets)))))
    return cp.reshape(adding @ cp.multiply(*factors), node.shape, order="C")


def _running_sums(shape: tuple[int, ...], axis: Any) -> sparse.csr_array:
    """The matrix that takes cumulative sums along an axis of an array, flattened row by row."""
    size = int(np.prod(shape))
    if axis is None or not shape:
        shape, axis = (size,), 0
    length, inner = shape[axis], int(np.prod(shape[axis:][1:]))
    if size * length > MOST_MAP_ENTRIES:
        raise ValueError(
            f"the objective's cumsum needs a map of {size * length:,} entries; the limit is "
            f"{MOST_MAP_ENTRIES:,}. Give the running total a variable of its own"
        )
    along = sparse.kron(np.tri(length, dtype=np.int8), sparse.eye_array(inner), "csr")
    return sparse.csr_array(sparse.kron(sparse.eye_array(size // length // inner), along, "csr"))
