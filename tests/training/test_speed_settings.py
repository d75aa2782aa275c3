"""A search's time limit, its use of the cores, and its choice of device."""

import os
from dataclasses import replace

import pytest
import torch
from lightning import Callback
from torch import nn
from torch.testing import assert_close

from cilo_torch import data, losses
from cilo_torch.cli import main
from cilo_torch.training import METHODS, Method, _deadlines, _device, search
from cilo_torch.training._cores import side_by_side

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
    monkeypatch.setattr("cilo_torch.training._search.time", clock)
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
        "fully trained 1 of its 19 candidate models, and there is no model for cilo, s-cilo"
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


@pytest.mark.usefixtures("short_searches")
def test_sharing_the_cores_changes_no_result(monkeypatch, tmp_path):
    alone, forks, fork = run(trainer={"accelerator": "cpu"}), [], os.fork
    monkeypatch.setattr(os, "fork", lambda: forks.append(1) or fork())
    torch.set_num_threads(2)
    shared = run(trainer={"accelerator": "cpu"}, directory=tmp_path)
    assert (len(forks), torch.get_num_threads()) == (3, 2)
    assert [each.name for each in shared.candidates] == [each.name for each in alone.candidates]
    assert len([*tmp_path.glob("tensorboard/*/*rate*/events*")]) >= 6
    for name, predictor in alone.predictors.items():
        assert_close(shared.predictors[name].state_dict(), predictor.state_dict())
    run(trainer={"callbacks": [Callback()]}, methods=["spo+"])
    assert len(forks) == 3


def test_a_job_that_a_helper_fails_at_is_done_here():
    parent = os.getpid()

    def job(number):
        if number == 3 and os.getpid() != parent:
            raise MemoryError
        return 10 // (7 - number), os.getpid() == parent

    with side_by_side(job, range(8), 2) as results:
        assert [next(results)[1] for _ in range(7)] == [True, False, *[True] * 5]
        with pytest.raises(ZeroDivisionError):
            next(results)


@pytest.fixture
def slow_gpu(monkeypatch):
    """The choice alone sees a GPU, whose steps take longer than the CPU's."""
    timed, real = [], _device._step_time

    def step_time(predictor, criteria, batches, device):
        timed.append(device)
        return real(predictor, criteria, batches, "cpu") + (device == "cuda")

    monkeypatch.setattr(_device, "_has_gpu", lambda: True)
    monkeypatch.setattr(_device, "_step_time", step_time)
    return timed


@pytest.mark.usefixtures("short_searches")
def test_auto_times_both_devices_and_a_continued_search_keeps_the_choice(
    slow_gpu, tmp_path, caplog, monkeypatch
):
    untimed = run(methods=["spo+"], trainer={"accelerator": "cpu"})
    assert not slow_gpu
    options = {"methods": ["spo+"], "trainer": {"accelerator": "auto"}, "directory": tmp_path}
    with monkeypatch.context() as patch:
        patch.setitem(METHODS, "spo+", replace(METHODS["spo+"], module=lambda *_: 1 / 0))
        with pytest.raises(ZeroDivisionError):
            run(**options)
    assert slow_gpu == ["cpu", "cuda"]
    assert "Training on cpu: a step takes" in caplog.text
    assert_close(run(**options).best.state_dict(), untimed.best.state_dict())
    assert len(slow_gpu) == 2
    assert "Training on cpu, as this run did before" in caplog.text


def test_a_resumed_fit_keeps_its_device(slow_gpu, tmp_path):
    command = f"fit --data.task hinge --trainer.default_root_dir {tmp_path} --trainer.max_epochs"
    main(f"{command} 1".split())
    main(f"{command} 2 --ckpt_path {tmp_path}/last.ckpt".split())
    assert slow_gpu == ["cpu", "cuda"]
