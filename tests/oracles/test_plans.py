"""Plans for uncertain quantities, against HiGHS on the whole problem over scenarios."""

import copy
import pickle

import cvxpy as cp
import numpy as np
import pytest
import torch
from torch.testing import assert_close

from cilo_torch import oracles
from cilo_torch.oracles import InfeasibleError, Newsvendor, TwoStage

SHOPS = """Minimize
 cost: 2 make_a + 3 make_b + 0.5 move + 9 short_a + 8 short_b + 7
Subject To
 demand_a: make_a - move + short_a >= 1
 demand_b: make_b + move + short_b >= 1
 oven: make_a + make_b <= 50
 from_a: move - make_a <= 0
End
"""


def solved(objective, constraints, sense=cp.Minimize):
    return cp.Problem(sense(objective), constraints).solve(cp.HIGHS, mip_rel_gap=0)


@pytest.mark.filterwarnings("ignore:invalid value")  # cvxpy works out bounds with 0 × ∞.
@pytest.mark.parametrize("is_given", [False, True])
@pytest.mark.parametrize("seed", range(6))
def test_a_newsvendor_is_optimal(seed, is_given):
    random, items, count = np.random.default_rng(seed), 1 + seed, [1, 4, 7][seed % 3]
    own = {
        name: random.integers(0, 5, items) * 1.0 for name in ("short", "over", "weights", "stock")
    }
    own["capacity"] = [np.inf, 0, 9, 30, 5, 60][seed]
    scenarios = random.poisson(8, (items, count)) * (random.random((items, count)) < 0.8) * 1.0
    plan, given = (Newsvendor(), own) if is_given else (Newsvendor(**own), None)
    orders = plan(torch.tensor(scenarios), given)

    def cost(order):
        excess = (order + own["stock"])[:, None] - scenarios
        return cp.sum(own["over"] @ cp.pos(excess) + own["short"] @ cp.pos(-excess)) / count

    best = cp.Variable(items, nonneg=True)
    lowest = solved(cost(best), [own["weights"] @ best <= min(own["capacity"], 1e6)])
    assert orders.min() >= 0
    assert own["weights"] @ orders.numpy() <= own["capacity"] + 1e-9
    assert cost(orders.numpy()).value == pytest.approx(lowest)
    paid = [plan.realised(orders, true, given).item() for true in torch.tensor(scenarios).T]
    assert np.mean(paid) == pytest.approx(lowest)
    assert plan.value(torch.tensor(scenarios), given).item() == pytest.approx(lowest)


def test_an_unavailable_item_is_not_ordered_and_frees_its_capacity():
    plan, given = Newsvendor([5, 2], 1, capacity=6), {"available": [[False, True]]}
    orders = plan(torch.tensor([[[torch.nan], [9.0]]]), given)
    assert orders.tolist() == [[0, 6]]
    assert plan.realised(orders, torch.tensor([[torch.nan, 7.0]]), given).tolist() == [2]


def test_the_gradient_of_a_newsvendor_s_orders():
    problem = Newsvendor([3, 2, 4], 1, capacity=14, weights=[1, 2, 0.5]).bind()
    scenarios = (9 * torch.rand(4, 3, 5, dtype=torch.float64)).requires_grad_()
    assert torch.autograd.gradcheck(problem.variables, scenarios)


