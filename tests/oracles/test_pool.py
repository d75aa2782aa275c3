import copy

import pytest
import torch
from torch.testing import assert_close

from cilo_torch import losses, metrics, oracles
from cilo_torch.oracles import Pool


def test_it_solves_its_share_and_takes_the_best_seen_for_the_rest(problem):
    pool, costs = Pool(problem.oracle, 0.25, seed=0), problem.costs(40)
    for batch in costs.split(10):
        found = pool.value(batch)
        is_seen = torch.cdist(problem.vertices, pool.decisions).amin(1) < 1e-6
        assert (problem.sign * found >= problem.objectives(batch).amin(1) - 1e-9).all()
        if not problem.known.any():
            assert_close(problem.sign * found, problem.objectives(batch)[:, is_seen].amin(1))
    assert pool.solved_rows == 10


@pytest.mark.parametrize(
    "make", [losses.SPOPlusLoss, lambda o: losses.CILOLoss(o, fraction=0.5, tol=0)]
)
def test_a_pool_that_has_seen_everything_gives_the_exact_loss(problem, make):
    pool = Pool(problem.oracle, 1)
    pool(problem.costs(3000) * torch.randn(3000, problem.oracle.dim).mul(2).exp())
    pool.share, solved = 0, pool.solved_rows
    predicted, true = problem.costs(8), problem.costs(8)
    assert_close(make(pool)(predicted, true), make(problem.oracle)(predicted, true))
    assert pool.solved_rows == solved


def test_cilo_solves_no_more_rows_than_spo():
    pool, (predicted, true) = Pool(oracles.GridShortestPath(4, 4), 0.1), torch.randn(2, 100, 24)
    loss = losses.CILOLoss(pool, fraction=0.5)
    assert loss(predicted, true, pool.exact(true)) > 0
    assert loss.diagnostics["oracle_calls"] > 2
    assert pool.solved_rows == 10


WEIGHTS = [[3.0, 1, 2, 2], [1, 2, 2, 1]]
SETS = {
    "top-k": (oracles.TopK(4, maximize=True), lambda: {"k": torch.randint(3, (30,))}),
    "knapsack": (
        oracles.Knapsack(WEIGHTS[0], maximize=True),
        lambda: {"capacity": 6 * torch.rand(30), "available": torch.rand(30, 4) < 0.7},
    ),
    "knapsack-2d": (
        oracles.Knapsack(WEIGHTS, maximize=True),
        lambda: {"capacity": 6 * torch.rand(30, 2), "available": torch.rand(30, 4) < 0.7},
    ),
    "program": (
        oracles.LinearProgram(WEIGHTS, [9, 9], bounds=(0, 1), maximize=True),
        lambda: {"b_ub": 6 * torch.rand(30, 2)},
    ),
}


@pytest.mark.parametrize("name", SETS)
def test_no_row_is_offered_what_its_given_forbids(name):
    oracle, draw = SETS[name]
    pool = Pool(oracle, 0.2, seed=0)
    for given in (draw() for _ in range(4)):
        costs = torch.rand(30, 4).double()
        oracle.bind(given).lift_decisions(pool(costs, given))
        decisions, allowed = pool.bind(given).pooled(costs)
        rows, places = allowed.nonzero().T
        oracle.bind(given)[rows].lift_decisions(decisions[places])
    assert pool.solved_rows < 90


def test_it_resumes_and_keeps_to_its_capacity():
    pool, costs = Pool(oracles.TopK(12, 5, maximize=False), 0.3, capacity=8), torch.randn(4, 15, 12)
    pool(costs[:2])
    resumed = Pool(pool.exact, 0.3, capacity=8)
    resumed.load_state_dict(copy.deepcopy(pool.state_dict()))
    for batch in costs[2:]:
        assert torch.equal(pool(batch), resumed(batch))
    assert len(pool.decisions) == 8


def test_scores_and_checkpoints_are_exact():
    oracle, (predicted, true) = oracles.GridShortestPath(4, 4), torch.randn(2, 20, 24)
    pool = Pool(oracle, 0)
    assert metrics.Regret(pool)(predicted, true) == metrics.Regret(oracle)(predicted, true)
    assert torch.equal(pool.worst_tied(predicted, true), oracle.worst_tied(predicted, true))
    assert oracles.describe(pool) == oracles.describe(oracle)


def test_effort_limits_and_relaxation_are_those_of_the_wrapped_oracle():
    pool, costs = oracles.Pool(oracles.TravellingSalesman(12), share=1), torch.rand(30, 66)
    hasty = pool.with_effort(gap=0.9)
    hasty(costs)
    assert hasty.stopped_early > 0 == pool.stopped_early == len(pool.decisions)
    assert torch.equal(pool.relaxed()(costs), pool.exact.relaxed()(costs))

    diet, prices = oracles.LinearProgram([[-2, -1]], [-8]), torch.tensor([[1.0, 3.0]])
    pool = oracles.Pool(diet, share=1)
    assert pool.open_variables == diet.open_variables != []
    limited = (each.with_limits(prices).bind().minimize(-prices) for each in (pool, diet))
    assert torch.equal(*limited)
