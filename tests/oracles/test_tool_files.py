"""Our own models, as five modelling tools wrote them, against the same models as matrices."""

import gzip
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.optimize import Bounds, LinearConstraint, milp

from cilo_torch.oracles import from_file

FOLDER = Path(__file__).parent / "models"
INF = np.inf
_LOTS = np.block(
    [
        [np.eye(3), np.eye(3, k=-1) - np.eye(3), np.zeros((3, 3))],
        [np.eye(3), np.zeros((3, 3)), -60 * np.eye(3)],
    ]
)
# The predicted variables, all the costs, the constant, and the rest of `milp`'s arguments.
MODELS = {
    "transport": (
        [f"ship[{plant},{market}]" for plant in ("north", "south") for market in (1, 2, 10)],
        [4, 6, 9, 5, 3, 7],
        0,
        {
            "constraints": [
                LinearConstraint(np.kron(np.eye(2), np.ones(3)), ub=[30, 25]),
                LinearConstraint(np.kron(np.ones(2), np.eye(3)), lb=[12, 18, 20]),
            ]
        },
    ),
    "diet": (
        ["buy[oats]", "buy[eggs]", "buy[milk]"],
        [0.5, 1.5, 1],
        0,
        {
            "constraints": LinearConstraint(
                [[4, 13, 8], [2, 54, 285], [110, 160, 160]], [55, 800, 2000], [INF, INF, 2400]
            )
        },
    ),
    "lots": (
        ["make[*]"],
        [3, 2, 5, *[0.5] * 3, *[25] * 3],
        100,
        {
            "constraints": LinearConstraint(_LOTS, [20, 0, 35, *[-INF] * 3], [20, 0, 35, 0, 0, 0]),
            "bounds": Bounds(0, [INF] * 6 + [1] * 3),
            "integrality": [0] * 6 + [1] * 3,
        },
    ),
    # It maximises, and has a range, bounds of every kind, and huge numbers for infinity.
    "bounds": (
        list("abcdfghk"),
        [1, 2, -1, -1, 1e-3, 3, 1, 1],
        -7.5,
        {
            "constraints": LinearConstraint(
                [
                    [-1, 1, 1, 0, 0, 0, 0, 0],
                    [1, 0, 1, 0, 0, 0, 0, 0],
                    [0, 0, 0, 1, 1, 0, 0, 0],
                    [0, 1, 0, 0, 0, 0, 0, 2],
                    [0, 0, 0, 1, 0, 0, 0, 1],
                ],
                [2, -7, -4, -INF, -INF],
                [9.5, INF, INF, 31, 20],
            ),
            "bounds": Bounds(
                [-INF, 0, -INF, -3, -INF, 2, -5, 0], [-2, INF, INF, INF, 4, 2, -1, INF]
            ),
            "integrality": [0, 1, 0, 1, 0, 0, 1, 1],
        },
    ),
}


@pytest.mark.parametrize("suffix", ["lp", "mps"])
@pytest.mark.parametrize("tool", ["pulp", "pyomo", "gurobi", "ortools", "highs"])
@pytest.mark.parametrize("model", MODELS)
def test_a_tools_file_has_the_models_optimum(model, tool, suffix):
    predicted, costs, constant, arguments = MODELS[model]
    if (tool, suffix) == ("highs", "lp") and model != "bounds":  # It writes no brackets in LP.
        predicted = [f"c{index}" for index in range(3 if model == "lots" else len(costs))]
    oracle = from_file(FOLDER / f"{model}_{tool}.{suffix}", predicted)
    sign = -1 if model == "bounds" else 1
    rows = np.tile(np.array(costs, float), (3, 1))
    rows[1, : oracle.dim] *= -1
    rows[2, : oracle.dim] = np.random.default_rng(0).uniform(-5, 9, oracle.dim)
    # PuLP leaves the constant out of its files.
    best = [sign * milp(sign * row, **arguments).fun + constant * (tool != "pulp") for row in rows]
    assert oracle.value(torch.tensor(rows[:, : oracle.dim])).tolist() == pytest.approx(best)


@pytest.mark.parametrize(
    ("name", "dim"),
    [("lots_pyomo.lp", 9), ("lots_pyomo.mps", 9), ("lots_ortools.lp", 9), ("diet_gurobi.mps", 3)],
)
def test_helper_variables_are_skipped_on_request(name, dim):
    whole, oracle = from_file(FOLDER / name), from_file(FOLDER / name, skip_helpers=True)
    assert (whole.dim, oracle.dim) == (dim + 1, dim)
    _, costs, constant, arguments = MODELS[name.split("_")[0]]
    best = milp(costs, **arguments).fun + constant
    assert oracle.value(torch.tensor(costs).double()).item() == pytest.approx(best)


@pytest.mark.parametrize("name", ["lots_gurobi.lp", "lots_gurobi.mps"])
def test_gzipped_files(tmp_path, name):
    path, packed = tmp_path / f"{name}.GZ", gzip.compress((FOLDER / name).read_bytes())
    path.write_bytes(packed)
    costs = torch.rand(3, 3)
    assert from_file(path, "make")(costs).equal(from_file(FOLDER / name, "make[?]")(costs))
    path.write_bytes(packed[:-20])
    with pytest.raises(ValueError, match="damaged or cut short"):
        from_file(path)


@pytest.mark.parametrize("name", ["lots_pulp.lp", "lots_pulp.mps"])
def test_a_file_that_is_cut_short_is_refused(tmp_path, name):
    (tmp_path / name).write_text("\n".join((FOLDER / name).read_text().splitlines()[:-2]))
    with pytest.raises(ValueError, match="cut short"):
        from_file(tmp_path / name)
