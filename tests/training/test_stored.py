"""Files that release 0.1.0 wrote still open and resume. Never write these files again.

The runs used the commands below. expected.pt holds what the release gave.
"""

import re
import shutil
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

from cilo_torch.cli import main
from cilo_torch.training import load

STORED = Path(__file__).parent / "stored/release_0.1.0"
SHOP = (
    "--data.path shop.csv --data.features [heat,wind] --data.costs profit_* --data.keys day "
    "--model.oracle TopK --model.oracle.k 1 --model.oracle.maximize true --trainer.accelerator cpu"
)


@pytest.fixture(autouse=True)
def expected(tmp_path, monkeypatch):
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return torch.load("expected.pt")


def test_an_unfinished_search_opens_as_a_checkpoint_and_is_left_alone(expected):
    (unfinished,) = Path("search").glob("unfinished-*")
    before = load(unfinished).decide(expected["table"])
    assert before.sum(1).tolist() == [1] * len(before)
    main(f"search {SHOP} --methods [] --trainer.default_root_dir search".split())
    assert load(unfinished).decide(expected["table"]).equal(before)


def test_a_fit_resumes(expected):
    assert_close(load("fit/last.ckpt").predictor(expected["table"]), expected["fit"])
    fit = f"fit {SHOP} --data.batch_size 14 --trainer.max_epochs 4 --trainer.default_root_dir fit"
    main([*fit.split(), "--ckpt_path", "fit/last.ckpt"])
    resumed = load("fit/last.ckpt").predictor(expected["table"])
    assert_close(resumed, expected["resumed_fit"], atol=1e-4, rtol=0)


def test_a_checkpoint_knows_the_held_out_part_of_its_table(caplog, capsys):
    main(["test", "--ckpt_path", "fit/last.ckpt", "--data.path", "shop.csv"])
    assert "the 6 instances held out" in caplog.text
    (printed,) = re.findall(r"test/cost[^\d]+([\d.]+)", capsys.readouterr().out)
    assert float(printed) == pytest.approx(1.68)


@pytest.mark.parametrize("name", ["from_file", "from_cvxpy"])
def test_a_compiled_problem_decides_as_it_did(expected, name):
    model, features = load(f"{name}.ckpt"), expected["features"]
    costs = model.predictor(features).detach()
    assert_close(model.decide(features), expected[name]["decisions"])
    assert_close(model.oracle.value(costs), expected[name]["values"])
    assert_close(model.oracle.variables(costs), expected[name]["variables"])
