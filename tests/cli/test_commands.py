import csv
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from lightning import Callback
from scipy.optimize import linprog
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch import nn

from cilo_torch.cli import main
from cilo_torch.training import load

CONFIGS = Path(__file__).parents[2] / "experiments/configs"
TABLE = "--data.path table.csv --data.features x* --data.costs c* --data.keys name"
PICK_TWO = "--model.oracle TopK --model.oracle.k 2 --model.oracle.maximize true"


class Network(nn.Module):
    def __init__(self, in_features: int, out_features: int, width: int = 3):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(in_features, width), nn.Linear(width, out_features))

    def forward(self, features):
        return self.layers(features)


class CopyAtEpochTwo(Callback):
    def on_train_epoch_start(self, trainer, module):
        if trainer.current_epoch == 2:
            shutil.copytree("whole", "broken")


def cilo(command, *more):
    main([*command.split(), *map(str, more)])


def rows_of(path):
    with open(path, newline="") as file:
        return list(csv.reader(file))


def write_rows(path, rows):
    with open(path, "w", newline="") as file:
        csv.writer(file).writerows(rows)


def assert_resumes(fit, features):
    fit += " --trainer.default_root_dir"
    cilo(f"{fit} whole --trainer.callbacks {__name__}.CopyAtEpochTwo")
    halfway = load("broken/last.ckpt").predictor(features)
    cilo(f"{fit} broken --ckpt_path broken/last.ckpt")
    whole, resumed = (load(f"{run}/last.ckpt").predictor(features) for run in ("whole", "broken"))
    assert torch.equal(whole, resumed)
    assert not torch.equal(whole, halfway)


@pytest.fixture(autouse=True)
def features(tmp_path, monkeypatch, short_searches):
    monkeypatch.chdir(tmp_path)
    x = torch.randn(60, 2)
    numbers = torch.cat([x, (x @ torch.randn(2, 4)).exp()], 1).tolist()
    names = ["=1+1", *(f"{index:03}" for index in range(59))]
    rows = [[name, *row] for name, row in zip(names, numbers, strict=True)]
    write_rows("table.csv", [["name", "x1", "x2", "ca", "cb", "cc", "cd"], *rows])
    return x


def test_from_a_table_to_decisions(features, capsys):
    cilo(f"search {TABLE} {PICK_TWO} --trainer.max_steps 3 --trainer.default_root_dir out")
    results = json.loads(Path("out/results.json").read_text())
    assert f"* {results['best']} " in capsys.readouterr().out

    write_rows("new.csv", [[row[2], row[0], row[1]] for row in rows_of("table.csv")])
    cilo("predict --ckpt_path out/best.ckpt --data.path new.csv --output decisions.csv")
    header, *rows = rows_of("decisions.csv")
    assert header == ["name", *(f"decision[c{item}]" for item in "abcd"), "predicted_objective"]
    assert [row[0] for row in rows[:2]] == ["'=1+1", "000"]
    written = torch.tensor([[float(cell) for cell in row[1:]] for row in rows])
    model = load("out/best.ckpt")
    assert torch.equal(written[:, :4], model.decide(features))
    torch.testing.assert_close(written[:, 4], model.predicted_objective(features).float())

    for command, split in (("validate", "val"), ("test", "test")):
        cilo(f"{command} --ckpt_path out/best.ckpt")
        (printed,) = re.findall(rf"{split}/cost[^\d]+([\d.]+)", capsys.readouterr().out)
        assert float(printed) == pytest.approx(results["methods"][results["best"]][f"{split}_cost"])