@pytest.mark.parametrize("integer", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_a_two_stage_plan_matches_the_whole_program(seed, integer):
    random, sense = np.random.default_rng(seed), [cp.Minimize, cp.Maximize][seed % 2]
    yields, prices, costs = (
        random.uniform(0, 1, (3, 2)),
        random.uniform(2, 6, 3),
        random.uniform(1, 2, 2),
    )
    sign, scale = 1 - 2 * (seed % 2), 10.0 ** (2 * seed)

    def model(make, demand, limit):
        sold = cp.Variable(3, nonneg=True)
        cost = costs @ make + prices @ (demand - sold) + 5
        return sign * cost, [
            sold <= yields @ make,
            sold <= demand,
            cp.sum(make) <= limit,
            make >= 0,
        ]

    make = cp.Variable(2, name="make", integer=integer)
    demand, limit = cp.Parameter(3), cp.Parameter(name="limit", value=9.0)
    objective, constraints = model(make, demand, limit)
    plan = TwoStage(cp.Problem(sense(objective), constraints), [make], demand, [limit])
    scenarios, true = scale * random.uniform(0, 9, (2, 3, 4)), scale * random.uniform(0, 9, (2, 3))
    given = {"limit": scale * np.array([4.0, 40.0])}
    decisions = plan(torch.tensor(scenarios), given)
    values = plan.value(torch.tensor(scenarios), given)
    paid = plan.realised(decisions, torch.tensor(true), given)
    for row, most in enumerate(given["limit"]):
        each = [model(make, scenario, most) for scenario in scenarios[row].T]
        mean, rules = sum(part[0] for part in each) / 4, [rule for part in each for rule in part[1]]
        assert values[row].item() == pytest.approx(solved(mean, rules, sense))
        fixed = [make == decisions[row].numpy()]
        assert values[row].item() == pytest.approx(solved(mean, rules + fixed, sense))
        objective, rules = model(make, true[row], most)
        assert paid[row].item() == pytest.approx(solved(objective, rules + fixed, sense))


@pytest.fixture
def shops(tmp_path):
    def build(text=SHOPS, **options):
        (tmp_path / "shops.lp").write_text(text)
        return TwoStage(
            tmp_path / "shops.lp", **{"first": "make_*", "uncertain": "demand_*"} | options
        )

    return build


def test_a_file_s_plan_knows_the_worth_of_moving_stock(shops):
    plan, opposed = (
        shops(first=["make_b", "make_a"], given="oven"),
        torch.tensor([[10.0, 0], [0, 10]]),
    )
    assert plan(opposed).tolist() == [0, 10]
    assert plan(opposed.sort().values).sum() == 20
    assert plan.variables(opposed, {"oven": 4}) == {"make_b": 0, "make_a": 4}
    assert plan.realised(torch.tensor([0.0, 10]), torch.tensor([4.0, 8])) == 20 + 3 + 16 + 7


def test_items_find_their_quantities_by_name(shops):
    plan, words = oracles.match_costs(shops(), ["sales_b", "sales_a"])
    assert words.endswith("sales_b -> demand_b, sales_a -> demand_a")
    assert plan.variables(torch.tensor([[0.0], [5.0]])) == {"make_a": 5, "make_b": 0}
    assert plan.realised(torch.zeros(2), torch.tensor([1.0, 0])) == 8 + 7


def test_plans_are_stored_copied_and_take_empty_batches(shops):
    scenarios = 9 * torch.rand(3, 2, 2, 5)
    for plan in (shops(), Newsvendor([3, 1], 2, 7, stock=1)):
        right = plan(scenarios)
        stored = oracles.from_description(oracles.describe(plan))
        for other in (stored, copy.deepcopy(plan), pickle.loads(pickle.dumps(plan))):
            assert_close(other(scenarios), right)
        assert_close(plan(scenarios[1, 0]), right[1, 0])
        assert plan(scenarios[:0]).shape == (0, 2, 2)
        assert plan.realised(right[:0], right[:0]).shape == (0, 2)


def test_a_scenario_that_cannot_be_met_is_named(shops):
    plan = shops(SHOPS.replace("+ short_a >=", ">="))
    with pytest.raises(InfeasibleError, match=r"row 1 .*scenario 2 \(demand_a = 70.* the shortage"):
        plan(torch.tensor([[[1.0, 2, 3], [1, 1, 1]], [[1, 2, 70], [1, 1, 1]]]))
    with pytest.raises(
        InfeasibleError, match=r"no second stage meets \(demand_a = 6.* the shortage"
    ):
        plan.realised(torch.tensor([5.0, 0]), torch.tensor([6.0, 0]))


def test_other_bad_input_is_named(shops):
    for build, message in (
        (lambda: shops(SHOPS.replace("+ 9 short_a", "- 9 short_a")), "unbounded: short_a can rise"),
        (lambda: shops(uncertain="need_*"), "`uncertain` has 'need_"),
        (lambda: shops(SHOPS.replace(" + 7", ""), first="*"), "nothing can respond"),
        (lambda: shops(scenarios=400_000), "1,600,002 variables"),
        (lambda: shops()(torch.ones(3, 5)), r"shape \(..., 2, S\)"),
        (lambda: shops()(torch.full((2, 5), torch.nan)), "scenarios must be finite"),
        (lambda: Newsvendor([1, -2], 1), "short must be finite and at least 0, but it has -2"),
        (lambda: Newsvendor(1, 1)(torch.ones(2, 1, 1), {"over": [1, -1]}), "-1 in row 1"),
        (lambda: Newsvendor([1, 2], [1, 2, 3]), "disagree on the number of items"),
        (lambda: Newsvendor(1)(torch.ones(1, 1)), "built with no `over`"),
    ):
        with pytest.raises(ValueError, match=message):
            build()


def test_a_linear_oracle_s_realised_objective_includes_its_known_costs():
    oracle = oracles.Simplex(2, maximize=True).with_objective(known_costs=[5, 7])
    decisions = oracle(torch.tensor([[4.0, 1.0], [0.0, 1.0]]))
    assert oracle.realised(decisions, torch.tensor([[1.0, 2.0]] * 2)).tolist() == [6, 9]
