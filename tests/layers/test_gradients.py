"""Layers and the rival losses against closed forms and PyEPO."""

import pytest
import torch
from torch.special import ndtr
from torch.testing import assert_close

from cilo_torch import layers, losses, oracles
from tests import problems

MANY = 200_000
ROUGHLY = {"atol": 0.015, "rtol": 0}


def gradient(function, costs):
    costs = costs.clone().requires_grad_()
    return torch.autograd.grad(function(costs).sum(), costs)[0]


def test_additive_noise_on_a_box_is_the_normal_distribution(maximize):
    known, sign = torch.tensor([0.3, 0.0, -0.5]), -1 if maximize else 1
    box = oracles.Box([0] * 3, [1] * 3, maximize=maximize).with_objective(known_costs=known)
    costs, true, weights = torch.tensor([[-0.8, 0.1, 0.9], [1, -1, 1], [1, -0.5, 0.25]])

    def chance(costs):
        return ndtr(-sign * (costs + known) / 0.7)

    layer = layers.Perturbed(box, 0.7, MANY)
    assert_close(layer(costs), chance(costs), **ROUGHLY)
    assert_close(
        *(gradient(lambda c, f=f: f(c) * weights, costs) for f in (layer, chance)), **ROUGHLY
    )
    loss = losses.FenchelYoungLoss(box, 0.7, MANY)
    expected = sign * (box(true) - chance(costs))
    assert_close(gradient(lambda c: loss(c, true), costs), expected, **ROUGHLY)
    # E[max(−x, 0)] for a normal x.
    mean = sign * (costs + known)
    shortfall = 0.7 * (-((mean / 0.7) ** 2) / 2).exp() / (2 * torch.pi) ** 0.5 - mean * chance(
        costs
    )
    assert_close(loss(costs, true), (mean * box(true) + shortfall).sum(), **ROUGHLY)


@pytest.mark.parametrize("samples", [1, 2])
def test_few_samples_leave_the_jacobian_unbiased(samples):
    layer, costs = layers.Perturbed(oracles.Box([0], [1]), 1.0, samples), torch.tensor([0.4])
    estimate = gradient(layer, costs.expand(MANY, 1)).mean(0)
    assert_close(estimate, gradient(lambda c: ndtr(-c), costs), **ROUGHLY)


def test_multiplicative_noise_compares_log_normals():
    pick, costs = oracles.Simplex(2), torch.tensor([1.0, 1.5])

    def first_wins(costs, shift=0.0):
        return ndtr(((costs[1] / costs[0]).log() + shift) / (0.5 * 2**0.5))

    layer = layers.Perturbed(pick, 0.5, MANY, "multiplicative")
    assert_close(layer(costs)[0], first_wins(costs), **ROUGHLY)
    assert_close(gradient(lambda c: layer(c)[0], costs), gradient(first_wins, costs), **ROUGHLY)
    assert gradient(lambda c: layer(c)[0], torch.tensor([0.0, 1.0])).tolist() == [0, 0]
    # Weighting by a cost's own factor moves the mean of its logarithm by σ².
    expected = torch.stack([-first_wins(costs, -0.25), first_wins(costs, 0.25)])
    loss = losses.FenchelYoungLoss(pick, 0.5, MANY, "multiplicative")
    assert_close(gradient(lambda c: loss(c, costs.flip(0)), costs), expected, **ROUGHLY)


def test_gumbel_noise_on_a_simplex_is_a_softmax(maximize):
    costs, weights = torch.tensor([[0.2, -0.4, 0.9, 0.0], [1, -1, 0.5, 0]])
    sign = -1 if maximize else 1
    layer = layers.ImplicitMLE(oracles.Simplex(4, maximize=maximize), 0.6, MANY, step=0.5)
    here, there = ((-(sign * costs + step * weights) / 0.6).softmax(0) for step in (0, 0.5))
    assert_close(layer(costs), here, **ROUGHLY)
    expected = sign * (there - here) / 0.5
    assert_close(gradient(lambda c: layer(c) * weights, costs), expected, **ROUGHLY)


def test_normalized_identity_projects_out_the_costs_direction():
    layer = layers.Identity(oracles.Simplex(5), normalize=True)
    costs, weights = torch.randn(2, 3, 5, dtype=torch.float64)
    expected = gradient(lambda c: -weights * c / c.norm(dim=1, keepdim=True), costs)
    assert_close(gradient(lambda c: layer(c) * weights, costs), expected)
    assert gradient(layer, 0 * costs).isfinite().all()


def test_differences_match_enumeration_and_bracket_the_true_cost(problem):
    predicted, true = problem.costs(32), problem.costs(32)
    along, cost = problem.objectives(predicted), problem.objectives(true)
    value = {step: (along + 0.3 * step * cost).amin(1) for step in (-1, 0, 1)}
    backward, central, forward = (
        losses.PerturbationGradientLoss(problem.oracle, 0.3, difference, "none")(predicted, true)
        for difference in ("backward", "central", "forward")
    )
    assert_close(backward, (value[0] - value[-1]) / 0.3)
    assert_close(central, (value[1] - value[-1]) / 0.6)
    assert_close(forward, (value[1] - value[0]) / 0.3)
    exact = losses.DecisionLoss(layers.Identity(problem.oracle), "none")(predicted, true)
    assert_close(exact, cost.gather(1, problem.best(predicted)[:, None])[:, 0])
    assert (forward - 1e-9 <= exact).all()
    assert (exact <= backward + 1e-9).all()


def test_a_blackbox_decision_loss_has_the_forward_differences_gradient(maximize):
    problem = problems.make("known-costs", maximize)
    predicted, true = problem.costs(32), problem.costs(32)
    through = losses.DecisionLoss(layers.Blackbox(problem.oracle, 0.5))
    direct = losses.PerturbationGradientLoss(problem.oracle, 0.5, "forward")
    assert_close(*(gradient(lambda c, f=f: f(c, true), predicted) for f in (through, direct)))


@pytest.fixture
def peer(maximize):
    """PyEPO's functions, its model, our oracle, and predicted and true costs."""
    functions = pytest.importorskip("pyepo.func")
    models = pytest.importorskip("pyepo.model.ort")
    if maximize:  # With positive values, a knapsack of unit weights is a top-k.
        oracle, model = oracles.TopK(9, 3, maximize=True), models.knapsackModel([[1] * 9], [3])
    else:
        oracle, model = oracles.GridShortestPath(4, 5), models.shortestPathModel((4, 5))
    return functions, model, oracle, torch.rand(8, oracle.dim) + 3, torch.rand(8, oracle.dim)


def test_blackbox_and_identity_match_pyepo(peer):
    functions, model, oracle, predicted, true = peer
    for ours, theirs in (
        (layers.Blackbox(oracle, 2.0), functions.blackboxOpt(model, lambd=2.0)),
        (layers.Identity(oracle), functions.negativeIdentity(model)),
    ):
        assert_close(ours(predicted), theirs(predicted))
        assert_close(*(gradient(lambda c, f=f: f(c) * true, predicted) for f in (ours, theirs)))


@pytest.mark.parametrize("difference", ["backward", "central"])
def test_perturbation_gradient_matches_pyepo(peer, difference):
    functions, model, oracle, predicted, true = peer
    ours = losses.PerturbationGradientLoss(oracle, 0.5, difference)
    theirs = functions.perturbationGradient(model, sigma=0.5, two_sides=difference == "central")
    assert_close(ours(predicted, true), theirs(predicted, true), atol=1e-4, rtol=0)
    assert_close(*(gradient(lambda c, f=f: f(c, true), predicted) for f in (ours, theirs)))
