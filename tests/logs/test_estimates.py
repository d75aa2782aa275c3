"""The estimates against enumeration. Each log holds every outcome, in proportion to its chance."""

from itertools import combinations

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from cilo_torch import data, logs, metrics, oracles
from cilo_torch.data import Logged

ORACLE = oracles.TopK(4, 2, maximize=False)
PAIRS = torch.tensor([[float(i in pair) for i in range(4)] for pair in combinations(range(4), 2)])
COSTS = torch.tensor([[1.0, 5.0, 2.0, 7.0], [4.0, -1.0, 6.0, 3.0]]).double()
COUNTS = torch.tensor([[1, 2, 3, 4, 5, 5], [8, 1, 1, 2, 6, 2]])  # Of 20, for each context.


class Table(nn.Module):
    """A regression that looks up the costs of a context."""

    def __init__(self, costs):
        super().__init__()
        self.costs = costs

    def forward(self, features):
        return self.costs[features[:, 0].long()]


def enumerated(form, chances=COUNTS / 20, repeats=1):
    """Each context and decision comes with noise of both signs."""
    cells = torch.cartesian_prod(torch.arange(2), torch.arange(6), torch.tensor([-1, 1]))
    context, pair, sign = cells.repeat_interleave(repeats * COUNTS[cells[:, 0], cells[:, 1]], 0).T
    taken, features = PAIRS[pair].double(), context[:, None].float()
    costs = COSTS[context] + sign[:, None] * torch.tensor([0.5, 1.0, 0.0, 2.0])
    stated = {} if chances is None else {"probabilities": chances[context, pair]}
    if form == "totals":
        return Logged(features, taken, (costs * taken).sum(1), **stated)
    if form == "chance of each item":
        stated = {"probabilities": (chances @ PAIRS)[context]}
    return Logged(features, taken, costs=costs.where(taken > 0, torch.nan), **stated)


def by_context(log, estimate):
    return torch.stack([estimate[log.features[:, 0] == context].mean(0) for context in (0, 1)])


@pytest.mark.parametrize("form", ["totals", "single costs", "chance of each item"])
@pytest.mark.parametrize("regression_is_right", [False, True])
@pytest.mark.parametrize("policy_is_right", [False, True])
def test_doubly_robust_is_unbiased_if_either_part_is(form, regression_is_right, policy_is_right):
    log = enumerated(form, COUNTS / 20 if policy_is_right else torch.full((2, 6), 1 / 6))
    regression = Table(COSTS if regression_is_right else COSTS.flip(1) + 3)
    found = logs.Estimator(ORACLE, log, regression).estimates
    for estimate, is_right in (
        (found.direct, regression_is_right),
        (found.inverse_weighted, policy_is_right),
        (found.doubly_robust, regression_is_right or policy_is_right),
    ):
        error = (by_context(log, estimate) - COSTS).abs().max()
        assert error < 1e-5 if is_right else error > 0.3


@pytest.mark.parametrize("form", ["totals", "single costs"])
@pytest.mark.usefixtures("short_regressions")
def test_an_estimated_policy_follows_the_features(form):
    log = enumerated(form, None, repeats=15)
    estimator = logs.Estimator(ORACLE, log, Table(0 * COSTS), folds=2)
    blind = logs.Estimator(
        ORACLE, enumerated(form, (COUNTS.sum(0) / 40).expand(2, 6)), Table(0 * COSTS)
    )
    errors = [
        (by_context(each.log, each.doubly_robust) - COSTS).abs().mean()
        for each in (blind.estimates, estimator.estimates, estimator.estimate(log[::5]))
    ]
    assert max(errors[1:]) < errors[0] / 2