def test_a_new_table_is_scored_whole(features, capsys):
    cilo(f"search {TABLE} {PICK_TWO} --methods [mse] --trainer.logger false")
    header, *rows = rows_of("table.csv")[:11]
    write_rows("new.csv", [header, *([*row[:3], *reversed(row[3:])] for row in rows)])
    cilo("test --ckpt_path runs/table/best.ckpt --data.path new.csv")
    costs = torch.tensor([[float(cell) for cell in row[3:]] for row in rows_of("new.csv")[1:]])
    expected = (load("runs/table/best.ckpt").decide(features[:10]) * costs).sum(1).mean()
    (printed,) = re.findall(r"test/cost[^\d]+([\d.]+)", capsys.readouterr().out)
    assert float(printed) == pytest.approx(expected.item())


@pytest.mark.parametrize(
    "loss",
    [
        "SPOPlusLoss",
        "CILOLoss",
        "SmoothedCILOLoss",
        "FenchelYoungLoss",
        "PerturbationGradientLoss --model.loss.difference central",
        "DecisionLoss --model.loss.layer Perturbed --model.loss.layer.sigma 0.5",
        "DecisionLoss --model.loss.layer ImplicitMLE",
        "DecisionLoss --model.loss.layer Identity",
    ],
)
def test_a_resumed_fit_ends_where_an_unbroken_one_does(features, loss):
    fit = (
        f"fit {TABLE} {PICK_TWO} --model.loss {loss} --model.predictor MLP "
        "--model.predictor.hidden 5 --data.batch_size 16 --trainer.max_epochs 4"
    )
    assert_resumes(fit, features)
    assert Path(f"whole/tensorboard/fit-MLP-{loss.split()[0]}-1/config.yaml").exists()


def test_a_users_own_predictor(capsys):
    own = f"--model.predictor {__name__}.Network --model.predictor.width 2"
    with pytest.raises(SystemExit):
        cilo(f"fit {TABLE} {PICK_TWO} {own} --trainer.max_epochs 1 --print_config")
    Path("config.yaml").write_text(capsys.readouterr().out)
    cilo("fit --config config.yaml")
    with pytest.raises(SystemExit):
        cilo("predict --ckpt_path runs/table/best.ckpt")
    assert "--model.predictor" in capsys.readouterr().err
    cilo("predict --config config.yaml --ckpt_path runs/table/best.ckpt")
    assert len(rows_of("decisions.csv")) == 61


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (f"search {TABLE}", "--model.oracle"),
        ("search --data.path table.csv", "--data.features"),
        (f"search {TABLE} --data.path absent.csv", "absent.csv"),
        (f"search {TABLE} {PICK_TWO} --data.val_fraction 0", "0 to validate"),
        (
            f"search {TABLE} --model.oracle Box --model.oracle.lower [0] --model.oracle.upper 1",
            "length 4",
        ),
        ("search --data.task_args.degree 3", "no argument 'degree'"),
        ("fit --model.predictor SharedLinear", "group_by"),
        ("fit --model.loss CILOLoss --model.loss.beta 0", "below β_min"),
        ("predict --ckpt_path table.csv", "not a cilo_torch checkpoint"),
    ],
)
def test_a_mistake_gets_a_message(command, message, capsys):
    with pytest.raises(SystemExit, match=r"^2$"):
        cilo(command)
    assert message in capsys.readouterr().err


def test_load_shifting_on_real_prices(prices, caplog):
    cilo("search --trainer.max_steps 5 --config", CONFIGS / "energy.yaml", "--data.path", prices)
    assert f"Dropped 3 of the 792 instances in {prices} as incomplete" in caplog.text
    cilo(f"predict --ckpt_path runs/{prices.stem}/best.ckpt --data.path", prices)
    header, *rows = rows_of("decisions.csv")
    assert header[:4] == ["Year", "Month", "Day", "decision[0]"]
    assert [sum(map(int, row[3:-1])) for row in rows] == [12] * 789


