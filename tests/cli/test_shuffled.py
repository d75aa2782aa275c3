"""The order of a table's rows and columns, or of a problem's variables, changes no decision.

Each item's cost is a linear function of the features, so least squares learns it exactly, and the
right decisions can be worked out by name.
"""

import csv
from pathlib import Path

import numpy as np
import pytest

from cilo_torch import data, oracles, predictors, training
from cilo_torch.cli import main

NAMES = {
    "words": (["gas", "oil", "wood"], ["gas", "oil", "wood"]),
    "numbers": (["8", "9", "10"], ["9", "10", "11"]),
    "unrelated": (["gas", "oil", "wood"], ["north", "south", "east"]),
    "half alike": (["gas", "gas_oil", "oil"], ["gas", "gasoline", "oil"]),
}
LIMITS = [1, 2, 3]


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_table(path, layout, items, x, costs, rng):
    """Three units are to be bought. In the layout "given", the table holds each item's limit."""
    rows = []
    for key, (own, prices) in enumerate(zip(x, costs, strict=True)):
        if layout == "long":
            each = zip(items, prices, strict=True)
            rows += [{"id": key, "fuel": n, "x_a": c, "x_b": own[0], "price": c} for n, c in each]
            continue
        rows.append({"id": key, "x_a": own[0], "x_b": own[1]})
        for name, price, limit in zip(items, prices, LIMITS, strict=True):
            rows[-1] |= {f"price_{name}": price, f"most_{name}": limit}
    with open(path, "w", newline="") as file:
        writer = csv.DictWriter(file, rng.permutation(list(rows[0])))
        writer.writeheader()
        writer.writerows(rng.permutation(rows))


def write_problem(layout, variables, rng):
    limits = [9] * 3 if layout == "given" else LIMITS
    pairs = [[*zip(variables, limits, strict=True)][at] for at in rng.permutation(3)]
    total = " + ".join(f"buy_{name}" for name, _ in pairs)
    rows = "".join(f" cap_{name}: buy_{name} <= {limit}\n" for name, limit in pairs)
    Path("p.lp").write_text(f"min\n {total}\nst\n need: {total} = 3\n{rows}end")


def settings_of(layout):
    if layout == "long":
        return {"features": "x_*", "costs": "price", "group_by": "id", "item": "fuel"}
    given = {"given": {"cap_*": "most_*"}} if layout == "given" else {}
    return {"features": "x_*", "costs": "price_*", "keys": "id"} | given


def in_python(settings):
    table = data.read_table("old.csv", **settings)
    network = predictors.SharedLinear(2) if "item" in settings else predictors.Linear(2, 3)
    oracle = oracles.from_file("p.lp", given=list(settings.get("given", ())))
    rows = training.search(network, oracle, table, methods=[], progress=False).model.decide(
        "new.csv"
    )
    return [dict(zip(rows, row, strict=True)) for row in zip(*rows.values(), strict=True)]


def on_the_command_line(settings):
    flags = [word for name, value in settings.items() for word in (f"--data.{name}", str(value))]
    flags += ["--model.predictor", "SharedLinear" if "item" in settings else "Linear"]
    search = "search --data.path old.csv --methods [] --trainer.default_root_dir o"
    main([*search.split(), *flags, "--model.oracle", "from_file", "--model.oracle.path", "p.lp"])
    main(["predict", "--ckpt_path", "o/best.ckpt", "--data.path", "new.csv"])
    with open("decisions.csv", newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize(
    ("names", "layout", "decide", "seeds"),
    [
        *((names, layout, in_python, 3) for names in NAMES for layout in ("wide", "long", "given")),
        # The command matches names by the same code.
        ("words", "wide", on_the_command_line, 1),
        ("numbers", "long", on_the_command_line, 1),
        ("words", "given", on_the_command_line, 1),
        ("half alike", "wide", on_the_command_line, 1),
    ],
)
def test_shuffling_gives_the_same_named_decisions_or_an_error(names, layout, decide, seeds, capsys):
    items, variables = NAMES[names]
    for seed in range(seeds):
        rng = np.random.default_rng([seed, len(names), len(layout)])
        x = rng.normal(size=(50, 2))
        costs = 10 + x @ rng.normal(size=(2, 3))
        write_table("old.csv", layout, items, x[:40], costs[:40], rng)
        write_table("new.csv", layout, items, x[40:], costs[40:], rng)
        write_problem(layout, variables, rng)
        if names in ("unrelated", "half alike"):
            with pytest.raises((ValueError, SystemExit)) as error:
                decide(settings_of(layout))
            assert "state the pairs" in f"{error.value} {capsys.readouterr().err}"
            continue
        rows = decide(settings_of(layout))
        assert sorted(int(row["id"]) for row in rows) == list(range(10))
        for row in rows:
            wanted = 3
            for item in costs[40 + int(row["id"])].argsort():
                assert float(row[f"buy_{variables[item]}"]) == min(wanted, LIMITS[item])
                wanted -= min(wanted, LIMITS[item])
