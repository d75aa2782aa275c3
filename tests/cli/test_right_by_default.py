"""Under default settings, scores can be believed and no input is lost."""

import csv
import io
import json
import re
import shutil
import subprocess
import sys
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pytest
import torch

from cilo_torch import data, inference, metrics, oracles, training
from cilo_torch.cli import main

TABLE = "--data.path t.csv --data.features x --data.costs [a,b] --trainer.default_root_dir out"
SEARCH = f"search {TABLE} --model.oracle Simplex --methods [mse]"
SERIES = "--data.path t.csv --data.time day --data.costs [a,b] --model.oracle Simplex"
BRIEF = "--methods [mse] --seeds 1 --trainer.max_steps 2 --trainer.default_root_dir out"


def cilo(command):
    main(command.split())


def refusal(command, capsys):
    with pytest.raises(SystemExit):
        cilo(command)
    return capsys.readouterr().err


def write(rows, path="t.csv", header="day,x,a,b"):
    lines = (",".join(map(str, row)) for row in rows)
    Path(path).write_text("\n".join([header, *lines, ""]), encoding="utf-8")


@pytest.fixture(autouse=True)
def rows(tmp_path, monkeypatch):
    """100 rows, of which t.csv has the first 80."""
    monkeypatch.chdir(tmp_path)
    numbers = np.random.default_rng(0).normal(5, 1, (100, 3)).round(3)
    rows = [(date(2025, 1, 1) + timedelta(n), *row) for n, row in enumerate(numbers)]
    write(rows[:80])
    return rows


def test_a_flat_baseline_is_scored_by_the_decisions_that_it_makes(rows):
    write([(*row, 7, 7) for row in rows], header="day,x,a,b,tariff_a,tariff_b")
    table = data.read_table("t.csv", costs=["a", "b"], time="day", baseline="tariff_*")
    oracle = oracles.Simplex(2)
    brief = {"methods": [], "seeds": 1, "trainer": {"max_steps": 2}, "progress": False}
    paid = table.costs[-20:].double() @ oracle(torch.ones(2)).double()
    result = training.backtest(table, oracle, folds=1, test_size=20, **brief)
    assert torch.equal(result.objectives["baseline"], paid)
    assert result.final.winners["baseline"].scores["val_cost"] == pytest.approx(paid.mean().item())


@pytest.mark.parametrize("shuffled", [False, True])
def test_a_grown_table_is_scored_only_where_the_model_was_not_trained(rows, shuffled, caplog):
    cilo(SEARCH)
    write(rows[::-1] if shuffled else rows)
    cilo("test --ckpt_path out/best.ckpt")
    assert f"the {12 + 20} instances held out" in caplog.text


def test_equal_rows_in_a_new_table_are_not_taken_for_old_ones(caplog):
    random = np.random.default_rng(0)
    write(random.integers(2, size=(80, 4)))
    cilo(SEARCH)
    write(random.integers(2, size=(50, 4)))
    cilo("test --ckpt_path out/best.ckpt")
    assert "all of" in caplog.text


def test_a_series_is_never_scored_on_periods_that_it_was_trained_on(rows, capsys, caplog):
    cilo(f"backtest {SERIES} --folds 1 --test_size 10 {BRIEF}")
    chosen_on = inference.Checkpoint("out/best.ckpt").seen.validation["cost"]
    assert "trained on" in refusal("test --ckpt_path out/best.ckpt", capsys)
    cilo("validate --ckpt_path out/best.ckpt")
    printed = re.search(r"val/cost\s+([\d.]+)", capsys.readouterr().out)[1]
    assert float(printed) == pytest.approx(chosen_on)
    write(rows[5:])
    cilo("validate --ckpt_path out/best.ckpt")
    assert "the 20 instances held out" in caplog.text


