"""One run's quick path, against the tensor code that batches use."""

import copy

import pytest
import torch
from torch.testing import assert_close

from cilo_torch import online


def play(policy, table, with_chance=True):
    actions = []
    for rewards in table:
        action, chance = policy.sample()
        if isinstance(policy, online.Hedge):
            policy.update(rewards)
        else:
            policy.update(action, rewards[action], chance if with_chance else None)
        actions.append((action.item(), chance.item()))
    return torch.tensor(actions)


@pytest.mark.parametrize("kind", [online.Hedge, online.EXP3, online.EXP3IX])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"horizon": 300, "batch_shape": 1},
        {"rate": 0.05, "share": 0.01, "reward_range": (-1, 2)},
    ],
)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_the_draws_and_the_state_are_those_of_the_tensor_code(kind, settings, dtype):
    table = torch.rand(300, 5) * torch.linspace(0.5, 1, 5)
    quick, general = (kind(5, seed=3, **settings).to(dtype) for _ in range(2))
    general._single_run = lambda: None
    found, expected = (play(each, table, dtype == torch.float32) for each in (quick, general))
    assert quick._single is not None
    assert_close(found, expected, atol=1e-4, rtol=0)
    assert_close(quick.state_dict(), general.state_dict(), atol=1e-3, rtol=1e-4)
    assert quick.state_dict()["generator"].equal(general.state_dict()["generator"])


def test_copies_and_stored_states_go_on_with_the_same_draws():
    table, policy, loaded = torch.rand(40, 3), online.EXP3(3, seed=0), online.EXP3(3, seed=1)
    play(policy, table), play(loaded, table)
    clone = copy.deepcopy(policy)
    play(policy, table[:3]), play(clone, table[:3])
    loaded.load_state_dict(policy.state_dict())
    first, *others = (play(each, table) for each in (policy, clone, loaded))
    assert all(first.equal(other) for other in others)


@pytest.mark.parametrize(
    ("feedback", "cause"),
    [
        ((3, 0.5), "action must lie"),
        ((1.0, 0.5), "whole numbers"),
        ((1, float("nan")), "reward_range"),
        ((1, 0.5, 0.0), "probability must be above 0"),
        (([1], 0.5), "must have shape"),
    ],
)
def test_faulty_feedback_is_named_and_changes_nothing(feedback, cause):
    policy = online.EXP3(3, seed=0)
    with pytest.raises(ValueError, match=cause):
        policy.update(*feedback)
    assert (policy.steps, policy.scores.tolist()) == (0, [0, 0, 0])
