"""Tours against enumeration, and against a flow model in scipy's MILP solver."""

from itertools import pairwise

import numpy as np
import pytest
import torch
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, milp
from torch.testing import assert_close

from cilo_torch import data, oracles
from cilo_torch.oracles._problems import travelling_salesman
from tests.problems import all_tours


def by_flows(n, costs):
    """City 0 sends one unit to each other city, along edges that the tour uses."""
    first, second = np.triu_indices(n, 1)
    count, eye = len(first), sparse.eye_array(len(first))
    tails, heads = (
        sparse.csr_array((np.ones(count), (e, range(count))), (n, count)) for e in (first, second)
    )
    rows = sparse.block_array(
        [[tails + heads, None], [None, tails - heads], [(1 - n) * eye, eye], [(1 - n) * eye, -eye]]
    )
    supply = np.r_[n - 1, -np.ones(n - 1)]
    lower, upper = (np.r_[np.full(n, 2), supply, np.full(2 * count, end)] for end in (-np.inf, 0))
    return milp(
        np.r_[costs, np.zeros(count)],
        constraints=LinearConstraint(rows, lower, upper),
        integrality=np.r_[np.ones(count), np.zeros(count)],
        bounds=Bounds(np.repeat([0, -n], count), np.repeat([1, n], count)),
        options={"mip_rel_gap": 0},
    ).fun


@pytest.fixture(params=["compiled", "highs"])
def solver(request, monkeypatch):
    if request.param == "highs":
        monkeypatch.setattr(travelling_salesman, "_SECONDS_OF_SEARCH", 0.0)
    return request.param


@pytest.mark.parametrize("n", range(3, 10))
def test_small_tours_match_enumeration(n, solver):
    oracle, tours = oracles.TravellingSalesman(n), torch.tensor(all_tours(n)).double()
    rows = 100 if solver == "compiled" else 15
    plain = torch.randn(rows, oracle.dim, dtype=torch.float64)
    distances = torch.stack([torch.pdist(torch.rand(n, 2)) for _ in range(rows)]).double()
    costs = torch.cat([plain, distances, plain.round(), 0.1 * plain.sign(), plain.mul(5).exp()])
    assert_close(oracle.value(costs), (costs @ tours.T).amin(1), rtol=1e-11, atol=1e-13)
    assert (torch.cdist(oracle(costs), tours).amin(1) < 1e-3).all()


@pytest.mark.parametrize(("n", "rows"), [(20, 4), (50, 1)])
def test_larger_tours_match_another_solver(n, rows):
    task = data.tours(4, cities=n, test_rows=1)
    costs = task.train[1][:rows].double()
    costs[1::2] -= 2 * costs[1::2].roll(1, 1)
    assert task.oracle.value(costs).tolist() == pytest.approx(
        [by_flows(n, row) for row in costs.numpy()], 1e-7
    )


def test_highs_takes_over_with_the_same_answer(monkeypatch):
    oracle = oracles.TravellingSalesman(30)
    costs = torch.stack([torch.pdist(torch.rand(30, 2)) for _ in range(12)]).double()
    expected, calls, by_highs = oracle(costs), [], travelling_salesman.by_highs
    monkeypatch.setattr(travelling_salesman, "_SECONDS_OF_SEARCH", 0.0)
    monkeypatch.setattr(travelling_salesman, "by_highs", lambda *a: calls.append(1) or by_highs(*a))
    assert torch.equal(oracle(costs), expected)
    assert calls
    assert oracle.stopped_early == 0


def test_a_tour_as_a_list_of_cities():
    oracle = oracles.TravellingSalesman(7)
    decisions = oracle(torch.randn(2, 3, 21))
    tour = oracle.tours(decisions)[1][2]
    used = {tuple(sorted(pair)) for pair in pairwise([*tour, 0])}
    assert [float(edge in used) for edge in oracle.edges] == decisions[1, 2].tolist()
    with pytest.raises(ValueError, match="row 0 of the decisions is not one tour"):
        oracle.tours(torch.ones(21))
    with pytest.raises(ValueError, match="the limit is 500"):
        oracles.TravellingSalesman(10**6)


def test_named_pairs_in_any_order_give_the_same_tours():
    plain, order, costs = oracles.TravellingSalesman(7), torch.randperm(21), torch.randn(20, 21)
    edges = [tuple("abcdefg"[city] for city in plain.edges[edge][::-1]) for edge in order]
    named = oracles.from_description(oracles.describe(oracles.TravellingSalesman(edges=edges)))
    decisions = named(costs[:, order])
    assert torch.equal(decisions, plain(costs)[:, order])
    assert torch.allclose(named.relaxed().value(costs[:, order]), plain.relaxed().value(costs))
    for tour, decision in zip(named.tours(decisions), decisions, strict=True):
        legs = {frozenset(leg) for leg in zip(tour, tour[1:] + tour[:1], strict=True)}
        assert legs == {frozenset(edges[edge]) for edge in decision.nonzero()[:, 0]}
    for wrong in (edges[1:], [edges[0], *edges[:-1]], [("a", "a"), *edges[1:]]):
        with pytest.raises(ValueError, match="exactly once"):
            oracles.TravellingSalesman(edges=wrong)


@pytest.mark.parametrize(
    ("form", "cities"),
    [
        ("km_{}_{}", ["Oslo", "Bergen", "Alta", "Bodø"]),
        ("{} to {} (min)", ["New York", "York", "New Haven", "Salt Lake City"]),
        ("c[{},{}]", ["1", "2", "10", "3"]),
    ],
)
def test_cities_are_read_from_the_names_of_columns(form, cities):
    pairs = [(cities[a], cities[b]) for b in range(4) for a in range(b)]
    oracle = oracles.TravellingSalesman(4, maximize=True)
    named, _ = oracles.match_costs(oracle, [form.format(*pair) for pair in pairs])
    assert (named.edges, named.maximize) == (pairs, True)
    assert oracles.match_costs(oracle, [f"cost_{n}" for n in range(6)])[0] is oracle
