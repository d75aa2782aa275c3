"""The batched simplex against HiGHS through scipy, and the traps of HiGHS itself."""

import pickle
from functools import partial

import numpy as np
import pytest
import torch
from scipy import sparse
from scipy.optimize import linprog
from torch.testing import assert_close

from cilo_torch import metrics
from cilo_torch.oracles import GridShortestPath, LinearProgram
from cilo_torch.oracles._solvers.lp.certificate import certify_answer
from cilo_torch.oracles._solvers.lp.highs import Highs
from cilo_torch.oracles._solvers.lp.refinement import Refiner
from cilo_torch.oracles._solvers.lp.tableau import tableau_at
from experiments.speed.programs import battery
from tests.programs import random_program


def badly_scaled(program, random):
    scaled = dict(program)
    for kind in ("ub", "eq"):
        factors = 10.0 ** random.integers(-8, 9, len(program[f"b_{kind}"]))
        scaled[f"A_{kind}"] = sparse.csr_array(factors[:, None] * program[f"A_{kind}"])
        scaled[f"b_{kind}"] = factors * program[f"b_{kind}"]
    return scaled


def solved_again(oracle, costs):
    """From the answers for the opposite costs."""
    solves = oracle.bind().repeated(len(costs))
    solves.minimize(-costs)
    return solves.minimize(costs)


def assert_solves(oracle, program, costs):
    """From the start and from another answer, it is feasible, and as good as HiGHS."""
    best = np.array([linprog(row, **program).fun for row in costs])
    for solve in (oracle._solve_cpu, partial(solved_again, oracle)):
        points = solve(torch.tensor(costs)).numpy()
        np.testing.assert_allclose((points * costs).sum(1), best, rtol=1e-7, atol=1e-9)
        if "A_ub" in program:
            assert (points @ np.transpose(program["A_ub"]) <= np.add(program["b_ub"], 1e-9)).all()
        if "A_eq" in program:
            assert (np.abs(points @ program["A_eq"].T - program["b_eq"]) <= 1e-9).all()
        lower, upper = np.transpose(program.get("bounds", (0, np.inf)))
        assert ((lower <= points) & (points <= upper)).all()


@pytest.mark.parametrize("seed", range(2))
def test_hundreds_of_awkward_programs(seed):
    random = np.random.default_rng(seed)
    solved = left = 0
    for _ in range(150):
        program = random_program(random)
        oracle = LinearProgram(**badly_scaled(program, random) if seed % 2 else program)
        costs = random.normal(size=(4, oracle.dim))
        costs[1:3] = costs[1:3].round()
        costs[3] = random.integers(2)
        assert_solves(oracle, program, costs)
        solved, left = solved + oracle.solved_rows, left + oracle.highs_rows
    assert left < 0.01 * solved


CYCLING = {
    "Beale": ([[0.25, -8, -1, 9], [0.5, -12, -0.5, 3]], [-0.75, 20, -0.5, 6]),
    "Kuhn": ([[-2, -9, 1, 9], [1 / 3, 1, -1 / 3, -2], [2, 3, -1, -12]], [-2, -3, 1, 12]),
    "Chvátal": ([[0.5, -5.5, -2.5, 9], [0.5, -1.5, -0.5, 1]], [-10, 57, 9, 24]),
    "Hall and McKinnon": (
        [[0.4, 0.2, -1.4, -0.2], [-7.8, -1.4, 7.8, 0.4]],
        [-2.3, -2.15, 13.55, 0.4],
    ),
}


@pytest.mark.parametrize("name", CYCLING)
def test_cycling_examples_from_their_degenerate_origin(name):
    rows, costs = CYCLING[name]
    limits = [0, 0, 2][: len(rows)]
    program = {"A_ub": [*rows, [1, 1, 1, 1]], "b_ub": [*limits, 10]}
    oracle = LinearProgram(**program)
    slack_basis = np.arange(5 + len(rows)) >= 4
    oracle._program.solver.simplex.start = tableau_at(
        oracle._program.solver.polytope, np.zeros(len(slack_basis)), slack_basis
    )
    assert_solves(oracle, program, np.array([costs], float))
    assert oracle.highs_rows == 0


