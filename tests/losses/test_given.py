"""Every loss, layer and metric where each row has its own set."""

import copy

import cvxpy as cp
import numpy as np
import pytest
import torch
from torch import nn
from torch.testing import assert_close

from cilo_torch import layers, losses, metrics, oracles
from tests import given
from tests.losses.test_cilo import joint_lp
from tests.losses.test_smoothed import SLACK, at, flat

NAMES = ["box", "box-known-costs", "top-k", "grid", "lp"]


@pytest.fixture(params=NAMES)
def rows(request, maximize):
    return given.make(request.param, maximize, rows=8)


def predictor_for(rows):
    predictor = nn.Linear(2, rows.oracle.dim).double()
    for parameter in predictor.parameters():
        nn.init.normal_(parameter, std=3)
    return predictor, torch.randn(len(rows.vertices), 2).double(), rows.costs()


@pytest.mark.parametrize("share", [0, 0.3, 0.9])
def test_cilo_matches_the_joint_lp(rows, share):
    predicted, true = rows.costs(), rows.costs()
    paid = rows.objectives(true)
    chosen = paid.gather(1, rows.objectives(predicted).argmin(1, keepdim=True))
    lowest, slack = paid.amin(1).mean().item(), share * (chosen.mean() - paid.amin(1).mean()).item()
    expected, _ = joint_lp(rows, predicted, true, lowest + slack)
    for form in ({"beta": rows.sign * (lowest + slack)}, {"slack": slack}, {"fraction": share}):
        loss = losses.CILOLoss(rows.oracle, **form, normalize=False, tol=1e-9)
        assert loss(predicted, true, given=rows.given).item() == pytest.approx(expected, abs=1e-7)


def test_the_spread_compares_with_a_decision_of_the_rows_own_set(rows):
    predicted, true = rows.costs(), rows.costs()
    others = rows.oracle.bind(rows.given).masked(true).roll(4, 0)
    guessed = rows.objectives(predicted)
    typical = guessed.gather(1, rows.objectives(others + 1e-9 * true).argmin(1, keepdim=True))
    loss = losses.CILOLoss(rows.oracle, slack=0.0)
    loss(predicted, true, given=rows.given)
    assert loss.diagnostics["spread"] >= 0
    if "available" not in rows.given:  # Zeros from another row's mask make ties.
        assert loss.diagnostics["spread"] == pytest.approx(typical.mean() - guessed.amin(1).mean())


def prox_by_cvxpy(rows, predictor, features, true, smoothing, constrained):
    mix, count = cp.Variable(rows.known.shape, nonneg=True), len(true)
    decisions = cp.vstack([mix[n] @ rows.vertices[n].numpy() for n in range(count)])
    decisions = rows.sign * decisions / count
    pulled = cp.hstack([cp.vec(decisions.T @ features.numpy(), "C"), cp.sum(decisions, 0)])
    predicted, paid = (rows.objectives(c).detach().numpy() for c in (predictor(features), true))
    limits = [cp.sum(mix, 1) == 1]
    limits += [cp.sum(cp.multiply(mix, paid)) <= paid.min(1).sum() + SLACK * count] * constrained
    objective = cp.sum(cp.multiply(mix, predicted)) / count + smoothing / 2 * cp.sum_squares(pulled)
    program = cp.Problem(cp.Minimize(objective), limits)
    program.solve(cp.CLARABEL, tol_gap_abs=1e-11, tol_gap_rel=1e-11)
    return flat(predictor) + smoothing * torch.tensor(pulled.value)


