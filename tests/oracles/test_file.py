import gzip

import numpy as np
import pytest
import torch
from scipy.optimize import Bounds, LinearConstraint, milp
from torch.testing import assert_close

from cilo_torch.oracles import from_file
from cilo_torch.oracles._adapters.formats import reading
from cilo_torch.oracles._contract import cost_map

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
        ("shop.txt", LP, r"name must end in \.lp or \.mps"),
        ("shop.lp", "", "cannot read .* as LP"),
        ("shop.mps", LP, "cannot read .* as MPS"),
        ("shop.lp", LP.replace(">= -1", ">= 5"), "infeasible"),
        ("shop.lp", LP.replace("+ 7", "+ [ -2 wood^2 ] / 2"), "quadratic"),
        ("shop.lp", LP.replace("General", "Semi-continuous\n wood\nGeneral"), "wood is semi"),
        ("shop.lp", LP.replace("End", "SOS\n s: S1:: wood:1 tables:2\nEnd"), "SOS constraints"),
        ("shop.lp", LP.replace("least:", "least: chairs = 1 ->"), "line 6: indicator"),
        ("shop.lp", LP.replace("Bounds", "User Cuts\n wood <= 1\nBounds"), "user cuts"),
        ("shop.lp", LP.replace("tables <= 3", "tabels <= 3"), "line 10: 'tabels' has a bound"),
        ("shop.lp", LP.replace("l\n chairs", "l\n chair"), "line 13: 'chair' has a bound or a"),
        ("shop.lp", LP.replace("- wood", "- oak wood"), "line 5: a sign is missing before 'wood'"),
        ("shop.lp", LP.replace("<= 2.5", "<= 2.5 wood"), "line 7: the right side"),
        ("shop.lp", LP.replace("0.5 wood", "0,5wood"), "line 3: ',5wood'"),
        ("shop.lp", LP.replace(" wood <= 9.25", " 2 wood <= 9"), "in '2 wood <= 9'"),
        ("shop.mps", MPS.replace("UP bound wood", "UP bound wod"), "'wod' has a bound"),
        ("shop.mps", MPS.replace("9.25", "9,25"), "line 25: expected a number, but found '9,25'"),
        ("shop.mps", MPS.replace(" G gap", " G gap\n L use"), "two rows are named 'use'"),
        ("shop.mps", MPS.replace("RHS", "    chairs use 1\nRHS"), "'chairs' is in COLUMNS twice"),
        ("shop.mps", MPS.replace("tables gap", "tables use"), '"tables".*"use".*ignored'),
        ("shop.mps", MPS.replace("ENDATA", "QUADOBJ\n wood wood 1\nENDATA"), "quadratic"),
        ("shop.mps", MPS.replace("ENDATA", "SOS\n S1 s\n wood 1\nENDATA"), "SOS constraints"),
        ("shop.mps", MPS.replace("ENDATA", "INDICATORS\n IF use chairs 1\nENDATA"), "indicator"),
        ("shop.mps.gz", MPS, "not gzipped"),
    ],
)
def test_bad_files_are_refused_with_the_cause(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(ValueError, match=message):
        from_file(tmp_path / name)


def assert_is_the_shop(path, text, names=("chairs", "tables", "wood"), encoding="utf-8"):
    path.write_text(text, encoding=encoding)
    oracle, rewards = from_file(path), torch.tensor([[3, 2, -0.5], [-1, 4, 0.1]]).double()
    assert list(oracle.variables(rewards)) == list(names)
    assert oracle.value(rewards).tolist() == pytest.approx([*map(best_profit, rewards.tolist())])


KEYWORDS = ["name", "RHS", "BOUNDS", "end", "ENDATA", "free", "bin", "st", "max", "inf", "nan"]
ODD_NAMES = ["x[a,1]", "x[San-Diego,-1]", "x(1,2)", "x[1][2]", "e1", "inflow", "nano", "Zürich"]


@pytest.mark.parametrize("name", [*KEYWORDS, *ODD_NAMES, "1st"])
def test_any_name_is_a_name(shop, name):
    variable = "tables" if (name, shop.suffix) == ("1st", ".lp") else "chairs"
    text = shop.read_text().replace(variable, name).replace("use", name)
    names = [name if own == variable else own for own in ("chairs", "tables", "wood")]
    assert_is_the_shop(shop, text, names)


def test_names_that_differ_only_in_another_encoding_stay_apart(shop):
    text = shop.read_text().replace("chairs", "bär").replace("tables", "bör")
    assert_is_the_shop(shop, text, [r"b\xe4r", r"b\xf6r", "wood"], "latin-1")


def test_a_dash_is_a_minus_unless_gurobi_wrote_it(tmp_path):
    path, gurobi = tmp_path / "shop.lp", "\\ LP format - for model browsing.\n"
    tight = LP.replace("chairs - tables >= -1", "chairs-tables>=-1").replace("2 chairs", "2chairs")
    assert_is_the_shop(path, tight.replace("3 tables", "3 * tables"))
    assert_is_the_shop(path, gurobi + LP.replace("wood", "oak-2"), ["chairs", "tables", "oak-2"])
    with pytest.raises(ValueError, match="'chairs-tables' may be one name"):
        assert_is_the_shop(path, gurobi + LP.replace("chairs - tables", "chairs-tables"))


@pytest.mark.parametrize(
    "changes",
    [
        {" L use": " N waste\n L use", "gap 1": "gap 1 waste 5", "profit -7": "profit -7 waste 2"},
        {"ROWS": "OBJNAME profit\nROWS\n N waste", "gap 1": "gap 1 waste 5"},
        {"    rhs ": "    ", "    range ": "    ", " bound ": " "},
        {" G gap": "LAZYCONS\n G gap", "9.25": "0.925D1 $ a comment"},
        {"UP bound chairs 4": "UI bound chairs 1e30", " L use": " L use\n L few"}
        | {"gap 1": "gap 1 few 1", "profit -7": "profit -7 few 4"},
    ],
)
def test_other_ways_to_write_mps(tmp_path, changes):
    text = MPS
    for old, new in changes.items():
        text = text.replace(old, new)
    assert_is_the_shop(tmp_path / "shop.mps", text)


def test_fixed_mps_has_spaces_in_names(tmp_path):
    lines = []
    for line in MPS.splitlines():
        words = [word.replace("wood", "oak wood").replace("use", "in use") for word in line.split()]
        fields = [""] * line.startswith("  ") + words + [""] * 5
        is_entry = line.startswith(" ") and len(words) > 1
        lines.append(" {:3}{:10}{:10}{:15}{:10}{}".format(*fields) if is_entry else line)
    assert_is_the_shop(tmp_path / "shop.mps", "\n".join(lines), ["chairs", "tables", "oak wood"])


def test_a_binary_keeps_its_other_bounds_and_a_lazy_constraint_binds(tmp_path):
    path = tmp_path / "shop.mps"
    path.write_text(MPS.replace("LO bound chairs -1", "BV bound chairs\n LO bound chairs 1"))
    assert from_file(path)(torch.tensor([[-9.0, 0, 0], [9, 0, 0]]))[:, 0].tolist() == [1, 1]
    assert_is_the_shop(tmp_path / "shop.lp", LP.replace(" least:", "Lazy Constraints 2\n least:"))


def test_rows_keep_their_names(tmp_path):
    path = tmp_path / "shop.lp"
    path.write_text(LP.replace("use:", "use[oak,1]:").replace("least:", "").replace("most", "end"))
    oracle = from_file(path)
    reloaded = type(oracle)._from_arguments(oracle._arguments(), oracle.maximize)
    for copy in (oracle, reloaded):
        assert copy._naming.constraints == ["use[oak,1]", "row 2", "end"]
        assert copy._arguments()["polytope"]["row_lower"].isfinite().tolist() == [0, 1, 0]


def test_size_limits(shop, monkeypatch):
    monkeypatch.setattr(cost_map, "MOST_MAP_ENTRIES", 11)
    with pytest.raises(ValueError, match="would have 12 entries; the limit is 11"):
        from_file(shop)
    monkeypatch.setattr(reading, "MOST_BYTES", 100)
    # The damaged end is never reached.
    packed = shop.with_name(f"{shop.name}.gz")
    packed.write_bytes(gzip.compress(b" " * 50_000)[:-8] + bytes(8))
    assert packed.stat().st_size <= 100
    for path in (shop, packed):
        with pytest.raises(ValueError, match="limit of 100 bytes"):
            from_file(path)
