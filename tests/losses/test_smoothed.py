"""s-CILO and log-CILO, against cvxpy and finite differences."""

import copy
import pickle

import cvxpy as cp
import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.utils import parameters_to_vector, vector_to_parameters
from torch.testing import assert_close

from cilo_torch import losses, oracles, predictors
from tests import problems

ROWS, SLACK = 6, 0.2
BOTH = [losses.SmoothedCILOLoss, losses.LogCILOLoss]


def draw(problem, rows=ROWS):
    predictor = nn.Linear(2, problem.oracle.dim).double()
    vector_to_parameters(3 * torch.randn(3 * problem.oracle.dim).double(), predictor.parameters())
    return predictor, torch.randn(rows, 2).double(), problem.costs(rows)


def flat(predictor):
    return parameters_to_vector(predictor.parameters()).detach()


def at(predictor, point):
    moved = copy.deepcopy(predictor)
    vector_to_parameters(point, moved.parameters())
    return moved


def value_and_gradient(loss, predictor, *batch):
    predictor.zero_grad()
    value = loss(predictor, *batch)
    value.backward()
    return value.item(), torch.cat([p.grad.flatten() for p in predictor.parameters()])


def by_cvxpy(problem, predictor, features, true, smoothing, constrained):
    """The prox and its minimum, as one QP over a mix of vertices for each row."""
    mix = cp.Variable((len(true), len(problem.vertices)), nonneg=True)
    decisions = problem.sign * mix @ problem.vertices.numpy() / len(true)
    pulled = cp.hstack([cp.vec(decisions.T @ features.numpy(), "C"), cp.sum(decisions, 0)])
    predicted, paid = (problem.objectives(c).detach() for c in (predictor(features), true))
    constraints = [cp.sum(mix, 1) == 1]
    if constrained:
        budget = paid.amin(1).sum().item() + SLACK * len(true)
        constraints.append(cp.sum(cp.multiply(mix, paid.numpy())) <= budget)
    objective = cp.sum(cp.multiply(mix, predicted.numpy())) / len(true)
    program = cp.Problem(
        cp.Minimize(objective + smoothing / 2 * cp.sum_squares(pulled)), constraints
    )
    program.solve(cp.CLARABEL, tol_gap_abs=1e-11, tol_gap_rel=1e-11)
    return flat(predictor) + smoothing * torch.tensor(pulled.value), -program.value


@pytest.mark.parametrize("smoothing", [0.3, 1.0, 5.0])
def test_proximal_points_and_value_match_cvxpy(problem, smoothing):
    batch = draw(problem)
    loss = losses.SmoothedCILOLoss(problem.oracle, slack=SLACK, smoothing=smoothing, tol=1e-6)
    first, second = (by_cvxpy(problem, *batch, smoothing, flag) for flag in (False, True))
    assert_close(loss.proximal_points(*batch), (first[0], second[0]), atol=1e-4, rtol=0)
    assert loss(*batch).item() == pytest.approx(first[1] - second[1], abs=1e-6)


@pytest.mark.parametrize("smoothing", [1.0, "auto"])
@pytest.mark.parametrize("kind", BOTH)
@pytest.mark.parametrize("name", ["box", "top-k", "grid"])
def test_gradient_matches_finite_differences(name, maximize, kind, smoothing):
    problem = problems.make(name, maximize)
    predictor, *batch = draw(problem)
    loss = kind(problem.oracle, slack=SLACK, smoothing=smoothing, tol=1e-7)
    value, gradient = value_and_gradient(loss, predictor, *batch)
    assert value > 0
    for direction in torch.randn(3, len(gradient)).double():
        ahead, behind = (
            loss(at(predictor, flat(predictor) + step * direction), *batch).item()
            for step in (1e-5, -1e-5)
        )
        assert (ahead - behind) / 2e-5 == pytest.approx(gradient.dot(direction).item(), abs=1e-4)


@pytest.mark.parametrize("kind", BOTH)
def test_the_unclamped_loss_is_not_negative(kind):
    problem = problems.make("grid")
    for slack in torch.rand(20).mul(4).tolist():
        batch = draw(problem)
        loss = kind(problem.oracle, slack=slack, smoothing=1.0, tol=1e-6)
        first, second = (point.norm().item() for point in loss.proximal_points(*batch))
        expected = (
            np.log(second / first) if kind is losses.LogCILOLoss else (second**2 - first**2) / 2
        )
        assert expected >= -1e-9
        assert loss(*batch).item() == pytest.approx(expected, abs=1e-7)