def flow_program(grid):
    incidence = np.zeros((grid.target + 1, grid.dim))
    for arc, ends in enumerate(grid.edges):
        incidence[list(ends), arc] = 1, -1
    return LinearProgram(A_eq=incidence, b_eq=np.eye(len(incidence))[[0, -1]].T @ [1, -1])


def test_a_large_flow_matches_dynamic_programming():
    grid = GridShortestPath(9, 9)
    oracle, costs = flow_program(grid), torch.randn(50, grid.dim, dtype=torch.float64)
    assert torch.equal(oracle(costs), grid(costs))
    assert torch.equal(solved_again(oracle, costs), grid(costs))
    assert (oracle.solved_rows, oracle.highs_rows) == (150, 0)


@pytest.mark.parametrize("fault", ["few pivots", "wrong slopes", "wrong vertex"])
@pytest.mark.parametrize("path", [LinearProgram._solve_cpu, solved_again])
def test_the_certificate_sends_wrong_answers_to_highs(fault, path):
    grid = GridShortestPath(7, 7)
    oracle, costs = flow_program(grid), torch.randn(40, grid.dim, dtype=torch.float64)
    start = oracle._program.solver.simplex.start
    if fault == "few pivots":
        oracle._program.solver.simplex.start = start._replace(most_pivots=2)
    elif fault == "wrong slopes":
        start.slopes[::3] *= 1.001
    else:
        start.vertex[start.basic[:5]] += 1e-6
    assert_close(path(oracle, costs), grid(costs), atol=1e-9, rtol=0)
    if fault == "wrong vertex":  # The kernel corrects a point itself.
        assert oracle.highs_rows == 0
    else:
        assert oracle.highs_rows > 30


def test_hot_starts_never_decide_a_tie():
    # Large enough for HiGHS to try starting from its last answer.
    grid = GridShortestPath(25, 25)
    oracle = flow_program(grid)
    oracle._program.solver.simplex = None
    costs = (torch.randn(grid.dim) + 0.01 * torch.randn(4, grid.dim)).double()
    costs = torch.cat([costs, 0 * costs[:1], costs.round()])
    assert_close(oracle(costs), torch.stack([oracle(row) for row in costs]), atol=1e-12, rtol=0)
    assert_close(oracle.value(costs), grid.value(costs))


def test_a_constant_predictor_gets_the_worst_regret_from_highs():
    grid = GridShortestPath(4, 4)
    oracle, true = flow_program(grid), torch.rand(30, grid.dim)
    oracle._program.solver.simplex = None
    for predicted in (0 * true, 1 + 0 * true, 1e-9 * true):
        assert_close(metrics.Regret(oracle)(predicted, true), metrics.Regret(grid)(predicted, true))


def test_integer_programs_close_their_gap():
    # Every full bag is within 1e-4 of the best, which is HiGHS's default gap.
    random = np.random.default_rng(0)
    weights = random.integers(20, 60, 12)
    subsets = (np.arange(4096)[:, None] >> np.arange(12)) & 1
    subsets = subsets[subsets @ weights <= 200]
    values = weights + 1e-4 * random.random((5, 12))
    oracle = LinearProgram([weights], [200], bounds=(0, 1), integrality=1, maximize=True)
    np.testing.assert_allclose(
        oracle.value(torch.tensor(values)), (values @ subsets.T).max(1), 1e-9
    )
    assert pickle.loads(pickle.dumps(oracle)).highs_rows == 5


def test_highs_refusing_an_option_is_an_error():
    with pytest.raises(ValueError, match="set no_such_option"):
        Highs(LinearProgram(bounds=[(0, 1)])._polytope)._set(no_such_option=1)


