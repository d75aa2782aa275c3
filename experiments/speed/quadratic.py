"""A mean-variance portfolio from `from_cvxpy`, against a loop over cvxpy's own solver."""

import argparse
from functools import partial

import cvxpy as cp
import numpy as np
import torch

from cilo_torch import oracles
from experiments.speed.timing import race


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
    given = {"held": holdings} if fee else None

    def loop(**settings: float) -> list[float]:
        values = []
        for returns.value, held.value in zip(costs.numpy(), holdings, strict=True):
            values.append(problem.solve(cp.CLARABEL, **settings))
        return values

    ours, theirs = race({"ours": partial(oracle, costs, given), "cvxpy": loop}, 3).values()
    exact = np.array(loop(tol_gap_abs=1e-11, tol_gap_rel=1e-11))
    error = np.abs(oracle.value(costs, given).numpy() - exact).max() / np.abs(exact).mean()
    return f"| {assets} | {fee} | {1e6 * ours / rows:,.0f} | {theirs / ours:.1f} | {error:.0e} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--assets", type=int, nargs="+", default=[20, 50, 200])
    parser.add_argument("--rows", type=int, default=64)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    print("| Assets | Fee | µs a row | Times faster | Relative error |")
    for fee in (0, 0.05):
        for assets in arguments.assets:
            print(measure(assets, arguments.rows, fee), flush=True)


if __name__ == "__main__":
    main()