def test_a_stationary_point_has_equal_proximal_points():
    oracle, features = oracles.Box(-1, 1, dim=2), torch.randn(20, 2).double()
    batch = features, features + 0.3 * torch.randn(20, 2)
    predictor = nn.Linear(2, 2, bias=False).double()
    predictor.weight.data = torch.tensor([[1.0, 6.0], [-6.0, 1.0]]).double()
    loss = losses.SmoothedCILOLoss(oracle, slack=0.6, smoothing=1.0, tol=1e-6)
    optimizer = torch.optim.Rprop(predictor.parameters(), lr=0.1)
    assert loss(predictor, *batch) > 0.1
    for _ in range(100):
        value_and_gradient(loss, predictor, *batch)
        optimizer.step()
    first, second = loss.proximal_points(predictor, *batch)
    assert first.norm() > 1
    assert_close(first, second, atol=1e-4, rtol=0)


@pytest.mark.parametrize("smoothing", [1.0, "auto"])
def test_extract_undoes_start_from(problem, smoothing):
    predictor, *batch = draw(problem, 40)
    loss = losses.SmoothedCILOLoss(problem.oracle, slack=SLACK, smoothing=smoothing, tol=1e-6)
    start = loss.start_from(predictor, *batch)
    assert not torch.allclose(flat(start), flat(predictor))
    assert_close(flat(loss.extract(start, *batch)), flat(predictor), atol=1e-4, rtol=0)


def test_atoms_are_reused_only_for_the_data_that_made_them():
    problem = problems.make("grid")
    predictor, features, true = draw(problem, 30)
    fresh = losses.SmoothedCILOLoss(problem.oracle, slack=SLACK, smoothing=5.0, tol=1e-5)
    used = pickle.loads(pickle.dumps(fresh))
    used(predictor, features, true)
    cold = used.diagnostics["oracle_calls"]
    used(predictor, features, true)
    assert used.diagnostics["oracle_calls"] < cold / 4
    for batch in ((features, -true), (2 * features, -true)):
        expected = copy.deepcopy(fresh).proximal_points(predictor, *batch)
        assert_close(used.proximal_points(predictor, *batch), expected, atol=1e-3, rtol=0)


def test_stopping_short_warns():
    problem = problems.make("grid")
    loss = losses.SmoothedCILOLoss(problem.oracle, slack=SLACK, smoothing=5.0, max_steps=1)
    with pytest.warns(losses.ProjectionWarning, match="stopped short"):
        loss(*draw(problem, 30))
    assert loss.diagnostics["projection_gap"] > 0


def test_a_network_reports_a_residual_that_falls_with_the_smoothing():
    problem = problems.make("grid")
    network = nn.Sequential(nn.Linear(2, 4), nn.Tanh(), nn.Linear(4, problem.oracle.dim))
    batch, residuals = (torch.randn(30, 2), problem.costs(30).float()), []
    for smoothing in (0.1, 0.01):
        loss = losses.SmoothedCILOLoss(problem.oracle, slack=SLACK, smoothing=smoothing, tol=0.01)
        assert value_and_gradient(loss, network, *batch)[1].norm() > 0
        residuals.append(loss.diagnostics["residual"])
    assert 0 < residuals[1] < residuals[0] / 10


def test_log_cilo_refuses_what_is_not_linear():
    problem = problems.make("top-k")
    frozen, *batch = draw(problem)
    frozen.bias.requires_grad_(False)
    for predictor in (frozen, predictors.MLP(2, 7).double()):
        with pytest.raises(ValueError, match="linear in its parameters"):
            losses.LogCILOLoss(problem.oracle, slack=SLACK)(predictor, *batch)
    known = problems.make("known-costs")
    with pytest.raises(ValueError, match="known costs"):
        losses.LogCILOLoss(known.oracle, slack=SLACK)(*draw(known))


@pytest.mark.parametrize("smoothing", [1.0, "auto"])
@pytest.mark.parametrize("level", [0.0, 1e3])
@pytest.mark.parametrize("name", ["grid", "top-k"])
def test_predictions_that_tie_everything_are_refused(name, level, smoothing):
    problem = problems.make(name)
    predictor, *batch = draw(problem)
    nn.init.zeros_(predictor.weight)
    nn.init.constant_(predictor.bias, level)
    loss = losses.SmoothedCILOLoss(problem.oracle, slack=SLACK, smoothing=smoothing)
    with pytest.raises(losses.CollapseError, match="tie"):
        loss.start_from(predictor, *batch)
    with pytest.raises(losses.CollapseError, match="tie"):
        loss.extract(predictor, *batch)
    with pytest.raises(losses.CollapseError, match="tie"):
        losses.LogCILOLoss(problem.oracle, slack=SLACK, smoothing=smoothing)(predictor, *batch)


def test_inference_mode_and_autocast_change_nothing():
    problem = problems.make("grid")
    predictor, features, true = (part.float() for part in draw(problem))
    loss = losses.SmoothedCILOLoss(problem.oracle, slack=SLACK, smoothing=1.0)
    expected = copy.deepcopy(loss)(predictor, features, true)
    with torch.inference_mode(), torch.autocast("cpu", dtype=torch.bfloat16):
        assert_close(loss(predictor, features.clone(), true.clone()), expected)
