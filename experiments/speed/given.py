"""Linear programs with a right-hand side for each row, against highspy loops that change bounds.

Each side has one thread. Our time includes `bind`, which checks each row and repairs its basis.
"""

import argparse
from functools import partial
from typing import Any, cast

import highspy
import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse

from cilo_torch.oracles import LinearProgram
from experiments.speed.programs import FAMILIES, Program
from experiments.speed.timing import race

Array = NDArray[np.float64]
MOST_VARIABLES = 200
# The sizes that come closest to that many variables.
LARGEST = {"assignment": 14, "battery": 66}


def own_sides(program: Program) -> tuple[str, Array]:
    """Each row's limits are up to half off, or its balances those of a random feasible plan."""
    random, rows = np.random.default_rng(1), len(program.costs)
    if "b_ub" in program.arguments:
        limits = np.asarray(program.arguments["b_ub"])
        return "b_ub", limits * random.uniform(0.5, 1.5, (rows, len(limits)))
    matrix = sparse.csr_array(program.arguments["A_eq"])
    oracle = LinearProgram(**program.arguments)
    plans = oracle(torch.from_numpy(random.normal(size=program.costs.shape))).numpy()
    return "b_eq", (matrix @ (plans * random.uniform(0.5, 1, plans.shape)).T).T


def highs_loop(program: Program, name: str, sides: Array, hot: bool) -> Array:
    matrix = sparse.csr_array(program.arguments[name.replace("b_", "A_")])
    rows, count = matrix.shape
    bounds = np.array(program.arguments.get("bounds", (0, np.inf)), float)
    highs = cast(Any, highspy.Highs())  # Its stubs are incomplete.
    for option, value in (("output_flag", False), ("presolve", "off")):
        highs.setOptionValue(option, value)
    highs.addVars(count, *np.broadcast_to(bounds, (count, 2)).T)
    free = np.full(rows, -np.inf)
    highs.addRows(rows, free, -free, matrix.nnz, matrix.indptr, matrix.indices, matrix.data)
    columns, lines = np.arange(count, dtype=np.int32), np.arange(rows, dtype=np.int32)
    decisions = []
    for costs, side in zip(program.costs * (-1 if program.maximize else 1), sides, strict=True):
        if not hot:
            highs.clearSolver()
        highs.changeColsCost(count, columns, costs)
        highs.changeRowsBounds(rows, lines, side if name == "b_eq" else free, side)
        highs.run()
        decisions.append(highs.getSolution().col_value)
    return np.array(decisions)


def compare(family: str, program: Program, rounds: int) -> None:
    oracle = LinearProgram(**program.arguments, maximize=program.maximize)
    name, sides = own_sides(program)
    costs, given = torch.from_numpy(program.costs), {name: torch.from_numpy(sides)}
    loop = partial(highs_loop, program, name, sides)
    expected = (loop(True) * program.costs).sum(1)
    np.testing.assert_allclose(oracle.value(costs, given), expected, rtol=1e-7)
    runners = {
        "ours": partial(oracle, costs, given),
        "bound": partial(oracle, costs, oracle.bind(given)),
        "hot": partial(loop, True),
        "cold": partial(loop, False),
    }
    times = race(runners, rounds)
    peer = min(times["hot"], times["cold"])
    print(
        f"| {family} | {oracle.dim} | {1e6 * times['ours'] / len(costs):.1f} "
        f"| {1e6 * peer / len(costs):.0f} | {peer / times['ours']:.1f} "
        f"| {peer / times['bound']:.1f} | {oracle.highs_rows / oracle.solved_rows:.1%} |",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=256)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--most-variables", type=int, default=MOST_VARIABLES)
    options = parser.parse_args()
    torch.set_num_threads(1)
    print("| Family | Variables | µs a row | HiGHS µs | Times faster | Once bound | To HiGHS |")
    for family, sizes in FAMILIES.items():
        for size in sorted({*sizes, LARGEST.get(family.__name__, sizes[0])}):
            program = family(size, options.rows)
            if program.costs.shape[1] > options.most_variables:
                break
            compare(family.__name__, program, options.rounds)


if __name__ == "__main__":
    main()
