"""Training on logs, in Python and from tables."""

import json
import re
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

from cilo_torch import data, logs, metrics, oracles, predictors, training
from cilo_torch.cli import main
from cilo_torch.training._log_report import table_lines

NAMES = ["air", "rail", "road"]


def shipments(rows=90):
    x, taken = torch.rand(rows, 1).round(decimals=3), torch.arange(rows) % 3
    costs = torch.cat([1 + 4 * x, 3 + 0 * x, 5 - 3 * x], 1)
    return x, taken, costs, data.Logged(x, taken, costs[range(rows), taken], names=NAMES)


def test_search_beats_the_regression_and_says_that_it_estimates(tmp_path):
    task = data.logged_routes(test_rows=2000)
    result = training.search(
        predictors.Linear(3, 40),
        task.oracle,
        task.train,
        task.val,
        test=task.test,
        methods=[training.Method("spo", training.METHODS["spo+"].loss, [{"rate": 0.1}])],
        directory=tmp_path,
        progress=False,
        trainer={"logger": False},
    )
    features, costs = task.test
    plain, ours = (
        metrics.Regret(task.oracle)(m(features), costs)
        for m in (result.log_report.regression, result.best)
    )
    assert ours < plain / 3
    found = json.loads((tmp_path / "results.json").read_text())["estimates"]["val"]
    assert found["spo"]["paid"] == pytest.approx(task.val.paid.mean().item())
    assert found["spo"]["cost"] == pytest.approx(result.winners["spo"].scores["val_cost"])
    assert re.search(
        r"\(est\.\).*logging policy.*plain regression.*estimate", str(result), re.DOTALL
    )


@pytest.mark.parametrize("estimate", ["direct", "doubly-robust", "inverse-weighted"])
@pytest.mark.usefixtures("short_regressions")
def test_every_method_trains_on_a_log(estimate, short_searches):
    _, _, costs, log = shipments()
    methods = list(training.METHODS) if estimate == "direct" else ["cilo"]
    result = training.search(
        predictors.Linear(1, 3),
        oracles.Simplex(3),
        log[:60],
        log[60:],
        methods=methods,
        estimate=estimate,
        progress=False,
        trainer={"max_steps": 2},
    )
    assert set(methods) <= set(result.winners)
    for name, predictor in result.predictors.items():
        paid = (result.oracle(predictor(log.features[60:])) * costs[60:]).sum(1).mean().item()
        assert result.log_report.evaluations["val"][name]["cost"] == pytest.approx(paid, 1e-2)


@pytest.mark.usefixtures("short_regressions")
def test_a_model_that_leans_on_the_unseen_is_warned_of(caplog):
    x, taken, _, log = shipments()
    estimates = logs.Estimator(oracles.Simplex(3), log[taken > 0]).estimates
    always = [predictors.Linear(1, 3).requires_grad_(False) for _ in range(2)]
    for option, model in enumerate(always):
        model.weight.zero_(), model.bias.copy_(-torch.eye(3)[option])
    assert training.evaluate_on_log(always[1], estimates)["unseen"] == 0
    assert not caplog.text
    assert training.evaluate_on_log(always[0], estimates)["unseen"] == 1
    assert "never shows the cost of air" in caplog.text

    x = torch.rand(300, 1)
    habit = data.Logged(x, (3 * x[:, 0]).long(), torch.rand(300))
    found = training.evaluate_on_log(
        always[0], logs.Estimator(oracles.Simplex(3), habit, folds=2).estimates
    )
    assert found["support"] < 0.7
    assert (found["change_low"], found["change_high"]) == (-torch.inf, torch.inf)
    assert "seldom took the model's decisions" in caplog.text


def test_estimates_with_no_best_decision_still_train(short_searches):
    diet, x = oracles.LinearProgram([[-1, -1]], [-1]), torch.rand(60, 1)
    taken = torch.arange(60) % 2
    log = data.Logged(x, taken, torch.where(taken > 0, x[:, 0] - 0.1, 0.5))
    result = training.search(predictors.Linear(1, 2), diet, log[:40], log[40:], progress=False)
    assert diet(result.best(torch.tensor([[0.3], [0.9]]))).tolist() == [[0, 1], [1, 0]]


def layouts():
    """One log, in each of the forms that a table can have."""
    x, taken, costs, _ = shipments(60)
    rows = [(n, f"{x[n, 0]:.3f}", int(t), f"{costs[n, t]:.4f}") for n, t in enumerate(taken)]
    wide = [
        f"{a}," + ",".join("1" if t == k else "0" for k in range(3)) + f",{c}"
        for _, a, t, c in rows
    ]
    cells = [f"{a}," + ",".join(c if t == k else "" for k in range(3)) for _, a, t, c in rows]
    long = [
        f"{n},{NAMES[k]},{a},{'yes' if t == k else 'no'},{c if t == k else ''}"
        for n, a, t, c in rows
        for k in range(3)
    ]
    groups = {"group_by": "id", "item": "mode"}
    return {
        "label": (
            ["x,mode,bill", *(f"{a},{NAMES[t]},{c}" for _, a, t, c in rows)],
            {"decisions": "mode", "paid": "bill"},
        ),
        "numbers": (
            ["x,mode,bill", *(f"{a},{t + 9},{c}" for _, a, t, c in rows)],
            {"decisions": "mode", "paid": "bill", "categories": "mode"},
        ),
        "wide": (["x,z_air,z_rail,z_road,bill", *wide], {"decisions": "z_*", "paid": "bill"}),
        "cells": (["x,c_air,c_rail,c_road", *cells], {"costs": "c_*", "unseen": True}),
        "long": (["id,mode,x,used,bill", *long], {"decisions": "used", "paid": "bill", **groups}),
        "long cells": (["id,mode,x,used,bill", *long], {"costs": "bill", "unseen": True, **groups}),
    }


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(layout, change=lambda lines: lines):
        torch.manual_seed(0)
        lines, settings = layouts()[layout]
        Path("t.csv").write_text("\n".join(change(lines)) + "\n")
        return settings

    return write


