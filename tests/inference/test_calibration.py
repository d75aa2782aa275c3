"""What is offered as a forecast must be one, and a model must get the data that it needs."""

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from cilo_torch import data, inference, losses, oracles, predictors, training


def true_objectives(oracle, predicted, true, given=None):
    problem = oracle.bind(given)
    return problem.sign * (problem.lift(true) * problem.minimize(problem.lift(predicted))).sum(-1)


@pytest.mark.parametrize("maximize", [False, True])
def test_an_exact_model_stays_exact_beyond_the_rows_it_was_calibrated_on(maximize):
    oracle = oracles.Box(-1, 2, dim=3, maximize=maximize).with_objective(known_costs=[1, -2, 0.5])
    seen, later = torch.randn(300, 3).double(), 5 * torch.randn(20, 3).double()
    model = inference.DecisionModel(nn.Identity(), oracle).calibrated(seen, seen)
    assert_close(model.predicted_objective(later), oracle.value(later))
    assert_close(model.predicted_costs(later), later)


def test_a_distorted_model_is_corrected_for_any_number_of_items_chosen():
    oracle, true = oracles.TopK(6, maximize=True), torch.rand(200, 6).double()
    given = {"k": torch.arange(200) % 4}
    model = inference.DecisionModel(nn.Identity(), oracle).calibrated(3 * true - 7, true, given)
    assert_close(model.predicted_objective(3 * true - 7, given), oracle.value(true, given))
    assert_close(model.predicted_costs(3 * true - 7), true)


def test_a_plan_that_rests_on_noise_is_not_promised_the_gain_that_it_seems_to_have():
    oracle, (noise, true) = oracles.Simplex(20), 10 + torch.randn(2, 4000, 20)
    model = inference.DecisionModel(nn.Identity(), oracle).calibrated(noise[:2000], true[:2000])
    assert oracle.value(noise).mean() < 8.5
    assert model.predicted_objective(noise[2000:]).mean().item() == pytest.approx(10, abs=0.1)


def test_each_items_own_error_is_taken_out():
    true = torch.randn(2000, 4)
    predicted = true + torch.tensor([0.3, -0.3, 0.0, 0.2])
    model = inference.DecisionModel(nn.Identity(), oracles.Simplex(4)).calibrated(predicted, true)
    assert (model.predicted_costs(predicted) - true).mean(0).abs().max() < 0.02


def test_a_search_stores_a_forecast_of_what_its_plans_cost(short_searches, tmp_path):
    task = data.polynomial(2000, degree=8, grid=(3, 3), test_rows=2000)
    plan = training.Method("spo", losses.SPOPlusLoss, [{"rate": 0.3}])
    result = training.search(
        *(predictors.Linear(5, 12), task.oracle, task.train, task.val),
        methods=[plan],
        progress=False,
        trainer={"max_steps": 60},
    )
    result.save(tmp_path)
    (features, costs), model = task.test, inference.load(tmp_path / "best.ckpt")
    paid = true_objectives(task.oracle, result.best(features), costs).double()
    said, raw = model.predicted_objective(features), task.oracle.value(result.best(features))
    assert_close(said, result.model.predicted_objective(features))
    assert said.mean().item() == pytest.approx(paid.mean().item(), rel=0.1)
    assert (said - paid).square().mean() < 0.6 * (raw - paid).square().mean()


def test_a_model_without_a_calibration_offers_no_forecast(tmp_path):
    inference.save(tmp_path / "m.ckpt", predictors.Linear(1, 2), oracles.Simplex(2))
    with pytest.raises(ValueError, match="no calibration"):
        inference.load(tmp_path / "m.ckpt").predicted_objective(torch.ones(1, 1))


def test_a_model_needs_the_given_names_that_it_was_trained_with(tmp_path):
    oracle, (x, costs) = oracles.Box(0, 1, dim=2), torch.randn(2, 12, 2)
    given = {"lower": torch.zeros(12, 2), "upper": 1 + torch.rand(12, 2)}
    options = {"methods": [], "progress": False}
    with pytest.raises(ValueError, match="same names in `given`"):
        training.search(nn.Linear(2, 2), oracle, (x, costs, given), (x, costs), **options)
    split = x, costs, given
    training.search(nn.Linear(2, 2), oracle, split, split, directory=tmp_path, **options)
    model = inference.load(tmp_path / "best.ckpt")
    assert_close(model.decide(x, given), oracle(model.predictor(x), given))
    for partial in (None, {"lower": given["lower"]}):
        with pytest.raises(ValueError, match=r"needs that name in `given`"):
            model.decide(x, partial)
