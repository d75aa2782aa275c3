"""The update rules, against hand-worked cases, a scalar loop and enumeration."""

import copy
import io
import math
from functools import partial
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

from cilo_torch import online

RULES = {
    "hedge": (online.Hedge, lambda rewards, taken, chance, rate: rewards),
    "exp3": (
        online.EXP3,
        lambda rewards, taken, chance, rate: [
            1 - (a == taken) * (1 - r) / chance for a, r in enumerate(rewards)
        ],
    ),
    "exp3-reward": (
        partial(online.EXP3, estimator="reward"),
        lambda rewards, taken, chance, rate: [
            (a == taken) * r / chance for a, r in enumerate(rewards)
        ],
    ),
    "exp3-ix": (
        online.EXP3IX,
        lambda rewards, taken, chance, rate: [
            -(a == taken) * (1 - r) / (chance + rate / 2) for a, r in enumerate(rewards)
        ],
    ),
}
SCHEDULES = [{"rate": 0.2}, {}, {"rate": 0.2, "share": 0.05}]


@pytest.fixture(params=RULES)
def rule(request):
    return RULES[request.param]


def step(policy, rewards):
    action, chance = policy.sample()
    if isinstance(policy, online.Hedge):
        policy.update(rewards)
    else:
        policy.update(action, rewards[action], probability=chance)
    return action


def test_by_hand():
    hedge, exp3 = online.Hedge(2, rate=math.log(2)), online.EXP3(2, rate=math.log(2))
    hedge.update([1, 0])
    assert hedge.probabilities.tolist() == pytest.approx([2 / 3, 1 / 3])
    exp3.update(1, 0.0)  # Estimates of 1 and -1.
    assert exp3.probabilities.tolist() == pytest.approx([4 / 5, 1 / 5])
    exp3.update(0, 0.5, probability=0.25)  # Logged: estimates of -1 and 1.
    assert exp3.probabilities.tolist() == pytest.approx([1 / 2, 1 / 2])
    assert online.Hedge(8, horizon=50).rate == pytest.approx(math.sqrt(math.log(8) / 50))
    assert online.EXP3(8, horizon=50).rate == pytest.approx(math.sqrt(math.log(8) / 450))


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_against_a_scalar_loop(rule, schedule):
    policy = rule[0](3, batch_shape=(2, 2), reward_range=(-2, 6), **schedule).double()
    first_rate, share, totals = policy.rate[1, 0].item(), schedule.get("share", 0), [0, 0, 0]
    for t, rewards in enumerate(torch.rand(40, 3, dtype=torch.float64), 1):
        rate = first_rate if schedule else first_rate / math.sqrt(t)
        weights = [math.exp(rate * total) for total in totals]
        chances = [weight / sum(weights) for weight in weights]
        if share:
            chances = [(1 - share) * chance + share / 3 for chance in chances]
            totals = [math.log(chance) / rate for chance in chances]
        assert policy.probabilities[1, 0].tolist() == pytest.approx(chances)
        taken = step(policy, 8 * rewards - 2)[1, 0].item()
        estimates = rule[1](rewards.tolist(), taken, chances[taken], rate)
        totals = [total + estimate for total, estimate in zip(totals, estimates, strict=True)]


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_simulate_plays_as_a_loop_would(rule, schedule):
    table = torch.rand(60, 4, dtype=torch.float64)
    looped, whole = (rule[0](4, batch_shape=(3, 2), seed=1, **schedule).double() for _ in "ab")
    earned = sum(rewards[step(looped, rewards)] for rewards in table)
    result = online.simulate(whole, table, points=7)
    assert_close(result.regret, table.sum(0).max() - earned)
    assert_close(whole.state_dict(), looped.state_dict())


@pytest.mark.parametrize("estimator", ["loss", "reward"])
def test_estimators_are_unbiased(estimator):
    """One run takes each action. Only differences between the estimates can be seen."""
    chances, rewards = torch.tensor([0.1, 0.6, 0.3]), torch.tensor([0.9, 0.2, 0.5])
    policy = online.EXP3(3, rate=1.0, batch_shape=3, estimator=estimator)
    policy.update(torch.arange(3), rewards, chances)
    mean = chances @ policy.probabilities.log()
    assert_close(mean - mean[0], rewards - rewards[0])


