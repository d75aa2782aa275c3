"""Relaxations, lazy constraints, and solves that stop early."""

import signal
import threading
import time

import numpy as np
import pytest
import torch
from scipy.optimize import linprog
from torch.testing import assert_close

from cilo_torch import metrics, oracles
from cilo_torch.oracles._contract import effort
from cilo_torch.oracles._solvers.lp import cores, highs
from cilo_torch.oracles._solvers.lp.integer import BranchAndBound
from tests import problems


def market_split(**effort):
    """Any 0/1 vector is feasible, and proving the best one takes hours."""
    weights = np.random.default_rng(0).integers(0, 100, (6, 50))
    matrix = np.hstack([weights, np.eye(6), -np.eye(6)])
    bounds = [(0, 1)] * 50 + [(0, 5000)] * 12
    program = oracles.LinearProgram(
        A_eq=matrix,
        b_eq=weights.sum(1) // 2,
        bounds=bounds,
        integrality=[1] * 50 + [0] * 12,
        **effort,
    )
    return program, matrix, torch.tensor([[0.0] * 50 + [1.0] * 12], dtype=torch.float64)


@pytest.mark.parametrize("resources", [1, 2])
@pytest.mark.parametrize("names", [(), ("capacity", "available"), ("weights",)])
def test_a_relaxed_knapsack_is_its_linear_program(resources, names):
    weights, capacity = torch.rand(9, resources, 5).double(), 1 + torch.rand(9, resources).double()
    weights[:, :, 0] = 0
    every = {"weights": weights, "capacity": capacity, "available": torch.rand(9, 5) < 0.7}
    given, values = {name: every[name] for name in names}, torch.randn(9, 5).double() + 1
    relaxed = oracles.Knapsack(weights[0], capacity[0], maximize=True).relaxed()
    for row, found in enumerate(relaxed.value(values, given)):
        upper = every["available"][row] if "available" in names else torch.ones(5)
        own = weights[row * ("weights" in names)], capacity[row * ("capacity" in names)]
        assert found == pytest.approx(
            -linprog(
                -values[row].numpy(),
                *map(torch.Tensor.numpy, own),
                bounds=[(0, u) for u in upper.tolist()],
            ).fun
        )


def test_relaxing_keeps_the_objective_and_given():
    whole = oracles.LinearProgram([[2, 2]], [3], integrality=1, maximize=True)
    whole = whole.with_objective(cost_map=[[1], [0]], known_costs=[0, 1])
    costs, given = torch.tensor([[4.0], [0.5]]), {"b_ub": [[3], [5]]}
    assert whole.value(costs, given).tolist() == [4, 2]
    assert whole.relaxed().value(costs, given).tolist() == [6, 2.5]
    grid = oracles.GridShortestPath(2, 2)
    assert grid.relaxed() is grid
    with pytest.raises(ValueError, match="cannot be relaxed"):
        problems.make("function").oracle.relaxed()


