"""The one rule for names, and each place where it is used."""

import csv
from pathlib import Path

import numpy as np
import pytest

from cilo_torch import data, oracles, predictors, training
from cilo_torch.cli import main
from cilo_torch.oracles import cost_names, from_file, match_costs, match_names

MODELS = Path(__file__).parents[1] / "oracles/models"


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def frame(**columns):
    pandas = pytest.importorskip("pandas")
    return pandas.DataFrame(columns, index=range(max(map(np.size, columns.values()))))


def choose_one(*variables):
    terms = " + ".join(variables)
    Path("p.lp").write_text(f"min\n {terms}\nst\n {terms} = 1\nend")
    return from_file("p.lp")


def fitted(table, oracle):
    network = predictors.Linear(table.features.shape[1], oracle.dim)
    return training.search(network, oracle, table, methods=[], progress=False).model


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
    ],
)
def test_names_and_numbers_decide_whatever_the_orders(columns, variables):
    right = dict(zip(columns.split(), variables.split(), strict=True))
    rng = np.random.default_rng(0)
    for _ in range(8):
        ours, theirs = (rng.permutation(names.split()).tolist() for names in (columns, variables))
        assert [theirs[place] for place in match_names(ours, theirs)] == [*map(right.get, ours)]


@pytest.mark.parametrize(
    ("columns", "variables"),
    [
        ("jan feb oct", "run_1 run_2 run_10"),
        ("price_pie price_tart price_bun", "Tart Pie Cake"),
        ("price_gas_mwh price_oil_barrel", "forecast_gas forecast_oil"),
        ("corn_price rye_cost oats", "acres_corn acres_rye acres_oats"),
        ("x_0 x_2 x_11", "x_0 x_1 x_2"),
        ("Swift Barge", "SwiftExpress Barge"),
        ("c_1_1 c_1_2 c_1_3 c_2_1 c_2_2 c_2_3", "x_1_1 x_1_2 x_2_1 x_2_2 x_3_1 x_3_2"),
    ],
)
def test_anything_else_is_a_question_that_shows_both_lists(columns, variables):
    with pytest.raises(ValueError, match="state the pairs") as error:
        match_names(columns.split(), variables.split())
    assert all(", ".join(names.split()) in str(error.value) for names in (columns, variables))


def test_stated_pairs_settle_what_the_names_do_not():
    table = frame(x=0, red=1, blue=2, tram=3)
    oracle = choose_one("tram", "bus", "bike")
    with pytest.raises(ValueError, match="state the pairs"):
        data.match(data.read_table(table, "x", "[rbt]*").schema, oracle)
    stated = data.read_table(table, "x", "[rbt]*", pairs={"red": "bike", "blue": "bus"})
    assert cost_names(data.match(stated.schema, oracle).oracle) == ["bike", "bus", "tram"]


def test_a_written_list_keeps_its_order_unless_a_name_belongs_elsewhere():
    table = frame(day=range(45001, 45041), gas=1, oil=2, first=3, second=4, oil_too=5, other=6)
    options = {"costs": ["gas", "oil"], "time": "day"}
    assert data.read_table(table, baseline=["second", "first"], **options).baseline[-1, 0] == 4
    table = table.rename(columns={"first": "f_oil", "second": "f_coal"})
    with pytest.raises(ValueError, match="state the pairs"):
        data.read_table(table, baseline=["f_oil", "f_coal"], **options)
    schema = data.read_table(table, ["gas", "oil", "other"], "oil_too").schema
    table = table.rename(columns={"gas": "x_gas", "oil": "x_oil"})
    with pytest.raises(ValueError, match="state the pairs"):
        data.read_table(table, ["x_oil", "x_gas", "other"], schema=schema)


def test_an_oracle_s_own_numbers_need_a_stated_or_numeric_order():
    oracle = oracles.Knapsack([9, 1], 2, maximize=True)
    table = frame(x=0, v_piano=9, v_lamp=1, w2=1, w1=9)
    with pytest.raises(ValueError, match="no order except the file's"):
        data.match(data.read_table(table, "x", "v_*").schema, oracle)
    for costs in (["v_piano", "v_lamp"], "w*"):
        read = data.read_table(table, "x", costs)
        assert data.match(read.schema, oracle).oracle is oracle
        assert read.costs.tolist() == [[9, 1]]


def test_a_model_s_features_go_by_name_and_renamed_ones_by_the_rule():
    rain, wind = np.random.default_rng(0).normal(size=(2, 40))
    table = data.read_table(frame(rain=rain, wind=wind, a=rain, b=wind), ["rain", "wind"], "[ab]")
    model = fitted(table, oracles.Simplex(2))
    for columns, settings in (
        ({"wind": 2, "rain": -2}, {}),
        ({"wind": 2, "mm": -2}, {"pairs": {"mm": "rain"}}),
    ):
        assert model.decide(frame(**columns), **settings)["decision[a]"].tolist() == [1]
    renamed = frame(new_wind=2, new_rain=-2, wind=2, mm=-2)
    assert model.read(renamed, with_costs=False, features="new_*").features.tolist() == [[-2, 2]]
    with pytest.raises(ValueError, match="state the pairs"):
        model.read(renamed, with_costs=False, features=["wind", "mm"])


def test_another_file_with_the_same_variables_keeps_the_match():
    oracle = choose_one("bike", "bus")
    matched, words = match_costs(oracle, ["red", "blue"], ["bus", "bike"])
    assert words.endswith("red -> bus, blue -> bike")
    assert (cost_names(matched), cost_names(oracle)) == (["bus", "bike"], ["bike", "bus"])


def test_a_table_trains_and_decides_for_a_file_with_a_helper(capsys):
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
