"""A table's cost columns meet a file's variables."""

import csv
from pathlib import Path

import numpy as np
import pytest

from cilo_torch.cli import main
from cilo_torch.oracles import describe, from_file, match_costs
from cilo_torch.oracles._contract.cost_map import predicted_names
from cilo_torch.oracles._matching import match

MODELS = Path(__file__).parents[1] / "oracles/models"


@pytest.mark.parametrize(
    ("columns", "variables"),
    [
        ("price_pie price_tart price_bun", "Pie Tart Bun"),
        ("a A b", "a A b"),
        ("cost_1 cost_2 cost_10", "run_1 run_2 run_10"),
        ("c01 c02 c10", "x[1] x[2] x[10]"),
        ("cost_1 cost_2 cost_3", "x0 x1 x2"),
        ("0 1 2", "net(1) net(2) net(3)"),
        ("cost_a_1 cost_a_2 cost_b_1", "ship[a,1] ship[a,2] ship[b,1]"),
        ("cost_1_a cost_2_a cost_1_b", "ship(a_0) ship(a_1) ship(b_0)"),
        ("c_1_1 c_1_2 c_2_1", "x_0_0 x_0_1 x_1_0"),
        ("from_a_to_b from_b_to_a from_a_to_c", "flow[a,b] flow[b,a] flow[a,c]"),
        ("make_cost_1 hold_cost_1 make_cost_2", "make_1 hold_1 make_2"),
        ("priceNewYork priceRome priceOslo", "buy_newyork buy_rome buy_oslo"),
        ("corn_price rye_cost oats", "acres_corn acres_rye acres_oats"),
    ],
)
def test_names_and_numbers_decide_whatever_the_orders(columns, variables):
    right, rng = (
        dict(zip(columns.split(), variables.split(), strict=True)),
        np.random.default_rng(0),
    )
    for _ in range(8):
        ours, theirs = (rng.permutation(names.split()).tolist() for names in (columns, variables))
        order, _ = match(ours, theirs, in_file_order=True)
        assert [theirs[place] for place in order] == [right[column] for column in ours]


@pytest.mark.parametrize(
    ("columns", "variables", "message"),
    [
        ("jan feb oct", "run_1 run_10 run_2", "run_10 before run_2"),
        ("cost_1 cost_2 cost_7", "x_2 x_3 x_9", "cost_2 would go to the variable x_3"),
        ("price_pie price_tart price_bun", "Tart Pie Cake", "by name to Pie"),
        ("c_1_1 c_1_2 c_1_3 c_2_1", "x_1_1 x_2_1 x_3_1 x_1_2", "name every cost"),
    ],
)
def test_a_doubtful_match_is_a_question(columns, variables, message):
    with pytest.raises(ValueError, match=message):
        match(columns.split(), variables.split(), in_file_order=True)


@pytest.mark.parametrize(
    ("columns", "variables", "in_file_order"),
    [
        ("jan feb oct", "run_1 run_2 run_10", True),
        ("jan feb oct", "run_1 run_10 run_2", False),
        ("1 2 3", "x3 x1 x2", False),
        ("cost_1 cost_2 cost_7", "x_2 x_3 x_9", False),
    ],
)
def test_otherwise_the_order_decides(columns, variables, in_file_order):
    assert match(columns.split(), variables.split(), in_file_order) == ([0, 1, 2], "in order")


def test_another_file_with_the_same_variables_keeps_the_match(tmp_path):
    oracles = []
    for terms in ("bus + bike", "bike + bus"):
        (tmp_path / "p.lp").write_text(f"min\n {terms}\nst\n {terms} = 1\nend")
        oracles.append(from_file(tmp_path / "p.lp"))
    matched, words = match_costs(oracles[1], ["red", "blue"], describe(oracles[0]))
    assert words.endswith("as in training: red -> bus, blue -> bike")
    assert predicted_names(matched) == ["bus", "bike"]
    assert predicted_names(oracles[1]) == ["bike", "bus"]


def test_a_table_trains_and_decides_for_a_file_with_a_helper(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    # Milk is far the cheapest, and gurobipy wrote the range on energy with a slack variable.
    table = np.c_[rng.normal(size=40), rng.normal([0.1, 5, 6], 0.005, (40, 3))]
    np.savetxt("t.csv", table, delimiter=",", header="x,c_milk,c_oats,c_eggs", comments="")
    problem = ["--model.oracle", "from_file", "--model.oracle.path"]
    search = "search --data.path t.csv --data.features x --data.costs c_* --methods [mse] "
    search += "--trainer.default_root_dir o"
    main([*search.split(), *problem, str(MODELS / "diet_gurobi.lp")])
    assert "c_milk -> buy[milk], c_oats -> buy[oats]" in capsys.readouterr().out
    for other, milk in ([], "buy[milk]"), ([*problem, str(MODELS / "diet_pulp.mps")], "buy_milk"):
        main(["predict", "--ckpt_path", "o/best.ckpt", *other])
        with open("decisions.csv", newline="") as file:
            amounts = [float(row[milk]) for row in csv.DictReader(file)]
        assert amounts == pytest.approx([2000 / 160] * 40)
