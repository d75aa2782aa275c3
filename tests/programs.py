"""Random linear and integer programs, and the same ones written in other units."""

import numpy as np
import torch
from scipy.optimize import Bounds, LinearConstraint, linprog, milp

from cilo_torch.oracles import LinearProgram


def random_program(random):
    """A bounded LP around a known point, with every awkward feature by chance."""
    count, cuts, equalities = random.integers(1, 13), random.integers(0, 9), random.integers(0, 4)
    whole = random.random() < 0.6  # Small integers make degenerate vertices common.

    def draw(*shape):
        numbers = random.integers(-2, 3, shape) if whole else random.normal(size=shape)
        return numbers * (random.random(shape) < 0.7).astype(float)

    point, A_ub, A_eq = draw(count), draw(cuts, count), draw(equalities, count)
    if equalities and random.random() < 0.5:
        A_eq = np.vstack([A_eq, A_eq.sum(0), 2 * A_eq[0]])
    lower, upper = point - np.abs(draw(count)), point + np.abs(draw(count))
    b_ub = A_ub @ point + np.abs(draw(cuts))
    # A variable that loses a bound is held by rows that also involve a bounded one.
    for index in np.flatnonzero(random.random(count) < 0.3)[1:]:
        row = np.eye(count)[index] + np.eye(count)[np.isfinite(upper - lower).argmax()]
        A_ub, b_ub = np.vstack([A_ub, row, -row]), [*b_ub, row @ point + 2, 2 - row @ point]
        lower[index], upper[index] = random.choice([-np.inf, lower[index]]), np.inf
    return {
        "A_ub": A_ub,
        "b_ub": np.array(b_ub),
        "A_eq": A_eq,
        "b_eq": A_eq @ point,
        "bounds": np.stack([lower, upper], 1),
    }


def random_integer_program(random):
    """Small whole numbers throughout, with some variables left continuous."""
    count, cuts = random.integers(2, 8), random.integers(1, 6)
    point, A_ub = random.integers(-2, 3, count), random.integers(-3, 4, (cuts, count)) * 1.0
    A_eq = random.integers(-2, 3, (random.integers(2), count)) * 1.0
    reach = random.integers(0, 3, (2, count))
    return {
        "A_ub": A_ub,
        "b_ub": A_ub @ point + random.integers(0, 6, cuts) / 2,
        "A_eq": A_eq,
        "b_eq": A_eq @ point,
        "bounds": np.stack([point - reach[0], point + reach[1]], 1) * 1.0,
        "integrality": np.append(1, random.random(count - 1) < 0.5),
    }


def best_decision(program, costs):
    """By scipy, which is reliable on these programs as they are first drawn."""
    if "integrality" not in program:
        return linprog(costs, **program).x
    matrix = np.vstack([program["A_ub"], program["A_eq"]])
    upper = np.append(program["b_ub"], program["b_eq"])
    lower = np.append(np.full(len(program["b_ub"]), -np.inf), program["b_eq"])
    return milp(
        costs,
        constraints=LinearConstraint(matrix, lower, upper),
        bounds=Bounds(*program["bounds"].T),
        integrality=program["integrality"],
        options={"mip_rel_gap": 0, "presolve": False},
    ).x


def rescaled(program, random):
    """Each row and continuous column in its own unit, and every bound in one more."""

    def factors(count):
        return 10.0 ** random.uniform(-8, 8, count) if random.random() < 0.8 else np.ones(count)

    count = len(program["bounds"])
    units = np.where(program.get("integrality", 0), 1.0, factors(count) * factors(1))
    scaled = program | {"bounds": program["bounds"] / units[:, None]}
    for kind in ("ub", "eq"):
        rows = factors(len(program[f"b_{kind}"]))
        scaled[f"A_{kind}"] = rows[:, None] * program[f"A_{kind}"] * units
        scaled[f"b_{kind}"] = rows * program[f"b_{kind}"]
    return scaled, units, factors(1)


def loosened(program, random):
    """Bounds that the constraints imply anyway become huge ones, as people type for none."""
    bounds = program["bounds"]
    huge = np.sign(bounds) * 10.0 ** random.uniform(4, 12)
    return program | {"bounds": np.where(np.isinf(bounds), huge, bounds)}


def is_right(program, costs, decision, tol=1e-7):
    """Feasible, and no worse than scipy's decision."""
    lower, upper = program["bounds"].T
    whole = decision[np.flatnonzero(program.get("integrality", []))]
    return bool(
        (program["A_ub"] @ decision <= program["b_ub"] + tol).all()
        and (np.abs(program["A_eq"] @ decision - program["b_eq"]) <= tol).all()
        and ((lower - tol <= decision) & (decision <= upper + tol)).all()
        and (whole == whole.round()).all()
        and costs @ (decision - best_decision(program, costs)) <= 100 * tol
    )


def outcome_in_other_units(program, random, solve=LinearProgram._solve_cpu):
    """ "right", "wrong", or the message of a refusal."""
    written = loosened(program, random) if random.random() < 0.5 else program
    scaled, units, money = rescaled(written, random)
    costs = random.normal(size=(3, len(units)))
    costs[1] = costs[1].round()
    try:
        decisions = solve(LinearProgram(**scaled), torch.tensor(money * costs * units)).numpy()
    except ValueError as error:
        return str(error)
    pairs = zip(costs, decisions * units, strict=True)
    return "right" if all(is_right(program, *pair) for pair in pairs) else "wrong"
