"""Backtests whose decisions leave a state, against plain loops over cvxpy."""

import csv
from datetime import date, timedelta
from pathlib import Path

import cvxpy as cp
import numpy as np
import pytest
from torch.testing import assert_close

from cilo_torch import data, oracles, training
from cilo_torch.cli import main

DAYS, TESTED = 70, 12
RAMP = """Minimize
 cost: 0 output + 0 bought
Subject To
 need: output + bought = 10
 rise: output - before <= 2
 fall: output - before >= -2
 was: before = 5
End
"""


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(names, mean, spread, change=lambda values: None, **more):
    values = np.random.default_rng(0).normal(mean, spread, (DAYS, len(names))).round(4)
    change(values)
    with open("t.csv", "w", newline="") as file:
        days = (date(2025, 1, 1) + timedelta(n) for n in range(DAYS))
        rows = (
            [day, *row, *extra]
            for day, row, *extra in zip(days, values, *more.values(), strict=True)
        )
        csv.writer(file).writerows([["day", *names, *more], *rows])


def run(table, oracle, **options):
    brief = {"seeds": 1, "progress": False, "trainer": {"max_steps": 2, "val_check_interval": 2}}
    return training.backtest(table, oracle, folds=2, test_size=TESTED // 2, **brief | options)


def generator(change=lambda values: None, text=RAMP, **options):
    Path("ramp.lp").write_text(text)
    write(["output", "bought"], 20, 5, change)
    oracle = oracles.from_file("ramp.lp", ["output", "bought"], given="was")
    table = data.read_table("t.csv", costs=["output", "bought"], time="day")
    return run(table, oracle, **{"carry": {"was": "output"}} | options)


def each_forecast(result):
    for name in result.objectives:
        forecasts = result.predictions.get(name, result.problem.as_forecast(result.costs))
        yield name, zip(forecasts.double().numpy(), result.costs.double().numpy(), strict=True)


def test_a_generator_with_a_ramp_limit():
    result = generator(directory="o")
    for name, periods in each_forecast(result):
        before = 5.0
        for period, (predicted, true) in enumerate(periods):
            output = np.clip(10 * (predicted[0] < predicted[1]), before - 2, before + 2)
            assert result.states[name]["was"][period] == pytest.approx(before)
            assert result.decisions[name][period].tolist() == pytest.approx([output, 10 - output])
            assert result.objectives[name][period] == pytest.approx(true @ [output, 10 - output])
            before = output
    page = Path("o/report.html").read_text()
    assert "Knowing one day ahead" in page
    assert "The state" in page
    assert "erfect foresight" not in page


def test_stock_that_partly_spoils():
    write(["tea", "cake"], 20, 4)
    plan = oracles.Newsvendor([4, 3], 1, capacity=30, spoils=[0, 0.5], scenarios=3)
    table = data.read_table("t.csv", uncertain=["tea", "cake"], time="day")
    result = run(table, plan, carry={"stock": "leftover"}, start={"stock": [60, 45]})
    order, stock, demands = cp.Variable(2, nonneg=True), cp.Parameter((2, 1)), cp.Parameter((2, 3))
    excess = order[:, None] + stock - demands
    cost = cp.sum(cp.pos(excess)) + cp.sum(np.array([4, 3]) @ cp.pos(-excess))
    problem = cp.Problem(cp.Minimize(cost), [cp.sum(order) <= 30])
    for name, periods in each_forecast(result):
        held = np.array([60.0, 45])
        for period, (scenarios, true) in enumerate(periods):
            stock.value, demands.value = held[:, None], np.broadcast_to(scenarios, (2, 3))
            problem.solve(cp.HIGHS)
            assert result.decisions[name][period].tolist() == pytest.approx(order.value, abs=1e-6)
            left = held + order.value - true
            paid = left.clip(0).sum() + [4, 3] @ (-left).clip(0)
            assert result.objectives[name][period] == pytest.approx(paid, abs=1e-5)
            held = left.clip(0) * [1, 0.5]


def test_a_portfolio_whose_holdings_drift():
    write(["a", "b", "c"], 0, 0.02)
    returns, weights = cp.Parameter(3), cp.Variable(3, name="weights", nonneg=True)
    held = cp.Parameter(3, name="held", value=[1, 0, 0])
    known = 0.03 * cp.sum_squares(weights) + 0.002 * cp.norm1(weights - held)
    problem = cp.Problem(cp.Maximize(returns @ weights - known), [cp.sum(weights) == 1])

    def drift(variables, true, given):
        assert given["held"].sum() == pytest.approx(1)
        grown = variables["weights"] * (1 + true)
        return {"held": grown / grown.sum()}

    table = data.read_table("t.csv", costs=["a", "b", "c"], time="day")
    oracle = oracles.from_cvxpy(problem, returns, given=[held])
    result = run(table, oracle, carry=drift, methods=["spo+"], batch_size=8)
    for name, periods in each_forecast(result):
        held.value = [1, 0, 0]
        for period, (predicted, true) in enumerate(periods):
            returns.value = predicted
            problem.solve(cp.CLARABEL, tol_gap_abs=1e-12, tol_gap_rel=1e-12)
            assert result.decisions[name][period].tolist() == pytest.approx(weights.value, abs=1e-4)
            earned = true @ weights.value - known.value
            assert result.objectives[name][period] == pytest.approx(earned, abs=1e-5)
            held.value = weights.value * (1 + true) / (weights.value @ (1 + true))


def test_later_costs_change_no_earlier_decision_or_state():
    def swap(values):
        values[-5:] = 3 * values[-5:, ::-1]

    before, after = generator(methods=["spo+"]), generator(swap, methods=["spo+"])
    for name in before.predictions:
        assert_close(before.decisions[name][:-4], after.decisions[name][:-4], atol=0, rtol=0)
        assert before.states[name]["was"][:-3].equal(after.states[name]["was"][:-3])
    assert not before.decisions["perfect"].equal(after.decisions["perfect"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            {"carry": lambda *_: {"was": 40}},
            "'baseline' carries into the day of 2025-01-30 makes it inf",
        ),
        ({"carry": {"wsa": "output"}}, "`carry` sets 'wsa', but the oracle's `given` takes was"),
        ({"carry": {"was": "out"}}, "`carry` reads 'out', but the variables are output"),
        ({"start": {"was": [1, 2]}}, "with `start`, .* must have shape"),
        ({"start": {"was": 40}}, "the state that `start` carries into the day of"),
        ({"carry": None, "start": {"was": 1}}, "needs `carry`"),
    ],
)
def test_a_state_that_cannot_be_carried_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        generator(**options)


