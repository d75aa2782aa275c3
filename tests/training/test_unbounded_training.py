"""Diet, covering and slack formulations train as they are written."""

import numpy as np
import pytest
import torch
from scipy.optimize import linprog

from cilo_torch import cli, metrics
from cilo_torch.oracles import LimitWarning, LinearProgram
from cilo_torch.training import load, search

NUTRIENTS, NEEDS = np.array([[2, 1, 0.5], [1, 3, 4]]), np.array([8, 9])
DIET = """Minimize
 cost: bread + milk + beans
Subject To
 energy: 2 bread + milk + 0.5 beans >= 8
 protein: bread + 3 milk + 4 beans >= 9
End
"""


def slack():
    """Three supplies of at most 4, and a shortfall that costs 3 a unit."""
    oracle = LinearProgram([[-1] * 4], [-7], bounds=[(0, 4)] * 3 + [(0, None)])
    return oracle.with_objective(cost_map=np.eye(4, 3), known_costs=[0, 0, 0, 3])


def history(rows):
    features = torch.rand(rows, 3)
    return features, 0.5 + 4 * features**2


@pytest.mark.parametrize(
    ("kind", "method"), [("diet", "spo+"), ("covering", "spo+"), ("slack", "cilo")]
)
def test_search_beats_a_constant_forecast(kind, method, caplog):
    """Least squares predicts some negative prices here, which have no best diet."""
    whole = kind == "covering"
    oracle = slack() if kind == "slack" else LinearProgram(-NUTRIENTS, -NEEDS, integrality=whole)
    train, (features, costs) = history(16 if whole else 80), history(16 if whole else 40)
    options = {"max_epochs": 2 if whole else 8}
    result = search(
        torch.nn.Linear(3, 3), oracle, train, (features, costs), methods=[method], trainer=options
    )
    constant = metrics.Regret(oracle)(train[1].mean(0).expand_as(costs), costs)
    assert result.winners[method].scores["val_regret"] < constant / 2
    assert ("puts no bound on variable 0" in caplog.text) == (kind != "slack")


def test_true_costs_with_no_best_decision_are_named():
    train, val = history(10), history(5)
    val[1][3, 1] = -1
    with pytest.raises(ValueError, match=r"row 3 of the val costs .* variable 1 can rise"):
        search(torch.nn.Linear(3, 3), LinearProgram(-NUTRIENTS, -NEEDS), train, val)


def test_the_command_keeps_its_limits_and_warns_at_them(caplog, tmp_path):
    features = np.random.default_rng(0).random((60, 1))
    table = np.hstack([features, 1 + features * [3, -0.5, 1]])
    np.savetxt(tmp_path / "t.csv", table, delimiter=",", header="x,bread,milk,beans", comments="")
    (tmp_path / "new.csv").write_text("x\n0.5\n9\n")
    (tmp_path / "diet.lp").write_text(DIET)
    cli.main(
        f"fit --data.path {tmp_path}/t.csv --data.costs [bread,milk,beans] --data.features [x] "
        f"--model.oracle from_file --model.oracle.path {tmp_path}/diet.lp --trainer.max_epochs 1 "
        f"--trainer.default_root_dir {tmp_path}".split()
    )
    cli.main(
        f"predict --ckpt_path {tmp_path}/best.ckpt --data.path {tmp_path}/new.csv "
        f"--output {tmp_path}/out.csv".split()
    )
    assert "for row 2, milk can rise" in caplog.text
    with pytest.warns(LimitWarning, match=r"row 1 of the costs .* milk can rise"):
        load(tmp_path / "best.ckpt").decide(torch.tensor([[0.5], [9.0]]))
    written = np.genfromtxt(tmp_path / "out.csv", delimiter=",", names=True)
    costs = load(tmp_path / "best.ckpt").predictor(torch.tensor([[0.5]])).detach().numpy()
    expected = linprog(costs[0], -NUTRIENTS, -NEEDS).x
    assert [written[name][0] for name in ("bread", "milk", "beans")] == pytest.approx(expected)
    assert written["milk"][1] == pytest.approx(10 * NEEDS[0])


def test_a_loose_bound_trains_like_none(caplog):
    train, val = history(40), history(20)
    predictions = []
    for upper in (None, 1e9):
        torch.manual_seed(0)
        oracle = LinearProgram(-NUTRIENTS, -NEEDS, bounds=(0, upper))
        result = search(
            torch.nn.Linear(3, 3), oracle, train, val, methods=["spo+"], trainer={"max_steps": 5}
        )
        predictions.append(result.predictors["spo+"](val[0]))
    torch.testing.assert_close(*predictions)
    assert "as they would with no bound" in caplog.text
