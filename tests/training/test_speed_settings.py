"""A search's time limit, its use of the cores, and its choice of device."""

import pytest
import torch
from lightning import Callback
from torch import nn

from cilo_torch import data, losses, predictors, training
from cilo_torch.cli import main
from cilo_torch.training import Method, _deadlines, _device, search

TASK = data.polynomial(60, grid=(3, 3), test_rows=1)


def run(**options):
    torch.manual_seed(0)
    model = nn.Linear(5, TASK.oracle.dim)
    return search(model, TASK.oracle, TASK.train, TASK.val, progress=False, **options)


class Steps(Callback):
    """Counts each fit's steps. All the steps together serve as a clock."""

    fits: list  # A search copies its callbacks.

    def on_train_start(self, *_):
        Steps.fits.append([])

    def on_train_batch_start(self, trainer, module, *_):
        Steps.fits[-1].append(module._present_rate())


@pytest.fixture
def fits(monkeypatch):
    Steps.fits = []
    clock = type("Clock", (), {"monotonic": lambda: float(sum(map(len, Steps.fits)))})
    monkeypatch.setattr(_deadlines, "time", clock)
    return Steps.fits


def test_the_methods_share_the_time_and_their_rates_fall_within_it(fits):
    result = run(methods=["spo+", "cilo"], time_limit=120, trainer={"callbacks": [Steps()]})
    assert [len(rates) for rates in fits] == [10] * 12
    assert all(rates[-1] <= rates[0] / 4 for rates in fits)
    assert list(result.winners) == ["mse", "spo+", "cilo"]


def test_with_no_time_the_best_so_far_is_returned(fits, caplog):
    result = run(time_limit=1, trainer={"callbacks": [Steps()]})
    assert (sum(map(len, fits)), list(result.winners)) == (1, ["mse", "spo+"])
    assert (
        "1 of the 19 candidate models were fully trained, and there is no model for cilo, s-cilo"
        in caplog.text
    )
    assert [each.cut_short for each in result.candidates] == [False, True]
    with pytest.raises(ValueError, match="time_limit must be a positive number"):
        run(time_limit=0)


class Perverse(losses.RowLoss):
    def row_losses(self, problem, predicted, true):
        return (predicted + true).square().sum(-1)


def test_a_hopeless_candidate_stops_half_way(fits):
    methods = ["spo+", Method("perverse", Perverse, [{"rate": 3.0}])]
    run(methods=methods, trainer={"callbacks": [Steps()], "max_steps": 40})
    assert len(fits[0]) == 40
    assert 20 <= len(fits[-1]) < 30


@pytest.fixture
def gpu(monkeypatch):
    """Only the choice of a device sees this GPU."""
    monkeypatch.setattr(_device, "_has_gpu", lambda: True)


@pytest.mark.usefixtures("gpu")
@pytest.mark.parametrize(("hidden", "device"), [(64, "cpu"), ([512, 512], "cuda")])
def test_the_size_of_a_step_chooses_the_device(hidden, device):
    task = data.polynomial(rows=256, test_rows=1)
    arguments = [losses.SPOPlusLoss(task.oracle)], training.DecisionData(task.oracle, task.train)
    model = predictors.MLP(5, 40, hidden)
    assert training.choose_accelerator(model, *arguments, {}) == device
    assert training.choose_accelerator(model, *arguments, {}, stored="cpu") == "cpu"
    assert training.choose_accelerator(model, *arguments, {"accelerator": "cpu"}) is None


@pytest.mark.usefixtures("gpu")
def test_a_resumed_fit_keeps_its_device(tmp_path, monkeypatch, caplog):
    command = f"fit --data.task hinge --trainer.default_root_dir {tmp_path} --trainer.max_epochs"
    main(f"{command} 1".split())
    monkeypatch.setattr(_device, "_LARGE_STEP", 0)
    main(f"{command} 2 --ckpt_path {tmp_path}/last.ckpt".split())
    assert "Training on cpu, as this run did before" in caplog.text


@pytest.mark.usefixtures("short_searches")
def test_training_on_the_cpu_leaves_a_gpu_asleep(monkeypatch):
    def woken(*_):
        raise AssertionError("CUDA was started")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    for name in ("get_rng_state", "get_rng_state_all", "init"):
        monkeypatch.setattr(torch.cuda, name, woken)
    assert "spo+" in run(methods=["spo+"], trainer={"accelerator": "cpu"}).winners