def test_an_estimated_policy_follows_given():
    """Here the policy depends on `available`, and one row's decisions say nothing of another's."""
    available = torch.tensor([[True, True, False], [False, True, True]]).repeat_interleave(40, 0)
    taken = torch.tensor([0] * 30 + [1] * 20 + [2] * 30)
    costs = torch.tensor([2.0, 3.0, 5.0]).double()
    log = Logged(torch.zeros(80, 1), taken, costs[taken], given={"available": available})
    found = logs.Estimator(oracles.Simplex(3), log).estimates.inverse_weighted
    assert_close(found.view(2, 40, 3).mean(1), costs * available[::40], rtol=0.03, atol=0)


@pytest.mark.parametrize("for_each_option", [False, True])
def test_one_of_n_gives_the_usual_importance_weighted_estimate(for_each_option):
    chances = torch.rand(50, 4).double().softmax(1)
    taken, paid = torch.multinomial(chances, 1)[:, 0], torch.randn(50).double()
    own = chances[range(50), taken]
    log = Logged(torch.randn(50, 2), taken, paid, probabilities=chances if for_each_option else own)
    found = logs.Estimator(oracles.Simplex(4), log).estimates
    assert_close(found.inverse_weighted, nn.functional.one_hot(taken) * (paid / own)[:, None])


def test_different_amounts_of_the_same_items_are_different_decisions():
    oracle = oracles.LinearProgram(A_eq=[[1, 1]], b_eq=[3], bounds=(0, 3))
    taken, costs = torch.tensor([[1, 2], [2, 1]] * 5), torch.full((10, 2), 5.0)
    log = Logged(torch.ones(10, 1), taken, costs=costs, probabilities=torch.full([10], 0.5))
    assert_close(logs.Estimator(oracle, log).estimates.inverse_weighted, costs.double())
    assert logs.Estimator(oracle, Logged(log.features, costs=costs)).estimates.paid is None


def test_a_row_has_no_say_in_its_own_regression():
    log = data.logged_routes(80, test_rows=1).train
    oracle, other = oracles.GridShortestPath(5, 5), log[:]
    other.paid[7] += 0.5
    first, second = (
        logs.Regression(oracle, each, nn.Linear(3, 40).apply(zeroed), folds=2)
        for each in (log, other)
    )
    moved = (first.held_out != second.held_out).any(1)
    assert not moved[7]
    assert moved.sum() == 40


def zeroed(layer):
    for weights in layer.parameters():
        nn.init.zeros_(weights)


def test_the_regression_is_chosen_on_held_out_totals():
    x, taken = 2 * torch.rand(900, 1) - 1, torch.randint(2, (900,))
    for curve, name in ((x**3, "a cubic polynomial"), (torch.cos(7 * x), "a network")):
        costs = torch.cat([curve, 0 * curve], 1)
        log = Logged(x, taken, costs[range(900), taken] + 0.01 * torch.randn(900))
        regression = logs.Regression(oracles.Simplex(2), log, folds=2)
        assert regression.name == name
        assert (regression(x) - costs).abs().mean() < 0.1


@pytest.mark.parametrize("scale", [1e-6, 1e6])
@pytest.mark.parametrize("by_item", [False, True])
def test_known_costs_rewards_and_units(scale, by_item):
    known = scale * torch.tensor([0.0, 1.0, 2.0, 3.0]).double()
    oracle = oracles.TopK(4, 2, maximize=True).with_objective(known_costs=known)
    x = torch.randn(60, 4, 1).double() if by_item else torch.randn(60, 4).double()
    rewards, taken = scale * (2 + x.flatten(1)), PAIRS[torch.arange(60) % 6].double()
    log = Logged(x, taken, ((rewards + known) * taken).sum(1))
    found = logs.Estimator(oracle, log).estimates
    assert_close(found.doubly_robust / scale, rewards / scale, atol=1e-3, rtol=0)
    assert_close(logs.plain_regression(oracle, log)(x) / scale, rewards / scale, atol=1e-6, rtol=0)
    scores = metrics.OffPolicyCost(oracle)(rewards, found.doubly_robust, found.paid)
    assert_close(scores["cost"], oracle.value(rewards).mean(), atol=0, rtol=1e-4)


