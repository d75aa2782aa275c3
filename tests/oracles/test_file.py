import numpy as np
import pytest
import torch
from scipy.optimize import Bounds, LinearConstraint, milp
from torch.testing import assert_close

from cilo_torch.oracles import from_file

LP = """\\ A comment.
Maximize
 profit: 3 chairs + 2 tables - 0.5 wood + 7
Subject To
 use: 2 chairs + 3 tables - wood <= 0.5
 least: chairs - tables >= -1
 most: chairs - tables <= 2.5
Bounds
 -1 <= chairs <= 4
 tables <= 3
 wood <= 9.25
General
 chairs
End
"""
MPS = """NAME shop
OBJSENSE
    MAX
ROWS
 N profit
 L use
 G gap
COLUMNS
    MARKER 'MARKER' 'INTORG'
    chairs profit 3 use 2
    chairs gap 1
    MARKER 'MARKER' 'INTEND'
    tables profit 2 use 3
    tables gap -1
    wood profit -0.5 use -1
RHS
    rhs use 0.5 gap -1
    rhs profit -7
RANGES
    range gap 3.5
BOUNDS
 LO bound chairs -1
 UP bound chairs 4
 UP bound tables 3
 UP bound wood 9.25
ENDATA
"""


def best_profit(rewards):
    rows = LinearConstraint([[2, 3, -1], [1, -1, 0]], [-np.inf, -1], [0.5, 2.5])
    bounds = Bounds([-1, 0, 0], [4, 3, 9.25])
    return 7 - milp(-np.array(rewards), constraints=rows, bounds=bounds, integrality=[1, 0, 0]).fun


@pytest.fixture(params=["shop.lp", "shop.MPS"])
def shop(request, tmp_path):
    path = tmp_path / request.param
    path.write_text(LP if path.suffix == ".lp" else MPS)
    return path


@pytest.mark.parametrize("saved_on_windows", [False, True])
def test_sense_ranges_bounds_integers_and_constant(shop, saved_on_windows):
    if saved_on_windows:
        shop.write_text(shop.read_text(), encoding="utf-8-sig", newline="\r\n")
    oracle, rewards = from_file(shop), torch.randn(30, 3, dtype=torch.float64)
    assert oracle.maximize
    assert oracle.value(rewards).tolist() == pytest.approx([*map(best_profit, rewards.tolist())])
    assert list(oracle.variables(rewards)) == ["chairs", "tables", "wood"]


def test_unpredicted_variables_keep_their_costs(shop):
    oracle, rewards = from_file(shop, predicted=["tab*", "chairs"]), torch.randn(30, 2).double()
    expected = [best_profit([chairs, tables, -0.5]) for tables, chairs in rewards.tolist()]
    assert oracle.value(rewards).tolist() == pytest.approx(expected)
    assert_close(oracle(rewards)[:, 0], oracle.variables(rewards)["tables"])
    with pytest.raises(ValueError, match=r"no variable 'stools'; it has chairs, tables, wood"):
        from_file(shop, predicted="stools")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("shop.txt", LP, r"must be named \.lp or \.mps"),
        ("shop.lp", "", "cannot read .* as LP"),
        ("shop.mps", LP, "cannot read .* as MPS"),
        ("shop.lp", LP.replace(" wood <= 9.25\n", ""), "unbounded.*wood"),
        ("shop.lp", LP.replace(">= -1", ">= 5"), "infeasible"),
        ("shop.lp", LP.replace("+ 7", "+ [ -2 wood^2 ] / 2"), "quadratic"),
        ("shop.lp", LP.replace("General", "Semi-continuous\n wood\nGeneral"), "wood is semi"),
    ],
)
def test_bad_files_are_refused_with_the_cause(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(ValueError, match=message):
        from_file(tmp_path / name)
