"""Each instance's own problem, from a table to the decisions file."""

import csv
import re
from itertools import product
from pathlib import Path

import numpy as np
import pytest
import torch

from cilo_torch import oracles
from cilo_torch.cli import main
from cilo_torch.data import read_table
from cilo_torch.inference import load

ROWS = 40
QUICK = "--trainer.default_root_dir o --model.loss MSELoss --model.learning_rate 1e-9"
QUICK += " --trainer.max_epochs 1"


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def random():
    return np.random.default_rng(0)


def write(path, columns):
    with open(path, "w", newline="") as file:
        csv.writer(file).writerows([list(columns), *zip(*columns.values(), strict=True)])


def fit(flags):
    main(f"fit --data.path t.csv {QUICK} {flags}".split())


def predict(path="t.csv", flags=""):
    main(f"predict --ckpt_path o/best.ckpt --data.path {path} {flags}".split())
    with open("decisions.csv", newline="") as file:
        return list(csv.DictReader(file))


def refusal(capsys, command, *arguments):
    with pytest.raises(SystemExit):
        command(*arguments)
    return capsys.readouterr().err


def numbers(rows, prefix="decision"):
    return [[float(cell) for name, cell in row.items() if name.startswith(prefix)] for row in rows]


def linear_costs(random, names):
    """Least squares predicts these costs exactly, so the best decisions are known."""
    x = random.uniform(size=(ROWS, 2))
    costs = 1 + x @ random.uniform(0, 9, (2, len(names)))
    return {"x0": x[:, 0], "x1": x[:, 1], **dict(zip(names, costs.T, strict=True))}, costs


def test_a_knapsack_takes_its_sizes_from_the_table_and_the_checkpoint_its_columns(random, capsys):
    columns, values = linear_costs(random, ["value_a", "value_b", "value_c"])
    weights, room = random.integers(1, 6, (ROWS, 3)), random.integers(2, 9, ROWS)
    # The weights come in another order than the values.
    columns |= {"kg_c": weights[:, 2], "kg_a": weights[:, 0], "kg_b": weights[:, 1], "truck": room}
    write("t.csv", columns)
    given = "--data.given.capacity truck --data.given.weights kg_*"
    fit(
        f"--data.features x* --data.costs value_* {given} "
        "--model.oracle Knapsack --model.oracle.maximize true"
    )
    loads = np.array(list(product([0, 1], repeat=3)))
    best = loads[np.where(weights @ loads.T <= room[:, None], values @ loads.T, -1).argmax(1)]
    write(
        "new.csv", {name: columns[name] for name in ["kg_b", "truck", "kg_a", "x1", "x0", "kg_c"]}
    )
    assert numbers(predict("new.csv")) == numbers(predict("new.csv", given)) == best.tolist()

    model = load("o/best.ckpt")
    table = read_table("new.csv", model.feature_names, given=model.given_names)
    assert model.decide(table.features, given=table.given).tolist() == best.tolist()

    write("new.csv", columns | {"none": 0 * room})
    assert not np.any(numbers(predict("new.csv", "--data.given.capacity none")))
    write("new.csv", {name: column for name, column in columns.items() if name != "truck"})
    assert "truck" in refusal(capsys, predict, "new.csv")
    write("new.csv", columns | {"truck": np.where(np.arange(ROWS) == 5, -1, room)})
    assert "line 7 has -1" in refusal(capsys, predict, "new.csv")


def test_an_infeasible_instance_is_named_by_its_line_or_dropped(random, capsys, caplog):
    columns, costs = linear_costs(random, ["c0", "c1", "c2"])
    k = np.where(np.isin(np.arange(ROWS), [3, 20]), 4, random.integers(0, 4, ROWS))
    write("t.csv", columns | {"k": k})
    flags = (
        "--data.features x* --data.costs c* --data.given k "
        "--model.oracle TopK --model.oracle.maximize false"
    )
    assert re.search(r"t.csv, line (5|22)\b.*instance is infeasible", refusal(capsys, fit, flags))
    fit(f"{flags} --data.drop_infeasible true")
    assert (
        sum(map(int, re.findall(r"Dropped (\d+) instances? in t.csv as infeasible", caplog.text)))
        == 2
    )
    decisions = predict()
    assert [int(row["row"]) - 1 for row in decisions] == np.flatnonzero(k < 4).tolist()
    assert numbers(decisions) == (costs.argsort().argsort() < k[:, None])[k < 4].tolist()
    main(["test", "--ckpt_path", "o/best.ckpt"])
    assert "test/regret" in capsys.readouterr().out
    assert "did you mean 'k'" in refusal(capsys, fit, flags + ' --data.given {"kk":"k"}')


