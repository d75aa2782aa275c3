"""Columns of problem data, groups of different sizes, and edge tables."""

from math import inf

import duckdb
import numpy as np
import pytest
import torch

from cilo_torch.data import read_edges, read_named_edges, read_table

TRUCKS = "wind,cost a,cost b,kg,w10,w2\n1,2,3,7.1,inf,4\n\n4,5,6,8,5,-Inf\n"
DAYS = """day,who,wind,cost a,kg,room
mon,ann,1,10,3,50
mon,cy,2,20,3,50
tue,ann,3,30,4,60
tue,bob,4,40,4,60
tue,cy,5,50,4,60
"""


def lists(given):
    return {name: v if isinstance(v, list) else v.tolist() for name, v in given.items()}


def test_a_name_has_one_column_or_a_vector_of_them(read):
    given = {"capacity": "KG", "upper": "w[0-9]*", "b_ub": ["kg"], "b_eq": ["kg", "w2", "kg"]}
    with pytest.raises(ValueError, match="state the pairs"):  # Is w2 for a, or for b?
        read(TRUCKS, given=given)
    table = read(TRUCKS, given=given, pairs={"w2": "cost a", "w10": "cost b"})
    assert lists(table.given) == {
        "capacity": [7.1, 8],
        "upper": [[4, inf], [-inf, 5]],
        "b_ub": [[7.1], [8]],
        "b_eq": [[7.1, 4, 7.1], [8, -inf, 8]],
    }
    assert table.features.tolist() == [[1], [4]]
    assert table.places == ["line 2", "line 4"]
    assert table.given_names["capacity"] == "kg"
    assert lists(read(TRUCKS, schema=table.schema).given) == lists(table.given)


def test_a_pattern_on_both_sides_gives_a_name_for_each_column(read):
    text = "wind,cost a,Load_North,load_South\n1,2,3,4\n"
    table = read(text, given={"demand_*.upper": "load_*"})
    assert lists(table.given) == {"demand_North.upper": [3], "demand_South.upper": [4]}
    assert list(read(text, given="load_s*").given) == ["load_south"]


@pytest.mark.parametrize("name", ["source", "depot"])
@pytest.mark.parametrize(
    "cells", [["Oslo", "no"], ["007", "7"], ["9007199254740993", "9007199254740992"]]
)
def test_labels_survive_exactly(read, name, cells):
    text = f"wind,cost a,from\n1,2,{cells[0]}\n3,4,{cells[1]}\n"
    assert read(text, given={name: "from"}).given == {name: cells}


def test_labels_may_be_declared(read):
    text = "wind,cost a,from\n1,2,NA\n3,4,1.10\n"
    assert read(text, given="from", given_labels="from").given == {"from": ["NA", "1.10"]}
    table = read(text, given={"source": "from"}, drop_incomplete=True)
    assert (table.given, table.places) == ({"source": ["1.10"]}, ["line 3"])


@pytest.mark.parametrize(
    ("text", "given", "message"),
    [
        (TRUCKS.replace(",8,", ",,"), "kg", "line 4, column 'kg': the value is missing"),
        (TRUCKS.replace(",8,", ",8 t,"), "kg", "line 4, column 'kg': '8 t'.*`given_labels`"),
        (TRUCKS.replace(",8,", ",1e999,"), "kg", "line 4, column 'kg': '1e999'"),
        (TRUCKS, {"available": "kg"}, "line 2, column 'kg': '7.1' must be true or false"),
        (TRUCKS, {"capacity": "tons"}, "no column 'tons'"),
        (TRUCKS, {"capacity": "cost a"}, "both given and a cost"),
        (TRUCKS, {"capacity": 5}, "must map each name to a column"),
        (TRUCKS, {"d*": "kg"}, r"the same number of \*"),
        (TRUCKS, {"d*": "w*", "d2": "kg"}, "'d2' twice"),
    ],
)
def test_bad_given_columns_are_named(read, text, given, message):
    with pytest.raises(ValueError, match=message):
        read(text, given=given)


def test_the_costs_of_unavailable_items_may_be_anything(read):
    text = "wind,cost a,cost b,on a,on b\n1,,3,No,TRUE\n4,5,closed,1,0\n"
    table = read(text, given={"available": "on *"})
    assert table.given["available"].dtype == torch.bool
    assert table.given["available"].tolist() == [[False, True], [True, False]]
    assert table.costs.tolist() == [[0, 3], [5, 0]]
    with pytest.raises(ValueError, match="line 2, column 'cost a': the value is missing"):
        read(text.replace("No", "yes"), given={"available": "on *"})


