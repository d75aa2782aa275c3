"""Data frames in and out, and Parquet files that name a time zone."""

import csv

import numpy as np
import pytest
import torch

from cilo_torch import inference
from cilo_torch.cli import main
from cilo_torch.data import read_table

pandas, polars, pyarrow = map(pytest.importorskip, ("pandas", "polars", "pyarrow"))
KINDS = {"pandas": lambda f: f, "polars": polars.from_pandas, "arrow": pyarrow.Table.from_pandas}


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def orders():
    x = np.random.default_rng(0).normal(size=30)
    frame = pandas.DataFrame(
        {"id": [f"{n:03}" for n in range(30)], "x": x, "van": 5 + x, "rail": 5}
    )
    frame["sky"] = pandas.Categorical(["sun", "rain", "fog"] * 10)
    frame["late"] = x > 1
    frame.to_csv("t.csv", index=False)
    return frame


@pytest.mark.parametrize("kind", KINDS)
def test_a_frame_reads_as_its_csv_does(kind, orders):
    right, got = (
        read_table(each, ["x", "sky", "late"], ["van", "rail"], keys="id")
        for each in ("t.csv", KINDS[kind](orders))
    )
    assert (got.keys, got.categories["sky"]) == (right.keys, right.categories["sky"])
    assert torch.equal(read_table("t.csv", schema=got.schema).features, right.features)
    assert torch.equal(got.features, right.features)
    assert torch.equal(got.costs, right.costs)


@pytest.mark.parametrize("kind", KINDS)
def test_a_missing_value_in_a_frame_is_named(kind, orders):
    orders.loc[4, "x"] = None
    with pytest.raises(ValueError, match=r"row 5.*'x'"):
        read_table(KINDS[kind](orders), "x", ["van", "rail"])


def test_a_model_gives_the_rows_of_cilo_predict_in_the_same_kind_of_frame(orders):
    data = "--data.path t.csv --data.features [x,sky] --data.costs [van,rail] --data.keys id"
    main(f"search {data} --model.oracle Simplex --methods [] --trainer.default_root_dir o".split())
    main(["predict", "--ckpt_path", "o/best.ckpt"])
    with open("decisions.csv", newline="") as file:
        written = list(csv.DictReader(file))
    for convert in KINDS.values():
        frame = convert(orders.drop(columns=["van", "rail"]))
        decided = inference.load("o/best.ckpt").decide(frame)
        assert type(decided) is type(frame)
        for row, right in zip(pyarrow.table(decided).to_pylist(), written, strict=True):
            assert row.pop("id") == right["id"]
            assert row == pytest.approx(
                {name: float(right[name]) for name in right.keys() - {"id"}}
            )
            assert row["decision[van]"] == (orders.x[int(right["id"])] < 0)


@pytest.mark.parametrize("unit", ["ms", "ns"])
@pytest.mark.parametrize("kind", [*KINDS, "parquet", "index"])
def test_times_that_name_their_zone_give_local_days(kind, unit):
    times = pandas.date_range(
        "2024-09-01", periods=24 * 45, freq="h", tz="Australia/Sydney", unit=unit
    )
    frame = pandas.DataFrame({"time": times, "price": 100 * times.day + times.hour})
    frame.to_parquet("t.parquet")
    source = {"parquet": "t.parquet", "index": frame.set_index("time")}.get(kind)
    table = read_table(KINDS[kind](frame) if source is None else source, costs="price", time="time")
    for day in (5, 7):  # The clock is put forward on 6 October.
        costs = table.costs[table.keys.index((f"2024-10-0{day}",))]
        assert costs.tolist() == list(range(100 * day, 100 * day + 24))


def test_a_folder_of_parquet_files_keeps_the_column_in_their_names():
    frame = pandas.DataFrame({"day": [1, 1, 2, 2], "shop": ["007", "8"] * 2, "x": 0, "c": range(4)})
    frame.to_parquet("parts", partition_cols=["shop"])
    table = read_table("parts", "x", "c", "day", item="shop")
    assert (table.item_names, table.costs.tolist()) == (["007", "8"], [[0, 1], [2, 3]])


def test_two_levels_of_column_names_are_joined():
    columns = pandas.MultiIndex.from_product([["Close", "Volume"], ["AAA", "BBB"]])
    frame = pandas.DataFrame([[1, 2, 3, 4], [5, 6, 7, 8]], columns=columns).rename_axis("Date")
    frame.to_csv("t.csv")
    for source in (frame, "t.csv"):
        table = read_table(source, "Volume*", "Close*")
        assert (table.item_names, table.costs.tolist()) == (
            ["Close AAA", "Close BBB"],
            [[1, 2], [5, 6]],
        )


def test_columns_may_be_named_by_numbers():
    assert read_table(pandas.DataFrame([[5, 6, 7]]), [0], [2, 1]).costs.tolist() == [[7, 6]]


def test_a_lazy_frame_must_be_collected():
    with pytest.raises(TypeError, match="`collect`"):
        read_table(polars.LazyFrame({"x": [1], "y": [2]}), "x", "y")
