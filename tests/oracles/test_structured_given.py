"""Choices, matchings and knapsacks with each row's own data, beyond what enumeration reaches."""

import numpy as np
import pytest
import torch
from scipy.optimize import LinearConstraint, linear_sum_assignment, milp

from cilo_torch import oracles
from cilo_torch.inference import load, save
from cilo_torch.oracles._problems import knapsack as _knapsack
from cilo_torch.oracles._solvers.knapsack import packing
from tests import given, problems

ON_DEVICE = ["simplex", "top-k", "assignment-wide", "assignment-tall", "knapsack"]


@pytest.fixture(params=["kernel", "tensor"])
def path(request, monkeypatch):
    if request.param == "tensor":
        problems.use_tensor_code(monkeypatch)


@pytest.fixture
def random():
    return np.random.default_rng(0)


def best_matching(costs, pairs):
    """scipy's answer among the members that are present, or None if it finds none."""
    present, chosen = np.ix_(pairs.any(1), pairs.any(0)), np.zeros(pairs.shape)
    try:
        agents, tasks = linear_sum_assignment(np.where(pairs, costs, np.inf)[present])
    except ValueError:
        return None
    chosen[present[0][agents, 0], present[1][0, tasks]] = 1
    return chosen.ravel().tolist()


@pytest.mark.parametrize(("n", "m"), [(10, 14), (14, 10), (9, 9), (1, 4), (4, 1)])
def test_matchings_and_their_infeasible_rows_agree_with_scipy(n, m, path, random):
    pairs = random.random((150, n, m)) < random.choice([0, 0.15, 0.3, 0.6, 1], (150, 1, 1))
    pairs &= (random.random((150, n, 1)) < 0.8) & (random.random((150, 1, m)) < 0.7)
    costs = random.normal(size=pairs.shape) + random.choice([-50, 0, 50], (150, 1, 1))
    expected = [best_matching(*row) for row in zip(costs, pairs, strict=True)]
    oracle, flat = oracles.Assignment(n, m), torch.tensor(costs).flatten(1)
    problem = oracle.bind({"available": pairs.reshape(150, -1)}, drop_infeasible=True)
    assert problem.kept.tolist() == [row for row, each in enumerate(expected) if each]
    assert len(problem.kept) < 150 or min(n, m) == 1
    assert oracle(flat[problem.kept], given=problem).tolist() == list(filter(None, expected))
    assert oracle(flat).tolist() == [best_matching(row, np.ones((n, m), bool)) for row in costs]


def test_no_cost_is_large_enough_to_use_an_unavailable_pair(path):
    available = [[0, 1, 1, 1]] * 3
    costs = [[0, 1e30, 1e30, -1e30], [0, 1.7e308, 1.7e308, -1.7e308], [0, 1e-300, 1e-300, 0]]
    costs = torch.tensor(costs, dtype=torch.float64)
    decisions = oracles.Assignment(2)(costs, given={"available": available})
    assert decisions.tolist() == [[0, 1, 1, 0]] * 3


@pytest.mark.parametrize("resources", [1, 2])
def test_knapsacks_agree_with_milp(resources, path, random):
    units = np.array([1, 0.01, np.e, 250, 1e-9, 1e25])[:, None]
    whole, room = random.integers(0, 40, (6, resources, 14)), random.uniform(20, 90, (6, resources))
    available, values = random.random((6, 14)) < 0.8, random.normal(1, 1, (6, 14))
    data = {"weights": whole * units[..., None], "capacity": room * units, "available": available}
    oracle = oracles.Knapsack(maximize=True, dim=14, resources=resources)
    for row, decision in enumerate(oracle(torch.tensor(values), given=data)):
        fits = LinearConstraint(whole[row], ub=room[row])
        best = milp(-values[row], constraints=fits, integrality=1, bounds=(0, available[row]))
        assert decision.tolist() == best.x.round().tolist()


def test_only_rows_with_no_decimal_unit_go_to_highs(path, monkeypatch):
    def counted(costs, *rest):
        seen.extend(costs[:, 0].tolist())
        return packing.pack_by_highs(costs, *rest)

    seen = []
    monkeypatch.setattr(_knapsack, "pack_by_highs", counted)
    data = {
        "weights": torch.tensor([[0.1, 0.2], [1 / 3, 1], [3e9, 6e9], [1, 1 / 3], [1, 1e9]]),
        "capacity": torch.tensor([0.3, 1, 7e9, np.pi, 1e9]),
        "available": [[1, 1], [1, 1], [1, 1], [1, 0], [1, 1]],
    }
    costs = torch.tensor([[-row, -9.0] for row in range(1, 6)])
    decisions = oracles.Knapsack(maximize=False, dim=2)(costs, given=data)
    assert decisions.tolist() == [[1, 1], [0, 1], [0, 1], [1, 0], [0, 1]]
    assert seen == [-2, -5]


