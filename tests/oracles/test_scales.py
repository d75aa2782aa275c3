"""Numbers of very different sizes in one problem give the right answer, or a named refusal."""

from collections import Counter
from itertools import combinations, product

import numpy as np
import pytest
import torch
from scipy.optimize import linprog
from torch.testing import assert_close

from cilo_torch import metrics, oracles
from cilo_torch.oracles import LinearProgram
from tests import programs
from tests.oracles.test_linear_program import flow_program, solved_again


def by_highs(oracle, costs):
    oracle._program.solver.simplex = None
    return oracle(costs)


SOLVERS = {
    "kernel": LinearProgram._solve_cpu,
    "again": solved_again,
    "highs": by_highs,
}


@pytest.fixture(params=SOLVERS)
def solve(request):
    return SOLVERS[request.param]


def outcomes(draw, count, solve):
    randoms = map(np.random.default_rng, range(count))
    return Counter(programs.outcome_in_other_units(draw(r), r, solve) for r in randoms)


def test_linear_programs_in_any_units(solve):
    assert outcomes(programs.random_program, 50, solve) == {"right": 50}


def test_integer_programs_in_any_units():
    assert outcomes(programs.random_integer_program, 40, by_highs) == {"right": 40}


def test_the_property_can_fail():
    def a_little_off(oracle, costs):
        return 1.001 * oracle(costs)

    assert outcomes(programs.random_program, 10, a_little_off)["wrong"] >= 8


@pytest.mark.parametrize("bound", [1e6, 1e9, 1e15])
def test_a_loose_bound_changes_nothing(solve, bound):
    random = np.random.default_rng(0)
    uses, needs, costs = (random.uniform(0.1, 1, shape) for shape in [(4, 6), 4, (5, 6)])
    oracle = LinearProgram(-uses, -1e-3 * needs, bounds=(0, bound))
    expected = [1e-3 * linprog(row, -uses, -needs).x for row in costs]
    np.testing.assert_allclose(solve(oracle, torch.tensor(costs)), expected, 1e-9, 1e-15)


def test_a_huge_bound_that_is_reached_spares_the_small_constraints(solve):
    oracle = LinearProgram(
        [[-1, -2, 0], [-3, -1, 0], [1, 0, -1]], [-1e-3, -1e-3, 0], bounds=(0, 1e12)
    )
    decision = solve(oracle, torch.tensor([[1.0, 1.0, -1.0]]).double())
    np.testing.assert_allclose(decision[0], [2e-4, 4e-4, 1e12], 1e-9)


def test_totals_that_agree_only_up_to_rounding(solve):
    """One customer wants a trillionth of the rest, which is less than the rounding of the total."""
    sums = np.vstack([np.kron(np.eye(3), np.ones(4)), np.kron(np.ones(3), np.eye(4))])
    for seed in range(5):
        random = np.random.default_rng(seed)
        amounts = sums @ (random.uniform(1, 2, (3, 4)) * [1e9, 1e9, 1e9, 1e-3]).ravel()
        costs = random.uniform(1, 2, (2, 12))
        decisions = solve(LinearProgram(A_eq=sums, b_eq=amounts), torch.tensor(costs)).numpy()
        np.testing.assert_allclose(decisions @ sums.T, [amounts] * 2, 1e-11)
        expected = [1e9 * linprog(row, A_eq=sums, b_eq=amounts / 1e9).fun for row in costs]
        np.testing.assert_allclose((decisions * costs).sum(1), expected, 1e-9)


def test_a_small_conflict_beside_large_numbers_is_infeasible():
    with pytest.raises(ValueError, match="infeasible"):
        LinearProgram([[1, 1, 0], [-1, -1, 0], [1, 1, -1]], [1e-9, -1.1e-9, -1e9], bounds=(0, 1e10))


@pytest.mark.parametrize("closed", [1e9, 1e15, 1e30])
def test_closed_roads_in_a_flow(solve, closed):
    grid = oracles.GridShortestPath(6, 6)
    costs = 1 + 1e-2 * torch.rand(20, grid.dim, dtype=torch.float64)
    is_open = (grid(torch.rand(20, grid.dim)) > 0) | (torch.rand(20, grid.dim) < 0.7)
    costs = costs.where(is_open, closed)
    assert_close(solve(flow_program(grid), costs), grid(costs))