def test_samples_follow_the_probabilities_of_each_rate():
    policy = online.Hedge(3, rate=torch.tensor([[0.5], [200.0]]), batch_shape=(2, 20_000))
    policy.update([0, 1, 0.99])
    action, chance = policy.sample()
    expected = torch.tensor([[0, 0.5, 0.495], [0, 200, 198]]).softmax(1)
    assert_close(torch.eye(3)[action].mean(1), expected, atol=0.01, rtol=0)
    assert_close(chance, expected.gather(1, action))


@pytest.mark.parametrize(
    ("feedback", "message"),
    [
        (([0, 1], [0.5, 1.5], [0.5, 0.5]), r"reward_range \[0, 1\], got 1.5 at \[1\]"),
        (([0, 1], [math.nan, 1], [0.5, 0.5]), "got nan"),
        (([0, 3], [0, 1], [0.5, 0.5]), "between 0 and 2, got 3"),
        (([0.5, 1], [0, 1]), "whole numbers"),
        (([0, 1], [0, 1], [0.5, 0]), "probability must be above 0"),
        (([0, 1], 0.5), "the action's shape"),
        (([[0, 1, 2]],), r"shape \(2, 3\), or \(3,\)"),
        (([0, -0.1, 1],), "got -0.1"),
    ],
)
def test_bad_feedback_leaves_the_state_untouched(feedback, message):
    policy = (online.Hedge if len(feedback) == 1 else online.EXP3)(3, batch_shape=2)
    before = copy.deepcopy(policy.state_dict())
    with pytest.raises(ValueError, match=message):
        policy.update(*feedback)
    with pytest.raises(ValueError, match=r"got 2.0 at \[1, 0\]"):
        online.simulate(policy, [[0.0, 0, 1], [2, 0, 0]])
    assert_close(policy.state_dict(), before, atol=0, rtol=0)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"horizon": 9, "rate": 1}, "not both"),
        ({"share": 0.1}, "constant rate"),
        ({"rate": [1, 0]}, "positive"),
        ({"rate": [1, 2], "batch_shape": 3}, "do not fit"),
        ({"reward_range": (1, 1)}, "reward_range"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        online.EXP3(3, **arguments)


def test_a_tiny_logged_probability_stays_finite(rule):
    policy = rule[0](2, rate=5.0)
    for taken in (0, 0, 1):
        policy.update(*([[1, 0]] if isinstance(policy, online.Hedge) else [taken, 0.5, 1e-300]))
    assert policy.probabilities.sum() == pytest.approx(1)


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_a_restored_policy_makes_the_same_choices(rule, schedule):
    policy, table = rule[0](4, batch_shape=5, **schedule), torch.rand(60, 4)
    online.simulate(policy, table[:30])
    state, file, copied = policy.state_dict(), io.BytesIO(), copy.deepcopy(policy)
    global_state = torch.get_rng_state()
    expected = [step(policy, rewards).tolist() for rewards in table[30:]]
    assert torch.equal(torch.get_rng_state(), global_state)
    torch.save(state, file)
    restored = rule[0](4, batch_shape=5, **schedule)
    restored.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    for other in (restored, copied):
        assert [step(other, rewards).tolist() for rewards in table[30:]] == expected
        assert other.steps == 60


def test_another_policys_state_is_refused():
    state = online.Hedge(3).state_dict()
    for policy, message in (
        (online.EXP3(3), "policy=Hedge, but here it is EXP3"),
        (online.Hedge(4), "n_actions=3"),
        (online.Hedge(3, rate=1), "anytime=True"),
    ):
        with pytest.raises(ValueError, match=message):
            policy.load_state_dict(state)
    with pytest.raises(ValueError, match="upgrade"):
        online.Hedge(3).load_state_dict(state | {"format_version": torch.tensor(99)})


def test_a_state_in_format_1_opens():
    stored = torch.load(Path(__file__).parent / "stored/format_1.pt", weights_only=True)
    policy = online.EXP3(3, batch_shape=4)
    policy.load_state_dict(stored["state"])
    assert [step(policy, torch.tensor([0.2, 0.9, 0.5])).tolist() for _ in range(9)] == stored[
        "next"
    ]


@pytest.mark.cuda
def test_cuda(rule):
    table, policy = torch.rand(50, 4), rule[0](4, horizon=50, batch_shape=8).double()
    moved = online.simulate(copy.deepcopy(policy).cuda(), table)
    assert_close(moved.regret.cpu(), online.simulate(policy, table).regret)
