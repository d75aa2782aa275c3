import cvxpy as cp
import numpy as np
import pytest
import torch
from torch.testing import assert_close

from cilo_torch import layers, oracles
from cilo_torch.layers import _regularized
from tests import problems

CLOSE = {"atol": 1e-5, "rtol": 0}


def solved(objective, constraints, result):
    cp.Problem(objective, constraints).solve("CLARABEL", tol_gap_abs=1e-12, tol_gap_rel=1e-12)
    return torch.tensor(result.value)


@pytest.mark.parametrize(
    "name",
    [
        "box",
        "simplex",
        "top-k",
        "top-all",
        "grid",
        "grid-row",
        "roads",
        "lp",
        "assignment",
        "assignment-wide",
        "assignment-tall",
    ],
)
def test_matches_cvxpy_over_the_enumerated_corners(name, maximize):
    problem = problems.make(name, maximize)
    costs = problem.costs(3)
    for row, decision in zip(costs, layers.Regularized(problem.oracle, 2.0)(costs), strict=True):
        shares = cp.Variable(len(problem.vertices), nonneg=True)
        w = shares @ problem.vertices.numpy()
        objective = cp.Minimize(problem.sign * row.numpy() @ w + cp.sum_squares(w))
        assert_close(decision, solved(objective, [cp.sum(shares) == 1], w), **CLOSE)


@pytest.mark.parametrize("name", ["box", "top-k", "grid", "known-costs", "lp"])
def test_passes_gradcheck(name, maximize):
    problem = problems.make(name, maximize)
    layer, costs = layers.Regularized(problem.oracle, 3.0), problem.costs(1).requires_grad_()
    assert torch.autograd.gradcheck(layer, costs, eps=1e-4, atol=1e-4, nondet_tol=1e-8)


@pytest.mark.parametrize("curved", [False, True])
def test_a_cvxpy_problem_keeps_its_known_terms_and_penalises_its_own_variables(curved):
    w, price, row = cp.Variable(3, name="w"), cp.Parameter(3), np.array([1.5, -0.7, 0.1])
    limits = [cp.norm(w, 2 if curved else "inf") <= 0.8]
    profit = price @ w - 0.2 * cp.norm1(w)
    oracle = oracles.from_cvxpy(cp.Problem(cp.Maximize(profit), limits), price)
    decision = layers.Regularized(oracle, 1.2)(torch.tensor(row))
    price.value = row
    assert_close(
        decision, solved(cp.Maximize(profit - 0.6 * cp.sum_squares(w)), limits, w), **CLOSE
    )


@pytest.mark.parametrize("cost_unit", [1e-6, 1e6])
@pytest.mark.parametrize("decision_unit", [1e-4, 1, 1e6])
def test_units_change_nothing(cost_unit, decision_unit):
    costs = torch.randn(4, 5, dtype=torch.float64)
    box = oracles.Box([-decision_unit] * 5, [decision_unit] * 5)
    decisions = layers.Regularized(box, cost_unit / decision_unit)(cost_unit * costs)
    assert_close(decisions / decision_unit, (-costs).clamp(-1, 1), **CLOSE)


def test_a_tiny_strength_gives_the_oracles_decision():
    oracle, costs = oracles.GridShortestPath(3, 3), torch.randn(4, 12)
    assert_close(layers.Regularized(oracle, 1e-9)(costs), oracle(costs), **CLOSE)


def test_an_inaccurate_solve_is_an_error(monkeypatch):
    monkeypatch.setattr(_regularized, "_SOLVER_TOLERANCE", 0.5)
    with pytest.raises(ValueError, match=r"row \d is not optimal"):
        layers.Regularized(oracles.GridShortestPath(5, 5))(torch.randn(4, 40))


@pytest.mark.parametrize("name", ["knapsack", "lp-integer", "function"])
def test_a_set_with_no_convex_description_is_refused(name):
    with pytest.raises(ValueError, match="convex description"):
        layers.Regularized(problems.make(name).oracle)
