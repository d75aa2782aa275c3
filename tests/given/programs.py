"""Linear and integer programs with right-hand sides and bounds of their own."""

from functools import partial
from itertools import product

import cvxpy as cp
import numpy as np

from cilo_torch import oracles
from tests.problems import corners

# The last cut is on one variable, and the third variable is fixed unless a row frees it.
CUTS, LIMITS = np.array([[1, 1, 0], [-1, 1, 1], [0, -2, 0]]), [2, 2, 2]
BALANCE, LOWER, UPPER = np.array([[1, -1, 2]]), [-2, -2, 1], [3, 3, 1]


def linear_program(maximize, names=("b_ub", "b_eq", "lower", "upper"), solver="simplex"):
    bounds = np.stack([LOWER, UPPER], 1)
    whole = solver == "integer"
    oracle = oracles.LinearProgram(CUTS, LIMITS, BALANCE, [2], bounds, whole, maximize=maximize)
    if solver == "highs":
        oracle._program.solver.simplex = None

    def draw(random):
        point = random.integers(-2, 3, 3)
        drawn = {
            "b_ub": CUTS @ point + random.integers(0, 5, 3) / 2,
            "b_eq": BALANCE @ point,
            "lower": point - random.integers(0, 3, 3),
            "upper": point + random.integers(0, 3, 3),
        }
        if "available" in names:
            drawn["available"] = random.random(3) < 0.75
        given = {name: drawn[name] for name in names}
        own = {"b_ub": LIMITS, "b_eq": [2], "lower": LOWER, "upper": UPPER} | given
        if "available" in names:  # The cut on one variable is a bound, so it gives way too.
            own |= {side: own[side] * given["available"] for side in ("lower", "upper")}
            own["b_ub"] = own["b_ub"] * np.array([1, 1, given["available"][1]])
        matrix = np.vstack([CUTS, BALANCE, -BALANCE, -np.eye(3), np.eye(3)])
        ends = own["b_ub"], own["b_eq"], np.negative(own["b_eq"]), np.negative(own["lower"])
        limits = np.concatenate([*ends, own["upper"]])
        if whole:
            lattice = np.array(list(product(range(-4, 5), repeat=3)))
            vertices = list(lattice[(lattice @ matrix.T <= limits).all(1)])
        else:
            vertices = corners(matrix, limits)
        return (given, vertices) if vertices else draw(random)

    return oracle, draw


def cvxpy_program(maximize):
    """The same rows, with the limits reached through sums of matrix and vector Parameters."""
    costs, lower = cp.Parameter(3), cp.Parameter(3, name="lower", value=LOWER)
    upper, total = cp.Parameter(3, name="upper", value=UPPER), cp.Parameter(name="b_eq", value=2)
    parts = cp.Parameter((2, 3), name="parts", value=np.outer([1, 0], LIMITS) - [[1], [0]])
    w = cp.Variable(3, bounds=[lower, 9])
    limits = [CUTS @ w <= parts[0] - 2 * parts[1] + 1, BALANCE @ w == total, w <= upper]
    problem = cp.Problem((cp.Maximize if maximize else cp.Minimize)(costs @ w), limits)
    draw_sides = linear_program(maximize)[1]

    def draw(random):
        given, vertices = draw_sides(random)
        second = random.integers(-2, 3, 3)
        given["parts"] = np.stack([given.pop("b_ub") + 2 * second - 1, second])
        return given | {"b_eq": given["b_eq"][0]}, vertices

    return oracles.from_cvxpy(problem, costs, given=[parts, total, lower, upper]), draw


BUILDERS = {
    "lp-cvxpy": cvxpy_program,
    "lp": linear_program,
    "lp-sides": partial(linear_program, names=["b_eq", "b_ub"]),
    "lp-upper": partial(linear_program, names=["upper"]),
    "lp-available": partial(linear_program, names=["available"]),
    "lp-integer-available": partial(
        linear_program, names=["b_ub", "b_eq", "available"], solver="integer"
    ),
    "lp-highs": partial(linear_program, solver="highs"),
    "lp-integer": partial(linear_program, solver="integer"),
}
