"""Backtests, from a table to the report and to tomorrow's decisions."""

import csv
import json
import re
from datetime import datetime, timedelta
from html.parser import HTMLParser
from pathlib import Path

import joblib
import numpy as np
import pytest
import torch
from lightning import Callback
from torch import nn
from torch.testing import assert_close

from cilo_torch import oracles, predictors
from cilo_torch.cli import main
from cilo_torch.data import read_table
from cilo_torch.inference import load, save
from cilo_torch.training import backtest, search_series
from cilo_torch.training._bootstrap import total_gain

DAYS, ITEMS = 110, 4
ORACLE = oracles.TopK(ITEMS, 1, maximize=False)
COMMAND = (
    "--data.path t.csv --data.time time --data.costs price --data.features load "
    "--model.oracle TopK --model.oracle.k 1 --model.oracle.maximize false "
    "--trainer.max_steps 2 --trainer.default_root_dir o"
)


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(noise=0.5, change=lambda prices: None, name="forecast", path="t.csv"):
    """The load tells most of the price. The user's forecast has this much noise, and is recent."""
    random = np.random.default_rng(0)
    load = random.normal(size=DAYS * ITEMS)
    prices = (10 + load + 0.3 * random.normal(size=len(load))).round(3)
    forecast = (prices + noise * random.normal(size=len(load))).round(3)
    forecast[: 50 * ITEMS] = np.nan
    change(prices)
    times = [datetime(2021, 1, 1) + timedelta(hours=6 * n) for n in range(len(load))]
    with open(path, "w", newline="") as file:
        rows = zip(times, prices, load, forecast, strict=True)
        csv.writer(file).writerows([["time", "price", "load", name], *rows])
    return prices.reshape(DAYS, ITEMS)


def run(baseline="forecast", delay=0, steps=4, trainer=(), **options):
    table = read_table("t.csv", "load", "price", time="time", baseline=baseline, delay=delay)
    trainer = {
        "accelerator": "cpu",
        "max_steps": steps,
        "val_check_interval": steps // 2,
        "log_every_n_steps": steps,
        **dict(trainer),
    }
    small = {"folds": 2, "test_size": 15, "seeds": 1, "progress": False, "trainer": trainer}
    return backtest(table, ORACLE, **small | options)


def test_the_figures_are_those_of_the_predictions_and_the_files_hold_them():
    prices = write(noise=2)[-30:]
    result = run(steps=40, directory="o", unit="EUR")
    assert list(result.predictions) == ["baseline", "mse", "spo+", "cilo", "best"]
    assert result.predictions["baseline"].equal(result.table.baseline[-30:])
    paid = {
        name: prices[range(30), each.argmin(1)].sum() for name, each in result.predictions.items()
    }
    record, lowest = json.loads(Path("o/backtest.json").read_text()), prices.min(1).sum()
    for name, total in paid.items():
        assert record["methods"][name]["regret"] == pytest.approx(total / lowest - 1, abs=1e-6)
        assert record["methods"][name]["gain"]["total"] == pytest.approx(
            paid["baseline"] - total, abs=1e-4
        )
    assert result.regret("best") < result.regret("baseline") / 2
    assert (
        f"the winner saved {paid['baseline'] - paid['best']:.3g} EUR against your own"
        in result.verdict
    )
    assert [fold["first"] for fold in record["folds"]] == ["2021-03-22", "2021-04-06"]
    assert (
        load("o/best.ckpt")
        .predictor(result.table.features)
        .equal(result.best(result.table.features))
    )
    assert sorted(path.name for path in Path("o").iterdir()) == [
        "backtest.json", "best.ckpt", "report.html", "tensorboard",
    ]  # fmt: skip


@pytest.mark.parametrize("delay", [0, 1])
def test_future_costs_move_no_earlier_prediction_scaling_or_choice(delay):
    def spike(prices):  # From the first day that is unknown when the second block is decided.
        prices[-(15 + delay) * ITEMS :: 3] *= 50

    write()
    options = {"delay": delay} | ({"methods": []} if delay else {})
    before = run(**options)
    write(change=spike)
    after = run(**options)
    assert before.folds == after.folds
    for name, predicted in before.predictions.items():
        assert predicted[:16].equal(after.predictions[name][:16])
    assert not before.predictions["mse"][16].equal(after.predictions["mse"][16])
    # The saved model does know them.
    assert not before.best(before.table.features).equal(after.best(before.table.features))


