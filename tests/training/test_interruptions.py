"""A run that is killed loses nothing that it finished."""

import os
from functools import partial
from pathlib import Path

import pytest
import torch
from lightning import Callback
from torch import nn
from torch.testing import assert_close

from cilo_torch import data, losses, oracles, predictors
from cilo_torch.cli import main
from cilo_torch.training import load, search
from tests import forks, networks


def die_while_saving(command):
    """The process dies with no clean-up, halfway through the bytes of its third last.ckpt."""
    write = Path.write_bytes

    def write_and_die(path, contents):
        write(path, contents)
        if "last" in path.name and torch.load(path)["epoch"] == 2:
            os.truncate(path, len(contents) // 2)
            os._exit(9)

    Path.write_bytes = write_and_die
    main(command)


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
    assert forks.status(forks.start(die_while_saving, [*fit, str(broken)])) == 9
    assert torch.load(broken / "last.ckpt")["epoch"] == 1
    assert list(broken.glob(".*.tmp"))
    main([*fit, str(broken), "--ckpt_path", str(broken / "last.ckpt")])
    assert not list(broken.glob(".*.tmp"))
    for name in ("last.ckpt", "best.ckpt"):
        models = (load(run / name, predictor=Forgetful(1, 1)) for run in (whole, broken))
        assert_close(*(model.predictor.state_dict() for model in models), atol=0, rtol=0)


@pytest.mark.usefixtures("short_searches")
@pytest.mark.parametrize("stop_at", [4, 6])
def test_an_interrupted_search_continues(tmp_path, stop_at):
    task, model = data.polynomial(60, grid=(3, 3), test_rows=20), predictors.MLP(5, 12, 4)

    def run(folder, stop_at=None, seed=0):
        Counter.fits, Counter.stop_at = 0, stop_at
        return search(
            model, task.oracle, task.train, task.val, test=task.test, methods=["spo+", "cilo"],
            seed=seed, seeds=2, directory=tmp_path / folder, progress=False,
            trainer={"max_steps": 2, "callbacks": [Counter()]},
        )  # fmt: skip

    whole = run("whole")
    with pytest.raises(OSError, match="power"):
        run("broken", stop_at)
    (unfinished,) = (tmp_path / "broken").glob("unfinished-*.ckpt")
    assert load(unfinished).decide(task.test[0]).shape == (20, 12)
    with pytest.raises(OSError, match="power"):  # Another search starts afresh, beside it.
        run("broken", 5, seed=1)

    resumed = run("broken")
    assert Counter.fits == 6 - (stop_at - 1)
    assert resumed.candidates == whole.candidates
    for method, predictor in whole.predictors.items():
        assert torch.equal(resumed.predictors[method](task.test[0]), predictor(task.test[0]))
    assert not unfinished.exists()
    assert len(list((tmp_path / "broken").glob("unfinished-*.ckpt"))) == 1


@pytest.mark.usefixtures("short_searches")
def test_a_network_that_deepcopy_refuses_continues_and_loads(tmp_path):
    network, *split = networks.make("weight-norm")
    arguments = network, oracles.Simplex(networks.COSTS), split, split
    options = {
        "methods": [],
        "seeds": 2,
        "directory": tmp_path,
        "trainer": {"callbacks": Counter()},
    }
    Counter.fits, Counter.stop_at = 0, 2
    with pytest.raises(OSError, match="power"):
        search(*arguments, **options)
    result = search(*arguments, **options)
    assert Counter.fits == 3
    loaded = load(tmp_path / "best.ckpt", predictor=network)
    assert torch.equal(loaded.predictor(split[0]), result.best(split[0]))


@pytest.mark.usefixtures("short_searches")
def test_a_search_that_is_killed_between_its_batches_of_models_ends_as_an_unbroken_one(tmp_path):
    task, model = data.polynomial(60, grid=(3, 3), test_rows=20), predictors.MLP(5, 12, 4)
    arguments = {"methods": ["spo+", "cilo"], "progress": False, "trainer": {"logger": False}}
    run = partial(search, model, task.oracle, task.train, task.val, **arguments)
    assert forks.status(forks.start(die_in_cilo, partial(run, directory=tmp_path))) == 9
    assert len(torch.load(next(tmp_path.glob("unfinished-*")))["candidates"]) == 8
    whole, continued = run(), run(directory=tmp_path)
    assert continued.candidates == whole.candidates
    assert torch.equal(continued.best(task.test[0]), whole.best(task.test[0]))


def die_in_cilo(run):
    losses.CILOLoss.__init__ = lambda *_, **__: os._exit(9)
    run()
