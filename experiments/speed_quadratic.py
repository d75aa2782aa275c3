"""Time a mean-variance portfolio from `from_cvxpy`, and compare its objectives with cvxpy's."""

import argparse
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import cvxpy as cp
import numpy as np
import torch

from cilo_torch import oracles


def seconds(run: Callable[[], Any]) -> float:
    """The processor time of one call, after a call that builds the solvers."""
    run()
    start, calls = time.process_time(), 0
    while (spent := time.process_time() - start) < 0.2:
        run()
        calls += 1
    return spent / calls


def measure(assets: int, rows: int, fee: float) -> str:
    random = np.random.default_rng(0)
    history = random.normal(size=(2 * assets, assets)) + random.normal(size=(2 * assets, 1))
    returns, weights = cp.Parameter(assets), cp.Variable(assets, nonneg=True)
    held = cp.Parameter(assets, name="held", value=np.full(assets, 1 / assets))
    profit = returns @ weights - cp.quad_form(weights, np.cov(history.T))
    if fee:
        profit -= fee * cp.norm1(weights - held)
    problem = cp.Problem(cp.Maximize(profit), [cp.sum(weights) == 1])
    oracle = oracles.from_cvxpy(problem, returns, given=[held] if fee else [])
    costs = torch.tensor(0.3 * random.normal(size=(rows, assets)))
    holdings = random.dirichlet(np.ones(assets), rows)
    given, few = ({"held": holdings[:count]} if fee else None for count in (rows, 4))
    batch = seconds(partial(oracle, costs, given)) / rows
    small = seconds(partial(oracle, costs[:4], few))
    returns.value, held.value = costs[0].numpy(), holdings[0]
    exact = problem.solve(cp.CLARABEL, tol_gap_abs=1e-11, tol_gap_rel=1e-11)
    error = abs(oracle.value(costs[:4], few)[0].item() / exact - 1)
    return f"| {assets} | {fee} | {1e6 * batch:,.0f} | {1e3 * small:.1f} | {error:.0e} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--assets", type=int, nargs="+", default=[20, 50, 200])
    parser.add_argument("--rows", type=int, default=64)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    print("| Assets | Fee | µs a row | ms for 4 rows | Relative error |")
    for fee in (0, 0.05):
        for assets in arguments.assets:
            print(measure(assets, arguments.rows, fee), flush=True)


if __name__ == "__main__":
    main()
