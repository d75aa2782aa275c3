"""The work that CILO and s-CILO save, and that their answers stay the same."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.testing import assert_close

from cilo_torch import losses, oracles
from cilo_torch.losses import _ties
from tests import given, problems
from tests.oracles.test_linear_program import flow_program


def test_settled_rows_are_not_solved_again():
    grid, sizes = oracles.GridShortestPath(5, 5), []

    def solve(costs):
        sizes.append(len(costs))
        return grid(torch.from_numpy(costs))

    oracle, true = oracles.from_function(solve, 40, batched=True), torch.rand(300, 40).double()
    losses.CILOLoss(oracle, fraction=0.5, tol=0)(true + torch.rand_like(true), true, grid(true))
    assert sizes == sorted(sizes, reverse=True)
    assert len(sizes) > 4
    assert sum(sizes) < 3 * 300


@pytest.mark.parametrize("name", [name for name in given.NAMES if name.startswith("lp")])
def test_repeated_solves_of_some_rows_are_as_good_as_fresh_ones(name):
    rows = given.make(name)
    problem = rows.oracle.bind(rows.given)
    costs = problem.lift(rows.costs())
    solves = problem.repeated(len(costs))
    for _ in range(6):
        some = torch.randperm(len(costs))[: len(costs) // 2]
        costs = costs + 0.3 * problem.lift(rows.costs())
        expected = (costs * problem.minimize(costs)).sum(1)[some]
        assert_close((costs[some] * solves.minimize(costs[some], some)).sum(1), expected)


def test_a_linear_program_goes_on_from_each_rows_last_answer():
    grid = oracles.GridShortestPath(6, 6)
    solves, costs = flow_program(grid).bind().repeated(30), torch.randn(30, 60).double()
    for _ in range(20):
        costs = costs + 0.3 * torch.randn_like(costs)
        assert solves.minimize(costs).equal(grid(costs))
    assert solves.minimize(0 * costs).equal(grid(costs))  # Everything ties, so nothing moves.


@pytest.mark.parametrize(
    "name", ["top-k", "grid", "roads", "assignment", "assignment-wide", "lp", "knapsack"]
)
def test_the_sparse_ties_are_those_that_the_dense_search_finds(name, monkeypatch):
    oracle = problems.make(name).oracle
    model, features = nn.Linear(2, oracle.dim).double(), torch.randn(30, 2).double()
    true = torch.randn(30, oracle.dim).double()

    def smoothing():
        loss = losses.SmoothedCILOLoss(oracle, slack=0.1)
        loss.start_from(model, features, true)
        return loss.get_extra_state()["smoothing"]

    dense = smoothing()
    monkeypatch.setattr(_ties, "_MOST_DENSE_COSTS", 0)
    assert smoothing() == pytest.approx(dense, rel=1e-6)


def test_ten_thousand_costs_ignore_a_shift_that_ties_every_route():
    grid = oracles.GridShortestPath(72, 72)
    model, features, true = nn.Linear(1, grid.dim), torch.randn(8, 1), torch.rand(8, grid.dim)
    potentials = torch.randn(72 * 72)[np.array(grid.edges)].diff()[:, 0]
    smoothings = []
    for _ in range(2):
        loss = losses.SmoothedCILOLoss(grid, slack=0.1)
        loss.start_from(model, features, true)
        smoothings.append(loss.get_extra_state()["smoothing"])
        model.bias.data += potentials
    assert smoothings[0] == pytest.approx(smoothings[1], rel=1e-3)


@pytest.mark.parametrize("name", ["top-k", "grid", "lp", "assignment"])
def test_costs_that_a_loss_has_made_nan_are_named(name):
    problem = problems.make(name).oracle.bind()
    costs = torch.ones(2, problem.width).index_fill(0, torch.tensor(1), torch.nan)
    for minimize in (problem.minimize, problem.repeated(2).minimize):
        with pytest.raises(ValueError, match="costs to solve for must be finite, but row 1"):
            minimize(costs)


def test_rows_are_picked_by_any_kind_of_index():
    problem = problems.make("lp").oracle.bind()
    solves, costs = problem.repeated(3), torch.randn(3, problem.width).double()
    for rows in ([2, 0], np.array([-1, 0]), torch.tensor([True, False, True])):
        assert_close(solves.minimize(costs[rows], rows), problem.minimize(costs[rows]))
    with pytest.raises(ValueError, match="twice"):
        solves.minimize(costs, [0, 1, 1])
    with pytest.raises(ValueError, match="the number of rows must be a whole number"):
        problem.repeated(torch.arange(3))