def test_a_relaxed_tour_may_be_two_loops():
    oracle = oracles.TravellingSalesman(6)
    costs = torch.tensor([float(a // 3 != b // 3) for a, b in oracle.edges])
    assert (oracle.relaxed().value(costs), oracle.value(costs)) == (0, 2)


def test_cuts_get_their_rows_given_and_the_users_units():
    program = oracles.LinearProgram(
        [[1, 0]], [1], bounds=[(0, 9), (0, 1e6)], integrality=[1, 0], maximize=True
    )

    def ten_each(w, b_ub):
        return [([-10 * b_ub[0], 1], 0)] if w[1] > 10 * b_ub[0] * w[0] + 1e-6 else []

    found = program.with_cuts(ten_each)(torch.ones(2, 2), {"b_ub": [[2.5], [3]]})
    assert_close(found, torch.tensor([[2.0, 50], [3, 90]]))


@pytest.mark.parametrize(
    ("cuts", "message"),
    [
        ([([1, 1], 5)], "only cuts that the solution satisfies"),
        ([([1, 1, 1], 0)], "each with 2 coefficients"),
        ([3], "must return"),
        ([([1, 1], -1)], "row 0 is infeasible: the constraints and cuts allow no decision"),
    ],
)
def test_faulty_cuts_are_named(cuts, message):
    program = oracles.LinearProgram(bounds=[(0, 1)] * 2, integrality=1).with_cuts(lambda w: cuts)
    with pytest.raises(ValueError, match=message):
        program(torch.ones(2))


def test_a_time_limit_gives_a_feasible_decision_and_marks_the_regret():
    program, matrix, costs = market_split(time_limit=0.05)
    regret = metrics.Regret(program)
    assert not regret.is_approximate
    decision = program(costs)[0].numpy()
    np.testing.assert_allclose(matrix @ decision, matrix[:, :50].sum(1) // 2)
    assert program.stopped_early == 1
    assert regret.is_approximate
    assert oracles.describe(oracles.from_description(oracles.describe(program)))["effort"] == {
        "time_limit": 0.05,
        "gap": 0,
    }


@pytest.mark.parametrize("kind", ["knapsack", "tour"])
def test_a_gap_bounds_the_loss_and_is_counted(kind):
    exact = oracles.TravellingSalesman(25)
    if kind == "knapsack":
        exact = oracles.Knapsack(torch.rand(3, 25) + 0.5, [8, 8, 8], maximize=True)
    costs = torch.rand(8, exact.dim).double() + 0.5
    rough = exact.with_effort(gap=0.1)
    best, found = exact.value(costs), rough.value(costs)
    assert ((found - best).abs() <= 0.1 * found).all()
    assert exact.stopped_early == 0 < (found != best).sum() <= rough.stopped_early <= 8


def test_a_large_tour_stops_at_its_limit():
    oracle = oracles.TravellingSalesman(120, time_limit=0.01)
    assert len(oracle.tours(oracle(torch.pdist(torch.rand(120, 2))))) == 120
    assert oracle.stopped_early == 1


def test_ctrl_c_ends_a_solve_that_would_take_hours():
    program, _, costs = market_split()
    before, main = threading.enumerate(), threading.main_thread().ident
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(0.3, signal.pthread_kill, (main, signal.SIGINT)).start()
    try:
        with pytest.raises(KeyboardInterrupt):
            program(costs)
    finally:
        signal.signal(signal.SIGINT, earlier)
    while set(threading.enumerate()) - set(before):
        time.sleep(0.05)


def test_rows_share_torchs_threads(monkeypatch):
    problem, meeting, solve = (
        problems.make("lp-integer"),
        threading.Barrier(2),
        BranchAndBound.solve,
    )

    def together(self, costs):
        meeting.wait(60)
        return solve(self, costs)

    monkeypatch.setattr(BranchAndBound, "solve", together)
    torch.set_num_threads(2)
    costs = problem.costs(2)
    assert_close(problem.oracle(costs), problem.vertices[problem.best(costs)])


def test_a_resized_knapsack_keeps_its_gap():
    oracle = oracles.Knapsack(dim=5, resources=3, maximize=True, gap=0.9).resized(30)
    given = {"weights": torch.rand(4, 3, 30), "capacity": torch.full((4, 3), 5.0)}
    oracle(torch.rand(4, 30), given=given)
    assert oracle.stopped_early > 0


def test_a_cut_function_takes_given_names_of_its_own():
    def at_most(w, most):
        return [(np.ones(3), most)] if w.sum() > most else []

    program = oracles.LinearProgram(bounds=[(0, 1)] * 3, integrality=1, maximize=True)
    oracle, values = program.with_cuts(at_most), torch.tensor([[1.0, 2.0, 3.0]] * 2)
    assert oracle(values, given={"most": [1, 2]}).tolist() == [[0, 0, 1], [0, 1, 1]]
    given = {"most": [1, 2], "upper": [[1, 1, 0]] * 2}
    assert oracle(values, given=given).tolist() == [[0, 1, 0], [1, 1, 0]]
    with pytest.raises(oracles.InfeasibleError, match="row 1"):
        oracle(values, given={"most": [1, -1]})
    with pytest.raises(ValueError, match="lacks 'most'"):
        oracle(values)
    with pytest.raises(ValueError, match="must return a list"):
        program.with_cuts(lambda w: True)(values)


@pytest.mark.usefixtures("short_searches")
def test_a_search_trains_on_the_relaxation_of_cuts_with_their_own_given():
    from cilo_torch.training import search

    program = oracles.LinearProgram(bounds=[(0, 1)] * 3, integrality=1, maximize=True)
    oracle = program.with_cuts(lambda w, most: [(np.ones(3), most)] * int(w.sum() > most))
    rows = (values := torch.rand(6, 3)), values, {"most": torch.arange(6) % 2 + 1}
    for train_on in ("relaxation", "pool"):
        options = {"methods": ["spo+"], "trainer": {"max_steps": 1}, "train_on": train_on}
        result = search(torch.nn.Linear(3, 3), oracle, rows, rows, **options)
        assert (result.trained_on, list(result.winners)) == (train_on, ["mse", "spo+"])
        assert result.winners["mse"].scores["val_regret"] == 0


@pytest.mark.parametrize("is_late", [False, True])
def test_a_large_program_with_a_time_limit_starts_from_a_small_part(is_late, monkeypatch):
    random, sizes, build = np.random.default_rng(0), [], highs.Highs.__init__
    weights, values = random.integers(1, 30, 60), torch.tensor(random.uniform(1, 30, 60))
    best = oracles.Knapsack(weights, 300, maximize=True).value(values)
    program = oracles.LinearProgram([weights], [300], bounds=(0, 1), integrality=1, maximize=True)
    program = program.with_effort(time_limit=1e6)

    def counting(self, polytope):
        sizes.append((polytope.integer & (polytope.lower < polytope.upper)).sum())
        build(self, polytope)

    monkeypatch.setattr(highs.Highs, "__init__", counting)
    monkeypatch.setattr(cores, "_FIRST_CORE", 20)
    monkeypatch.setattr(effort.Attempt, "seconds_left", -1.0 if is_late else 1e6)
    packed = program(values)
    assert packed.numpy() @ weights <= 300
    assert sizes[2:] == ([20] if is_late else [20, 40, 60])  # After the whole and its relaxation.
    assert program.stopped_early == is_late
    assert packed @ values > 0.7 * best if is_late else packed @ values == pytest.approx(best)
