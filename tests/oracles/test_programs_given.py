"""Linear programs whose rows have their own sides and bounds, against scipy and cvxpy."""

import cvxpy as cp
import numpy as np
import pytest
import torch
from scipy.optimize import linprog
from torch.testing import assert_close

from cilo_torch import oracles
from cilo_torch.oracles import InfeasibleError, LimitWarning, LinearProgram
from cilo_torch.oracles._solvers.lp import cpu, sets
from tests import programs

ROWS = 5
DISPATCH = """Minimize
 cost: 0 coal + 0 gas + 9 unserved
Subject To
 demand_day: coal + gas + unserved = 8
 c_u_emissions_: 2 coal + gas <= 14
 gas_limit: 2 gas <= 12
Bounds
 coal <= 5
End
"""


def shifted(program, random, rows=ROWS):
    """Rows' own values, of which some leave no feasible point."""
    shift = random.integers(-1, 2, (rows, len(program["bounds"])))
    shift = shift * (random.random((rows, 1)) < 0.8)
    jitter = random.integers(-1, 3, (rows, len(program["b_ub"]))) / 2
    given = {
        "b_ub": program["b_ub"] + shift @ program["A_ub"].T + jitter,
        "b_eq": program["b_eq"] + shift @ program["A_eq"].T,
        "lower": program["bounds"][:, 0] + shift - random.integers(0, 2, shift.shape),
        "upper": np.minimum(
            program["bounds"][:, 1] + shift, random.choice([6, np.inf], shift.shape)
        ),
    }
    return {name: each for name, each in given.items() if each.size and random.random() < 0.8}


def row_program(program, given, row):
    own = {name: values[row] for name, values in given.items()}
    lower, upper = program["bounds"].T
    bounds = np.stack([own.pop("lower", lower), own.pop("upper", upper)], 1)
    return program | own | {"bounds": bounds}


def outcome(program, costs):
    if (program["bounds"][:, 0] > program["bounds"][:, 1]).any():
        return "infeasible"
    for kind, tried in (("infeasible", 0 * costs), ("unbounded", costs)):
        if linprog(tried, **program, options={"presolve": False}).status:
            return kind
    return "solved"


def check_rows(random, is_open, in_other_units):
    """Each row is solved as scipy solves it, or is named for scipy's reason."""
    program = programs.random_program(random)
    if is_open:
        is_lost = random.random(program["bounds"].shape) < 0.4
        program["bounds"] = np.where(is_lost, [-np.inf, np.inf], program["bounds"])
    given = shifted(program, random) or {"lower": np.tile(program["bounds"][:, 0], (ROWS, 1))}
    units = 10.0 ** random.uniform(-6, 6, len(program["bounds"])) if in_other_units else 1.0
    factor = 10.0 ** random.uniform(-6, 6) if in_other_units else 1.0
    scales = {"b_ub": factor, "b_eq": factor, "lower": 1 / units, "upper": 1 / units}
    oracle = LinearProgram(
        *(factor * part for part in (program["A_ub"] * units, program["b_ub"])),
        *(factor * part for part in (program["A_eq"] * units, program["b_eq"])),
        (program["bounds"].T / units).T,
    )
    scaled = {name: values * scales[name] for name, values in given.items()}
    problem = oracle.bind(scaled, drop_infeasible=True)
    costs = random.integers(-2, 4, (ROWS, oracle.dim)) * 1.0
    own = [row_program(program, given, row) for row in range(ROWS)]
    outcomes = [*map(outcome, own, costs)]
    assert problem.kept.tolist() == [n for n in range(ROWS) if outcomes[n] != "infeasible"]
    lifted = torch.tensor(costs * units)[problem.kept]
    for place, (row, decision) in enumerate(
        zip(problem.kept, problem.minimize(lifted), strict=True)
    ):
        is_solved = outcomes[row] == "solved"
        assert programs.is_right(own[row], costs[row] * is_solved, decision.numpy() * units)
        if is_solved:
            problem[place].require_bounded(lifted[place])
        else:
            with pytest.raises(ValueError, match="unbounded"):
                oracle(lifted[place], given=problem[place])
    return outcomes


