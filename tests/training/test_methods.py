"""A user's Method is treated as the built-in ones are."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch import nn

from cilo_torch import data, losses, predictors
from cilo_torch.training import METHODS, Method, module_for, search

TASK = data.polynomial(120, grid=(2, 3), test_rows=1)
RATE = [{"rate": 0.1}]


class Bent(losses.RowLoss):
    def __init__(self, oracle, bend=torch.abs, note=None):
        super().__init__(oracle)
        self.bend = bend

    def row_losses(self, problem, predicted, true):
        return self.bend(predicted - true).sum(-1)


def run(methods, directory=None, **options):
    options = {"progress": False, "trainer": {"max_steps": 2}, "directory": directory} | options
    model = predictors.Linear(5, 7)
    return search(model, TASK.oracle, TASK.train, TASK.val, methods=methods, **options)


@pytest.mark.usefixtures("short_searches")
def test_built_in_methods_owe_nothing_to_their_names():
    names = ["spo+", "cilo", "s-cilo", "fenchel-young"]
    copies = [replace(METHODS[name], name=f"own{n}") for n, name in enumerate(names)]
    built_in, own = run(names), run(copies)
    assert list(own.winners) == ["mse", "own0", "own1", "own2", "own3"]
    for ours, theirs in zip(built_in.candidates, own.candidates, strict=True):
        assert (ours.settings, ours.scores) == (theirs.settings, theirs.scores)


def test_settings_of_any_type_reach_the_loss_the_table_the_files_and_tensorboard(tmp_path):
    received = []

    def loss(oracle, **settings):
        received.append(settings)
        return Bent(oracle, **settings)

    plan = [
        {"bend": nn.Softplus(), "note": "../up", "rate": np.float32(0.5)},
        {"bend": nn.Softplus(3), "note": "../up", "rate": 0.5},
        {"bend": torch.square, "note": [None, float("inf"), "long" * 99], "rate": 1},
    ]
    result = run([Method("bent", loss, plan)], tmp_path)
    assert [each["bend"] for each in received] == [each["bend"] for each in plan]
    assert "\n  bent " in str(result).replace("*", " ")
    stored = json.loads((tmp_path / "results.json").read_text())
    assert list(stored["methods"]) == ["mse", "bent"]
    assert stored["candidates"][1]["settings"] == {"bend": "Softplus", "note": "../up", "rate": 0.5}
    runs = [*tmp_path.glob("tensorboard/search-1/bent_*")]
    assert len(runs) == 3
    for folder in runs:
        events = EventAccumulator(str(folder)).Reload()
        assert len(events.Scalars("val/regret")) == 2
        assert events.PluginTagToContent("hparams")


def test_only_declared_units_are_relative():
    received = {}

    def loss(oracle, **settings):
        received.update(settings)
        return Bent(oracle)

    plan = [{"a": 2, "b": 3, "slack": 4, "rate": 0.1}]
    result = run([Method("own", loss, plan, units={"a": "cost", "b": "regret"})])
    spread, regret = TASK.train[1].numpy().std(), result.winners["mse"].scores["train_mean_regret"]
    assert received == pytest.approx({"a": 2 * spread, "b": 3 * regret, "slack": 4})
    assert result.candidates[-1].settings == plan[0]


class Clairvoyant(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.ones(()))

    def forward(self, features):
        known, costs = map(torch.cat, zip(TASK.train, TASK.val, strict=True))
        return self.weight * costs[torch.cdist(features, known).argmin(1)]


@pytest.mark.parametrize("warm_start", [False, True])
def test_a_warm_start_runs_first_and_is_built_on(warm_start):
    starts = []

    def module(predictor, *arguments):
        starts.append(type(predictor))
        return module_for(predictor, *arguments)

    knows = Method("knows", Bent, RATE, warm_start=warm_start, exact=lambda *_: Clairvoyant())
    later = Method("later", Bent, RATE, module=module)
    result = run([later, knows] if warm_start else [knows, later])
    assert [candidate.name for candidate in result.candidates] == ["mse", "knows", "later_rate=0.1"]
    assert starts == [Clairvoyant if warm_start else predictors.Scaled]


def test_a_search_continues_only_with_the_same_settings(tmp_path, monkeypatch, caplog):
    def method(power):
        plan = [{"bend": nn.Softplus(power), "rate": rate} for rate in (0.1, 0.3)]
        return Method("bent", Bent, plan)

    def fail(*_):
        raise OSError("the power failed")

    with monkeypatch.context() as patch:
        patch.setattr("cilo_torch.training.SearchResult.save", fail)
        with pytest.raises(OSError, match="power"):
            run([method(2)], tmp_path)
    other = run([method(3)], tmp_path)
    assert "Continuing" not in caplog.text
    continued = run([method(2)], tmp_path)
    assert "after 3 candidates" in caplog.text
    assert continued.candidates == run([method(2)]).candidates != other.candidates


@pytest.mark.parametrize(
    ("change", "message"),
    [
        *(({"name": name}, "names a folder") for name in ("", "..", "a/b", "a\\b", "a\n", None)),
        ({"loss": losses.MSELoss(TASK.oracle)}, "an instance of MSELoss"),
        ({"plan": []}, "at least one"),
        ({"plan": {"rate": 0.1}}, "must be a list"),
        ({"plan": [*RATE, {"note": 1}]}, r"plan\[1\] of 'own' .* 'rate'"),
        ({"plan": [{"rate": "0.1"}]}, "positive number, got '0.1'"),
        ({"plan": [{"rate": 0.1, "bnd": 1}]}, "unexpected keyword argument 'bnd'"),
        ({"plan": [{"rate": 0.1, "note": "a"}], "units": {"note": "cost"}}, "must be a number"),
        ({"units": {"note": "euro"}}, "one of"),
        ({"step_share": 0}, "step_share"),
    ],
)
def test_a_bad_method_is_named(change, message):
    with pytest.raises((ValueError, TypeError), match=message):
        Method(**{"name": "own", "loss": Bent, "plan": RATE} | change)


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        ([Method("own", Bent, RATE), Method("Own", Bent, RATE)], "two methods are named 'Own'"),
        ([Method("cilo", Bent, RATE), "cilo"], "two methods are named 'cilo'"),
        ([Method("mse", Bent, RATE)], "two methods are named 'mse'"),
        (Method("own", Bent, RATE), "outside a list"),
        ([Bent], "your own Methods, got <class"),
    ],
)
def test_a_bad_list_of_methods_is_named(methods, message):
    with pytest.raises(ValueError, match=message):
        run(methods)
