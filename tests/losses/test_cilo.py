import numpy as np
import pytest
import torch
from scipy.optimize import linprog
from torch.testing import assert_close

from cilo_torch import oracles
from cilo_torch.losses import CILOLoss


def joint_lp(problem, predicted, true, ceiling):
    """The loss by HiGHS, over each row's mix of vertices."""
    guessed, paid = problem.objectives(predicted).numpy(), problem.objectives(true).numpy()
    rows, vertices = paid.shape
    solution = linprog(
        guessed.ravel() / rows,
        A_ub=paid.reshape(1, -1) / rows,
        b_ub=[ceiling],
        A_eq=np.kron(np.eye(rows), np.ones(vertices)),
        b_eq=np.ones(rows),
    )
    return solution.fun - guessed.min(1).mean(), -solution.ineqlin.marginals[0]


def mean_costs(problem, predicted, true):
    """β_min and the cost of the predicted decisions, as a minimisation."""
    paid = problem.objectives(true)
    chosen = paid.gather(1, problem.best(predicted).unsqueeze(1))
    return paid.amin(1).mean().item(), chosen.mean().item()


@pytest.mark.parametrize("share", [0, 0.05, 0.5, 0.95])
@pytest.mark.parametrize("rows", [3, 40])
def test_every_form_of_beta_matches_the_joint_lp(problem, share, rows):
    predicted, true = problem.costs(rows), problem.costs(rows)
    lowest, present = mean_costs(problem, predicted, true)
    slack = share * (present - lowest)
    expected, multiplier = joint_lp(problem, predicted, true, lowest + slack)
    beta = problem.sign * (lowest + slack)
    for form in ({"beta": beta}, {"slack": slack}, {"fraction": share}):
        loss = CILOLoss(problem.oracle, **form, normalize=False, tol=1e-9)
        assert loss(predicted, true).item() == pytest.approx(expected, abs=1e-7)
        assert loss.diagnostics["beta"] == pytest.approx(beta)
        assert share == 0 or loss.diagnostics["multiplier"] == pytest.approx(multiplier, rel=1e-4)


def test_tied_costs_match_the_joint_lp(problem):
    predicted, true = problem.costs(30).round(), problem.costs(30).round()
    lowest, _ = mean_costs(problem, predicted, true)
    loss = CILOLoss(problem.oracle, slack=0.25, normalize=False, tol=0)(predicted, true)
    assert loss.item() == pytest.approx(joint_lp(problem, predicted, true, lowest + 0.25)[0])


def test_tolerance_is_relative_to_the_loss_and_not_to_the_costs():
    oracle = oracles.GridShortestPath(5, 5)
    predicted, true = 1000 + torch.randn(2, 256, 40, dtype=torch.float64)
    exact, rough = (CILOLoss(oracle, fraction=0.9, normalize=False, tol=tol) for tol in (0, 1e-2))
    assert 1 - 1e-9 <= rough(predicted, true) / exact(predicted, true) <= 1.0102
    assert rough.diagnostics["oracle_calls"] < exact.diagnostics["oracle_calls"]


def test_theorem_1_zero_exactly_when_the_target_loss_meets_beta(problem):
    true = problem.costs(30)
    models = [true + noise * problem.costs(30) for noise in torch.linspace(0.1, 3, 12)]
    targets = [mean_costs(problem, predicted, true)[1] for predicted in models]
    ceiling = (min(targets) + max(targets)) / 2
    loss = CILOLoss(problem.oracle, beta=problem.sign * ceiling, normalize=False, tol=0)
    is_zero = [loss(predicted, true).item() == 0 for predicted in models]
    assert is_zero == [target <= ceiling for target in targets]
    assert set(is_zero) == {True, False}


def test_an_impossible_beta_gives_both_numbers(maximize):
    true = torch.tensor([[2.0, 4.0]])
    loss = CILOLoss(oracles.Simplex(2, maximize=maximize), beta=5 if maximize else 1.5)
    with pytest.raises(ValueError, match=r"5 is above.* 4;" if maximize else r"1.5 is below.* 2;"):
        loss(true, true)


def test_beta_min_as_float32_computes_it_is_accepted():
    oracle = oracles.GridShortestPath(5, 5)
    for predicted, true in torch.rand(10, 2, 100, 40):
        at_minimum = CILOLoss(oracle, beta=oracle.value(true).mean().item())
        assert at_minimum(predicted, true) > 0


def test_normalised_loss_is_blind_to_scale_and_to_shifts_that_tie():
    oracle = oracles.GridShortestPath(4, 4)
    predicted, true = torch.randn(2, 30, 24, dtype=torch.float64)
    potential = 50 * torch.randn(30, 16, dtype=torch.float64)
    tails, heads = torch.tensor(oracle.edges).T
    shifted = 1e-3 * predicted + potential[:, heads] - potential[:, tails]
    loss = CILOLoss(oracle, slack=0.2, tol=1e-6)
    assert_close(loss(shifted, true), loss(predicted, true), rtol=1e-5, atol=0)


@pytest.mark.parametrize("level", [0.0, 0.1, 1e6])
def test_predictions_that_tie_everything_get_a_gradient_that_leads_out(level):
    oracle, true = oracles.TopK(7, 3, maximize=False), torch.randn(30, 7)
    predicted = torch.full((30, 7), level, requires_grad=True)
    CILOLoss(oracle, slack=0.0)(predicted, true).backward()
    assert_close(predicted.grad, (oracle(true) - oracle(predicted)) / 30)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "exactly one"),
        ({"beta": 1, "slack": 1}, "exactly one"),
        ({"slack": -1}, "slack must .* -1"),
        ({"fraction": 1}, "fraction must .* 1"),
        ({"beta": float("nan")}, "beta must .* nan"),
    ],
)
def test_bad_targets_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        CILOLoss(oracles.Simplex(2), **arguments)