@pytest.mark.parametrize("seed", range(4))
def test_random_rows_are_solved_or_named(seed):
    random = np.random.default_rng(seed)
    outcomes = {kind for _ in range(12) for kind in check_rows(random, seed % 2, seed > 1)}
    assert outcomes == {"solved", "infeasible", *["unbounded"] * (seed % 2)}


def transport(rows, size=1.0):
    sums = np.vstack([np.kron(np.eye(4), np.ones(5)), np.kron(np.ones(4), np.eye(5))])
    amounts = size * np.random.default_rng(0).integers(0, 4, (rows, 20)) @ sums.T
    return LinearProgram(A_eq=sums, b_eq=sums.sum(1)), sums, amounts


@pytest.mark.parametrize("size", [1e-7, 1.0, 1e9])
def test_rows_of_any_size_stay_in_the_batched_simplex(size):
    (oracle, sums, amounts), costs = transport(30, size), torch.rand(30, 20).double()
    values = oracle.value(costs, given={"b_eq": amounts}) / size
    pairs = zip(costs.numpy(), amounts / size, strict=True)
    assert values.tolist() == pytest.approx([linprog(c, A_eq=sums, b_eq=b).fun for c, b in pairs])
    assert (oracle.solved_rows, oracle.highs_rows) == (30, 0)
    amounts[7, 0] *= 1.0001  # Supplies no longer add up to the demands.
    with pytest.raises(InfeasibleError, match=r"row 7 is infeasible: .*A_eq row 0"):
        oracle.bind({"b_eq": amounts})


def test_the_repair_is_paid_once_and_memory_is_capped(monkeypatch):
    (oracle, _, amounts), costs, repaired = transport(30), torch.randn(30, 20).round(), []
    repair = cpu.CpuSimplex.repair

    def counted(simplex, ends):
        repaired.append(len(ends.lower))
        return repair(simplex, ends)

    monkeypatch.setattr(cpu.CpuSimplex, "repair", counted)
    problem, some = oracle.bind({"b_eq": amounts}), torch.tensor([20, 3, 11])
    expected = oracle(costs, given=problem)
    assert torch.equal(oracle(costs[some], given=problem[some]), expected[some])
    assert repaired == [30]

    monkeypatch.setattr(sets, "_MOST_KEPT", 8 * oracle._program.solver.simplex.start.slopes.size)
    problem = oracle.bind({"b_eq": amounts})
    assert torch.equal(oracle(costs, given=problem), expected)
    assert max(repaired[1:]) == 8
    repaired.clear()
    for _ in range(3):
        assert torch.equal(oracle(costs[some], given=problem[some]), expected[some])
    assert repaired == [3]


def test_limits_grow_with_a_row_and_a_bound_of_its_own_closes_it():
    diet = LinearProgram([[-2, -1], [-1, -3]], [-8, -9]).with_limits(torch.ones(1, 2))
    needs = {"b_ub": torch.tensor([[-8, -9], [-8e6, -9e6]])}
    assert diet(torch.tensor([[3.0, 2.0]] * 2), given=needs).tolist() == [[3, 2], [3e6, 2e6]]
    costs = torch.tensor([[-1.0, 1.0]] * 2)
    with pytest.warns(LimitWarning, match=r"row 1 of the costs .* variable 0 can rise"):
        decisions = diet(costs, given={"upper": [[500, np.inf], [np.inf, 7]]})
    assert decisions.tolist() == [[500, 0], [30, 0]]
    assert diet.bind({"upper": [[500, np.inf]]}).open_variables == ["variable 1"]
    with pytest.raises(ValueError, match=r"given\['b_ub'\] is infinite in row 1"):
        diet.bind({"b_ub": [[-8, -9], [np.inf, -9]]})
    with pytest.raises(
        InfeasibleError, match=r"row 0 .* variable 1 must be at least 0 and at most -2"
    ):
        diet.bind({"upper": [[1, -2]]})


def test_a_constraint_that_was_left_open_can_be_given():
    oracle = LinearProgram([[1, 1]], [np.inf], bounds=(0, 2), maximize=True)
    decisions = oracle(torch.tensor([[2.0, 1.0]] * 2), given={"b_ub": [3, np.inf]})
    assert decisions.tolist() == [[2, 1], [2, 2]]


