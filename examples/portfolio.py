"""A portfolio with variance and trading costs. docs/carry.md explains it."""

from datetime import date, timedelta
from pathlib import Path
from typing import Any

import cvxpy as cp
import numpy as np

from cilo_torch import data, oracles, training

random = np.random.default_rng(0)
signal, market = random.normal(size=(2, 500, 1))
returns = 0.0005 * signal * [1, -1, 1, -1, 0] + 0.01 * (market + random.normal(size=(500, 5)))
days = [date(2024, 1, 1) + timedelta(number) for number in range(500)]
rows = (",".join(map(str, row)) for row in zip(days, *signal.T, *returns.T, strict=True))
Path("returns.csv").write_text("\n".join(["day,signal,a,b,c,d,e", *rows]))
table = data.read_table("returns.csv", "signal", ["a", "b", "c", "d", "e"], time="day")

predicted, held = cp.Parameter(5), cp.Parameter(5, name="held", value=np.full(5, 0.2))
weights = cp.Variable(5, name="weights", nonneg=True)
risk = cp.quad_form(weights, np.cov(returns[:250].T))
gain = predicted @ weights - 5 * risk - 0.0005 * cp.norm1(weights - held)
problem = cp.Problem(cp.Maximize(gain), [cp.sum(weights) == 1])
oracle = oracles.from_cvxpy(problem, predicted, given=[held])


def drift(variables: Any, true: Any, given: Any) -> dict[str, Any]:
    grown = variables["weights"] * (1 + true)
    return {"held": grown / grown.sum()}


result = training.backtest(
    table, oracle, folds=1, methods=["spo+"], seeds=1, carry=drift, directory="portfolio"
)