def test_costs_of_every_size_at_once(solve):
    """Ten separate choices, each a thousand times cheaper than the last."""
    oracle = LinearProgram(A_eq=np.kron(np.eye(10), np.ones(3)), b_eq=np.ones(10))
    costs = torch.randn(5, 10, 3).double()
    sizes = 1e-3 ** torch.arange(10).double().unsqueeze(1)
    assert_close(solve(oracle, (costs * sizes).flatten(1)), oracles.Simplex(3)(costs).flatten(1))


def test_a_closed_item_in_an_integer_program():
    weights = [3, 4, 5, 6, 7]
    oracle = LinearProgram([weights], [12], bounds=(0, 1), integrality=1, maximize=True)
    values = torch.rand(10, 5).double()
    values[:, 2] = -1e25
    assert_close(oracle(values), oracles.Knapsack(weights, 12, maximize=True)(values))


def lot_sizing(big, amounts, prices):
    """Make, store, and set up: make ≤ big × set up. A set-up costs 50, and storing 0.5 a period."""
    eye, zero = np.eye(3), np.zeros((3, 3))
    balance = np.hstack([eye, np.eye(3, k=-1) - eye, zero])
    bounds, whole = [(0, None)] * 6 + [(0, 1)] * 3, [0] * 6 + [1] * 3
    arguments = np.hstack([eye, zero, -big * eye]), np.zeros(3), balance, amounts, bounds, whole

    def total(setups):
        units = [min(prices[s] + (t - s) / 2 for s in range(t + 1) if setups[s]) for t in range(3)]
        return amounts @ units + 50 * sum(setups)

    best = min(total((1, *later)) for later in product([0, 1], repeat=2))
    return arguments, np.r_[prices, [0.5] * 3, [50] * 3], best


def sequencing(big, amounts, prices):
    """Three jobs' starting times, with a whole number for the order of each pair."""
    rows, limits, eye = [], [], np.eye(6)
    for pair, (first, second) in enumerate(combinations(range(3), 2), 3):
        row = eye[first] - eye[second] + big * eye[pair]
        rows += [row, -row]
        limits += [big - amounts[first], -amounts[second]]
    arguments = rows, limits, None, None, [(0, None)] * 3 + [(0, 1)] * 3, [0] * 3 + [1] * 3
    order = np.argsort(amounts / prices)  # Smith's rule
    best = prices[order] @ (np.cumsum(amounts[order]) - amounts[order])
    return arguments, np.r_[prices, 0, 0, 0], best


@pytest.mark.parametrize("model", [lot_sizing, sequencing])
@pytest.mark.parametrize("big", [1e4, 1e8, 1e10, 1e11, 1e12, 1e15])
def test_big_m_is_right_or_named(model, big):
    for random in map(np.random.default_rng, range(4)):
        arguments, costs, best = model(big, random.integers(10, 99, 3), random.uniform(1, 3, 3))
        try:
            outcome = LinearProgram(*arguments).value(torch.tensor(costs)).item()
        except ValueError as error:
            outcome = str(error).replace("-", "")
        if isinstance(outcome, str):
            assert big > 1e8
            assert f"coefficient {big:g} of variable" in outcome
        else:
            assert outcome == pytest.approx(best, rel=1e-7)


def test_a_knapsack_is_never_one_unit_over():
    weights = [10**9 + 1, 10**9, 10**9 - 7]
    oracle = oracles.Knapsack(weights, 2 * 10**9, maximize=True)
    try:
        outcome = oracle(torch.tensor([3.0, 2.0, 1.0])).tolist()
    except ValueError as error:
        outcome = str(error)
    assert outcome == [1, 0, 1] or "coefficient" in outcome


def test_regret_with_most_options_ruled_out():
    predicted = torch.tensor([[1.0, 1.0, 1.001, 1e9, 1e9, 1e9, 1e9]])
    true = torch.tensor([[1.0, 3.0, 9.0, 1e9, 1e9, 1e9, 1e9]])
    assert metrics.Regret(oracles.Simplex(7), normalize=False)(predicted, true) == 2
    # An item that must be taken is as huge as one that must not.
    must_take = torch.tensor([[1e9, 1.0, 2.0, 3.0]])
    assert (
        metrics.Regret(oracles.TopK(4, 2, maximize=True))(must_take, torch.arange(4.0)[None]) == 0.4
    )
