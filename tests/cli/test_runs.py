"""Runs of the command that are moved, stopped, out of room, or given settings to honour."""

import csv
import os
import resource
import shutil
import signal
import subprocess
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest
import torch
from lightning import Callback
from torch import nn
from torch.testing import assert_close

from cilo_torch import data, metrics
from cilo_torch._commands import progress
from cilo_torch._files import replacing
from cilo_torch.cli import main
from cilo_torch.inference import DecisionModel, load

TASK = """--data.task polynomial --data.task_args {"rows":48,"test_rows":8} --data.batch_size 12"""
FIT = f"fit {TASK} --model.loss FenchelYoungLoss --trainer.max_epochs 3"
SEARCH = f"search {TASK} --methods [spo+] --trainer.max_steps 2"
INTO = "--trainer.default_root_dir"

pytestmark = pytest.mark.filterwarnings("error::pytest.PytestUnhandledThreadExceptionWarning")


class Send(Callback):
    """Sends this process a signal during a training step, counted over all fits."""

    steps = 0

    def __init__(self, number: int, step: int):
        self.number, self.step, Send.steps = number, step, 0

    def on_train_batch_start(self, *_):
        Send.steps += 1
        if Send.steps == self.step:
            signal.raise_signal(self.number)


class PartlyFrozen(nn.Sequential):
    def __init__(self, in_features: int, out_features: int):
        fixed, free = nn.BatchNorm1d(in_features).eval(), nn.BatchNorm1d(out_features)
        super().__init__(fixed, nn.Linear(in_features, out_features), free)


def sending(number, step):
    flag = "--trainer.callbacks"
    return f"{flag}+ {__name__}.Send {flag}.number {number:d} {flag}.step {step}"


def cilo(command):
    main(command.split())


def fails(command, capsys, status=2):
    """The one line of the error."""
    capsys.readouterr()
    with pytest.raises(SystemExit) as stop:
        cilo(command)
    (line,) = capsys.readouterr().err.splitlines()
    assert stop.value.code == status, line
    assert not list(Path().rglob("*.tmp"))
    return line


def weights(path):
    return load(path).predictor.state_dict()


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).glob("*.ckpt")}


def predicted_objectives():
    with open("decisions.csv") as file:
        return torch.tensor([float(row["predicted_objective"]) for row in csv.DictReader(file)])