def test_a_file_names_constraints_and_bounds(tmp_path):
    (path := tmp_path / "dispatch.lp").write_text(DISPATCH)
    names = ["demand_*", "emissions", "gas_limit", "coal.upper", "gas.lower"]
    built = oracles.from_file(path, ["coal", "gas"], given=names)
    stored = LinearProgram._from_arguments(built._arguments(), False)
    random = np.random.default_rng(0)
    values = random.uniform([4, 10, 4, 0, 0], [12, 20, 14, 6, 2], (9, 5))
    *names, flags = built.accepts
    assert flags == "available"
    given, costs = dict(zip(names, values.T, strict=True)), random.uniform(1, 12, (9, 2))
    assert list(given) == ["demand_day", *names[1:]]
    expected = [
        linprog(
            [*c, 9],
            [[2, 1, 0]],
            [v[1]],
            [[1] * 3],
            [v[0]],
            [(0, v[3]), (v[4], v[2] / 2), (0, None)],
        ).fun
        for c, v in zip(costs, values, strict=True)
    ]
    assert built.value(torch.tensor(costs), given=given).tolist() == pytest.approx(expected)
    whole = torch.tensor(np.c_[costs, [9] * 9])
    assert stored.value(whole, given=given).tolist() == pytest.approx(expected)
    with pytest.raises(InfeasibleError, match=r"row 1 is infeasible: .*demand_day"):
        built.bind({"demand_day": [3, 1], "gas.lower": [2, 2]})
    with pytest.raises(ValueError, match=r"'load_\*', which names no constraint.* demand_day"):
        oracles.from_file(path, given="load_*")
    with pytest.raises(ValueError, match=r"gas_limit and gas_limit\.upper, which set the same"):
        oracles.from_file(path, given=["gas_limit", "gas_limit.upper"])


FORMS = {
    "side": lambda w, p: (0, [cp.norm1(w - p) <= 1]),
    "coefficient": lambda w, p: (0, [p @ w <= 1]),
    "function": lambda w, p: (0, [w <= cp.sqrt(p)]),
    "known cost": lambda w, p: (p @ cp.abs(w), []),
    "convex": lambda w, p: (0, [cp.norm(w - p) <= 1]),
}


@pytest.mark.parametrize("form", FORMS)
def test_cvxpy_parameters_anywhere(form):
    cost, p = cp.Parameter(2), cp.Parameter(2, name="p", nonneg=True, value=[1, 1])
    w = cp.Variable(2, bounds=[-2, 2])
    known, limits = FORMS[form](w, p)
    problem = cp.Problem(cp.Minimize(cost @ w + known), limits)
    oracle = oracles.from_cvxpy(problem, cost, given=[p])
    assert isinstance(oracle, LinearProgram) == (form == "side")
    costs, values, expected = torch.randn(3, 2).double(), torch.rand(3, 2).double(), []
    found = oracle.value(costs, given={"p": values}).tolist()
    found += [oracle.value(costs[0]).item()]
    for cost.value, p.value in zip(
        [*costs.numpy(), costs[0].numpy()], [*values.numpy(), [1, 1]], strict=True
    ):
        expected.append(problem.solve(solver="CLARABEL", ignore_dpp=True))
    assert_close(found, expected, atol=1e-6, rtol=0, check_dtype=False)
    if form in ("side", "convex"):
        with pytest.raises(InfeasibleError, match="row 1 is infeasible"):
            oracle.bind({"p": [[1, 1], [9, 9]]})


def test_bad_cvxpy_parameters_are_named():
    cost, p, w = cp.Parameter(2), cp.Parameter(2, name="p"), cp.Variable(2, bounds=[0, 1])
    scaled = cp.Problem(cp.Minimize(cp.multiply(cost, p) @ w))
    with pytest.raises(ValueError, match="give p a typical value"):
        oracles.from_cvxpy(scaled, cost, given=[p])
    p.value = [1, 2]
    with pytest.raises(ValueError, match="may multiply variables, but not the cost"):
        oracles.from_cvxpy(scaled, cost, given=[p])
    with pytest.raises(ValueError, match="given has p, which is not in the problem"):
        oracles.from_cvxpy(cp.Problem(cp.Minimize(cost @ w)), cost, given=[p])
