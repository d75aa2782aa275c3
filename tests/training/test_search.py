import json
import re
from dataclasses import replace

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch import nn
from torch.testing import assert_close

from cilo_torch import data, metrics, oracles, predictors
from cilo_torch.training import load, search

QUICK = {"progress": False, "trainer": {"max_steps": 3}}


def small_task():
    return data.polynomial(60, grid=(3, 3), test_rows=20)


@pytest.mark.parametrize(
    ("make", "feature_unit", "cost_unit", "bound"),
    [(data.hinge, 1e6, 1e-6, 0.02), (data.planted, 1e-6, 1e6, 0.0025)],
)
def test_cilo_beats_the_baselines_whatever_the_units(make, feature_unit, cost_unit, bound):
    task = make()
    train, val, (x, c) = (
        (x * feature_unit, c * cost_unit) for x, c in (task.train, task.val, task.test)
    )
    model = nn.Linear(x.shape[1], c.shape[1])
    result = search(model, task.oracle, train, val, methods=["spo+", "cilo"], progress=False)
    regret = {name: metrics.Regret(task.oracle)(p(x), c) for name, p in result.predictors.items()}
    assert regret["cilo"] <= min(bound, regret["spo+"] / 4, regret["mse"] / 4)
    on_val = [metrics.Regret(task.oracle)(p(val[0]), val[1]) for p in result.predictors.values()]
    assert metrics.Regret(task.oracle)(result.best(val[0]), val[1]) == min(on_val)


@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize("shared", [True, False])
def test_least_squares_is_exact_within_the_predictors_own_class(shared, bias):
    x = 5 + torch.randn(30, *[4] * shared, 3, dtype=torch.float64) * torch.tensor([1, 100, 0.01])
    c = torch.randn(30, 4, dtype=torch.float64)
    model = (predictors.SharedLinear if shared else predictors.Linear)(3, 4, bias=bias)
    result = search(model, oracles.Simplex(4), (x, c), (x, c), methods=["mse"], progress=False)
    constants = torch.eye(4).repeat(30, 1) if shared else torch.ones(30, 1)
    design = torch.cat([x.reshape(-1, 3), constants[:, : 4 * bias]], 1)
    expected = design @ torch.linalg.lstsq(design, c.reshape(len(design), -1)).solution
    assert_close(result.best(x), expected.reshape(30, 4))


@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize("shared", [True, False])
def test_unavailable_items_count_in_neither_least_squares_nor_the_scaling(shared, bias):
    class Open(oracles.Oracle):
        def minimize(self, costs, available):
            return (costs < 0) & available

    x = 5 + torch.randn(30, *[4] * shared, 3, dtype=torch.float64)
    c, available = 3 + torch.randn(30, 4, dtype=torch.float64), torch.rand(30, 4) < 0.6
    available[:, 3] = False
    if shared:
        x[~available] = 1e9
    split = x, c.where(available, torch.nan), {"available": available}
    model = (predictors.SharedLinear if shared else predictors.Linear)(3, 4, bias=bias)
    best = search(model, Open(4), split, split, methods=[], progress=False).best
    items = torch.eye(4).repeat(30, 1, 1)
    slopes = x if shared else (items[..., None] * x[:, None, None]).flatten(2)
    design = torch.cat([slopes, items[..., : 4 * bias]], 2)[available]
    assert_close(best(x)[available], design @ torch.linalg.pinv(design) @ c[available])
    assert_close(best.cost_scale, c[available].square().mean().sqrt())
    assert best.feature_scale.max() < 10


@pytest.mark.usefixtures("short_searches")
def test_a_seed_fixes_the_result_and_nothing_of_the_callers_changes():
    task = small_task()
    model = nn.Sequential(nn.Linear(5, 8), nn.Dropout(0.2), nn.Tanh(), nn.Linear(8, 12))
    weights, random_state = model[0].weight.clone(), torch.get_rng_state()
    first, again, other = (
        search(
            model, task.oracle, task.train, task.val, seed=seed, methods=["cilo"], **QUICK
        ).predictors["cilo"](task.val[0])
        for seed in (1, 1, 2)
    )
    assert torch.equal(first, again)
    assert not torch.equal(first, other)
    assert torch.equal(model[0].weight, weights)
    assert torch.equal(torch.get_rng_state(), random_state)


