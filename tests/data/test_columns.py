"""Columns whose names differ only by case."""

import duckdb
import numpy as np
import pytest

from cilo_torch.data import read_table

COLUMNS = {"rate": 1, "RATE": 2, "p1": 3, "p2": 4, "P1": 5, "P2": 6}


@pytest.fixture(params=["csv", "npz", "parquet"])
def path(request, tmp_path):
    path = tmp_path / f"a.{request.param}"
    if request.param == "csv":
        path.write_text(",".join(COLUMNS) + "\n" + ",".join(map(str, COLUMNS.values())))
    elif request.param == "npz":
        np.savez(path, **{name: [value] for name, value in COLUMNS.items()})
    else:  # DuckDB cannot write such names, so others of the same length are replaced.
        flat = "1 AS rate, 2 AS QQQQ, 3 AS p1, 4 AS p2, 5 AS Y1, 6 AS Y2"
        duckdb.sql(f"SELECT {{a: 0, b: [0]}} AS nested, {flat}").write_parquet(str(path))
        stored = path.read_bytes().replace(b"QQQQ", b"RATE")
        path.write_bytes(stored.replace(b"\2Y1", b"\2P1").replace(b"\2Y2", b"\2P2"))
    return path


def test_names_and_patterns_tell_them_apart(path):
    table = read_table(path, ["RATE", "rate", "p*"], "P?")
    assert table.feature_names == ["RATE", "rate", "p1", "p2"]
    assert (table.features.tolist(), table.costs.tolist()) == ([[2, 1, 3, 4]], [[5, 6]])
    with pytest.raises(ValueError, match="'Rate' could mean any of 'rate', 'RATE'"):
        read_table(path, "Rate")
    if path.suffix == ".parquet":  # Earlier checkpoints hold DuckDB's name for the second.
        assert read_table(path, "RATE_1").features.item() == 2


def test_arrays_that_differ_by_case(tmp_path):
    np.savez(path := tmp_path / "a.npz", x=[[1, 2]], X=[[3, 4]], c=[[5, 6]], C=[7])
    table = read_table(path, ["X", "C"], "c")
    assert (table.features.tolist(), table.costs.tolist()) == ([[3, 4, 7]], [[5, 6]])


def test_one_column_does_not_stand_for_two(read):
    with pytest.raises(ValueError, match="cannot be both 'wind' and 'WIND'"):
        read("wind,cost a\n1,2\n", features=["wind", "WIND"])
    assert read("wind,Cost a,cost b\n1,2,3\n").costs.tolist() == [[2, 3]]


@pytest.mark.parametrize(
    "header",
    ["wind,cost a,cost b\nm/s,EUR,EUR", 'wind,"cost\na","cost\nb"', "wind,cost,cost\n,a,b"],
)
def test_a_header_may_take_several_lines(read, header):
    table = read(f"{header}\n1,2,3\n4,5,6\n")
    assert (table.item_names, table.costs.tolist()) == (["cost a", "cost b"], [[2, 3], [5, 6]])


def test_pairs_that_swap_two_features_are_not_ignored(read):
    text = "wind,sun,cost a\n1,2,3\n"
    schema = read(text, features=["wind", "sun"]).schema
    with pytest.raises(ValueError, match="trained on both"):
        read(text, features=None, schema=schema, pairs={"wind": "sun", "sun": "wind"})


def test_a_space_in_an_item_may_be_unbreakable_but_the_item_may_not_be_empty(read):
    text = "day,shop,wind,cost\n1,{},0,1\n1,c,0,2\n2,c,0,4\n2,a b,0,3\n"
    options = {"costs": "cost", "group_by": "day", "item": "shop", "pad": True}
    table = read(text.format("a\N{NO-BREAK SPACE}b"), **options)
    assert (table.item_names, table.costs.tolist()) == (["a b", "c"], [[1, 2], [3, 4]])
    with pytest.raises(ValueError, match=r"line 2.*every row needs its item"):
        read(text.format(""), **options)


def test_an_underscore_finds_a_space_only_if_nothing_else_fits(read):
    assert read("Wind,Cost Tea,Cost Pie\n1,2,3\n", costs="cost_*").costs.tolist() == [[2, 3]]
    assert read("wind,Cost Tea,cost_pie\n1,2,3\n", costs="cost_*").costs.tolist() == [[3]]
    table = read("wind,wind speed,wind_speed,cost a\n1,2,3,4\n", features="wind*")
    with pytest.raises(ValueError, match="no column 'wind_speed'"):
        read("wind,wind speed,cost a\n1,2,4\n", features="wind*", schema=table.schema)
