"""From a history of demand to orders."""

import csv
import json
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy import stats
from torch.testing import assert_close

from cilo_torch import data, inference, losses, oracles, predictors, training
from cilo_torch.cli import main
from tests.oracles.test_plans import SHOPS

DAYS = [date(2024, 1, 1) + timedelta(n) for n in range(150)]
ITEMS = {
    ("north", "bread"): 80,
    ("north", "cake"): 6,
    ("south", "bread"): 40,
    ("south", "cake"): 0.1,
}
TRAINER = {"max_steps": 30, "val_check_interval": 15, "log_every_n_steps": 30}
BRIEF = {"seeds": 1, "progress": False, "trainer": TRAINER}


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(path="t.csv", unknown=0):
    """A promotion doubles the demand. The user's own forecast does not know that."""
    random, rows = np.random.default_rng(0), []
    for day in DAYS:
        promotion = int(random.random() < 0.3)
        for (shop, product), usual in ITEMS.items():
            sales = random.poisson(usual * (1 + promotion))
            sales = "" if day > DAYS[-1 - unknown] else sales
            rows.append(
                (day, shop, product, promotion, sales, 1.3 * usual, 2 + (product == "cake"))
            )
    with open(path, "w", newline="") as file:
        header = "day", "shop", "product", "promotion", "sales", "forecast", "margin"
        csv.writer(file).writerows([header, *rows])


def read():
    options = {"time": "day", "item": ["shop", "product"], "given": {"short": "margin"}}
    return data.read_table("t.csv", "promotion", uncertain="sales", baseline="forecast", **options)


def test_a_search_learns_the_spread_and_how_items_move_together():
    x, shared = torch.randn(1200, 1), torch.randn(1200, 1)
    demand = 50 + 5 * x + 4 * (0.5 * x).exp() * shared * torch.tensor([1.0, 1.0, -1.0])
    train, val = zip(*(each.split(1000) for each in (x, demand)), strict=True)
    plan = oracles.Newsvendor(short=2, over=1)
    options = BRIEF | {"trainer": {"max_steps": 200}, "methods": [], "directory": "o"}
    result = training.search(predictors.Linear(1, 3), plan, train, val, **options)
    probes = torch.tensor([[-1.0], [1.0]])
    scenarios = result.best(probes).detach()
    right = 50 + 5 * probes + 4 * (0.5 * probes).exp() * stats.norm.ppf(2 / 3)
    assert_close(plan(scenarios), right.expand(2, 3).float(), atol=1.0, rtol=0)
    together = scenarios[0].corrcoef()[0]
    assert together[1] > 0.9 > -0.9 > together[2]
    model = inference.load("o/best.ckpt")
    assert_close(model.decide(probes), plan(scenarios))
    low, high = model.predicted_interval(x).unbind(-1)
    assert ((low < demand) & (demand < high)).float().mean() == pytest.approx(0.8, abs=0.06)
    paid = plan.realised(model.decide(x), demand).mean()
    assert_close(model.predicted_objective(x).mean(), paid, rtol=0.15, atol=0)


@pytest.mark.parametrize("name", ["realised", "spo+", "cilo", "two-stage"])
def test_a_loss_for_decisions_raises_a_forecast_that_is_too_low(name, tmp_path):
    Path("shops.lp").write_text(SHOPS)
    is_staged = name == "two-stage"
    plan = (
        oracles.TwoStage("shops.lp", "make_*", "demand_*")
        if is_staged
        else oracles.Newsvendor(3, 1, 40, dim=2)
    )
    loss = {
        "spo+": lambda: losses.LinearisedLoss(plan),
        "cilo": lambda: losses.LinearisedLoss(plan, losses.CILOLoss, fraction=0.5),
    }.get(name, lambda: losses.RealisedLoss(plan))()
    level, true = torch.full((2, 1), 10.0, requires_grad=True), 13 + torch.randn(40, 2)
    loss((level + torch.linspace(-2, 2, 5)).expand(40, 2, 5), true).backward()
    assert (level.grad < 0).all()


def test_a_backtest_of_orders_and_its_report():
    write()
    table, plan = read(), oracles.Newsvendor(over=1, capacity=240)
    result = training.backtest(table, plan, folds=1, test_size=28, directory="o", **BRIEF)
    assert table.item_names == [" / ".join(each) for each in ITEMS]
    assert list(result.objectives) == [
        "baseline",
        "safety stock",
        "mse",
        "realised",
        "best",
        "perfect",
    ]
    sales, margins = result.costs.double(), torch.tensor([2.0, 3, 2, 3])
    for name, orders in result.decisions.items():
        costs = margins * (sales - orders).relu() + (orders - sales).relu()
        assert_close(result.objectives[name], costs.sum(1))
        assert 0 <= orders.min() <= orders.sum(1).max() <= 240 + 1e-9
    assert_close(result.decisions["baseline"], table.baseline[-28:].double())
    errors = (table.costs - table.baseline)[:-28].double()
    safe = (
        table.baseline[-1]
        + errors.quantile(torch.tensor([0.675, 0.725]).double(), 0).T[range(4), [0, 1, 0, 1]]
    )
    assert_close(result.decisions["safety stock"][0], safe.clamp(min=0), atol=1e-3, rtol=0)
    assert result.objectives["best"].sum() < 0.6 * result.objectives["safety stock"].sum()
    record, orders = json.loads(Path("o/backtest.json").read_text()), result.decisions["best"]
    assert record["methods"]["best"]["fill_rate"] == pytest.approx(
        orders.minimum(sales).sum() / sales.sum()
    )
    assert 0.6 < record["interval_coverage"] < 0.98
    page = Path("o/report.html").read_text()
    assert all(
        words in page for words in ("Fill rate", "Waste", "with a safety stock", "80% intervals")
    )