def test_another_thread_count_in_the_process_does_no_harm():
    oracle = LinearProgram([[2, 3]], [7], integrality=1, maximize=True)
    torch.set_num_threads(2)
    assert oracle.value(torch.ones(20, 2)).tolist() == [3] * 20


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"A_ub": [[1, 1], [1, -1]], "b_ub": [1, 5], "A_eq": [[1, 1]], "b_eq": [2]}, "A_eq row 0"),
        ({"A_ub": [[0, 0]], "b_ub": [-1], "bounds": (0, 1)}, "infeasible"),
        ({"bounds": [(0, 1), (2, 1)]}, "infeasible: variable 1 must be at least 2 and at most 1"),
        ({"A_eq": [[2, 2]], "b_eq": [1], "integrality": 1}, "no whole numbers"),
        ({"A_ub": [[1, np.nan]], "b_ub": [1]}, "A_ub must be finite"),
        ({"A_ub": [[1, 1]]}, "both A_ub and b_ub"),
        ({"A_ub": [[1, 1]], "b_ub": [1, 2]}, "a row for each of the 2"),
        ({"A_ub": [[1, 1]], "b_ub": [1], "bounds": [(0, 1)] * 3}, "number of variables"),
        ({"A_ub": [[1, 1]], "b_ub": [1], "integrality": [2, 0]}, "integrality"),
        ({"A_ub": sparse.csr_array((1, 2_000_000)), "b_ub": [1]}, "limit is 1,000,000"),
    ],
)
def test_bad_problems_are_refused_with_the_cause(arguments, message):
    with pytest.raises(ValueError, match=message):
        LinearProgram(**arguments)


@pytest.mark.parametrize("periods", [130, 300])
def test_a_long_schedule_takes_the_sparse_kernel(periods):
    program = battery(periods, 4)
    oracle = LinearProgram(**program.arguments)
    assert oracle._program.solver.simplex._entries is not None
    costs = np.vstack(
        [program.costs, np.random.default_rng(0).normal(size=(3, oracle.dim)).round()]
    )
    assert_solves(oracle, program.arguments, costs)
    assert oracle.highs_rows == 0
    assert oracle(torch.tensor(costs[-1])).equal(oracle(torch.tensor(costs))[-1])


def test_the_quick_proof_of_an_answer_from_highs_refuses_wrong_ones():
    program = battery(200, 1)
    polytope = LinearProgram(**program.arguments)._program._scaled
    refiner, costs = Refiner(polytope), program.costs[0] / np.abs(program.costs).max()
    refiner.highs.run(costs)
    values, duals = refiner.highs.variables_and_duals()
    nudged = np.where(np.arange(600) == 450, 0.123, values)
    answers = [(costs, values), (costs, nudged), (costs, 0 * values), (-costs, values)]
    verdicts = [certify_answer(*refiner._for_kernel, *each, duals, 1e-12) for each in answers]
    assert verdicts == [True, False, False, False]


def trading_program(periods=12):
    """A battery whose net purchase is a free variable, defined by an equation."""
    eye, zero = np.eye(periods), np.zeros((periods, periods))
    trade = np.hstack([eye, -eye, eye, zero])
    store = np.hstack([zero, -0.9 * eye, eye, eye - np.eye(periods, k=-1)])
    bounds = [(None, None)] * periods + [(0, 1)] * (2 * periods) + [(0, 3)] * periods
    ends = np.r_[np.full(periods, 0.25), np.zeros(periods)]
    return {"A_eq": np.vstack([trade, store]), "b_eq": ends, "bounds": bounds}


def test_free_variables_and_a_tuned_start_change_no_objective():
    arguments, random = trading_program(), np.random.default_rng(0)
    costs = np.zeros((60, 48))
    costs[:, :12] = 5 + 4 * np.sin(np.arange(12) * 1.5) + 0.3 * random.normal(size=(60, 12))
    costs[:, 24:36] = 0.5
    oracle = LinearProgram(**arguments)
    tuned = oracle.tuned_to(torch.tensor(costs))
    assert tuned is not oracle
    costs[30:] = random.normal(size=(30, 48))
    expected = [linprog(row, **arguments).fun for row in costs]
    for each in (oracle, tuned):
        solves = each.bind().repeated(60)
        solves.minimize(torch.tensor(costs[::-1].copy()))
        for found in (each(torch.tensor(costs)), solves.minimize(torch.tensor(costs))):
            np.testing.assert_allclose((found.numpy() * costs).sum(1), expected, atol=1e-9)
            np.testing.assert_allclose((found.numpy() @ arguments["A_eq"].T)[:, :12], 0.25)
        assert each.highs_rows == 0
