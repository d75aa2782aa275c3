"""Other people's networks and Trainer arguments, in a search and in the Lightning modules."""

import copy
import csv
import io
import sys
from dataclasses import replace

import pytest
import torch
from lightning import Callback, Trainer
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger
from lightning.pytorch.plugins import HalfPrecision
from torch import nn
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

from cilo_torch import losses, metrics, oracles
from cilo_torch.training import (
    DEFAULT_METHODS,
    METHODS,
    DecisionData,
    DecisionModule,
    SmoothedModule,
    load,
    search,
)
from tests import networks

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
ORACLE = oracles.Simplex(networks.COSTS)
BARE = {"accelerator": "cpu", "logger": False, "enable_checkpointing": False}
BARE |= {"enable_progress_bar": False, "enable_model_summary": False}


@pytest.fixture(autouse=True)
def _one_candidate_a_method(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    for name, method in METHODS.items():
        monkeypatch.setitem(METHODS, name, replace(method, plan=method.plan[3:4]))


class Watch(Callback):
    """Records each fit's steps, batches and validations. Every candidate shares the one copy."""

    def __init__(self):
        self.fits, self.rows, self.dtypes, self.modes = [], set(), [], []

    def __deepcopy__(self, memo):
        return self

    def on_train_start(self, trainer, module):
        self.batches = self.validations = 0
        self.dtypes.append(next(module.parameters()).dtype)

    def on_train_batch_start(self, trainer, module, batch, index):
        self.batches += 1
        self.rows |= set(batch[0][:, 0].tolist())
        self.modes.append(networks.modes(module.predictor))

    def on_validation_start(self, trainer, module):
        self.validations += 1

    def on_train_end(self, trainer, module):
        self.fits.append((trainer.global_step, self.batches, self.validations))


def run(trainer, network=None, split=None, **arguments):
    split = split or networks.make("tied")[1:]
    network = nn.Linear(4, 4) if network is None else network
    arguments = {"methods": ["spo+"], "batch_size": 6, "progress": False, "seeds": 1} | arguments
    return search(network, ORACLE, split, split, trainer=trainer, **arguments)


@pytest.mark.parametrize("name", networks.KINDS)
def test_every_default_method_trains(name, caplog):
    network, *split = networks.make(name)
    result = run({"max_steps": 2}, network, split, methods=DEFAULT_METHODS)
    assert [candidate.method for candidate in result.candidates] == list(DEFAULT_METHODS)
    assert not [record for record in caplog.records if record.name == "cilo_torch"]
    regret = metrics.Regret(ORACLE)(result.best(split[0]), split[1]).item()
    assert result.winners[result.best_method].scores["val_regret"] == pytest.approx(regret)


def test_s_cilo_is_left_out_in_one_line_where_it_cannot_run(caplog):
    class Recomputed(nn.Sequential):
        def forward(self, features):
            return checkpoint(self[1], self[0](features), use_reentrant=True)

    network = Recomputed(nn.Linear(4, 4), nn.Linear(4, 4))
    result = run({"max_steps": 1}, network, methods=["s-cilo"])
    assert list(result.winners) == ["mse"]
    (line,) = (record.getMessage() for record in caplog.records if record.name == "cilo_torch")
    assert "\n" not in line
    assert "s-CILO cannot linearise" in line
    assert "use_reentrant" in line


@pytest.mark.parametrize("switched_off", [False, True])
def test_a_frozen_part_stays_in_eval_mode_while_the_rest_trains(switched_off):
    network, *split = networks.make("frozen")
    expected = [True, *networks.modes(network)]  # The first is that of the scaling around it.
    if switched_off:
        network.eval()[1].requires_grad_(False)
        expected[2] = False
    before, modes, watch = copy.deepcopy(network.state_dict()), networks.modes(network), Watch()
    result = run({"max_steps": 2, "callbacks": watch}, network, split, methods=["s-cilo"])
    assert watch.modes == [expected] * 4
    assert [result.best.predictor[place].running_mean.any() for place in (1, 4)] == [False, True]
    assert networks.modes(network) == modes
    assert_close(network.state_dict(), before, atol=0, rtol=0)


@pytest.mark.parametrize(
    ("precision", "dtype", "in_s_cilo"),
    [
        ("64-true", torch.float64, torch.float64),
        ("bf16-true", torch.bfloat16, torch.float32),
        ("16-true", torch.float16, torch.float32),
        ("bf16-mixed", torch.float32, torch.float32),
    ],
)
def test_a_search_in_any_precision_gives_usable_predictors(precision, dtype, in_s_cilo):
    network, features, costs = networks.make("tied")
    features, costs, watch = 1e4 + features, 1e6 * costs, Watch()
    trainer = {"max_steps": 3, "precision": precision, "callbacks": watch, "logger": False}
    result = run(trainer, network, (features, costs), methods=DEFAULT_METHODS, directory="out")
    assert watch.dtypes == [dtype, dtype, dtype, in_s_cilo]
    assert len(watch.rows) == len(features[:, 0].unique())
    assert_close(
        load("out/best.ckpt", predictor=network).predictor(features), result.best(features)
    )
    for method, predictor in result.predictors.items():
        regret = metrics.Regret(ORACLE)(predictor(features), costs).item()
        assert result.winners[method].scores["val_regret"] == pytest.approx(regret)


@pytest.mark.parametrize("precision", ["16-true", "bf16-true"])
def test_half_weights_are_trained_and_scored_on_unrounded_costs(precision):
    features = torch.randn(64, 4)
    costs = 1e5 + features
    module = DecisionModule(nn.Linear(4, 4), losses.SPOPlusLoss(ORACLE), learning_rate=0.2)
    data = DecisionData(ORACLE, (features, costs), test=(features, costs))
    trainer = Trainer(max_steps=30, precision=precision, gradient_clip_val=10, **BARE)
    trainer.fit(module, data)
    (scores,) = trainer.test(module, data, verbose=False)
    regret = metrics.Regret(ORACLE, normalize=False)
    assert module.predictor.weight.itemsize == 2
    assert scores["test/mean_regret"] == pytest.approx(regret(module(features), costs).item())
    trainer.save_checkpoint("half.ckpt")
    assert regret(load("half.ckpt").predictor(features), costs) < 0.1
    assert type(trainer.precision_plugin) is HalfPrecision


def test_a_smoothed_module_takes_double_precision_and_refuses_half():
    split = networks.make("tied")[1:]
    loss = losses.SmoothedCILOLoss(ORACLE, slack=0.1, tol=0.2)
    module, data = SmoothedModule(nn.Linear(4, 4), loss, split), DecisionData(ORACLE, split, split)
    with pytest.raises(ValueError, match="bf16-true"):
        Trainer(max_steps=1, precision="bf16-true", **BARE).fit(module, data)
    assert module.predictor.weight.dtype == torch.float32
    Trainer(max_steps=1, precision="64-true", **BARE).fit(module, data)
    assert module(split[0].double()).dtype == torch.float64


@pytest.mark.parametrize(
    ("trainer", "steps_batches_validations"),
    [
        ({"max_epochs": 1, "max_steps": 9}, (4, 4, 4)),
        ({"max_epochs": 9, "max_steps": 3}, (3, 3, 3)),
        ({"max_epochs": 2, "limit_train_batches": 0.5}, (4, 4, 4)),
        ({"max_epochs": 2, "accumulate_grad_batches": 3}, (4, 8, 8)),
        ({"max_epochs": 4, "check_val_every_n_epoch": 2}, (16, 16, 2)),
        ({"max_epochs": 2, "val_check_interval": 0.5}, (8, 8, 4)),
        ({"max_steps": 2, "limit_val_batches": 0}, (2, 2, 0)),
        ({"min_steps": 320}, (320, 320, 10)),
        ({"max_time": {"seconds": 0}, "min_epochs": 2}, (8, 8, 0)),
        ({"fast_dev_run": 2}, (2, 2, 1)),
        ({"max_steps": 2, "barebones": True}, (2, 2, 2)),
    ],
    ids=str,
)
def test_the_schedule_is_the_one_asked_for(trainer, steps_batches_validations):
    watch = Watch()
    run(trainer | {"callbacks": watch})
    assert watch.fits == [steps_batches_validations]


def test_overfitting_repeats_the_same_rows():
    watch = Watch()
    run({"max_epochs": 3, "overfit_batches": 1, "callbacks": watch})
    assert (len(watch.rows), watch.fits) == (6, [(3, 3, 3)])


def test_validation_and_test_rows_can_be_limited():
    features, costs = split = torch.randn(9000, 4), torch.randn(9000, 4)
    trainer = {"max_steps": 2, "limit_val_batches": 1, "limit_test_batches": 0.5}
    result = run(trainer, split=split, test=split)
    expected = metrics.Regret(ORACLE)(result.predictors["spo+"](features[:4500]), costs[:4500])
    assert result.winners["spo+"].scores["test_regret"] == pytest.approx(expected.item())


def test_loggers_checkpoints_and_folders_are_used(tmp_path):
    trainer = {"logger": CSVLogger("mine"), "callbacks": ModelCheckpoint("saved")}
    run(trainer | {"max_steps": 2, "default_root_dir": "root"}, methods=["spo+", "cilo"])
    with next((tmp_path / "mine").rglob("metrics.csv")).open() as file:
        rows = list(csv.DictReader(file))
    counts = [sum(bool(row[name]) for row in rows) for name in ("val/regret", "cilo/val_regret")]
    assert counts == [4, 1]
    assert len(list((tmp_path / "saved").iterdir())) == 2
    assert (tmp_path / "root/best.ckpt").exists()
    assert (tmp_path / "root/tensorboard").exists()

    run({"max_steps": 1, "logger": False, "enable_checkpointing": True}, directory="quiet")
    assert not (tmp_path / "quiet/tensorboard").exists()
    assert len(list((tmp_path / "quiet/checkpoints").iterdir())) == 1


@pytest.mark.parametrize(
    "trainer",
    [
        {"devices": 2, "accelerator": "cpu"},
        {"precision": "8-true"},
        {"limit_train_batches": 0},
        {"max_steps": 0},
        {"max_epoch": 3},
    ],
    ids=str,
)
def test_a_setting_that_cannot_be_used_is_refused_by_name_before_any_work(trainer, tmp_path):
    with pytest.raises((ValueError, TypeError), match=f"(?i){next(iter(trainer))}"):
        run(trainer, directory="out")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("terminal", "trainer", "drawn"),
    [(True, {}, True), (False, {}, False), (True, {"enable_progress_bar": False}, False)],
)
def test_the_bar_is_drawn_only_on_a_terminal(terminal, trainer, drawn, monkeypatch):
    stream = io.StringIO()
    stream.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", stream)
    run(trainer, methods=[], progress=True)
    assert ("\r" in stream.getvalue()) == drawn