def test_the_command_reads_today_s_state_and_writes_the_next(capsys):
    Path("ramp.lp").write_text(RAMP)
    write(["output", "bought"], [10, 30], 1)
    flags = (
        "--data.path t.csv --data.time day --data.costs [output,bought] --model.oracle from_file "
    )
    flags += (
        "--model.oracle.path ramp.lp --model.oracle.predicted [output,bought] --carry.was output "
    )
    flags += "--start.was 0 --folds 1 --test_size 6 --seeds 1 --methods [] --trainer.max_steps 2"
    main(f"backtest {flags}".split())
    predict = ["predict", "--ckpt_path", "runs/t/best.ckpt"]
    with pytest.raises(SystemExit):
        main(predict)
    assert "The model carries 'was'" in capsys.readouterr().err
    state = [""] * (DAYS - 1) + [3]
    write(["output", "bought"], [10, 30], 1, lambda values: values[-1].fill(np.nan), running=state)
    main([*predict, "--data.given.was", "running"])
    with open("decisions.csv", newline="") as file:
        (row,) = csv.DictReader(file)
    assert (row["day"], row["output"], row["next_was"]) == ("2025-03-11", "5", "5")


def test_tomorrow_s_orders_allow_for_the_stock_on_hand():
    def long(stock):
        rows = [f"{date(2025, 1, 1) + timedelta(n)},{item},20," for n in range(60) for item in "ab"]
        last = [f"2025-03-02,{item},,{own}" for item, own in zip("ab", stock, strict=True)]
        Path("t.csv").write_text("\n".join(["day,item,sales,stock", *rows, *last]))
        return "t.csv"

    table = data.read_table(long(["", ""]), uncertain="sales", time="day", item="item")
    model = run(table, oracles.Newsvendor(3, 1, spoils=0.5), carry={"stock": "leftover"}).model
    rows = model.decide(long([5, 50]))
    assert rows["order"].tolist() == pytest.approx([15, 0], abs=1)
    assert rows["next_stock"].tolist() == pytest.approx([0, 15], abs=1)
    with pytest.raises(ValueError, match=r"'stock'.*needed to decide"):
        model.decide(long([5, ""]))


def test_one_number_starts_every_part_of_a_state():
    write(["a", "b"], 0, 1)
    price, output = cp.Parameter(2), cp.Variable(2, name="output", nonneg=True)
    before = cp.Parameter(2, name="before", value=[0, 0])
    problem = cp.Problem(cp.Maximize(price @ output), [output <= before + 1, output <= 9])
    oracle = oracles.from_cvxpy(problem, price, given=[before])
    table = data.read_table("t.csv", costs=["a", "b"], time="day")
    result = run(table, oracle, carry={"before": "output"}, start={"before": 4}, methods=[])
    assert result.states["best"]["before"][0].tolist() == [4, 4]
