"""Files that would unpack to more than the limits."""

import zipfile

import duckdb
import numpy as np
import pytest

from cilo_torch.data import read_table
from cilo_torch.data._sheets import sheet as _sheets
from cilo_torch.data._sheets import text as _text


@pytest.mark.parametrize(
    ("kind", "shape", "message"),
    [
        ("<f4", (10**6, 10**4), "limit is 8,000,000,000"),
        ("<U100000000", (100,), "limit is 8,000,000,000"),
        ("|i1", (10**9,), "limit is 500,000,000 values"),
        ("<f8", (0, 10**10), "columns; the limit"),
        ("<f8", (10,), "cannot read"),
    ],
)
def test_an_npz_is_judged_by_the_shapes_that_it_declares(tmp_path, kind, shape, message):
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive, archive.open("a.npy", "w") as file:
        header = {"descr": kind, "shape": shape, "fortran_order": False}
        np.lib.format.write_array_header_2_0(file, header)
    with pytest.raises(ValueError, match=message):
        read_table(tmp_path / "a.npz", "a")


def test_parquet_is_judged_by_what_it_unpacks_to(tmp_path, monkeypatch):
    path = tmp_path / "a.parquet"
    query = "SELECT 1 AS a, 2 AS b, 3 AS c, repeat('x', 200) AS note FROM range(1000)"
    duckdb.sql(query).write_parquet(str(path))
    monkeypatch.setattr(_sheets, "MOST_BYTES", 100_000)
    monkeypatch.setattr(_sheets, "MOST_CELLS", 2500)
    assert read_table(path, "a", "b").costs.shape == (1000, 1)
    with pytest.raises(ValueError, match="1,000 rows of 3 values; the limit"):
        read_table(path, "a", "b", keys="c")
    with pytest.raises(ValueError, match="holds 200,000 bytes; the limit"):
        read_table(path, "a", keys="note")


def test_padding_and_categories_count_towards_the_limit(read, monkeypatch):
    for module in (_sheets, _text):
        monkeypatch.setattr(module, "MOST_CELLS", 20)
    with pytest.raises(ValueError, match="7 rows of 3 values; the limit"):
        read("wind,cost a,cost b\n" + "1\n" * 7)
    with pytest.raises(ValueError, match="4 rows of 7 values; the limit"):
        read("a,b,cost a\np,p,1\nq,q,1\nr,r,1\nr,r,1\n", features=["a", "b"])


@pytest.mark.parametrize(
    ("name", "advice"), [("a.csv.gz", "unpack it"), ("a.zip", "unpack it"), ("a.xlsx", "as CSV")]
)
def test_other_archives_are_refused_unopened(tmp_path, name, advice):
    with pytest.raises(ValueError, match=advice):
        read_table(tmp_path / name, "a")
