"""The Triton kernels: on a GPU if there is one, and otherwise through Triton's interpreter."""

import copy
import os
import subprocess
import sys
from contextlib import nullcontext

import numpy as np
import pytest
import torch

from cilo_torch import oracles
from experiments.speed.operations import AsIfOnAGpu
from tests import given, problems, programs

pytest.importorskip("triton")
from cilo_torch.oracles._solvers.knapsack import triton_kernel as knapsack
from cilo_torch.oracles._solvers.lp import triton_kernel as simplex
from cilo_torch.oracles._solvers.paths import triton_grid
from cilo_torch.oracles._solvers.paths import triton_kernel as paths

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
pytestmark = [pytest.mark.fused, pytest.mark.filterwarnings("error:.*the fused kernel")]


def on_device(oracle, costs, values=None):
    """The decisions of the fused kernel."""
    problem = oracle.bind(values, costs)
    with AsIfOnAGpu() if DEVICE == "cpu" else nullcontext():
        assert not problem.solves_on_cpu(problem.variable_costs(problem.lift(costs.to(DEVICE))))
        return oracle(costs.to(DEVICE), problem.to(DEVICE)).cpu()


@pytest.mark.parametrize("name", ["grid", "roads", "known-costs", "knapsack"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_decisions_are_the_cpus_even_in_ties(name, dtype, maximize):
    problem = problems.make(name, maximize)
    costs = problem.costs(5 if name == "knapsack" else 20).to(dtype)
    costs = torch.cat([costs, costs.round(), 1e30 * costs[:2], 0 * costs[:1]])
    assert on_device(problem.oracle, costs).equal(problem.oracle(costs))


@pytest.mark.parametrize("shape", [(1, 3), (4, 1), (2, 2), (3, 8), (6, 3), (2, 33)])
def test_grids_of_any_shape(shape):
    oracle = oracles.GridShortestPath(*shape)
    costs = torch.randn(3, oracle.dim)
    costs = torch.cat([costs, costs.round(), 0 * costs[:1]])
    assert on_device(oracle, costs).equal(oracle(costs))


@pytest.mark.filterwarnings("ignore:.*(invalid value|All-NaN):RuntimeWarning")
@pytest.mark.parametrize("name", ["grid", "roads", "knapsack", "lp"])
def test_costs_that_are_not_finite_still_give_a_feasible_decision(name):
    oracle = problems.make(name).oracle
    costs, problem = torch.randn(4, oracle.dim, dtype=torch.float64), oracle.bind()
    costs[0], costs[1, ::2], costs[2, ::2], costs[2, 1::2] = np.nan, np.nan, np.inf, -np.inf
    with AsIfOnAGpu() if DEVICE == "cpu" else nullcontext():
        decisions = problem.minimize(costs.to(DEVICE)).cpu()
    problem.lift_decisions(decisions)
    torch.testing.assert_close(decisions[3], problem.minimize(costs[3]))


def test_routes_with_their_own_ends_and_closed_roads():
    oracle = oracles.GridShortestPath(4, 5)
    ends = {end: torch.randint(20, (200,)) for end in ("source", "target")}
    for values in (ends, ends | {"available": torch.rand(200, oracle.dim) < 0.8}):
        problem = oracle.bind(values, drop_infeasible=True)
        costs = torch.randn(len(problem.kept), oracle.dim).round()
        assert len(costs) > paths.LANES
        assert on_device(oracle, costs, problem).equal(oracle(costs, problem))


def test_knapsacks_with_their_own_items_in_several_launches(monkeypatch):
    monkeypatch.setattr(knapsack, "_MOST_CELLS", 2000)
    oracle, costs = oracles.Knapsack(dim=9, maximize=True), torch.randn(11, 9)
    values = {
        "weights": torch.randint(30, (11, 9)),
        "capacity": torch.arange(11) * 6,
        "available": torch.rand(11, 9) < 0.8,
    }
    assert on_device(oracle, costs, values).equal(oracle(costs, values))


@pytest.fixture
def certified(monkeypatch):
    """What the simplex kernel itself certified, since the CPU would hide its failures."""
    seen, solve = [], simplex.solve

    def watched(*arguments):
        decisions, flags = solve(*arguments)
        seen.extend(flags.cpu().tolist())
        return decisions, flags

    monkeypatch.setattr(simplex, "solve", watched)
    return seen


@pytest.mark.parametrize("seed", range(4))
def test_random_programs_in_any_units_are_as_good_as_highs(seed, certified):
    random = np.random.default_rng(seed)
    program = programs.random_program(random)
    scaled, units, _ = programs.rescaled(program, random) if seed % 2 else (program, 1, 1)
    oracle = oracles.LinearProgram(**scaled)
    costs = random.integers(-3, 4, (4, oracle.dim)) * 1.0
    for row, point in zip(costs, on_device(oracle, torch.tensor(costs * units)), strict=True):
        assert programs.is_right(program, row, point.numpy() * units)
    assert np.mean(certified) > (0.5 if seed % 2 else 0.99)


def test_programs_with_their_own_right_hand_sides_and_open_sets(certified):
    cover = np.random.default_rng(0).uniform(size=(3, 5))
    oracle = oracles.LinearProgram(A_ub=-cover, b_ub=-np.ones(3))
    costs = torch.rand(6, 5, dtype=torch.float64)
    for values in (None, {"b_ub": -3 * torch.rand(6, 3), "upper": 9 + torch.rand(6, 5)}):
        torch.testing.assert_close(on_device(oracle, costs, values), oracle(costs, values))
    assert set(certified) == {True}


@pytest.mark.parametrize("fault", ["few pivots", "wrong slopes", "wrong vertex"])
def test_the_certificate_catches_a_wrong_walk(fault):
    from cilo_torch.oracles._solvers.lp.fused import FusedSimplex
    from tests.oracles.test_linear_program import flow_program

    grid = oracles.GridShortestPath(3, 4)
    start, costs = flow_program(grid)._program.solver.simplex.start, torch.randn(8, 17).double()
    if fault == "few pivots":
        start = start._replace(most_pivots=1)
    elif fault == "wrong slopes":
        start.slopes[::2] *= 1.001
    else:
        start.vertex[start.basic[:5]] += 1e-6
    found, flags = (part.cpu() for part in FusedSimplex().solve(start, costs.to(DEVICE)))
    assert not flags.all()
    assert found[flags].equal(grid(costs)[flags])


@pytest.mark.parametrize("fault", ["is wrong", "raises"])
def test_a_kernel_that_fails_its_trial_steps_aside_with_one_warning(fault, monkeypatch):
    oracle, costs = oracles.GridShortestPath(3, 3), torch.randn(9, 12)
    cheapest = triton_grid.cheapest
    broken = {"is wrong": lambda costs, *shape: cheapest(-costs, *shape), "raises": None}
    monkeypatch.setattr(triton_grid, "cheapest", broken[fault])
    expected = oracle(costs)
    with AsIfOnAGpu() if DEVICE == "cpu" else nullcontext():
        with pytest.warns(RuntimeWarning, match="GridShortestPath .* on the CPU instead"):
            assert oracle(costs.to(DEVICE)).cpu().equal(expected)
        assert oracle(costs.to(DEVICE)).cpu().equal(expected)
    monkeypatch.undo()
    assert on_device(copy.deepcopy(oracle), costs).equal(expected)


@pytest.mark.parametrize("name", ["knapsack-highs", "assignment-wide"])
def test_what_no_kernel_takes_goes_to_the_cpu(name):
    rows = given.make(name)
    costs, problem = rows.costs(), rows.oracle.bind(rows.given)
    expected = rows.oracle(costs, problem)
    with AsIfOnAGpu() if DEVICE == "cpu" else nullcontext():
        assert problem.solves_on_cpu(costs.to(DEVICE))
        assert rows.oracle(costs.to(DEVICE), problem.to(DEVICE)).cpu().equal(expected)


def test_the_kernels_compile_for_real_chips(tmp_path):
    environment = {**os.environ, "TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-m", "tests.oracles.compile_kernels"]
    built = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert built.returncode == 0, built.stderr
    assert [built.stdout.count(f"sm_{chip}") for chip in (80, 90)] == [6, 6]
