"""A run that is killed loses nothing that it finished."""

import subprocess
import sys
from pathlib import Path

import pytest
import torch
from lightning import Callback
from torch import nn
from torch.testing import assert_close

from cilo_torch import data, predictors
from cilo_torch.cli import main
from cilo_torch.training import load, search

# The process dies with no clean-up, halfway through the bytes of its third last.ckpt.
DIES_WHILE_SAVING = """
import os, sys, torch
from cilo_torch.cli import main
save = torch.save
def save_and_die(contents, path):
    save(contents, path)
    if "last" in str(path) and contents["epoch"] == 2:
        os.truncate(path, os.path.getsize(path) // 2)
        os._exit(9)
torch.save = save_and_die
main(sys.argv[1:])
"""


class Forgetful(nn.Sequential):
    def __init__(self, in_features: int, out_features: int):
        super().__init__(nn.Linear(in_features, 8), nn.Dropout(), nn.Linear(8, out_features))


class Counter(Callback):
    fits, stop_at = 0, None

    def on_fit_start(self, trainer, module):
        Counter.fits += 1
        if Counter.fits == Counter.stop_at:
            raise OSError("the power failed")


def test_a_fit_killed_while_saving_resumes_with_its_noise_and_dropout(tmp_path):
    command = "fit --data.task hinge --data.task_args.rows 100 --data.batch_size 16 "
    command += "--model.predictor tests.training.test_interruptions.Forgetful "
    command += "--model.loss FenchelYoungLoss --trainer.max_epochs 4 --trainer.val_check_interval 3"
    fit = [*command.split(), "--trainer.default_root_dir"]
    whole, broken = tmp_path / "whole", tmp_path / "broken"
    main([*fit, str(whole)])
    command = [sys.executable, "-c", DIES_WHILE_SAVING, *fit, broken]
    assert subprocess.run(command, cwd=Path(__file__).parents[2]).returncode == 9
    assert torch.load(broken / "last.ckpt")["epoch"] == 1
    main([*fit, str(broken), "--ckpt_path", str(broken / "last.ckpt")])
    for name in ("last.ckpt", "best.ckpt"):
        models = (load(run / name, predictor=Forgetful(1, 1)) for run in (whole, broken))
        assert_close(*(model.predictor.state_dict() for model in models), atol=0, rtol=0)


@pytest.mark.parametrize("stop_at", [9, 15])
def test_an_interrupted_search_continues(tmp_path, stop_at):
    task, model = data.polynomial(60, grid=(3, 3), test_rows=20), predictors.MLP(5, 12, 4)

    def run(folder, stop_at=None, seed=0):
        Counter.fits, Counter.stop_at = 0, stop_at
        return search(
            model, task.oracle, task.train, task.val, test=task.test, methods=["spo+", "cilo"],
            seed=seed, directory=tmp_path / folder, progress=False,
            trainer={"max_steps": 2, "callbacks": [Counter()]},
        )  # fmt: skip

    whole = run("whole")
    with pytest.raises(OSError, match="power"):
        run("broken", stop_at)
    (unfinished,) = (tmp_path / "broken").glob("unfinished-*.ckpt")
    assert load(unfinished).decide(task.test[0]).shape == (20, 12)
    with pytest.raises(OSError, match="power"):  # Another search starts afresh, beside it.
        run("broken", 12, seed=1)

    resumed = run("broken")
    assert Counter.fits == 18 - (stop_at - 1)
    assert resumed.candidates == whole.candidates
    for method, predictor in whole.predictors.items():
        assert torch.equal(resumed.predictors[method](task.test[0]), predictor(task.test[0]))
    assert not unfinished.exists()
    assert len(list((tmp_path / "broken").glob("unfinished-*.ckpt"))) == 1
