import io

import pytest
import torch
from torch.testing import assert_close

from cilo_torch import logs, online, oracles

ORACLE = oracles.TopK(4, 2, maximize=False)
SLOPES = torch.tensor([2.0, -2.0, 1.0, 0.0])


def play(policy, features, form="paid", given=None):
    regrets = []
    for row in features:
        choice, costs = policy.decide(row, given), 3 + row * SLOPES
        paid = costs @ choice.decision
        policy.update(choice, **{form: paid if form == "paid" else costs})
        regrets.append(paid - policy.oracle.value(costs, given))
    return torch.stack(regrets)


@pytest.mark.parametrize("form", ["paid", "costs"])
@pytest.mark.usefixtures("short_regressions")
def test_it_learns_and_its_history_is_a_log(form):
    policy = online.Explorer(ORACLE, seed=0)
    regrets = play(policy, torch.randn(95, 1), form)
    assert regrets[60:].mean() < regrets[:15].mean() / 2
    found = logs.Estimator(ORACLE, policy.history).estimates
    assert_close(
        found.doubly_robust.float(), 3 + policy.history.features * SLOPES, atol=1e-2, rtol=0
    )


def test_the_weights_undo_its_preferences():
    policy, row = online.Explorer(ORACLE, seed=0), torch.ones(1)
    play(policy, torch.randn(12, 1))
    choices = {
        tuple(c.decision.tolist()): c for c in (policy.decide(row) for _ in range(80))
    }.values()
    assert sum(c.probability for c in choices) == pytest.approx(1)
    mean = sum(c.probability * c.weights.outer(c.decision.double()) for c in choices)
    assert_close(mean, torch.eye(4).double())
    assert_close(
        sum(c.probability * c.decision.double() for c in choices), next(iter(choices)).chances
    )


@pytest.mark.parametrize("stop", [0, 23])
@pytest.mark.usefixtures("short_regressions")
def test_it_resumes_with_the_same_draws(stop):
    roads = oracles.ShortestPath([("a", "b"), ("b", "c"), ("a", "c"), ("c", "d")], target="d")
    features, given = torch.rand(40, 1), {"source": "a"}
    whole, resumed, file = online.Explorer(roads, seed=1), online.Explorer(roads), io.BytesIO()
    if stop:
        play(whole, features[:stop], given=given)
    torch.save(whole.state_dict(), file)
    resumed.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    assert_close(*(play(policy, features[stop:], given=given) for policy in (whole, resumed)))
    assert resumed.history.given == {"source": ["a"] * 40}
    with pytest.raises(ValueError, match=r"the state has exploration=1\.0"):
        online.Explorer(roads, exploration=2).load_state_dict(whole.state_dict())


def test_it_explores_an_unbounded_set_at_its_corners():
    policy = online.Explorer(oracles.LinearProgram([[-1, -2]], [-2]), seed=0)
    assert {tuple(policy.decide([0.0]).decision.tolist()) for _ in range(20)} == {(2, 0), (0, 1)}


def test_bad_feedback_changes_nothing():
    policy = online.Explorer(ORACLE, seed=0)
    play(policy, torch.randn(2, 1))
    choice = policy.decide(torch.ones(1))
    for feedback, message in (
        ({}, "either paid="),
        ({"paid": torch.nan}, "paid must be finite"),
        ({"paid": torch.ones(2)}, "paid must have shape"),
        ({"costs": SLOPES}, "one form of feedback"),
    ):
        with pytest.raises(ValueError, match=message):
            policy.update(choice, **feedback)
    with pytest.raises(ValueError, match="same shapes"):
        policy.decide(torch.ones(2))
    assert policy.steps == 2
    torch.save(choice, file := io.BytesIO())
    policy.update(torch.load(io.BytesIO(file.getvalue())), paid=1.0)
    with pytest.raises(ValueError, match="already"):
        policy.update(choice, paid=1.0)
