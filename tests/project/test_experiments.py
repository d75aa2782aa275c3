"""Each script in experiments/ runs, on a tiny case. No test looks at how long anything took."""

import csv
import json
import logging
import os
import re
import subprocess
import sys
from contextlib import chdir, nullcontext
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from matplotlib.image import imread

from cilo_torch.cli import main
from cilo_torch.training import METHODS

SCRIPTS = Path(__file__).parents[2] / "experiments"
pytestmark = pytest.mark.filterwarnings(
    "ignore::lightning.fabric.utilities.warnings.PossibleUserWarning"
)


def module(name):
    return import_module(f"experiments.{name}")


def run_once(runners, *_):
    """Stands for `race`. The first runner takes one second, the next two, and so on."""
    for runner in runners.values():
        runner()
    return {name: place + 1.0 for place, name in enumerate(runners)}


def in_this_process(*_):
    def submit(function, *arguments):
        return SimpleNamespace(result=lambda: function(*arguments))

    return nullcontext(SimpleNamespace(map=map, submit=submit))


@pytest.fixture
def run(tmp_path, monkeypatch, capsys, caplog, copied_parsers, one_database):
    """Runs a command line, with some of the script's globals replaced, and returns its output."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "sched_setaffinity", lambda *_: None, raising=False)
    caplog.set_level(logging.WARNING, "cilo_torch")  # It is put back after a script changes it.

    def run(command, **replaced):
        script = module(command.split()[0])
        cheaper = {"race": run_once, "ProcessPoolExecutor": in_this_process}
        replaced |= {name: value for name, value in cheaper.items() if hasattr(script, name)}
        for name, value in replaced.items():
            monkeypatch.setattr(script, name, value)
        monkeypatch.setattr(sys, "argv", command.split())
        capsys.readouterr()
        script.main()
        return capsys.readouterr().out

    return run


def cells(table):
    return [line.strip("| ").split(" | ") for line in table.splitlines() if line.startswith("|")]


def is_drawn(path):
    return imread(path).std() > 0.05


def test_every_script_is_run_here_and_named_in_the_docs():
    paths = (path for path in SCRIPTS.rglob("*.py") if "__main__" in path.read_text("utf-8"))
    scripts = {".".join(path.relative_to(SCRIPTS).with_suffix("").parts) for path in paths}
    here, docs = (Path(__file__), SCRIPTS.parent / "docs")
    assert scripts <= set(re.findall(r'"([\w.]+)[ "]', here.read_text("utf-8")))
    # A script that no page names stands behind no figure.
    pages = "".join(page.read_text("utf-8") for page in docs.rglob("*.md"))
    assert scripts - set(re.findall(r"-m experiments\.([\w.]+)", pages)) == {"example_data"}


def test_a_race_gives_the_seconds_of_one_call(run, monkeypatch):
    timing, clock = module("speed.timing"), [0]
    monkeypatch.setattr(timing, "time", SimpleNamespace(perf_counter=lambda: sum(clock)))
    runners = {"quick": lambda: clock.append(1), "slow": lambda: clock.append(4)}
    assert timing.race(runners, rounds=3, seconds=10) == {"quick": 1, "slow": 4}


@pytest.mark.usefixtures("short_searches")
def test_the_figures(run):
    assert "s-cilo" in run("figures.hinge --steps 2 --output hinge.png")
    run("figures.online --output online.png", ROUNDS=50, RUNS=2)
    assert is_drawn("hinge.png")
    assert is_drawn("online.png")


@pytest.mark.usefixtures("short_searches")
def test_training_from_scratch(run):
    printed = run("quality.from_scratch --seeds 1 --steps 2")
    regrets = dict(re.findall(r"^(\S+): ([\d.]+)%", printed, re.MULTILINE))
    assert regrets.keys() == METHODS.keys() - {"s-cilo"}
    assert all(float(regret) > 0 for regret in regrets.values())


@pytest.mark.usefixtures("short_searches")
def test_the_regret_study_reports_its_runs_and_keeps_them(run):
    command = "quality.regret --quick --tasks hinge --steps 2 --methods mse spo+ cilo --output out"
    printed = run(command)
    header, _, row = cells(Path("out/regret.md").read_text("utf-8"))
    first, second = (json.loads(path.read_text()) for path in Path("out/runs").iterdir())
    for method in first:
        assert row[header.index(method)] == f"{(first[method] + second[method]) / 2:.2f}"
    assert is_drawn("out/regret.png")
    assert run(command, search=None) == printed


def test_steps_and_programs(run):
    pytest.importorskip("pyepo")
    (steps,) = cells(run("speed.steps --sides 3 --back-ends GLOP --rows 4"))
    assert steps[:2] == ["3×3", "4"]
    programs = cells(run("speed.lp --sizes 4 --rows 8"))[1:]
    sizes = [["grid_flow", "24"], ["assignment", "16"], ["packing", "4"], ["battery", "12"]]
    assert [row[:2] for row in programs] == sizes
    assert {row[4] for row in programs} == {"3.0"}
    _, layer = cells(run("speed.lp --cvxpylayers --families grid_flow --sizes 3 --rows 4"))
    assert float(layer[3]) < 1e-2


def test_solves_with_each_rows_own_problem(run):
    rows = cells(run("speed.given --rows 4 --most-variables 40"))[1:]
    assert {row[0] for row in rows} == {"grid_flow", "assignment", "packing", "battery"}
    assert {row[4] for row in rows} == {"3.0"}
    rows = cells(run("speed.routes --nodes 8 --arcs 20 --batch 4"))
    assert rows[2:4] == [["scipy loop", "4", "1.0"], ["ShortestPath", "2", "0.5"]]


@pytest.mark.usefixtures("short_searches")
def test_the_example_configs_train_on_the_generated_data(run):
    run("example_data --rows 120")
    for name in ("trips", "dispatch"):
        config = SCRIPTS / "configs" / f"{name}.yaml"
        main(["search", "--config", str(config), "--data.path", f"{name}.csv"])
        main(["predict", "--ckpt_path", f"runs/{name}/best.ckpt", "--output", f"{name}_plan.csv"])

    def pairs(name):
        files = (Path(f"{name}{end}.csv").read_text().splitlines() for end in ("", "_plan"))
        return zip(*map(csv.DictReader, files), strict=True)

    for trip, plan in pairs("trips"):
        route = plan["route"].split(" > ")
        assert (route[0], route[-1]) == (trip["from"], trip["to"])
    for day, plan in pairs("dispatch"):
        made = sum(float(plan[f"{plant}_peak"]) for plant in ("coal", "gas", "imports", "wind"))
        assert made == pytest.approx(float(day["demand_peak"]))
        assert float(plan["wind_peak"]) <= float(day["wind_mw_peak"])


@pytest.mark.usefixtures("short_searches")
def test_the_market_study(run):
    pytest.importorskip("lightgbm")
    module("example_data").write(
        "m.csv", module("example_data").market(60, np.random.default_rng(0))
    )
    script = module("quality.markets")
    small = {"Test": script.Market("m.csv", script.HOURLY, folds=1, test_size=7)}
    rows = cells(
        run("quality.markets . --markets Test --steps 1 --output out", MARKETS=small, ROUNDS=2)
    )
    days = json.loads(Path("out/Test_network.json").read_text())
    regret = 100 * (1 - sum(days["baseline"]) / sum(days["perfect"]))
    assert ["The published forecast", f"{regret:.2f}"] in rows
    assert is_drawn("out/markets.png")


def test_growth_of_a_backtest(run, monkeypatch):
    def launch(line, cwd, **_):
        with chdir(cwd):
            main([*line[1:], "--trainer.max_steps", "1", "--methods", "[]", "--seeds", "1"])
        return subprocess.Popen(["true"])

    monkeypatch.setattr(
        module("speed.rows"), "subprocess", SimpleNamespace(Popen=launch, DEVNULL=None)
    )
    printed = run("speed.backtest --days 60 --folds 1 --test_size 7")
    assert re.search(r"^\| 60 \| \d+ s \| [\d.]+ GB \|$", printed, re.MULTILINE)


def test_the_speed_of_quadratic_risk(run):
    rows = cells(run("speed.quadratic --assets 3 --rows 4"))[1:]
    assert len(rows) == 2
    assert all(float(row[-1]) < 1e-6 for row in rows)


def test_counts_of_operations(run):
    pytest.importorskip("triton")
    if torch.cuda.is_available():
        pytest.skip("it counts the interpreter's launches")
    # `test_accelerator.py` counts the steps on every problem.
    one = {"Top 3 of 10": module("speed.operations").ORACLES["Top 3 of 10"]}
    rows = cells(run("speed.operations --rows 2", ORACLES=one))[1:]
    assert [(row[1], row[4]) for row in rows] == [("SPO+", "0"), ("CILO", "0")]


def test_start_up_times(run):
    started = []
    printed = run("speed.start", subprocess=SimpleNamespace(check_output=started.append))
    assert len(cells(printed)) == len({tuple(line) for line in started}) == 4


def test_the_gpu_benchmark_on_the_cpu(run):
    rows = cells(run("speed.gpu --device cpu --rows 8 --peer-rows 4"))[1:]
    script = module("speed.gpu")
    assert [row[0] for row in rows] == [*script.ORACLES, *script.LOSSES]


def test_online_policies(run):
    pytest.importorskip("river")
    rows = cells(run("speed.online", ROUNDS=6))
    assert rows[2:4] == [["river", "6", "1×"], ["simulate, 1,000 runs", "3,000", "500×"]]


def test_projections_agree_with_cvxpy(run):
    printed = run("speed.prox --rows 12", _STEPS=1)
    distances = [*map(float, re.findall(r"θ differs by (\S+)", printed))]
    assert len(distances) == 3
    assert max(distances) < 0.05
    assert "12 rows: " in printed


@pytest.mark.usefixtures("short_searches")
def test_growth_with_rows(run, monkeypatch):
    def write(line, cwd, check):
        monkeypatch.setattr(sys, "argv", line[2:])
        with chdir(cwd):
            exec(line[2], {})

    def launch(line, cwd, **_):
        with chdir(cwd):
            main([*line[1:], "--trainer.max_steps", "1"])
            made.update(path.name for path in Path().rglob("*"))
        return subprocess.Popen(["true"])

    made = set()
    launcher = SimpleNamespace(run=write, Popen=launch, DEVNULL=None)
    printed = run("speed.rows --rows 30 --commands fit predict search", subprocess=launcher)
    assert re.search(r"^\| 30( \| \d+ s, [\d.]+ GB){3} \|$", printed, re.MULTILINE)
    assert {"last.ckpt", "decisions.csv", "results.json"} <= made


def test_the_pool_study(run):
    rows = cells(run("quality.hard pool --rows 4 --seeds 1 --epochs 1"))[1:]
    assert len(rows) == 4
    assert all(float(regret) >= 0 for _, regret, _ in rows)


@pytest.mark.usefixtures("short_searches")
def test_the_studies_of_tours(run):
    pytest.importorskip("gurobipy")
    assert [row[4] for row in cells(run("quality.hard solves --cities 6 --rows 4"))[1:]] == [
        "2",
        "2",
    ]
    assert "PyEPO's CaVE" in run("quality.hard tours --cities 6 --rows 8 --seeds 1 --epochs 1")


@pytest.mark.usefixtures("short_searches", "short_regressions")
def test_the_studies_of_logs(run):
    regrets = cells(run("quality.logged regret --rows 60 --seeds 1 --tasks Suppliers"))[1][1:]
    assert len(regrets) == 6
    assert all(float(regret) > 0 for regret in regrets)
    assert " of 2 " in run("quality.logged coverage --rows 60 --logs 2 --tasks totals")
    assert len(cells(run("quality.logged deciding --rows 20 --seeds 1"))) == 3
    assert "60 rows" in run("quality.logged size --rows 60")


@pytest.mark.usefixtures("short_searches")
def test_the_real_tasks_and_the_speed_of_a_search(run):
    random = np.random.default_rng(0)
    features, weights = random.normal(size=(789, 48, 8)).astype("f"), random.integers(3, 8, 48)
    np.savez("knapsack_energy.npz", features=features, values=9 + features[..., 0], weights=weights)
    printed = run("quality.real_tasks . --tasks energy --seeds 2 --steps 1")
    assert "energy: mse 0.00," in printed
    assert "cilo-plain − spo+again: +0.00 ± 0.00" in printed
    assert 0 < json.loads(run("speed.searches two-methods"))["regret"] < 30


def test_the_studies_of_demand(run):
    assert run("quality.demand speed --batch 4").count("times HiGHS's speed") == 2
    costs = dict(
        line.split(": ")
        for line in run("quality.demand depot --rows 12 --steps 1").splitlines()[1:]
    )
    assert float(costs["200 true draws"]) < float(costs["the true mean"])


@pytest.mark.usefixtures("short_searches")
def test_the_speed_of_carrying(run):
    printed = run("speed.carry --tasks generator --steps 1 --test-size 7")
    assert re.fullmatch(r"generator: [\d.]+ s, and [\d.]+ s with carry: [\d.]+ times\n", printed)


def test_the_readmes_example_shows_what_it_says_on_another_table(run):
    script = module("figures.plant")
    options = SimpleNamespace(days=400, folds=1, steps=150, network=False)
    result, load = script.backtest(options, seed=7)
    assert result.regret("cilo") < result.regret("mse") / 2
    errors = {name: (each - result.costs).abs().mean() for name, each in result.predictions.items()}
    assert errors["mse"] < errors["cilo"]
    script.draw(result, load).savefig("plant.png")
    assert is_drawn("plant.png")