def flags(settings):
    words = [word for name, value in settings.items() for word in (f"--data.{name}", str(value))]
    return ["--data.path", "t.csv", "--data.features", "x", "--model.oracle", "Simplex", *words]


@pytest.mark.parametrize("layout", ["label", "numbers", "wide", "cells", "long", "long cells"])
def test_each_layout_gives_the_same_log(layout, table):
    log = data.read_table("t.csv", "x", **table(layout)).log
    torch.manual_seed(0)
    _, taken, _, expected = shipments(60)
    shown = log.decisions if log.costs is None else ~log.costs.isnan()
    assert shown.double().argmax(1).tolist() == taken.tolist()
    paid = logs.Estimator(oracles.Simplex(3), log).estimates.paid
    assert_close(paid, expected.paid, atol=1e-4, rtol=0)


@pytest.mark.parametrize("layout", ["label", "cells", "long"])
@pytest.mark.usefixtures("short_regressions")
def test_the_commands_on_a_log(layout, table, capsys, short_searches):
    settings = flags(table(layout))
    main(["search", *settings, "--methods", "[spo+]", "--trainer.logger", "false"])
    found = json.loads(Path("runs/t/results.json").read_text())
    main(["test", "--ckpt_path", "runs/t/best.ckpt"])
    printed = re.search(r"Estimated mean cost .*?: (\S+) \(95% interval", capsys.readouterr().out)
    assert float(printed[1]) == pytest.approx(
        found["estimates"]["test"][found["best"]]["cost"], 1e-4
    )
    main(["predict", "--ckpt_path", "runs/t/best.ckpt"])
    assert "rail]" in Path("decisions.csv").read_text().split()[0]
    main(
        [
            "fit",
            *settings,
            "--trainer.max_epochs",
            "1",
            "--model.regression",
            "Linear" if layout != "long" else "SharedLinear",
        ]
    )
    assert "Estimated change" in capsys.readouterr().out


def test_a_model_of_totals_meets_cost_columns_by_name(table, capsys):
    main(["fit", *flags(table("label")), "--trainer.max_epochs", "1"])
    Path("all.csv").write_text("x,c_road,c_air,c_rail\n0,5,1,3\n1,2,5,3\n")
    main(
        ["test", "--ckpt_path", "runs/t/best.ckpt", "--data.path", "all.csv", "--data.costs", "c_*"]
    )
    assert re.search(r"test/cost\W+1\.5\b", capsys.readouterr().out)


def test_a_misspelt_option_is_pointed_out(table, caplog):
    settings = table("label", lambda lines: [*lines, "0.5,rial,3"])
    log = data.read_table("t.csv", "x", **settings).log
    assert "rial (1 row)" in caplog.text
    assert str(logs.Coverage(oracles.Simplex(4), log)) == "The log has under 5 rows that use rial."


def test_infeasible_logged_decisions_can_be_dropped():
    log = data.Logged(torch.rand(9, 1), [[1, 0], [0, 1], [1, 1]] * 3, torch.ones(9))
    assert (
        len(training.DecisionData(oracles.Simplex(2), log, drop_infeasible=True).split("train")[0])
        == 6
    )


def test_faults_in_a_table_name_their_line(table, capsys):
    settings = table("wide", lambda lines: [*lines[:5], "0.5,1,1,0,3", *lines[5:]])
    with pytest.raises(SystemExit):
        main(["search", *flags(settings)])
    assert "t.csv, line 6: the logged decision is infeasible" in capsys.readouterr().err
    table("cells")
    with pytest.raises(ValueError, match=r"line \d.*`unseen`"):
        data.read_table("t.csv", "x", "c_*")
    settings = table("long", lambda lines: [lines[0], lines[1], lines[2] + "99", *lines[3:]])
    with pytest.raises(ValueError, match=r"line 3.*a group has one 'amount paid'"):
        data.read_table("t.csv", "x", **settings)


def test_the_table_gives_both_ends_or_says_that_there_are_none():
    first = {"paid": 5.0, "cost": 4.0, "change": -1.0, "change_low": -1.5, "change_high": 2.0}
    second = first | {"change_low": -torch.inf, "change_high": torch.inf}
    report = training.LogReport({"val": {"a": first, "b": second}}, None, {})
    lines = table_lines(report, {"a": {}}, {"a": "", "b": ""}, "a", maximize=False)
    assert "-1 [-1.5, +2]" in lines[2]
    assert "-1 [no bound]" in lines[3]