@pytest.mark.parametrize("resources", [1, 2])
@pytest.mark.parametrize(
    ("weights", "capacity", "taken"),
    [([0.1, 0.6, 0.3], 0.7, [1, 1, 0]), ([0.7, 0.9, 1.3], 1e30, [1, 1, 1])],
)
def test_float32_amounts_mean_their_decimals(weights, capacity, taken, resources):
    amounts = {
        "weights": torch.tensor([weights] * resources),
        "capacity": torch.tensor([capacity] * resources),
    }
    values = torch.tensor([2.0, 3.0, 1.0])
    assert oracles.Knapsack(**amounts, maximize=True)(values).tolist() == taken
    oracle = oracles.Knapsack(maximize=True, dim=3, resources=resources)
    assert oracle(values, given=amounts).tolist() == taken


@pytest.mark.parametrize(
    ("oracle", "data", "cause"),
    [
        (oracles.Simplex(2), {"available": [[1, 0], [0, 0], [1, 1], [0, 0]]}, "no item"),
        (oracles.TopK(2, maximize=True), {"k": [0, 3, 2, 9]}, "k=3 of 2 available"),
        (
            oracles.TopK(2, 2, maximize=True),
            {"available": [[1, 1], [0, 1], [1, 1], [0, 0]]},
            "k=2 of 1 available",
        ),
        (
            oracles.Assignment(4, 3),
            {"available": [[0] * 12, [1, 1, 1, *[1, 0, 0] * 3]] * 2},
            "only 2 of the 3 tasks",
        ),
    ],
)
def test_infeasible_rows_are_named_or_dropped(oracle, data, cause):
    with pytest.raises(oracles.InfeasibleError, match=rf"row 1 \(and 1 more\).*{cause}"):
        oracle.bind(data)
    assert oracle.bind(data, drop_infeasible=True).kept.tolist() == [0, 2]


@pytest.mark.parametrize("name", [*ON_DEVICE, "knapsack-highs"])
def test_an_unavailable_item_may_have_any_cost(name, path):
    rows = given.make(name)
    costs = rows.costs()
    expected = rows.oracle(costs, given=rows.given)
    for filler in (torch.nan, -1e30):
        filled = costs.where(rows.given["available"], filler)
        assert torch.equal(rows.oracle(filled, given=rows.given), expected)
        # A cost map's variables reach the solver like this, with no cost set to zero.
        assert torch.equal(rows.oracle.minimize(filled, **rows.given), expected)


@pytest.mark.parametrize("name", ["simplex", "top-k"])
def test_the_tensor_path_never_reads_the_device(name):
    rows = given.make(name)
    problem = rows.oracle.bind(rows.given).to("meta")
    assert problem.minimize(rows.costs().to("meta")).is_meta


@pytest.mark.parametrize(
    "name", [*ON_DEVICE, "knapsack-weights", "knapsack-capacity", "knapsack-2d"]
)
def test_a_checkpoint_rebuilds_the_oracle(name, tmp_path):
    rows = given.make(name)
    oracle, costs = rows.oracle, rows.costs()
    save(tmp_path / "model.ckpt", torch.nn.Linear(1, oracle.dim), oracle, {})
    rebuilt = load(tmp_path / "model.ckpt").oracle
    assert torch.equal(rebuilt(costs, given=rows.given), oracle(costs, given=rows.given))


def test_what_was_left_out_must_be_given(path):
    costs = torch.ones(1, 2)
    for oracle, names in [
        (oracles.TopK(2, maximize=True), "'k'"),
        (oracles.Knapsack([1, 2], maximize=True), "'capacity'"),
        (oracles.Knapsack(capacity=[1, 2], maximize=True, dim=2), "'weights'"),
        (oracles.Knapsack(maximize=True, dim=2), "'weights' and 'capacity'"),
    ]:
        for data in (None, {"available": costs}):
            with pytest.raises(ValueError, match=f"given lacks {names}, "):
                oracle(costs, given=data)


@pytest.mark.parametrize(
    ("arguments", "data", "message"),
    [
        ({"weights": [1, 2]}, {"capacity": [1, -2]}, r"'capacity'.* negative, but row 1 has -2"),
        ({"capacity": 1, "dim": 2}, {"weights": [[1, 1], [0, -3]]}, "'weights'.* row 1 has -3"),
        ({"capacity": 1}, None, "needs its weights, or dim"),
        ({"capacity": -1, "dim": 2}, None, "capacity cannot be negative"),
        ({"weights": [1, 2], "dim": 3}, None, "3 items, but weights for 2"),
        ({"weights": [1, 2], "capacity": [1, 2]}, None, "a row of weights for each capacity"),
        ({"weights": []}, None, r"weights of shape \(1, 0\)"),
        (
            {"weights": [1, 2], "resources": 2},
            None,
            "resources is 2, but the shape of weights or capacity implies 1",
        ),
    ],
)
def test_bad_knapsacks_are_refused(arguments, data, message):
    with pytest.raises(ValueError, match=message):
        oracles.Knapsack(**arguments, maximize=True).bind(data)