@pytest.mark.parametrize("problem", ["known-costs", "lp"], indirect=True)
@pytest.mark.usefixtures("short_searches")
def test_reported_regret_is_the_predictors_own(problem):
    x, c = torch.randn(40, 3).numpy(), problem.costs(40).numpy()
    model = predictors.Linear(3, problem.oracle.dim)
    result = search(model, problem.oracle, (x[:30], c[:30]), (x[30:], c[30:]), **QUICK)
    paid = problem.objectives(torch.tensor(c[30:]))
    for method, trained in result.predictors.items():
        chosen = problem.best(trained(torch.tensor(x[30:])))
        regret = (paid[range(10), chosen] - paid.amin(1)).mean().item()
        assert result.winners[method].scores["val_mean_regret"] == pytest.approx(regret)


@pytest.mark.usefixtures("short_searches")
def test_files_and_tensorboard(tmp_path):
    task = small_task()
    model = predictors.Linear(5, 12)
    for _ in range(2):
        result = search(model, task.oracle, task.train, task.val, directory=tmp_path, **QUICK)
    assert (tmp_path / "earlier-1/best.ckpt").exists()
    assert json.loads((tmp_path / "results.json").read_text())["best"] == result.best_method
    assert_close(load(tmp_path / "best.ckpt").predictor(task.val[0]), result.best(task.val[0]))

    logs = tmp_path / "tensorboard/search-2"
    events = EventAccumulator(str(logs / result.winners["cilo"].name)).Reload()
    names = ("loss", "regret", "beta", "multiplier", "spread", "oracle_calls")
    assert {*(f"train/{name}" for name in names), "val/regret"} <= set(events.Tags()["scalars"])
    assert len(events.Scalars("val/regret")) == 3
    assert events.PluginTagToContent("hparams")
    assert EventAccumulator(str(logs / "summary")).Reload().Images("regret_against_beta")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"predictor": nn.Linear(5, 3)}, r"to \(3,\), but its costs have shape \(12,\)"),
        ({"predictor": nn.Linear(4, 12)}, r"fails on features of shape \(5,\)"),
        ({"val": (torch.ones(3, 5), torch.ones(2, 12))}, "val must hold"),
        ({"val": (torch.full((2, 5), torch.nan), torch.ones(2, 12))}, r"val features.*row 0"),
        ({"methods": ["spo"]}, r"some of \['mse', 'spo\+'"),
    ],
)
def test_bad_input_is_refused_before_training(change, message):
    task = small_task()
    arguments = {"predictor": nn.Linear(5, 12), "train": task.train, "val": task.val} | change
    with pytest.raises(ValueError, match=message):
        search(oracle=task.oracle, **arguments)


def test_every_rival_gets_six_candidates_whatever_the_units():
    rivals = ["fenchel-young", "perturbation-gradient", "perturbed", "blackbox", "implicit-mle"]
    rivals += ["identity", "regularized"]
    task, regrets = data.polynomial(8, grid=(2, 3), test_rows=20), []
    for unit in (1.0, 2.0**20):
        train, val = ((x, c * unit) for x, c in (task.train, task.test))
        options = {"methods": rivals, "progress": False, "trainer": {"max_steps": 2}}
        result = search(nn.Linear(5, 7), task.oracle, train, val, **options)
        assert [candidate.method for candidate in result.candidates[1:]] == [
            method for method in rivals for _ in range(6)
        ]
        regrets.append([candidate.scores["val_regret"] for candidate in result.candidates])
    assert len(set(regrets[0])) > 6
    assert regrets[0] == pytest.approx(regrets[1])


@pytest.mark.parametrize(
    "name", ["planted", "hinge", "polynomial", "missing_features", "hinge_bounds", "trips"]
)
def test_the_table_says_when_test_costs_are_free_of_noise(name):
    task = getattr(data, name)(8, test_rows=8)
    model = nn.Linear(task.train[0].shape[1], task.oracle.dim)
    result = search(model, task.oracle, task.train, task.val, test=task.test, methods=[], **QUICK)

    def text(settings):
        return " ".join(str(replace(result, _data_description={"settings": settings})).split())

    assert "against the best decisions in hindsight" in text(None)
    assert "given for its own split" in text(None)
    assert "recorded in its own part of the table" in text({"task": None, "path": "prices.csv"})
    claim = r"test costs (are the expected costs|have no noise)"
    expected_costs = bool(re.search(claim, " ".join(getattr(data, name).__doc__.split())))
    assert ("noise-free" in text({"task": name, "path": None})) == expected_costs