def test_the_name_and_not_the_data_says_what_belongs_to_an_item(read):
    options = {"group_by": "day", "pad": True}
    table = read(DAYS, given={"weights": "kg", "capacity": "room"}, **options)
    assert lists(table.given) == {
        "weights": [[3, 3, 0], [4, 4, 4]],
        "capacity": [50, 60],
        "available": [[True, True, False], [True] * 3],
    }
    with pytest.raises(ValueError, match=r"line 3, column 'wind'.*line 2.*`given_per_item`"):
        read(DAYS, given={"gust": "wind"}, **options)
    table = read(DAYS, given={"use": ["wind", "kg"]}, given_per_item="use", **options)
    assert table.given["use"][0].tolist() == [[1, 2, 0], [3, 3, 0]]


def test_groups_are_padded_only_on_request(read):
    with pytest.raises(ValueError, match=r"line 2: the group day=mon has 2 rows.*`pad`"):
        read(DAYS, group_by="day")
    table = read(DAYS, group_by="day", pad=4)
    assert table.costs.tolist() == [[10, 20, 0, 0], [30, 40, 50, 0]]
    assert table.features[0].tolist() == [[1], [2], [0], [0]]
    assert table.given["available"].sum(1).tolist() == [2, 3]
    with pytest.raises(ValueError, match=r"line 6: the group day=tue has 3 rows.*room for 2"):
        read(DAYS, group_by="day", pad=2)
    with pytest.raises(ValueError, match="the limit is"):
        read(DAYS, group_by="day", pad=10**12)


def test_named_items_keep_their_places(read):
    options = {"group_by": "day", "item": "who"}
    table = read(DAYS, pad=True, **options)
    assert table.item_names == ["ann", "bob", "cy"]
    assert table.costs.tolist() == [[10, 0, 20], [30, 40, 50]]
    table = read(DAYS, pad=True, items=["cy", "di", "ann"], **options)
    assert table.costs.tolist() == [[20, 0, 10, 0], [50, 0, 30, 40]]
    with pytest.raises(ValueError, match="line 5: the group day=tue has the item 'bob'"):
        read(DAYS, pad=3, items=["cy", "di", "ann"], **options)


def test_an_unavailable_row_is_present_but_not_read(read, caplog):
    text = "day,sky,wind,cost a,kg,on\n1,sun,1,2,3,y\n1,9,1e300,,,n\n2,rain,4,5,6,y\n"
    given = {"available": "on", "weights": "kg"}
    table = read(text, features=["sky", "wind"], group_by="day", given=given)
    assert table.categories == {"sky": ["rain", "sun"]}
    assert table.features.tolist() == [[[0, 1, 1], [0, 0, 0]], [[1, 0, 4], [0, 0, 0]]]
    assert lists(table.given) == {"available": [[True, False]] * 2, "weights": [[3, 0], [6, 0]]}
    assert table.present.tolist() == [[True, True], [True, False]]


def test_given_columns_of_parquet_and_npz(tmp_path):
    node = 2**53 + 1
    duckdb.sql(
        f"SELECT 1 x, {node} node, 3.0::DOUBLE stop, false AS open, '-inf'::DOUBLE \"low[0]\""
    ).write_parquet(str(tmp_path / "t.parquet"))
    np.savez(tmp_path / "t.npz", x=[1], node=[node], stop=[3.0], open=[False], low=[[-inf]])
    given = {"source": "node", "target": "stop", "available": "open", "floor_*": "low[*]"}
    for path in (tmp_path / "t.parquet", tmp_path / "t.npz"):
        assert lists(read_table(path, "x", given=given).given) == {
            "source": [str(node)],
            "target": [3],
            "available": [False],
            "floor_0": [-inf],
        }
        assert read_edges(path, "node", "stop") == [(str(node), "3")]


def test_edges_keep_their_labels_and_order(tmp_path):
    path = tmp_path / "roads.csv"
    path.write_text("Roads\nTo;From;id\n007;Old Mill;a\nNA;7;b\n")
    edges = [("Old Mill", "007"), ("7", "NA")]
    assert read_edges(path, tail="from", head="to", missing=[]) == edges
    assert read_named_edges(path, "id", "from", "to", missing=[]) == {"a": edges[0], "b": edges[1]}
    with pytest.raises(ValueError, match="line 4, column 'To': the value is missing"):
        read_edges(path, "from", "to")
    with pytest.raises(ValueError, match="a different column"):
        read_edges(path, "to", "to")
    path.write_text("tail,head,id\na,b,1\nb,a,1\n")
    with pytest.raises(ValueError, match="line 3, column 'id': '1' already names the edge on line"):
        read_named_edges(path, "id")


def test_a_space_that_does_not_break_makes_no_new_node(tmp_path):
    (tmp_path / "e.csv").write_text("tail,head\nA,New\xa0York\nNew York,B\n", encoding="utf-8")
    assert read_edges(tmp_path / "e.csv") == [("A", "New York"), ("New York", "B")]
