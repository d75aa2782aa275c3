"""Refusing a cvxpy problem that no oracle can be made from."""

from collections import Counter
from itertools import chain
from typing import Any


def check_problem(problem: Any, cost: Any, given: list[Any]) -> None:
    import cvxpy as cp

    if not isinstance(problem, cp.Problem) or not isinstance(cost, cp.Parameter):
        raise TypeError(
            "problem must be a cvxpy Problem and cost a cvxpy Parameter, got "
            f"{type(problem).__name__} and {type(cost).__name__}"
        )
    for variable in problem.variables():
        if any(parameter is cost for parameter in variable.parameters()):
            raise ValueError(
                "the feasible set must be fixed, so the cost may appear only in the objective, but "
                f"it is in the bounds of {variable}"
            )
    if not any(parameter is cost for parameter in problem.objective.parameters()):
        raise ValueError(f"the cost {cost.name()} is not in the objective")
    for constraint in problem.constraints:
        if any(parameter is cost for parameter in constraint.parameters()):
            raise ValueError(
                "the feasible set must be fixed, so the cost may appear only in the objective, but "
                f"it is in the constraint {constraint}"
            )
    _check_given(problem, cost, given)
    for parameter in problem.parameters():
        if parameter is not cost and parameter.value is None:
            raise ValueError(
                f"the Parameter {parameter.name()} has no value. Only the cost is predicted, so "
                f"give {parameter.name()} a value"
            )
    for name, uses in Counter(variable.name() for variable in problem.variables()).items():
        if uses > 1:
            raise ValueError(f"{uses} variables are named {name!r}; give each its own name")
    if not problem.variables() or any(variable.is_complex() for variable in problem.variables()):
        raise ValueError("the problem must have at least one variable, and none may be complex")


def _check_given(problem: Any, cost: Any, given: list[Any]) -> None:
    import cvxpy as cp

    used = [*problem.parameters(), *chain(*(each.parameters() for each in problem.variables()))]
    for parameter in given:
        if not isinstance(parameter, cp.Parameter):
            raise TypeError(f"given must list cvxpy Parameters, got {parameter!r}")
        if parameter is cost or all(parameter is not other for other in used):
            role = (
                "is the cost, which is predicted" if parameter is cost else "is not in the problem"
            )
            raise ValueError(f"given has {parameter.name()}, which {role}")
        if parameter.value is None:
            raise ValueError(
                f"give {parameter.name()} a typical value: a Parameter in `given` needs one to "
                "build the problem with, and as the default when a call leaves it out"
            )
    for name, uses in Counter(parameter.name() for parameter in given).items():
        if uses > 1:
            raise ValueError(f"{uses} given Parameters are named {name!r}; give each its own name")