def test_intervals_cover_the_true_cost():
    oracle, covered = oracles.Simplex(3), 0
    for seed in range(60):
        torch.manual_seed(seed)
        x = torch.randn(80, 1)
        costs, chances = (
            torch.cat([x.abs(), x, -x], 1),
            torch.cat([x, 0 * x, -x], 1).mul(0.5).softmax(1),
        )
        taken = torch.multinomial(chances, 1)[:, 0]
        paid = costs[range(80), taken] + 0.5 * torch.randn(80)
        log = Logged(x, taken, paid, probabilities=chances)
        found = logs.Estimator(oracle, log, Table(torch.zeros(20, 3))).estimates
        scores = metrics.OffPolicyCost(oracle)(costs, found.doubly_robust)
        covered += scores["low"] < -((2 / torch.pi) ** 0.5) < scores["high"]
    assert 53 <= covered < 60


def test_costs_that_the_log_cannot_tell_apart():
    taken = torch.tensor([[1, 1, 0, 0, 0], [0, 0, 1, 1, 0]] * 3)
    log = Logged(torch.zeros(6, 1), taken, torch.ones(6), names=list("abcde"))
    coverage = logs.Coverage(oracles.TopK(5, 2, maximize=False), log)
    assert sorted(coverage.groups) == [[0, 1], [2, 3], [4]]
    assert str(coverage) == (
        "The log never shows the cost of e. The log cannot tell apart the costs of a, b; nor of c, "
        "d."
    )
    assert coverage.leans(torch.tensor([[1, 1, 0, 0, 0], [1, 0, 1, 0, 0]])).tolist() == [
        False,
        True,
    ]


def test_costs_that_no_route_tells_apart_do_not_count():
    task = data.logged_routes(600, test_rows=1)
    assert not logs.Coverage(task.oracle, task.train).groups
    avoiding = task.train[task.train.decisions[:, 12] == 0]
    assert logs.Coverage(task.oracle, avoiding).groups == [[12]]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"paid": None}, "needs decisions and paid"),
        ({"paid": [1.0] * 5}, "each of the 6 rows"),
        ({"paid": [1, 1, torch.nan, 1, 1, 1]}, "paid must be finite, but row 2"),
        ({"decisions": PAIRS[:, :3]}, r"shape \(rows, 4\)"),
        ({"decisions": PAIRS.index_fill(0, torch.tensor(3), 1)}, "row 3 is infeasible"),
        ({"probabilities": [1, 0, 1, 1, 1, 1]}, "above 0 .* row 1"),
        ({"probabilities": PAIRS}, "a chance for each item is not enough"),
        ({"costs": 3 * PAIRS}, "exactly 0; mark a cost that was not seen"),
        ({"costs": torch.full((6, 4), torch.nan)}, "no cost that was seen"),
    ],
)
def test_a_faulty_log_is_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        logs.Estimator(ORACLE, Logged(PAIRS, **{"decisions": PAIRS, "paid": [1.0] * 6} | arguments))


def test_a_wrong_number_of_names_is_refused():
    log = logs.Logged([[0.0], [1.0]], [0, 1], [3.0, 4.0], names=["rail", "road"])
    with pytest.raises(ValueError, match="each of the 3 costs, got 2"):
        logs.Coverage(oracles.Simplex(3), log)


def test_probabilities_that_cannot_be_used_are_pointed_out_in_any_log(caplog):
    oracle = oracles.Knapsack([1, 1, 1, 1], 2, maximize=True)
    given = {"capacity": 2 + torch.arange(6)}
    fitted, stated = (
        Logged(PAIRS, PAIRS, torch.arange(6), given=given, probabilities=chances)
        for chances in (None, torch.full([6], 1 / 6))
    )
    logs.Estimator(oracle, fitted).estimate(stated)
    assert "probabilities are not used" in caplog.text