@contextmanager
def files_of_at_most(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    cilo(f"{FIT} {INTO} {folder}")
    return folder


@pytest.fixture(autouse=True)
def _beside_a_copy_of_a_finished_run(finished, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(finished, "run")
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    assert signal.signal(signal.SIGINT, earlier) is signal.default_int_handler


@pytest.mark.parametrize(
    ("last", "target"), [("run/last.ckpt", "run"), ("run/last.ckpt", "new"), ("copy.ckpt", "run")]
)
def test_a_moved_run_keeps_its_best_model(finished, last, target):
    state = torch.load("run/last.ckpt")
    state["state_dict"]["predictor.predictor.bias"].neg_()  # What follows can only be worse.
    torch.save(state, last)
    original, source = contents(finished), contents("run")
    cilo(f"{FIT} --trainer.max_epochs 4 --ckpt_path {last} {INTO} {Path(target).resolve()}")
    assert contents(target)["best.ckpt"] == original["best.ckpt"]
    assert torch.load(f"{target}/last.ckpt")["epoch"] == 3
    assert contents(finished) == original
    assert target == "run" or contents("run") == source


@pytest.mark.parametrize("damaged", [False, True])
def test_a_lost_best_checkpoint_is_replaced_by_one_no_worse_than_the_last(damaged, caplog):
    task = data.polynomial(rows=48, test_rows=8)

    def regret(path):
        return metrics.Regret(task.oracle)(load(path).predictor(task.val[0]), task.val[1])

    before = regret("run/last.ckpt")
    os.truncate("run/best.ckpt", 100) if damaged else os.remove("run/best.ckpt")
    cilo(f"{FIT} --trainer.max_epochs {3 + damaged} --ckpt_path run/last.ckpt {INTO} run")
    assert regret("run/best.ckpt") <= before
    assert "Found no best.ckpt" in caplog.text
    assert Path("run/earlier-1/best.ckpt").exists() == damaged


@pytest.mark.parametrize(
    ("number", "step"), [(signal.SIGTERM, 2), (signal.SIGINT, 7), (signal.SIGTERM, 8)]
)
def test_a_stopped_fit_saves_its_step_and_ends_as_an_unbroken_one(number, step, capsys):
    line = fails(f"{FIT} {INTO} out {sending(number, step)}", capsys, 128 + number)
    assert number.name in line
    assert line.endswith("--ckpt_path out/last.ckpt")
    assert torch.load("out/last.ckpt")["global_step"] == step
    cilo(f"{FIT} {INTO} out --ckpt_path out/last.ckpt")
    for name in ("last.ckpt", "best.ckpt"):
        assert_close(weights(f"out/{name}"), weights(f"run/{name}"), atol=0, rtol=0)


@pytest.mark.parametrize(
    "settings",
    [
        "--trainer.accumulate_grad_batches 3 --trainer.val_check_interval 2",
        "--trainer.check_val_every_n_epoch 2 --trainer.limit_train_batches 3",
    ],
)
def test_a_stopped_fit_keeps_its_schedule(settings, capsys):
    cilo(f"{FIT} {settings} {INTO} whole")
    fails(f"{FIT} {settings} {INTO} out {sending(signal.SIGTERM, 5)}", capsys, 143)
    cilo(f"{FIT} {settings} {INTO} out --ckpt_path out/last.ckpt")
    for name in ("last.ckpt", "best.ckpt"):
        assert_close(weights(f"out/{name}"), weights(f"whole/{name}"), atol=0, rtol=0)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_stopped_search_continues(number, capsys, caplog):
    search = f"{SEARCH} {INTO} out --trainer.enable_progress_bar false"
    assert "repeat the command" in fails(f"{search} {sending(number, 11)}", capsys, 128 + number)
    os.rename("out", "moved")
    cilo(f"{search} {INTO} moved {sending(number, 0)}")
    assert "after 6 candidates" in caplog.text
    assert Send.steps == 2


@pytest.mark.parametrize(
    ("command", "size", "named"),
    [
        (FIT, 100, "config.yaml"),
        (FIT, 8000, "run/best.ckpt"),
        (f"{FIT} --trainer.log_every_n_steps 1 --data.batch_size 1", 4000, "run/tensorboard"),
        (f"{SEARCH} --trainer.enable_progress_bar false", 4000, "run/unfinished-"),
        ("predict --ckpt_path run/best.ckpt", 100, "decisions.csv"),
    ],
    ids=["config", "checkpoint", "logs", "journal", "decisions"],
)
def test_a_full_disk_gets_one_line_and_leaves_earlier_results(command, size, named, capsys):
    Path("decisions.csv").write_text("earlier")
    before, hook = contents("run"), threading.excepthook
    with files_of_at_most(size):
        line = fails(f"{command} {INTO} run", capsys)
    assert line.startswith("cilo: error: cannot write ")
    assert named in line
    assert contents("run") == before
    assert Path("decisions.csv").read_text() == "earlier"
    assert threading.excepthook is hook


def test_a_folder_or_a_file_in_the_way_is_named(capsys):
    predict = "predict --ckpt_path run/best.ckpt --output"
    assert fails(f"{predict} run", capsys).endswith("cannot write run: Is a directory")
    assert "a file stands where its folder" in fails(f"{predict} run/last.ckpt/d.csv", capsys)


def test_only_temporary_files_of_ended_processes_are_removed():
    ended = subprocess.Popen(["true"])
    ended.wait()
    kept = {f".best.ckpt.{os.getppid()}.tmp", f".notes.{ended.pid}.tmp"}
    for name in (*kept, f".last.ckpt.{ended.pid}.tmp", f".d.csv.{ended.pid}.tmp"):
        Path(name).touch()
    with replacing("d.csv") as temporary:
        temporary.touch()
    assert {path.name for path in Path().glob(".*.tmp")} == kept


def test_a_log_file_gets_lines_now_and_then_in_place_of_a_bar(capsys, monkeypatch):
    cilo(f"{FIT} {INTO} out")
    assert "Epoch" not in capsys.readouterr().out
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_LINES", 0)
    cilo(f"{FIT} {INTO} out")
    printed = capsys.readouterr().out
    assert "\nEpoch 2, step 12, validation regret" in printed
    assert "\r" not in printed


@pytest.mark.parametrize(
    ("command", "named"),
    [
        ("predict --ckpt_path run/best.ckpt --trainer.devices 2", "devices"),
        ("predict --ckpt_path run/best.ckpt --trainer.limit_predict_batches 1", "limit_predict"),
        ("test --ckpt_path run/best.ckpt --trainer.precision transformer-engine", "transformer-e"),
        ("online --trainer.precision 64-true", "64-true"),
        (f"{FIT} --trainer.barebones true", "barebones"),
    ],
)
def test_a_setting_that_cannot_be_used_is_refused_by_name(command, named, capsys):
    assert named in fails(command, capsys)


def test_a_training_config_serves_predict_which_names_what_it_leaves(caplog):
    Path("config.yaml").write_text("trainer: {accelerator: cuda, devices: 2, max_epochs: 3}")
    cilo("predict --ckpt_path run/best.ckpt --config config.yaml")
    assert "predict does not use trainer.accelerator=cuda, trainer.devices=2" in caplog.text
    assert Path("decisions.csv").exists()


@pytest.mark.parametrize("precision", ["bf16-true", "16-true", "bf16-mixed"])
def test_predict_uses_the_precision(precision):
    cilo(f"predict --ckpt_path run/best.ckpt --trainer.precision {precision}")
    model, task = load("run/best.ckpt"), data.polynomial(rows=48, test_rows=8)
    exact = model.predicted_objective(task.test[0])
    assert 1e-5 < (predicted_objectives() / exact - 1).abs().max() < 0.05


def test_predict_gives_a_predictor_without_scaling_its_own_precision():
    task, line = data.polynomial(rows=48, test_rows=8), nn.Linear(5, 40)
    model = DecisionModel(line, task.oracle).calibrated(*task.val)
    model.save("bare.ckpt")
    cilo(f"predict --ckpt_path bare.ckpt {TASK} --trainer.precision 64-true")
    assert_close(predicted_objectives(), model.predicted_objective(task.test[0]).float())


def test_a_fit_leaves_a_frozen_layer_in_eval_mode():
    cilo(f"{FIT} --model.predictor {__name__}.PartlyFrozen {INTO} out")
    fixed, _, free = load("out/last.ckpt", predictor=PartlyFrozen(5, 40)).predictor.predictor
    assert (fixed.num_batches_tracked, free.num_batches_tracked) == (0, 12)


def test_a_minimum_length_lifts_the_default_maximum(monkeypatch):
    monkeypatch.setattr("cilo_torch._commands.fit._EPOCHS", 1)
    cilo(f"fit {TASK} --trainer.min_steps 7 {INTO} out")
    assert torch.load("out/last.ckpt")["global_step"] == 8