@pytest.mark.parametrize(
    ("flags", "sides"), [("--model.oracle.n 2", (2, 2)), ("--model.oracle.m 4", (1, 4))]
)
def test_an_assignment_takes_its_other_side_from_the_table(random, flags, sides):
    write("t.csv", linear_costs(random, ["c0", "c1", "c2", "c3"])[0])
    fit(f"--data.features x* --data.costs c* --model.oracle Assignment {flags}")
    oracle = load("o/best.ckpt").oracle
    assert (oracle.n, oracle.m) == sides


def test_a_box_needs_no_bounds_of_its_own(random):
    columns, _ = linear_costs(random, ["c"])
    lower = random.integers(-5, 5, ROWS)
    write("t.csv", columns | {"lower": lower, "upper": lower + 1})
    fit("--data.features x* --data.costs c --data.given [lower,upper] --model.oracle Box")
    assert numbers(predict()) == lower[:, None].tolist()
    with pytest.raises(ValueError, match="trained with each instance's own 'lower'"):
        load("o/best.ckpt").decide(torch.zeros(2))


@pytest.mark.parametrize("names", [["t_r3", "t_r1", "t_r2"], ["t_A_C", "t_A_B", "t_B_C"]])
def test_costs_find_their_edges_and_routes_are_written(names, random, capsys):
    Path("roads.csv").write_text("id,tail,head\nr1,A,B\nr2,B,C\nr3,A,C\n")
    x = random.uniform(size=ROWS)
    columns = {"x": x, **dict(zip(names, [4 * x, 1 + 0 * x, 1 + 0 * x], strict=True))}
    write("t.csv", columns | {"from": ["C"] * ROWS})
    fit(
        "--data.features x --data.costs t_* --data.given.source from --model.oracle from_edges "
        "--model.oracle.path roads.csv --model.oracle.directed false --model.oracle.target A"
        + " --model.oracle.name id"
        * ("t_r1" in names)
    )
    assert [row["route"] for row in predict()] == ["C > A" if v < 0.5 else "C > B > A" for v in x]
    Path("new.csv").write_text("x,from\n1,C\n1,Z\n")
    assert "'Z' in line 3" in refusal(capsys, predict, "new.csv")


def test_a_key_named_route_is_kept_beside_the_routes(random):
    Path("roads.csv").write_text("tail,head\nA,B\n")
    x, names = random.uniform(size=ROWS), [f"bus {number}" for number in range(ROWS)]
    write("t.csv", {"route": names, "x": x, "t_A_B": 1 + x, "from": ["A"] * ROWS})
    fit(
        "--data.features x --data.costs t_* --data.keys route --data.given.source from "
        "--model.oracle from_edges --model.oracle.path roads.csv --model.oracle.target B"
    )
    written = [(row["route"], row["decision[route]"]) for row in predict()]
    assert written == [(name, "A > B") for name in names]


def candidates(random, sizes):
    day = np.repeat(np.arange(len(sizes)), sizes)
    skill = random.uniform(size=len(day))
    names = [f"p{number}" for number in range(len(day))]
    return {"day": day, "name": names, "skill": skill, "gain": 3 * skill - 5}


