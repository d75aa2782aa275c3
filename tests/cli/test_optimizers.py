"""`--optimizer` and `--lr_scheduler`, as Lightning's own command line has them."""

import pytest
import torch
from torch.testing import assert_close

from cilo_torch import data, losses
from cilo_torch.cli import main
from cilo_torch.inference import load

PLATEAU = (
    "--optimizer SGD --optimizer.lr 1 --lr_scheduler ReduceLROnPlateau --lr_scheduler.monitor "
    "val/regret --lr_scheduler.patience 0 --lr_scheduler.threshold 0.999"
)
FIT = "fit --data.task hinge --data.task_args.rows 40 --model.loss SPOPlusLoss"


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def fit(flags, folder="out", epochs=3):
    main(f"{FIT} {flags} --trainer.max_epochs {epochs} --trainer.default_root_dir {folder}".split())
    return torch.load(f"{folder}/last.ckpt")


def test_the_steps_are_those_of_a_plain_torch_loop():
    fit("--optimizer SGD --optimizer.lr 0", "start", epochs=1)
    fit("--optimizer SGD --optimizer.lr 0.1 --lr_scheduler ExponentialLR --lr_scheduler.gamma 0.5")
    task, model = data.hinge(rows=40), load("start/last.ckpt").predictor.requires_grad_()
    for rate in (0.1, 0.05, 0.025):
        model.zero_grad()
        loss = losses.SPOPlusLoss(task.oracle)(model(task.train[0]), task.train[1])
        (loss / model.cost_scale).backward()
        torch.optim.SGD(model.parameters(), rate).step()
    assert_close(load("out/last.ckpt").predictor.state_dict(), model.state_dict())


@pytest.mark.parametrize(
    ("flags", "rate"),
    [
        ("--optimizer AdamW --optimizer.lr 0.02", 0.02),
        ("--model.learning_rate 1 --lr_scheduler StepLR --lr_scheduler.step_size 2", 0.1),
        (PLATEAU, 0.01),
        (
            "--data.batch_size 20 --optimizer SGD --lr_scheduler CyclicLR --lr_scheduler.base_lr 0 "
            "--lr_scheduler.max_lr 1 --lr_scheduler.step_size_up 10",
            0.6,
        ),
    ],
)
def test_the_rate_is_the_schedulers(flags, rate):
    assert fit(flags)["optimizer_states"][0]["param_groups"][0]["lr"] == pytest.approx(rate)


def test_a_resumed_run_misses_no_step_of_a_plateau_scheduler():
    fit(PLATEAU, epochs=2)
    resumed = fit(f"{PLATEAU} --ckpt_path out/last.ckpt", epochs=4)
    assert resumed["optimizer_states"][0]["param_groups"][0]["lr"] == pytest.approx(0.001)


def test_a_run_resumes_with_its_own_optimizer_only(capsys):
    flags = "--optimizer RMSprop --lr_scheduler MultiStepLR --lr_scheduler.milestones [1,3]"
    whole = fit(flags, "whole", epochs=4)
    fit(flags, epochs=2)
    with pytest.raises(SystemExit):
        fit("--ckpt_path out/last.ckpt", epochs=4)
    assert "trained with RMSprop and MultiStepLR" in capsys.readouterr().err
    resumed = fit(f"{flags} --ckpt_path out/last.ckpt", epochs=4)
    assert_close(resumed["state_dict"], whole["state_dict"])


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--optimizer SGD --model.learning_rate 1", "set --optimizer.lr"),
        ("--optimizer SGD --model.loss SmoothedCILOLoss", "takes no optimiser"),
        ("--lr_scheduler StepLR", "step_size"),
    ],
)
def test_what_cannot_work_is_refused(flags, message, capsys):
    with pytest.raises(SystemExit):
        fit(flags)
    assert message in capsys.readouterr().err


def test_a_search_says_that_it_ignores_them(caplog):
    main(["search", "--data.task", "hinge", "--methods", "[]", "--optimizer", "SGD"])
    assert "search ignores optimizer" in caplog.text
