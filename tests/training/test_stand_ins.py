"""Training on a pool or a relaxation, and judging on the exact problem."""

import json
import time
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

from cilo_torch import data, losses, metrics, oracles, predictors, training
from cilo_torch.cli import main
from cilo_torch.training import _stand_ins

TOURS = ["--data.task", "tours", "--data.task_args", "{rows: 40, cities: 7, test_rows: 10}"]


@pytest.fixture
def task(short_searches):
    return data.tours(40, cities=7, test_rows=20)


def search(task, oracle=None, **options):
    predictor = predictors.Linear(10, task.oracle.dim)
    return training.search(
        predictor,
        oracle or task.oracle,
        task.train,
        task.val,
        test=task.test,
        progress=False,
        **options,
    )


@pytest.mark.parametrize("train_on", ["pool", "relaxation"])
def test_scores_and_checkpoints_use_the_exact_oracle(task, train_on, tmp_path):
    result = search(task, train_on=train_on, directory=tmp_path, trainer={"logger": False})
    features, costs = task.test
    for method in training.DEFAULT_METHODS:
        regret = metrics.Regret(task.oracle)(result.predictors[method](features), costs)
        assert result.winners[method].scores["test_regret"] == pytest.approx(regret.item())
    assert type(training.load(tmp_path / "best.ckpt").oracle) is oracles.TravellingSalesman
    assert json.loads((tmp_path / "results.json").read_text())["trained_on"] == train_on
    assert f"trained on the {train_on}" in str(result)


@pytest.mark.parametrize("train_on", ["exact", "pool", "relaxation"])
def test_the_loss_gets_the_stand_in(task, train_on):
    seen = []

    def loss(oracle):
        seen.append(oracle)
        return training.METHODS["spo+"].loss(oracle)

    search(task, methods=[training.Method("own", loss, [{"rate": 0.1}] * 2)], train_on=train_on)
    kinds = {
        "exact": oracles.TravellingSalesman,
        "pool": oracles.Pool,
        "relaxation": oracles.LinearProgram,
    }
    assert [type(oracle) for oracle in seen] == [kinds[train_on]] * 2
    assert (seen[0] is not seen[1]) == (train_on == "pool")


@pytest.mark.parametrize(("tight", "expected"), [(0.0, "pool"), (1.0, "relaxation")])
def test_slow_solves_are_noticed_and_said(task, tight, expected, monkeypatch, caplog):
    assert search(task, methods=[]).trained_on == "exact"
    monkeypatch.setattr(_stand_ins, "_work_of_a_solve", lambda problem: 1e9)
    monkeypatch.setattr(_stand_ins, "_TIGHT", tight)
    assert search(task, methods=["spo+"]).trained_on == expected
    assert "slow to solve" in caplog.text


@pytest.mark.parametrize(
    ("oracle", "expected"),
    [
        (oracles.Knapsack([3, 5, 7] * 4, 30, maximize=True), "exact"),
        (oracles.Knapsack([[2, 2, 2], [1, 1, 1]], [3, 9], maximize=True), "pool"),
        (oracles.Knapsack([[2, 2, 2], [1, 1, 1]], [4, 9], maximize=True), "relaxation"),
        (oracles.from_function(lambda costs: time.sleep(0.001) or costs < 0, 3), "exact"),
    ],
)
def test_the_choice_follows_the_problem_and_no_clock(oracle, expected):
    splits = training.DecisionData(oracle, (torch.ones(4, 1), 1 + torch.rand(4, oracle.dim)))
    assert _stand_ins.choose_stand_in("auto", splits, 500_000) == expected


@pytest.mark.parametrize(("train_on", "steps", "rows"), [("exact", 10, 200), ("pool", 5, 50)])
def test_slow_solves_get_fewer_and_smaller_batches(short_searches, train_on, steps, rows):
    sizes = []

    class Counting(losses.MSELoss):
        def row_losses(self, problem, predicted, true):
            sizes.append(len(true))
            return super().row_losses(problem, predicted, true)

    method = training.Method("own", Counting, [{"rate": 0.1}], min_batch_size=4096)
    search(data.tours(200, cities=5, test_rows=4), methods=[method], train_on=train_on)
    assert sizes == [rows] * steps


def test_solves_that_stop_early_mark_the_result(task):
    result = search(task, task.oracle.with_effort(gap=0.5), methods=[])
    assert result.stopped_early > 0
    assert "approximate" in str(result)


def test_a_fit_on_a_pool_resumes_exactly(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def fit(folder, *more):
        flags = [
            "--model.pool_share",
            "0.2",
            "--data.batch_size",
            "10",
            "--trainer.max_epochs",
            "4",
        ]
        main(["fit", *TOURS, *flags, "--trainer.default_root_dir", folder, *more])

    fit("whole")
    stop = (
        "{class_path: EarlyStopping, init_args: {monitor: val/regret, patience: 1, min_delta: 9}}"
    )
    fit("parts", f"--trainer.callbacks+={stop}")
    assert torch.load("parts/last.ckpt")["global_step"] == 8
    fit("parts", "--ckpt_path", "parts/last.ckpt")
    assert_close(*(torch.load(f"{name}/last.ckpt")["state_dict"] for name in ("whole", "parts")))


def test_a_fit_on_the_relaxation_decides_whole_tours(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    main(["fit", *TOURS, "--model.train_on", "relaxation", "--trainer.max_epochs", "1"])
    main(["predict", "--ckpt_path", "runs/tours/best.ckpt"])
    tour = Path("decisions.csv").read_text().splitlines()[1].split(",")[-1]
    assert sorted(tour.split(" > ")) == list("0123456")