@pytest.mark.parametrize("command", ["backtest --folds 1 --test_size 14 --seeds 1", "fit"])
def test_the_commands_lead_to_tomorrow_s_orders(command, capsys):
    write()
    flags = "--data.path t.csv --data.time day --data.item [shop,product] --data.uncertain sales "
    flags += "--data.features promotion --data.given.short margin --model.oracle Newsvendor "
    flags += "--model.oracle.over 1 --trainer.max_steps 6 --trainer.default_root_dir o"
    main(f"{command} {flags}".split())
    main(["validate", "--ckpt_path", "o/best.ckpt"])
    assert "val/cost" in capsys.readouterr().out
    write("new.csv", unknown=1)
    main(["predict", "--ckpt_path", "o/best.ckpt", "--data.path", "new.csv"])
    with open("decisions.csv", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [(row["day"], row["item"]) for row in rows] == [
        ("2024-05-29", " / ".join(n)) for n in ITEMS
    ]
    for row, usual in zip(rows, ITEMS.values(), strict=True):
        assert 0 <= float(row["low"]) <= float(row["expected"]) <= float(row["high"]) + 0.5
        assert 0.5 * usual - 1 <= float(row["order"]) <= 3 * usual + 1


def test_a_two_stage_model_from_a_table(capsys):
    Path("shops.lp").write_text(SHOPS)
    x = np.random.default_rng(0).normal(size=40)
    np.savetxt(
        "t.csv", np.c_[x, 20 + x, 5 - x], delimiter=",", header="x,sales_b,sales_a", comments=""
    )
    flags = (
        "--data.path t.csv --data.features x --model.oracle two_stage --model.oracle.path shops.lp "
    )
    flags += (
        "--model.oracle.first make_* --model.oracle.uncertain demand_* --model.oracle.scenarios 4 "
    )
    flags += "--seeds 1 --trainer.max_steps 3 --trainer.default_root_dir o"
    with pytest.raises(SystemExit):
        main(f"search {flags} --data.costs sales_*".split())
    assert "name their columns in `uncertain`" in capsys.readouterr().err
    main(f"search {flags} --data.uncertain sales_*".split())
    rows = inference.load("o/best.ckpt").decide("t.csv")
    assert (rows["make_a"] + rows["make_b"]).mean() == pytest.approx(25, abs=3)
    assert rows["expected[sales_b]"].mean() == pytest.approx(20, abs=1)


def test_what_suits_only_costs_is_refused():
    plan, split = oracles.Newsvendor(3, 1), (torch.randn(9, 1), torch.rand(9, 2))
    with pytest.raises(TypeError, match="PinballLoss"):
        losses.SPOPlusLoss(plan)
    with pytest.raises(ValueError, match="not by s-cilo"):
        training.search(predictors.Linear(1, 2), plan, split, split, methods=["s-cilo"])


def test_items_that_mostly_sell_nothing_are_not_ordered():
    means = np.array([200, 50, 0.15, 0.1, 0])
    sales = np.random.default_rng(0).poisson(means, (len(DAYS), 5))
    rows = (
        f"{day},{3 * n},{each}\n"
        for day, row in zip(DAYS, sales, strict=True)
        for n, each in enumerate(row)
    )
    Path("t.csv").write_text("day,shop,sales\n" + "".join(rows))
    table = data.read_table("t.csv", uncertain="sales", time="day", item="shop")
    options = BRIEF | {"trainer": {"max_steps": 100}, "methods": []}
    result = training.backtest(table, oracles.Newsvendor(2, 1), folds=1, test_size=40, **options)
    rare, orders = result.costs[:, 2:].double(), result.decisions["best"][:, 2:]
    paid, with_none = (
        oracles.Newsvendor(2, 1).realised(each, rare).sum() for each in (orders, 0 * rare)
    )
    assert paid < 1.25 * with_none
    low, high = result.intervals.unbind(-1)
    held = ((low <= result.costs) & (result.costs <= high)).float().mean(0)
    assert held.min() > 0.6
    assert (high - low)[:, 0].mean() < 1.5 * 2.56 * 200**0.5
