import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from scipy.optimize import linprog

from cilo_torch import oracles
from tests import problems


@pytest.mark.parametrize("seed", range(10))
def test_random_graphs_agree_with_the_flow_lp(seed):
    random = np.random.default_rng(seed)
    pairs = np.sort(random.integers(0, 25, (90, 2)))
    pairs = np.vstack([pairs[pairs[:, 0] < pairs[:, 1]], [[2, 22]]])
    labels = random.permutation(25)
    oracle = oracles.ShortestPath(torch.tensor(labels[pairs]), labels[2], labels[22])
    flow = np.eye(25)[pairs[:, 0]].T - np.eye(25)[pairs[:, 1]].T
    supply = np.eye(25)[2] - np.eye(25)[22]
    costs = torch.randn(5, oracle.dim, dtype=torch.float64)
    expected = [linprog(row, A_eq=flow, b_eq=supply, bounds=(0, 1)).fun for row in costs.numpy()]
    decisions = oracle(costs)
    assert np.allclose(decisions.numpy() @ flow.T, supply)
    assert np.allclose((costs * decisions).sum(1), expected)


@pytest.mark.parametrize(("dim", "k"), [(1, 1), (2, 1), (48, 12), (500, 1), (500, 499)])
def test_top_k_agrees_with_sorting(dim, k):
    oracle = oracles.TopK(dim, k, maximize=False)
    costs = torch.randn(40, dim)
    costs = torch.cat([costs, costs.round(), costs.sort().values])
    assert torch.equal(oracle(costs), oracle._solve_on_device(costs))
    assert torch.equal(costs[oracle(costs) > 0].view(-1, k).sort().values, costs.sort()[0][:, :k])


def test_a_wrapped_lp_solver_is_exact_on_tiny_costs():
    oracle = oracles.from_function(
        lambda costs: linprog(costs, A_eq=np.ones((1, 6)), b_eq=[2], bounds=(0, 1)).x, 6
    )
    costs = torch.randn(10, 6)
    assert torch.equal(oracle(1e-12 * costs), oracles.TopK(6, 2, maximize=False)(costs))


def test_variables_are_those_behind_a_cost_map():
    trade = oracles.Box(0, [1, 2]).with_objective(cost_map=[[1], [-1]], known_costs=[1, 1])
    prices = torch.tensor([[-3.0], [0.5], [4.0]])
    assert trade.variables(prices)["decision"].tolist() == [[1, 0], [0, 0], [0, 2]]
    assert trade(prices).tolist() == [[1], [0], [-2]]


def test_casting_a_model_does_not_round_the_problem():
    assert oracles.Box(0.1, 1).half()(torch.ones(1, dtype=torch.float64)).item() == 0.1


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: oracles.Box([0, 2], [1, 1]), "decision 1 has lower bound 2"),
        (lambda: oracles.Box(0, np.inf), "upper must be finite"),
        (lambda: oracles.Box([0], [1, 1]), r"shapes \(1,\) and \(2,\)"),
        (lambda: oracles.TopK(3, 4, maximize=True), "k=4 of only 3"),
        (lambda: oracles.Simplex(0), "dim must be a whole number"),
        (lambda: oracles.GridShortestPath(1, 1), "no arcs"),
        (lambda: oracles.ShortestPath([(0, 1), (2, 3)], 0, 3), "no path leads from 0 to 3"),
        (
            lambda: oracles.ShortestPath(problems.ROADS, "s", "q"),
            "target 'q' is not a node of the graph",
        ),
        (lambda: oracles.ShortestPath([(0, 1, 5)], 0, 1), "edge 0 must be a"),
        (lambda: oracles.Simplex(3).with_objective(known_costs=[1]), r"shape \(3,\)"),
        (lambda: oracles.from_function(lambda costs: None, 2)(torch.ones(2)), "returned None"),
    ],
)
def test_bad_problems_are_refused(build, message):
    with pytest.raises(ValueError, match=message):
        build()


def test_the_core_imports_no_heavy_library_and_needs_no_cache_folder():
    script = """
import sys, torch
from cilo_torch import inference, layers, losses, online, oracles, predictors
assert oracles.Simplex(2)(torch.tensor([2.0, 1.0])).tolist() == [0, 1]
assert not {"lightning", "torchmetrics", "cvxpy", "highspy"} & set(sys.modules)
"""
    # With only this locator, numba finds nowhere to cache.
    environment = os.environ | {"NUMBA_CACHE_LOCATOR_CLASSES": "IPythonCacheLocator"}
    subprocess.run([sys.executable, "-c", script], check=True, env=environment)


def test_an_assignment_does_not_guess_its_sides_from_a_count():
    with pytest.raises(ValueError, match="needs its number of agents as n"):
        oracles.Assignment(dim=4)
    for side in ({"n": 1}, {"m": 4}):
        oracle = oracles.Assignment(dim=4, **side)
        assert (oracle.n, oracle.m) == (1, 4)
