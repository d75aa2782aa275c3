"""Regret and mistakes, against the theory's bounds."""

import math
from itertools import product

import pytest
import torch

from cilo_torch import online, oracles, predictors

POLICIES = [online.Hedge, online.EXP3, online.EXP3IX]
T = 3000


def against_the_last_action(step, probabilities, last_action):
    return torch.ones(4) if last_action is None else 1 - torch.eye(4)[last_action]


ADVERSARIES = {
    "table": torch.linspace(0, 1, 4).expand(T, 4),
    "stochastic": online.Stochastic([0.2, 0.8, 0.3, 0.4], seed=0),
    "switching": online.Switching(4, T, seed=0, switches=4, gap=0.9),
    "lower-bound": online.LowerBound(4, T, seed=0),
    "adaptive": online.Adaptive(),
    "own": against_the_last_action,
}


SCHEDULES = [{"horizon": T}, {}, {"horizon": T, "share": 1 / T}]
GAMES = [
    *product(POLICIES, ["table", "stochastic", "switching", "lower-bound"], SCHEDULES),
    # These two react, so they share a slow loop. It meets every policy and schedule.
    *zip(POLICIES, ["adaptive"] * 3, SCHEDULES, strict=True),
    (online.EXP3, "own", SCHEDULES[0]),
]


@pytest.mark.parametrize(("kind", "adversary", "schedule"), GAMES)
def test_mean_regret_stays_under_the_bound(kind, adversary, schedule):
    result = online.simulate(kind(4, batch_shape=40, **schedule), ADVERSARIES[adversary], T)
    assert (result.regret_curve.mean(1) < result.bound_curve.mean(1)).all()
    assert (result.bound < T / 3).all()


def test_the_bounds_are_the_theorys():
    for kind, factor in ((online.Hedge, 1), (online.EXP3, 5)):
        bound = online.simulate(kind(4, T, reward_range=(0, 3)), ADVERSARIES["table"]).bound
        assert bound.item() == pytest.approx(3 * 2 * math.sqrt(T * factor * math.log(4)))


@pytest.mark.parametrize("kind", POLICIES)
def test_regret_grows_like_a_square_root_on_the_lower_bound(kind):
    short, long = (
        online.simulate(kind(4, horizon, batch_shape=300), online.LowerBound(4, horizon)).regret
        for horizon in (500, 8000)
    )
    assert math.log(long.mean() / short.mean(), 16) == pytest.approx(0.5, abs=0.06)


def test_an_adaptive_adversary_forces_linear_regret_on_a_deterministic_policy():
    result = online.simulate(online.FollowTheLeader(4), online.Adaptive(400), points=4)
    assert result.regret_curve.tolist() == [75, 150, 225, 300]


def test_a_falling_rate_recovers_from_a_switch():
    table = torch.eye(2)[[0] * 4000 + [1] * 8000]
    result = online.simulate(online.Hedge(2, batch_shape=10), table)
    assert result.regret.mean() < result.bound.mean() < 300


@pytest.mark.parametrize(
    ("kind", "schedule"), [(online.Hedge, {"horizon": 10**7}), (online.EXP3, {})]
)
def test_ten_million_rounds_in_float32_still_learn(kind, schedule):
    policy = kind(3, batch_shape=3, **schedule)
    for rewards, rounds in (([0.6, 0.5, 0.1], 6 * 10**6), ([0.1, 0.9, 0.1], 4 * 10**6)):
        online.simulate(policy, torch.tensor(rewards).expand(rounds, 3))
        # In any precision, one unlikely draw can bury an action of EXP3 for millions of rounds.
        assert policy.probabilities[:, rewards.index(max(rewards))].median() > 0.99
    assert policy.scores.dtype == torch.float32
    assert policy.scores.isfinite().all()


def test_votes_by_hand():
    weighted, halving = online.WeightedMajority(3), online.Halving(3, restarts=True)
    for policy in (weighted, halving):
        policy.update([1, 1, 0], 0)
        policy.update([1, 0, 1], 0)
    assert weighted.probabilities.tolist() == pytest.approx([0.2, 0.4, 0.4])
    assert weighted.predict([1, 0, 0]) == 0
    assert weighted.predict([1, 0, 1]) == 1
    assert halving.probabilities.tolist() == pytest.approx([1 / 3] * 3)
    with pytest.raises(ValueError, match="advice must be 0 or 1"):
        halving.predict([1, 0.5, 0])


VOTES = [online.Halving, lambda n, runs: online.Halving(n, runs, restarts=True)]


@pytest.mark.parametrize("kind", [*VOTES, online.WeightedMajority])
@pytest.mark.parametrize(("experts", "rounds"), [(2, 8), (3, 5), (4, 4)])
def test_mistake_bounds_on_every_sequence(kind, experts, rounds):
    every = torch.tensor([*product([0.0, 1.0], repeat=experts * rounds)])
    result = online.simulate(
        kind(experts, len(every)), every.view(-1, rounds, experts).movedim(1, 0)
    )
    assert (result.regret_curve <= result.bound_curve).all()
    assert result.regret.max() >= math.floor(math.log2(experts))


@pytest.mark.parametrize("kind", [*VOTES, online.WeightedMajority])
def test_mistake_bounds_when_the_vote_is_always_wrong(kind):
    """The adversary splits the weight evenly, and makes the heavier half wrong."""
    policy, mistakes = kind(16, ()), torch.zeros(16)
    for count in range(1, 41):
        advice = policy.probabilities.argsort(stable=True).argsort() % 2
        outcome = 1 - policy.predict(advice)
        policy.update(advice, outcome)
        mistakes += advice != outcome
        assert count <= policy.mistake_bound(mistakes.min())
        assert mistakes.min() == 0 or count > 4


@pytest.mark.parametrize(
    ("kind", "rounds", "maximize"),
    [(online.Hedge, 1000, False), (online.Hedge, 1000, True), (online.EXP3, 6000, False)],
)
def test_the_selector_beats_every_predictor_when_the_costs_shift(kind, rounds, maximize):
    oracle, middle = oracles.TopK(6, 2, maximize=maximize), rounds // 2
    features, maps = torch.randn(rounds, 3), torch.randn(2, 3, 6)
    costs = torch.cat(
        [half @ each for half, each in zip(features.chunk(2), maps, strict=True)]
    ).tanh()
    models = {name: predictors.Linear(3, 6).requires_grad_(False) for name in ("old", "new", "all")}
    for model, rows in zip(
        models.values(), (slice(middle), slice(middle, None), slice(None)), strict=True
    ):
        model.weight.copy_(torch.linalg.lstsq(features[rows], costs[rows]).solution.T)
        model.bias.zero_()
    policy = kind(3, rounds, batch_shape=20, share=1 / rounds, reward_range=(-2, 2))
    selector, total = online.Selector(models, oracle, policy), 0
    for row, true in zip(features, costs, strict=True):
        choice = selector.decide(row)
        paid = choice.decision @ true
        selector.update(choice, **({"costs": true} if kind is online.Hedge else {"paid": paid}))
        total += paid.mean()
    sign = 1 if maximize else -1
    for model in models.values():
        assert sign * total > sign * (oracle(model(features)) * costs).sum()
    with pytest.raises(ValueError, match="reward_range"):
        selector.update(choice, torch.full((6,), 9.0))