@pytest.mark.parametrize(
    ("noise", "baseline"), [(0, "forecast"), (0.4, "forecast"), (9, "forecast"), (0, None)]
)
def test_the_winner_is_never_worse_than_the_baseline_on_validation(noise, baseline):
    write(noise)
    result = run(baseline, methods=["spo+"])
    if noise == 0.4:  # The networks do not see the baseline.
        assert run(None, methods=["spo+"]).predictions["spo+"].equal(result.predictions["spo+"])
    for fold in result.folds:
        assert fold.val_mean_regrets["best"] <= fold.val_mean_regrets["baseline"]
        assert (
            fold.baseline_weight < 0.5 if noise == 9 else fold.baseline_weight > 0 or not baseline
        )


class StopAtTheThirdFit(Callback):
    def __init__(self):
        type(self).fits = 0

    def on_fit_start(self, *_):
        type(self).fits += 1
        if self.fits == 3 and Path("stop").exists():
            raise InterruptedError


def test_an_interrupted_backtest_continues_to_the_same_result(caplog):
    def attempt(folder):
        return run(methods=[], directory=folder, trainer={"callbacks": [StopAtTheThirdFit()]})

    write()
    whole = attempt("whole")
    Path("stop").touch()
    with pytest.raises(InterruptedError):
        attempt("o")
    Path("stop").unlink()
    (unfinished,) = Path("o").glob("unfinished-*.ckpt")
    assert load(unfinished).decide(whole.table.features).shape == whole.table.costs.shape
    continued = attempt("o")
    assert (StopAtTheThirdFit.fits, unfinished.exists()) == (6 - 2, False)
    assert_close(continued.predictions, whole.predictions, atol=0, rtol=0)