def test_groups_differ_in_size_and_tomorrows_may_be_larger(random, capsys):
    write("t.csv", candidates(random, random.integers(2, 7, ROWS)))
    flags = (
        "--data.features skill --data.costs gain --data.group_by day "
        "--model.oracle TopK --model.oracle.k 2 --model.oracle.maximize true"
    )
    assert "`pad`" in refusal(capsys, fit, flags)
    fit(f"{flags} --data.pad true --data.keys name")
    new = candidates(random, [3, 9])
    write("new.csv", new)
    rows = predict("new.csv")
    assert [row["name"] for row in rows] == new["name"]
    assert np.ravel(numbers(rows, "predicted")) == pytest.approx(new["gain"], abs=1e-4)
    chosen = [part >= np.sort(part)[-2] for part in np.split(new["skill"], [3])]
    assert np.ravel(numbers(rows)).tolist() == np.concatenate(chosen).tolist()
    table = read_table("new.csv", "skill", group_by="day", pad=True)
    decided = load("o/best.ckpt").decide(table.features, table.given)
    assert decided[table.present].tolist() == np.concatenate(chosen).tolist()
    assert load("o/best.ckpt").decide(table.features[1]).tolist() == chosen[1].tolist()

    fit(f"{flags} --data.pad true --model.predictor MLP")
    assert "a group has 9 rows, but this model takes at most 6" in refusal(
        capsys, predict, "new.csv"
    )


def test_named_items_that_a_group_lacks_stay_empty(random, capsys):
    columns = candidates(random, [3, 2] * 10) | {"name": [*"abc", *"ca"] * 10}
    write("t.csv", columns)
    fit(
        "--data.features skill --data.costs gain --data.group_by day --data.item name "
        "--data.pad true --model.oracle Simplex"
    )
    Path("new.csv").write_text("day,name,skill\n1,c,0\n1,a,1\n")
    (row,) = predict("new.csv")
    assert [row[f"decision[{name}]"] for name in "abc"] == ["0", "", "1"]
    Path("new.csv").write_text("day,name,skill\n1,d,0\n")
    assert "the item 'd', which the model was not trained on" in refusal(capsys, predict, "new.csv")


@pytest.mark.parametrize("labels", [[2, 1], [1, 0], ["02:00", "01:00"]])
def test_each_row_of_a_group_sets_its_own_constraint_of_a_file(labels, random):
    Path("buy.lp").write_text(
        "Minimize\n 0 buy_1 + 0 buy_2\nSubject To\n need_1: buy_1 >= 0\n need_2: buy_2 >= 0\nEnd\n"
    )
    load, x = random.integers(1, 99, 2 * ROWS), random.uniform(size=2 * ROWS)
    hours = {"day": np.arange(2 * ROWS) // 2, "hour": labels * ROWS}
    write("t.csv", hours | {"x": x, "price": 1 + x, "load": load})
    fit(
        "--data.features x --data.costs price --data.group_by day --data.item hour "
        '--data.given {"need_*":"load"} '
        "--model.oracle from_file --model.oracle.path buy.lp"
    )
    assert numbers(predict(), "buy") == load.reshape(-1, 2)[:, ::-1].tolist()


@pytest.mark.usefixtures("short_searches")
@pytest.mark.parametrize("task", ["trips", "hinge_bounds"])
def test_every_command_runs_a_task_with_given(task, capsys):
    flags = f"--data.task {task} --data.task_args.rows 40 --data.task_args.test_rows 9"
    main(f"search {flags} --trainer.default_root_dir o".split())
    main(f"fit {flags} --model.loss SmoothedCILOLoss --trainer.max_epochs 1".split())
    main(["predict", "--ckpt_path", "o/best.ckpt"])
    assert len(Path("decisions.csv").read_text().splitlines()) == 10
    main(["online", "--checkpoints", f"[o/best.ckpt,runs/{task}/best.ckpt]", "--runs", "2"])
    assert "2 actions, 9 rounds" in capsys.readouterr().out


def test_a_pattern_must_set_every_constraint_that_it_names(random, capsys):
    needs = "".join(f" need_{n}: buy_{n} >= 0\n" for n in range(3))
    Path("buy.lp").write_text(f"Minimize\n 0 buy_0 + 0 buy_1 + 0 buy_2\nSubject To\n{needs}End\n")
    columns = linear_costs(random, ["c0", "c1", "c2"])[0] | {
        "load_0": [1] * ROWS,
        "load_2": [3] * ROWS,
    }
    flags = '--data.features x* --data.costs c* --data.given {"need_*":"load_*"} '
    flags += "--model.oracle from_file --model.oracle.path buy.lp"
    write("t.csv", columns | {"laod_1": [2] * ROWS})
    assert "also names need_1, for which t.csv has no values" in refusal(capsys, fit, flags)
    fit(f"{flags} --model.oracle.given [need_0,need_2]")
    assert numbers(predict(), "buy")[0] == [1, 0, 3]
    write("t.csv", columns | {"load_11": [2] * ROWS})
    assert "need_11" in refusal(capsys, fit, flags)


def test_any_vector_with_a_column_for_each_cost_meets_them_by_name():
    Path("t.csv").write_text("x,price_north,price_east,stock_east,stock_north\n0,1,1,5,2\n")
    table = read_table("t.csv", "x", "price_*", given={"stock": "stock_*"})
    assert table.given["stock"].tolist() == [[2, 5]]


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("h10 h2 h1", "h1 h10 h2", "h1 h2 h10"),
        ("10:00 9:00 8:00", "10:00 9:00 8:00", "8:00 9:00 10:00"),
        ("23:00 00:00 01:00", "23:00 00:00 01:00", "23:00 00:00 01:00"),
        ("tea milk jam", "jam tea milk", "tea milk jam"),
    ],
)
def test_the_order_of_items_that_are_text(first, second, expected):
    write("t.csv", {"day": [1, 1, 1, 2, 2, 2], "item": f"{first} {second}".split(), "x": range(6)})
    assert read_table("t.csv", "x", group_by="day", item="item").item_names == expected.split()