def test_the_prox_matches_cvxpy_and_forgets_the_atoms_of_other_sets(rows):
    batch = predictor_for(rows)
    loss = losses.SmoothedCILOLoss(rows.oracle, slack=SLACK, smoothing=2.0, tol=1e-6)
    loss(*batch, given=rows.given_at(torch.arange(8).flip(0)))
    expected = tuple(prox_by_cvxpy(rows, *batch, 2.0, flag) for flag in (False, True))
    assert_close(loss.proximal_points(*batch, given=rows.given), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("kind", [losses.SmoothedCILOLoss, losses.LogCILOLoss])
@pytest.mark.parametrize("name", ["box", "top-k", "grid"])
def test_automatic_smoothing_has_the_right_gradient_and_extracts_its_start(name, kind):
    rows = given.make(name, rows=12)
    predictor, *batch = predictor_for(rows)
    loss = kind(rows.oracle, slack=SLACK, tol=1e-7)
    start = loss.start_from(predictor, *batch, given=rows.given)
    resumed = kind(rows.oracle, slack=SLACK, tol=1e-7)
    resumed.load_state_dict(loss.state_dict())
    extracted = resumed.extract(start, *batch, given=rows.given)
    assert_close(flat(extracted), flat(predictor), atol=1e-4, rtol=0)
    loss(start, *batch, given=rows.given).backward()
    gradient = torch.cat([parameter.grad.flatten() for parameter in start.parameters()])
    direction = torch.randn(len(gradient)).double()
    ahead, behind = (
        loss(at(start, flat(start) + step * direction), *batch, given=rows.given).item()
        for step in (1e-5, -1e-5)
    )
    assert gradient.any()
    assert (ahead - behind) / 2e-5 == pytest.approx(gradient.dot(direction).item(), abs=1e-4)


def test_only_a_direction_that_ties_every_row_is_ignored():
    """Each of the first rows fixes the first decision, so only the last row can tell its cost."""
    oracle, predictor = oracles.Box(0, 1, dim=2), nn.Linear(1, 2).double()
    batch = torch.randn(5, 1).double(), torch.randn(5, 2).double()
    upper = torch.tensor([[0, 1]] * 4 + [[1, 1]])
    loss = losses.LogCILOLoss(oracle, slack=0.1)
    loss.start_from(predictor, *(part[:4] for part in batch), given={"upper": upper[:4]})
    assert_close(loss._ties._directions.abs(), torch.tensor([[1.0, 0.0]]).double())
    loss(predictor, *batch, given={"upper": upper})
    assert not len(loss._ties._directions)


ROW_BY_ROW = {
    "mse": losses.MSELoss,
    "spo+": losses.SPOPlusLoss,
    "perturbation-gradient": losses.PerturbationGradientLoss,
    "fenchel-young": lambda oracle: losses.FenchelYoungLoss(oracle, sigma=1e-9, samples=3),
    "blackbox": lambda oracle: losses.DecisionLoss(layers.Blackbox(oracle, 0.7)),
    "identity": lambda oracle: losses.DecisionLoss(layers.Identity(oracle)),
    "implicit-mle": lambda oracle: losses.DecisionLoss(layers.ImplicitMLE(oracle, 1e-9, 3, 0.7)),
    "perturbed": lambda oracle: losses.DecisionLoss(layers.Perturbed(oracle, 1e-9, 3)),
    "regularized": lambda oracle: losses.DecisionLoss(layers.Regularized(oracle)),
}


@pytest.mark.parametrize("name", ROW_BY_ROW)
def test_a_loss_equals_that_of_an_oracle_built_for_each_row(name, maximize):
    rows = given.make("box", maximize, rows=3)
    predicted, true = rows.costs().requires_grad_(), rows.costs()
    together = ROW_BY_ROW[name](rows.oracle)(predicted, true, given=rows.given)
    boxes = (
        oracles.Box(*ends, maximize=maximize) for ends in zip(*rows.given.values(), strict=True)
    )
    alone = (
        sum(ROW_BY_ROW[name](box)(*pair) for box, *pair in zip(boxes, predicted, true, strict=True))
        / 3
    )
    assert_close(together, alone, atol=1e-6, rtol=0)
    gradients = (torch.autograd.grad(loss, predicted) for loss in (together, alone))
    assert_close(*gradients, atol=1e-5, rtol=0)


@pytest.mark.parametrize("name", [*ROW_BY_ROW, "cilo"])
def test_unavailable_items_count_for_nothing(name):
    build = ROW_BY_ROW.get(name, lambda oracle: losses.CILOLoss(oracle, slack=0.0, normalize=False))
    predicted, true = torch.randn(2, 6, 5).double()
    true[:, 3:] = torch.nan
    present = {"available": (torch.arange(5) < 3).expand(6, 5)}
    padded = build(oracles.Simplex(5))(predicted.requires_grad_(), true, given=present)
    plain = build(oracles.Simplex(3))(predicted[:, :3], true[:, :3])
    assert_close(padded, plain, atol=1e-6, rtol=0)
    gradients = (torch.autograd.grad(loss, predicted) for loss in (padded, plain))
    assert_close(*gradients, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    "name",
    ["box", "simplex", "top-k", "assignment-wide", "assignment-tall", "roads", "lp", "lp-cvxpy"],
)
def test_regularized_is_the_projection_onto_each_rows_vertices(name):
    rows = given.make(name, rows=4)
    costs, mix = rows.costs(), cp.Variable(rows.known.shape, nonneg=True)
    decisions = cp.vstack([mix[n] @ rows.vertices[n].numpy() for n in range(4)])
    objective = cp.sum(cp.multiply(costs.numpy(), decisions)) + cp.sum_squares(decisions)
    cp.Problem(cp.Minimize(objective), [cp.sum(mix, 1) == 1]).solve(cp.CLARABEL)
    found = layers.Regularized(rows.oracle, strength=2)(costs, given=rows.given)
    np.testing.assert_allclose(found, decisions.value, atol=2e-4)


def test_regularized_on_a_convex_set_that_moves():
    cost, centre, w = cp.Parameter(2), cp.Parameter(2, name="centre", value=[0, 0]), cp.Variable(2)
    disc = cp.Problem(cp.Minimize(cost @ w), [cp.norm(w - centre) <= 1])
    layer = layers.Regularized(oracles.from_cvxpy(disc, cost, given=[centre]))
    found = layer(torch.zeros(2, 2), given={"centre": [[3, 4], [0, -2]]})
    assert_close(found, torch.tensor([[2.4, 3.2], [0, -1]]), atol=1e-4, rtol=0)


def test_metrics_score_each_row_in_its_own_set(rows):
    predicted, true = rows.costs(), rows.costs()
    paid = rows.objectives(true)
    chosen = paid.gather(1, rows.objectives(predicted).argmin(1, keepdim=True))
    regret, cost = metrics.Regret(rows.oracle, normalize=False), metrics.DecisionCost(rows.oracle)
    assert_close(regret(predicted, true, given=rows.given), chosen.mean() - paid.amin(1).mean())
    clone = copy.deepcopy(cost)
    clone.update(predicted, true, given=rows.oracle.bind(rows.given))
    assert_close(clone.compute(), rows.sign * chosen.mean())
