"""The intervals of a log, against a general solver and against the truth of simulated logs."""

import copy
import math
import pickle

import numpy as np
import pytest
import torch
from scipy import optimize, special, stats
from torch import nn
from torch.testing import assert_close

from cilo_torch import logs, metrics, oracles
from cilo_torch.logs._likelihood import interval


class Constant(nn.Module):
    """A regression that needs no fitting."""

    def __init__(self, costs):
        super().__init__()
        self.costs = torch.as_tensor(costs).double()

    def forward(self, features):
        return self.costs.expand(len(features), -1)


def drawn(chances, outcomes, rows, single=False):
    chances = torch.tensor(chances).double()
    taken = torch.multinomial(chances, rows, replacement=True)
    paid, features = outcomes(taken), torch.zeros(rows, 1)
    if single:
        costs = paid[:, None].where(nn.functional.one_hot(taken, len(chances)) > 0, torch.nan)
        return logs.Logged(features, taken, costs=costs, probabilities=chances[taken])
    return logs.Logged(features, taken, paid, probabilities=chances[taken])


def scored(estimates, choices):
    predicted = -torch.eye(estimates.direct.shape[1])[choices]
    metric = metrics.OffPolicyCost(estimates.problem.oracle)
    metric.update(predicted, estimates.doubly_robust, estimates.paid)
    return {name: value.item() for name, value in metric.compute().items()}


def noise(taken):
    return torch.randn(len(taken))


def events(rate):
    return lambda taken: 1.0 * (torch.rand(len(taken)) < rate)


def test_the_ends_solve_the_likelihood_problem():
    values, ends = torch.randn(12).double().exp(), torch.tensor([-1.0, 30.0]).double()
    budget = stats.t.ppf(0.95, 11) ** 2 / 2
    for sign, end, found in zip((1, -1), ends, interval(values, *ends, 0.9), strict=True):
        points = sign * np.append(values.numpy(), end.item())
        best = optimize.minimize(
            lambda logits, points: points @ special.softmax(logits),
            np.zeros(13),
            args=(points,),
            tol=1e-10,
            constraints={
                "type": "ineq",
                "fun": lambda logits: budget + (special.log_softmax(logits) + np.log(13)).sum(),
            },
        )
        assert found.item() == pytest.approx(sign * best.fun, abs=1e-4)


def test_the_interval_holds_every_rate_of_rare_events():
    """The coverage is exact, from the binomial law. It dips where one event is barely expected."""
    ends = torch.tensor([0.0, 1.0])
    found = torch.stack([interval(1.0 * (torch.arange(200) < k), *ends, 0.95) for k in range(40)])
    for rate in np.geomspace(1e-4, 0.08, 200):
        holds = (found[:, 0] <= rate) & (rate <= found[:, 1])
        assert stats.binom.pmf(range(40), 200, rate)[holds.numpy()].sum() >= 0.94


# The chances, the outcomes, their means, the rows, and the most that the median width may be.
WORLDS = {
    "rare clicks": ([1 / 30] * 30, events(0.005), [0.005] * 30, 3000, 0.06),
    "no click in many logs": ([0.5] * 2, events(0.005), [0.005] * 2, 100, 0.12),
    "rare losses": ([0.2] * 5, lambda t: noise(t) + 200 * events(0.005)(t), [1] * 5, 500, 14),
    "a rare action": ([0.005, 0.995], lambda t: noise(t) + 2 * (t == 0), [2, 0], 1000, 9),
    "rare clicks on a rare action": ([0.02, 0.98], events(0.03), [0.03] * 2, 1000, 0.4),
    "a small log": ([0.5] * 2, lambda t: (4 * torch.rand(len(t))) ** 2, [16 / 3] * 2, 15, 11),
    # The t intervals of these two are 0.28 and 0.125 wide.
    "an ordinary log": ([0.5] * 2, noise, [0, 0], 400, 0.34),
    "a rare action that is avoided": ([0.99, 0.01], noise, [0, 0], 1000, 0.15),
}


@pytest.mark.parametrize(
    ("world", "single"), [*((name, False) for name in WORLDS), ("rare losses", True)]
)
def test_the_intervals_hold_the_truth_and_are_of_use(world, single):
    chances, outcomes, means, rows, widest = WORLDS[world]
    torch.manual_seed(0)
    fitted = drawn(chances, outcomes, 2000, single)
    regression = Constant([fitted.paid.mean() if fitted.costs is None else 0] * len(means))
    estimator = logs.Estimator(oracles.Simplex(len(means)), fitted, regression)
    found = [
        scored(estimator.estimate(drawn(chances, outcomes, rows, single)), [0] * rows)
        for _ in range(30)
    ]
    for prefix, true in (("", means[0]), ("change_", means[0] - np.dot(chances, means))):
        low, high = (np.array([each[prefix + end] for each in found]) for end in ("low", "high"))
        assert ((low <= true) & (true <= high)).sum() >= 27
        assert np.median(high - low) < widest


@pytest.mark.parametrize("is_fitted_on_all", [False, True])
@pytest.mark.parametrize("share", [0.05, 0.5])
def test_decisions_that_the_log_lacks_are_not_taken_on_trust(share, is_fitted_on_all):
    """Option 0 costs 3 and is not in the log, but the regression believes that it costs nothing."""
    torch.manual_seed(0)
    costs = torch.tensor([3.0, 1.0, 4.0])

    def log(chances):
        return drawn(chances, lambda taken: costs[taken] + 0.1 * noise(taken), 2000)

    fitted = log([0.1, 0.8, 0.1] if is_fitted_on_all else [0, 0.9, 0.1])
    estimator = logs.Estimator(oracles.Simplex(3), fitted, Constant([0, 1, 4]))
    choices = (torch.arange(2000) >= 2000 * share).long()
    found = scored(estimator.estimate(log([0, 0.9, 0.1])), choices)
    true = costs[choices].mean().item()
    assert found["low"] < true < found["high"]
    assert found["change_low"] < true - 1.3 < found["change_high"]
    assert found["high"] - found["low"] < 0.5 if share < 0.1 else found["high"] == math.inf


def test_a_log_without_a_click_sets_no_bound():
    log = drawn([0.5, 0.5], events(0), 50)
    found = scored(logs.Estimator(oracles.Simplex(2), log).estimates, [0] * 50)
    assert (found["low"], found["cost"], found["high"]) == (-math.inf, 0, math.inf)


@pytest.mark.parametrize("is_plain", [False, True])
def test_batches_and_copies_give_the_same_figures(is_plain):
    oracle, log = oracles.Simplex(3), drawn([0.3, 0.3, 0.4], noise, 90)
    estimates = logs.Estimator(oracle, log, Constant([0, 1, 2])).estimates
    costs = estimates.doubly_robust.clone() if is_plain else estimates.doubly_robust
    predicted, metric = torch.randn(90, 3), metrics.OffPolicyCost(oracle, level=0.9)
    whole = metric(predicted, costs, log.paid)
    assert whole["high"].isfinite()
    metric.reset()
    costs = pickle.loads(pickle.dumps(copy.deepcopy(costs)))
    for rows in torch.randperm(90).split(7):
        metric.update(predicted[rows], costs[rows], log.paid[rows])
    assert_close(metric.compute(), whole)


def test_plain_tensors_allow_for_an_outcome_that_another_option_had():
    estimates = torch.zeros(100, 2)
    estimates[0, 1] = 200
    found = metrics.OffPolicyCost(oracles.Simplex(2))(torch.eye(2)[[1] * 100], estimates)
    assert found["cost"] == 0
    assert found["high"] > 2
    assert found["change_high"].isnan()