def test_a_model_that_is_trained_further_is_not_validated_on_its_old_training_rows(rows):
    cilo(SEARCH)
    first = inference.Checkpoint("out/best.ckpt").seen.parts
    write(rows)
    cilo(
        f"fit {TABLE} --model.oracle Simplex --model.start_from out/best.ckpt --trainer.max_steps 1"
    )
    second = inference.Checkpoint("out/best.ckpt").seen.parts
    assert not second[:80][first == 0].any()
    assert second.bincount().tolist() == [70, 15, 15]


def test_predict_writes_the_forecast_that_python_gives():
    cilo(f"fit {TABLE} --model.oracle Simplex --trainer.max_epochs 2")
    cilo("predict --ckpt_path out/best.ckpt")
    with open("decisions.csv") as file:
        written = [float(row["predicted_objective"]) for row in csv.DictReader(file)]
    features = data.read_table("t.csv", "x").features
    assert written == pytest.approx(inference.load("out/best.ckpt").predicted_objective(features))


def test_predict_replaces_its_own_file_and_no_input(capsys):
    Path("roads.csv").write_text("name,tail,head\na,s,t\nb,s,t\n")
    oracle = {"path": "roads.csv", "name": "name", "source": "s", "target": "t"}
    config = {"model": {"oracle": {"class_path": "from_edges", "init_args": oracle}}}
    Path("settings").write_text(json.dumps(config))
    cilo(f"search --config settings {TABLE} --methods [mse]")
    shutil.copy("t.csv", "moved.csv")
    Path("link.csv").hardlink_to("roads.csv")
    Path("other.lp").write_text("Minimize a End")
    write([[1]], "new.csv", "x")
    predict = "predict --ckpt_path out/best.ckpt --data.path new.csv --output"
    inputs = "t.csv moved.csv new.csv roads.csv link.csv settings other.lp out/best.ckpt"
    for name in inputs.split():
        before = Path(name).read_bytes()
        assert name in refusal(f"{predict} {name}", capsys)
        assert Path(name).read_bytes() == before
    Path("plan.csv").write_text("yesterday")
    cilo(f"{predict} plan.csv")
    assert Path("plan.csv").read_text().startswith("row,")


@pytest.mark.parametrize("loss", ["", "--model.loss PerturbationGradientLoss"])
def test_a_network_gets_a_trained_start_for_a_loss_that_needs_one(loss):
    flags = "--data.task_args.test_rows 10 --trainer.max_epochs 25 --trainer.logger false"
    cilo(f"fit --data.task polynomial --model.predictor MLP {flags} {loss}")
    task, model = data.polynomial(test_rows=2000), inference.load("runs/polynomial/best.ckpt")
    # From random weights these losses end above 20%.
    assert metrics.Regret(task.oracle)(model.predictor(task.test[0]), task.test[1]) < 0.1


def test_names_that_the_output_cannot_encode_stop_nothing(rows, monkeypatch):
    write(rows, header="day,x,Łódź,Győr")
    table = data.read_table("t.csv", costs=["Łódź", "Győr"], time="day")
    output = io.TextIOWrapper(io.BytesIO(), "ascii", write_through=True)
    monkeypatch.setattr(sys, "stdout", output)
    brief = {"methods": [], "seeds": 1, "trainer": {"max_steps": 2}}
    training.backtest(table, oracles.Simplex(2), folds=1, test_size=20, unit="zł", **brief)
    shutil.copy("t.csv", "Łódź.csv")
    cilo(f"{SEARCH} --data.costs [Łódź,Győr] --data.path Łódź.csv")
    assert rb"\u0141\xf3d\u017a: 70 train" in output.buffer.getvalue()


def test_a_config_is_utf8_in_any_locale(monkeypatch):
    Path("c.yaml").write_text("data:\n  path: t.csv\n  features: température\n", encoding="utf-8")
    settings = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    for name, value in (settings | {"PYTHONIOENCODING": "utf-8"}).items():
        monkeypatch.setenv(name, value)
    script = "import gc; gc.disable(); from cilo_torch.cli import main; main()"  # Imports faster.
    command = [sys.executable, "-c", script]
    printed = subprocess.check_output([*command, "search", "-c", "c.yaml", "--print_config"])
    assert "température".encode() in printed
