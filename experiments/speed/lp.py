"""LinearProgram, certificate included, against the faster of hot and cold highspy loops.

Each side has one thread, as HiGHS's simplex is serial. The last column is our own gain from a
second thread. `--cvxpylayers` times its forward pass on the same programs instead.
"""

import argparse
from functools import partial

import cvxpy as cp
import highspy
import numpy as np
import torch
from cvxpylayers.torch import CvxpyLayer
from numpy.typing import NDArray

from cilo_torch.oracles import LinearProgram
from experiments.speed.programs import FAMILIES, Program
from experiments.speed.timing import race


def highs_loop(program: Program, hot: bool) -> NDArray[np.float64]:
    polytope = program.ranges()
    matrix, count = polytope.matrix, len(polytope.lower)
    highs = highspy.Highs()
    for name, value in (("output_flag", False), ("presolve", "off")):
        highs.setOptionValue(name, value)
    highs.addVars(count, polytope.lower, polytope.upper)
    rows = polytope.row_lower, polytope.row_upper
    highs.addRows(len(rows[0]), *rows, matrix.nnz, matrix.indptr, matrix.indices, matrix.data)
    columns, decisions = np.arange(count, dtype=np.int32), []
    for costs in -program.costs if program.maximize else program.costs:
        if not hot:
            highs.clearSolver()
        highs.changeColsCost(count, columns, costs)
        highs.run()
        decisions.append(highs.getSolution().col_value)
    return np.array(decisions)


def compare(name: str, program: Program, rounds: int) -> None:
    oracle = LinearProgram(**program.arguments, maximize=program.maximize)
    if oracle.dim > 1000:  # These take up to a second a row.
        program = program._replace(costs=program.costs[: max(len(program.costs) // 10, 20)])
    costs = torch.from_numpy(program.costs)

    def ours(threads: int) -> None:
        torch.set_num_threads(threads)
        oracle(costs)

    few = program._replace(costs=program.costs[:20])
    expected = (highs_loop(few, hot=True) * few.costs).sum(1)
    np.testing.assert_allclose(oracle.value(costs[:20]), expected, rtol=1e-7)
    runners = {
        "hot": partial(highs_loop, program, True),
        "cold": partial(highs_loop, program, False),
    }
    times = race({"one": partial(ours, 1), "two": partial(ours, 2), **runners}, rounds)
    one, peer = times["one"], min(times["hot"], times["cold"])
    print(
        f"| {name} | {oracle.dim} | {1e6 * one / len(costs):.1f} | {1e6 * peer / len(costs):.0f} "
        f"| {peer / one:.1f} | {oracle.highs_rows / oracle.solved_rows:.1%} "
        f"| {one / times['two']:.2f} |",
        flush=True,
    )


def compare_cvxpylayers(name: str, program: Program, rounds: int) -> None:
    oracle = LinearProgram(**program.arguments, maximize=program.maximize)
    polytope = program.ranges()
    decision, price = cp.Variable(oracle.dim), cp.Parameter(oracle.dim)
    activity = cp.hstack([decision, polytope.matrix @ decision])
    lower, upper = (
        np.r_[polytope.lower, polytope.row_lower],
        np.r_[polytope.upper, polytope.row_upper],
    )
    fixed = lower == upper
    below, above = ~fixed & np.isfinite(lower), ~fixed & np.isfinite(upper)
    constraints = [
        activity[fixed] == lower[fixed],
        activity[below] >= lower[below],
        activity[above] <= upper[above],
    ]
    goal = (cp.Maximize if program.maximize else cp.Minimize)(price @ decision)
    layer = CvxpyLayer(cp.Problem(goal, [c for c in constraints if c.size]), [price], [decision])
    costs = torch.from_numpy(program.costs)
    theirs = partial(layer, costs, solver_args={"n_jobs_forward": 1})
    torch.set_num_threads(1)
    error = ((theirs()[0] * costs).sum(1) / oracle.value(costs) - 1).abs().max()
    times = race({"ours": partial(oracle, costs), "theirs": theirs}, rounds)
    ratio = times["theirs"] / times["ours"]
    print(f"| {name} | {oracle.dim} | {ratio:.0f} | {error:.0e} |")


def main() -> None:
    families = {family.__name__: family for family in FAMILIES}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--families", nargs="+", choices=families, default=list(families))
    parser.add_argument("--sizes", nargs="+", type=int, help="in place of each family's own")
    parser.add_argument("--rows", type=int, default=1000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--cvxpylayers", action="store_true")
    options = parser.parse_args()
    if options.cvxpylayers:
        print("| Family | Variables | Times faster | Its worst relative error |")
    else:
        print(
            "| Family | Variables | µs a row | HiGHS µs | Times faster | To HiGHS | Two threads |"
        )
    run = compare_cvxpylayers if options.cvxpylayers else compare
    for name in options.families:
        for size in options.sizes or FAMILIES[families[name]]:
            run(name, families[name](size, options.rows), options.rounds)


if __name__ == "__main__":
    main()