def test_a_name_that_a_users_solver_needs_is_asked_for():
    class Fill(oracles.Oracle):
        def minimize(self, costs, need, most=None): ...

    for oracle in (Fill(2), oracles.from_function(lambda costs, need, most=None: costs, 2)):
        with pytest.raises(ValueError, match="given lacks 'need'"):
            oracle(torch.ones(1, 2), given={"most": [1]})


def test_decisions_that_stop_at_a_limit_are_counted_and_marked(random, caplog):
    Path("buy.lp").write_text("Minimize\n 0 buy\nSubject To\n need: buy >= 2\nEnd\n")
    x = random.uniform(size=ROWS)
    write("t.csv", {"x": x, "price": 1 + x})
    fit("--data.features x --data.costs price --model.oracle from_file --model.oracle.path buy.lp")
    Path("new.csv").write_text("x,price\n0,1\n-5,1\n")
    assert [row["stopped_at_limit"] for row in predict("new.csv")] == ["0", "1"]
    assert "for row 2, buy can rise without limit" in caplog.text
    main(["test", "--ckpt_path", "o/best.ckpt", "--data.path", "new.csv"])
    assert "In 1 instance of the test data" in caplog.text


@pytest.mark.parametrize("order", ["Acme + Brandt + Cole", "Cole + Brandt + Acme"])
def test_each_item_of_a_series_gets_its_own_bound_whatever_the_files_order(order):
    Path("buy.lp").write_text(
        f"Minimize\n {order}\nSubject To\n demand: {order} = 1\n"
        "Bounds\n Acme <= 9\n Brandt <= 9\n Cole <= 9\nEnd\n"
    )
    weeks = np.datetime64("2024-01-01") + 7 * np.arange(30)
    suppliers = {"supplier": ["Cole", "Acme", "Brandt"], "price": [3, 1, 2], "most": [9, 2, 3]}
    columns = {name: values * 30 for name, values in suppliers.items()}
    write("t.csv", columns | {"week": weeks.repeat(3), "demand": [6] * 90})
    fit(
        "--data.time week --data.period week --data.item supplier --data.costs price "
        '--data.given {"demand":"demand","*.upper":"most"} '
        "--model.oracle from_file --model.oracle.path buy.lp"
    )
    main(["predict", "--ckpt_path", "o/best.ckpt"])
    with open("decisions.csv", newline="") as file:
        orders = {(row["Acme"], row["Brandt"], row["Cole"]) for row in csv.DictReader(file)}
    assert orders == {("2", "3", "1")}
