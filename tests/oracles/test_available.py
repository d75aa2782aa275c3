"""Items that come and go in linear programs and tours, beyond the contract suites."""

from pathlib import Path

import cvxpy as cp
import numpy as np
import pytest
import torch
from scipy.optimize import linprog
from torch.testing import assert_close

from cilo_torch import layers, losses, oracles
from cilo_torch.oracles._contract.cost_map import choose_costs
from cilo_torch.oracles._problems import travelling_salesman
from tests import given

MARKET = Path(__file__).parents[2] / "experiments/configs/market.lp"
SUPPLY = """Minimize
 cost: 0 a + 0 b + 0 c + 9 spare
Subject To
 {name}: a + b + c + spare >= 4
 some: a + b + c >= 1
Bounds
 1 <= a <= 3
 b <= 2
End
"""


def supply(tmp_path, name="need", **options):
    (path := tmp_path / "supply.lp").write_text(SUPPLY.format(name=name))
    return oracles.from_file(path, ["a", "b", "c"], **options)


def test_a_skipped_hour_agrees_with_highs():
    oracle, costs = oracles.from_file(MARKET, "net_*"), torch.randn(12, 24, dtype=torch.float64)
    available = torch.rand(12, 24) < 0.9
    values = oracle.value(costs.where(available, torch.nan), {"available": available})
    stated = oracle._program.wording.stated
    assert (stated.row_lower == stated.row_upper).all()
    for own, flags, value in zip(costs.numpy(), available.numpy(), values, strict=True):
        bounds = np.stack([stated.lower, stated.upper], 1)
        bounds[oracle._picked[~flags]] = 0
        best = linprog(
            oracle._cost_map @ own, A_eq=stated.matrix, b_eq=stated.row_lower, bounds=bounds
        )
        assert value.item() == pytest.approx(best.fun)
    assert oracle.highs_rows == 0


def test_the_flags_follow_the_costs_in_every_form_of_a_program(tmp_path):
    oracle, costs = supply(tmp_path), torch.tensor([[torch.nan, 2, 1], [3, 2, torch.nan]])
    expected, flags = torch.tensor([[0.0, 0, 4], [2, 2, 0]]), {"available": ~costs.isnan()}
    stored = oracles.from_description(oracles.describe(oracle))
    for form in (oracle, stored, oracle.with_limits(costs, flags), oracles.Pool(oracle, 0)):
        assert form.bind(flags).available.equal(flags["available"])
        assert_close(form(costs, flags), expected)
    choose_costs(oracle, order := [2, 0, 1])
    reordered = {"available": flags["available"][:, order]}
    assert_close(oracle(costs[:, order], reordered), expected[:, order])
    choose_costs(oracle, [0, 1])
    assert oracle.accepts["available"].shape == (2,)


def test_a_row_with_nothing_available_is_named_or_dropped(tmp_path):
    oracle, flags = supply(tmp_path), {"available": [[0, 0, 1], [0, 0, 0], [1, 0, 0]]}
    with pytest.raises(oracles.InfeasibleError, match=r"row 1 .*some, with the unavailable"):
        oracle.bind(flags)
    problem = oracle.bind(flags, drop_infeasible=True)
    assert problem.kept.tolist() == [0, 2]
    assert oracle(torch.ones(2, 3), problem).tolist() == [[0, 0, 4], [3, 0, 0]]


def test_only_an_available_item_can_be_unbounded(tmp_path):
    oracle, flags = supply(tmp_path), {"available": [True, True, False]}
    assert oracle(torch.tensor([1.0, 2, -1]), flags).tolist() == [3, 1, 0]
    assert oracle.bind(flags).open_variables == []


def test_a_name_of_the_files_own_wins(tmp_path):
    oracle = supply(tmp_path, "available", given=["available"])
    assert oracle(torch.tensor([3.0, 2, 1]), {"available": 7}).tolist() == [1, 0, 6]
    assert oracle.bind({"available": [7]}).available is None


def test_a_cost_holds_all_of_its_variables_and_no_constant():
    price, buy, sell = cp.Parameter(2), cp.Variable(2), cp.Variable(2)
    limits = [buy >= 1, buy <= 2, sell >= 0, sell <= 5]
    oracle = oracles.from_cvxpy(cp.Problem(cp.Minimize(price @ (buy - sell + 1)), limits), price)
    costs, flags = torch.tensor([torch.nan, 2.0]), {"available": [False, True]}
    found = oracle.variables(costs, flags)
    assert (found[buy.name()].tolist(), found[sell.name()].tolist()) == ([0, 1], [0, 5])
    assert oracle.value(costs, flags) == -6


def test_cuts_relaxations_layers_and_losses_leave_the_item_out():
    whole = oracles.LinearProgram([[2, 2, 2]], [5], bounds=(0, 1), integrality=1, maximize=True)
    cut = whole.with_cuts(lambda w: [([0, 1, 1], 1)] if w[1:].sum() > 1 else [])
    costs = torch.tensor([[torch.nan, 2, 3], [1, 2, 3]], requires_grad=True)
    flags = {"available": ~costs.isnan()}
    assert cut(costs, flags).tolist() == [[0, 0, 1], [1, 0, 1]]
    assert cut.relaxed()(costs, flags).tolist() == [[0, 1, 1], [0.5, 1, 1]]
    assert layers.Regularized(cut.relaxed())(costs, given=flags)[0, 0].abs() < 1e-5
    losses.SPOPlusLoss(cut)(costs, costs.detach().flip(1).nan_to_num(), given=flags).backward()
    assert costs.grad.isfinite().all()
    assert costs.grad[0, 0] == 0


@pytest.mark.parametrize("effort", [{}, {"gap": 0.9}, {"time_limit": 1e-9}])
def test_a_row_with_no_tour_is_found_at_any_effort(effort):
    """Two triangles give each city two edges, so only the search shows that there is no tour."""
    oracle = oracles.TravellingSalesman(6, **effort)
    triangles = [(a < 3) == (b < 3) for a, b in oracle.edges]
    ring = [b - a in (1, 5) for a, b in oracle.edges]
    with pytest.raises(oracles.InfeasibleError, match=r"row 1 .*no tour"):
        oracle.bind({"available": [ring, triangles]})
    tours = oracle(torch.randn(20, 15), {"available": [ring] * 20})
    assert tours.bool().tolist() == [ring] * 20


def test_highs_finds_the_same_tours_on_available_edges(monkeypatch):
    oracle, costs = oracles.TravellingSalesman(12), torch.rand(6, 66, dtype=torch.float64)
    flags = {"available": (torch.rand(6, 66) < 0.5) | (oracle(torch.rand(6, 66)) > 0)}
    expected = oracle(costs, flags)
    monkeypatch.setattr(travelling_salesman, "_SECONDS_OF_SEARCH", 0.0)
    assert oracle(costs, flags).equal(expected)
    assert (expected <= flags["available"]).all()


def test_a_tours_relaxation_takes_flags_for_edges_under_a_cost_map():
    rows = given.make("tour", rows=4)
    relaxed = rows.oracle.with_objective(cost_map=torch.randn(10, 3)).relaxed()
    for oracle in (relaxed, oracles.from_description(oracles.describe(relaxed))):
        shares = oracle.variables(torch.randn(4, 3), rows.given)["decision"]
        assert (shares <= rows.given["available"]).all()