@pytest.mark.parametrize(("loss", "batch_size"), [("SmoothedCILOLoss", 100), ("LogCILOLoss", 16)])
def test_a_linear_prox_fit_resumes_from_lambda_and_logs_its_projections(features, loss, batch_size):
    fit = (
        f"fit {TABLE} {PICK_TWO} --model.loss {loss} --data.batch_size {batch_size} "
        "--model.loss.slack 0.02 --trainer.max_epochs 4 --trainer.log_every_n_steps 1"
    )
    assert_resumes(fit, features)
    (run,) = Path("whole/tensorboard").iterdir()
    tags = set(EventAccumulator(str(run)).Reload().Tags()["scalars"])
    assert {"train/theta_norm", "train/prox_distance", "train/projection_gap"} <= tags


SHOP = "Maximize\n 0 cd + 0 cc + 0 cb + 0 ca - 0.1 fee\nSubject To\n ca + cb + cc + cd - fee <= 0\n"
SHOP += "Bounds\n fee <= 3\n ca <= 1\n cb <= 2\n cc <= 2\n cd <= 3\nEnd\n"


@pytest.mark.parametrize("name", ["from_file", "cilo_torch.oracles.from_file"])
def test_a_files_variables_take_the_costs_of_their_names(features, name):
    Path("shop.lp").write_text(SHOP)
    problem = f"--model.oracle {name} --model.oracle.path shop.lp --model.oracle.predicted c*"
    cilo(f"fit {TABLE} {problem} --trainer.max_epochs 1 --trainer.default_root_dir out")
    Path("shop.lp").unlink()
    cilo("predict --ckpt_path out/best.ckpt")
    header, *rows = rows_of("decisions.csv")
    assert header == ["name", "cd", "cc", "cb", "ca", "fee", "predicted_objective"]
    rewards = load("out/best.ckpt").predictor(features).tolist()
    for (ca, cb, cc, cd), row in zip(rewards, rows, strict=True):
        bounds = [(0, 3), (0, 2), (0, 2), (0, 1), (0, 3)]
        best = linprog([-cd, -cc, -cb, -ca, 0.1], [[1, 1, 1, 1, -1]], [0], bounds=bounds)
        assert [*map(float, row[1:-1])] == pytest.approx(best.x, abs=1e-5)


def test_half_matching_names_are_refused(capsys):
    Path("shop.lp").write_text(SHOP.replace("cb", "cx"))
    problem = "--model.oracle from_file --model.oracle.path shop.lp --model.oracle.predicted c*"
    with pytest.raises(SystemExit):
        cilo(f"search {TABLE} {problem}")
    assert "the names do not say how the table's items" in capsys.readouterr().err


def test_every_battery_decision_is_feasible(prices):
    config = ["--config", CONFIGS / "battery.yaml", "--data.path", prices]
    cilo("search --trainer.max_steps 2 --methods [cilo] --trainer.default_root_dir out", *config)
    cilo("predict --ckpt_path out/best.ckpt")
    header, *rows = rows_of("decisions.csv")
    table = torch.tensor([[*map(float, row)] for row in rows], dtype=torch.float64)
    net, charge, discharge, level = (
        table[:, [header.index(f"{name}_{period}") for period in range(48)]]
        for name in ("net", "charge", "discharge", "level")
    )
    assert torch.allclose(net, charge - discharge, atol=1e-9)
    assert torch.allclose(level, (0.9 * charge - discharge).cumsum(1), atol=1e-9)
    for values, limit in ((charge, 0.5), (discharge, 0.5), (level, 2), (level[:, -1], 0)):
        assert (values.min(), values.max()) == (0, limit)


def test_the_bare_help_loads_no_torch_and_says_what_the_parser_would(capsys):
    script = "import sys, atexit; atexit.register(lambda: print('torch' in sys.modules))\n"
    script += "from cilo_torch.cli import main; main(['--help'])"
    quick = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    *words, has_torch = quick.stdout.split()
    with pytest.raises(SystemExit):
        main(["--help", "--help"])
    full = " ".join(capsys.readouterr().out.split())
    assert has_torch == "False"
    assert " ".join(words).partition("search Train")[2] == full.partition("search Train")[2] != ""