def test_the_report_starts_with_the_verdict_and_keeps_text_as_text():
    name = "<script>alert(1)</script>"
    write(name=name)
    result = run(name, methods=[], unit='<img src="x">', directory="o")
    tags, texts, parser = set(), [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.update([tag, *dict(attributes)])
    parser.handle_data = texts.append
    parser.feed(Path("o/report.html").read_text("utf-8").partition("<body>")[2])
    assert next(filter(str.strip, texts)) == result.verdict
    assert name in "".join(texts)
    assert {"svg", "polyline", "rect", "table"} <= tags
    assert not tags & {"script", "img", "link", "src", "href"}


def test_the_interval_covers_the_truth_for_gains_that_depend_on_their_neighbours():
    random, covered, found = np.random.default_rng(0), 0, 0
    for _ in range(200):
        gains = np.convolve(random.normal(size=366), np.ones(3), "valid")
        covered += total_gain(gains, 7).could_be_chance
        found += not total_gain(gains + 0.7, 7).could_be_chance
    assert 180 <= covered < 200
    assert found > 180
    assert np.isnan(total_gain(gains[:20], 7).low)


@pytest.mark.parametrize(
    "command", ["backtest --folds 1 --test_size 15 --seeds 1", "search --seeds 1", "fit"]
)
def test_the_commands_lead_to_tomorrows_decisions(command, capsys):
    write()
    methods = "" if command == "fit" else "--methods [spo+]"
    main(f"{command} {COMMAND} {methods} --data.baseline forecast".split())
    main(["validate", "--ckpt_path", "o/best.ckpt"])
    assert "val/regret" in capsys.readouterr().out
    table = read_table("t.csv", "load", "price", time="time", baseline="forecast")
    expected = load("o/best.ckpt").decide(table.features[-1])

    write(change=lambda prices: prices[-ITEMS:].fill(np.nan), path="new.csv")
    predict = ["predict", "--ckpt_path", "o/best.ckpt", "--data.path", "new.csv"]
    main(predict)
    header, (day, *decisions, _) = csv.reader(Path("decisions.csv").read_text().splitlines())
    assert (header[:2], day) == (["day", "decision[00:00]"], "2021-04-20")
    assert [*map(float, decisions)] == expected.tolist()

    lines = Path("new.csv").read_text().splitlines()
    Path("new.csv").write_text("\n".join(lines[: -2 * ITEMS] + lines[-ITEMS:]))
    with pytest.raises(SystemExit):
        main([*predict, "--data.fill_gaps", "true"])
    assert "2021-04-20 cannot be decided" in capsys.readouterr().err


def test_too_little_history_or_baseline_is_named():
    write()
    with pytest.raises(ValueError, match=r"has 82 days with costs.* needs at least 98"):
        run(folds=5)
    with pytest.raises(
        ValueError, match="baseline covers the last 60 days, but the blocks to test cover 65"
    ):
        run(folds=13, test_size=5)


class Own(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.layer = nn.Linear(width, 1)

    def forward(self, features):
        return self.layer(features).squeeze(-1)


def test_your_own_network_and_given_values():
    write()
    table = read_table("t.csv", "load", "price", time="time")
    table.given["k"] = 1 + torch.arange(len(table.costs)) % 3
    width, oracle = table.features.shape[-1], oracles.TopK(ITEMS, maximize=False)
    options = {"val_size": 15, "test_size": 15, "seeds": 2, "trainer": {"max_steps": 4}}
    result = search_series(table, oracle, Own(width), directory="o", **options)
    model = load("o/best.ckpt", predictor=Own(width))
    assert model.predictor(table.features).equal(result.best(table.features))
    assert model.decide(table.features, table.given).sum(1).equal(table.given["k"].float())


def test_an_average_of_seeds_is_one_saved_predictor():
    features, costs = torch.randn(9, ITEMS, 2), torch.randn(9, ITEMS)
    networks = [predictors.ItemNet(2, ITEMS) for _ in range(3)]
    for network in networks:
        assert not network(features).any()
        nn.init.normal_(network.output.weight)
    members = [
        predictors.Scaled.from_data(each, features + n, costs) for n, each in enumerate(networks)
    ]
    save("mean.ckpt", predictors.Average(members), ORACLE)
    assert_close(load("mean.ckpt").predictor(features), sum(each(features) for each in members) / 3)


@pytest.mark.usefixtures("short_searches")
def test_item_net_is_the_default_where_a_row_is_an_item():
    rows = (f"{n // ITEMS},{n * n % 7},{n * n % 5}\n" for n in range(80))
    Path("t.csv").write_text("day,load,price\n" + "".join(rows))
    main(["search", *re.sub("--data.time time", "--data.group_by day", COMMAND).split()])
    assert any(type(each) is predictors.ItemNet for each in load("o/best.ckpt").predictor.modules())


def test_a_backtest_takes_a_stand_in_and_a_time_limit(caplog):
    write()
    assert run(train_on="pool", methods=["spo+"], folds=1).final.trained_on == "pool"
    hurried = run(time_limit=1e-6, folds=1)
    assert list(hurried.predictions) == ["baseline", "mse", "best"]
    assert "there is no model for spo+, cilo" in caplog.text


def test_blocks_spread_over_a_dask_cluster_give_the_same_backtest():
    distributed = pytest.importorskip("distributed")
    write()
    alone = run(methods=["spo+"], folds=1, steps=4)
    # A worker takes seconds to start, so there is one. Its threads share a seed, and take turns.
    turn = {"resources": {"turn": 1}}
    options = {"n_workers": 1, "threads_per_worker": 2, "dashboard_address": None, **turn}
    with (
        distributed.Client(**options, host="127.0.0.1") as client,
        joblib.parallel_config("dask", **turn),
    ):
        spread = run(methods=["spo+"], folds=1, steps=4, directory="o")
        assert all(client.run(lambda: "cilo_torch.training" in __import__("sys").modules).values())
    assert_close(spread.predictions, alone.predictions)
    assert len([*Path("o").glob("tensorboard/*/until-*/spo+*")]) == 4
