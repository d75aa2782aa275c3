import re

import duckdb
import numpy as np
import pytest

from cilo_torch.data import read_table

CLEAN = "id,wind,cost a,cost b\n007,1.5,2,3\n008,-4,5.25,6\n"
GROUPED = "day,hour,wind,price\nmon,9,1,10\nmon,10,2,20\ntue,10,4,40\ntue,9,3,30\n"
GROUPING = {"features": "wind", "costs": "price", "group_by": "day", "item": "hour"}


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (CLEAN, {}),
        ("\ufeff" + CLEAN.replace("\n", "\r\n"), {}),
        (CLEAN.replace(",", ";"), {}),
        (CLEAN.replace(",", "\t"), {}),
        (CLEAN.replace(",", " , ").upper(), {}),
        (CLEAN.replace("\n", ",\n"), {}),
        (CLEAN.replace("\n", "\r\n", 1).replace("-", "\N{MINUS SIGN}"), {}),
        ("Winds,,,\n,,,\n" + CLEAN + "  \n", {}),
        (CLEAN.replace("\n", ',"a\n\n""b"", c"\n').replace('"a\n\n""b"", c"', "note", 1), {}),
        ("Wind, and its cost\n\n" + CLEAN.replace("\n", "\n,,,\n\n"), {}),
        ('cost a,id,cost b,wind\n2,"007",3,1.5\n5.25,008,6,-4', {}),
        (CLEAN.replace(",", ";").replace(".", ","), {"decimal": ","}),
        (CLEAN.replace(",", ";").replace(".", ","), {}),
        (CLEAN.replace("5.25", "$5.25").replace("-4", "(4)"), {}),
        (CLEAN + "Total,-2.5,7.25,9\n", {}),
        (CLEAN + "All,-2.5,7.25,9\n", {}),
        (CLEAN.replace("b\n", "b\nAll,-2.5,7.25,9\n"), {}),
        (CLEAN.encode("utf-16"), {"encoding": "utf-16"}),
        (CLEAN + "009,-999,1,1\n", {"missing": "-999", "drop_incomplete": True}),
    ],
)
def test_files_as_people_save_them(read, text, options):
    table = read(text, keys="id", **options)
    assert table.features.tolist() == [[1.5], [-4]]
    assert table.costs.tolist() == [[2, 3], [5.25, 6]]
    assert table.keys == [("007",), ("008",)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        (CLEAN.splitlines()[0], "no rows"),
        (CLEAN.replace("wind", "gust"), "no column 'wind'; its columns are id, gust"),
        (CLEAN.replace("id", "wind"), "several columns named 'wind'"),
        (CLEAN.replace("5.25", "five"), "line 3, column 'cost a': 'five'.*`missing`"),
        (
            "A title\n\n" + CLEAN.replace("007", '"0\n7"').replace("008,-4", "\n,,\n8,x"),
            "line 8, column 'wind': 'x'",
        ),
        (
            CLEAN.replace("1.5", "1.5 kn").replace("-4", "4 kn"),
            r"line 2, column 'wind': '1.5 kn'.*`categories`",
        ),
        (CLEAN.replace("5.25", "1e39"), "line 3, column 'cost a'.*too large"),
        (CLEAN.replace("5.25", "5,2,5"), "line 3: 6 cells"),
        (CLEAN.replace("5.25", "inf"), "line 3, column 'cost a': 'inf'"),
        (CLEAN.replace("5.25", "?"), "line 3, column 'cost a'.*`drop_incomplete`"),
        (CLEAN.replace("5.25", "5,25"), "line 3: 5 cells"),
        (CLEAN.replace("5.25,", ""), "line 3: 3 cells"),
        (CLEAN + "a,1,1,1\nb,1,1,1\n,-0.5,9.25,11\n", "line 6: this is a row of totals"),
        ('wind,cost a,note\n1,2,"open\n3,4,x\n', "line 2: a quote opens"),
        (CLEAN.replace("id", "clé").encode("cp1252"), "`encoding`"),
    ],
)
def test_faults_are_named(read, text, message):
    with pytest.raises(ValueError, match=rf"table\.csv.*{message}"):
        read(text)


def test_a_cost_is_never_a_feature(read):
    with pytest.raises(ValueError, match="both a feature and a cost"):
        read(CLEAN, features="*")


def test_groups_are_aligned_by_item(read):
    table = read(GROUPED, **GROUPING)
    assert table.features.tolist() == [[[1], [2]], [[3], [4]]]
    assert table.costs.tolist() == [[10, 20], [30, 40]]
    assert (table.keys, table.item_names) == ([("mon",), ("tue",)], ["9", "10"])
    assert read(GROUPED, **GROUPING | {"item": None}).costs.tolist() == [[10, 20], [40, 30]]


def test_incomplete_groups_go_only_on_request_and_are_counted(read, caplog):
    text = GROUPED + "wed,9,5,50\n"
    with pytest.raises(
        ValueError, match=r"line 6: the group day=wed has 1 row and lacks item '10'"
    ):
        read(text, **GROUPING)
    table = read(text + "thu,9,?,1\nthu,10,1,1\n", **GROUPING, drop_incomplete=True)
    assert (table.dropped, len(table.costs)) == (2, 2)
    assert re.search(r"Dropped 2 of the 4 instances in .* as incomplete", caplog.text)


def test_a_group_is_one_however_its_accents_are_encoded(read):
    text = GROUPED.replace("mon", "mi\xe9", 1).replace("mon", "mie\u0301")
    assert read(text, **GROUPING).keys == [("mi\xe9",), ("tue",)]


def test_a_repeated_item_is_refused(read):
    with pytest.raises(ValueError, match=r"line 6.*already has item '9', on line 2"):
        read(GROUPED + "mon,9,1,1\n", **GROUPING, drop_incomplete=True)


SKIES = "sky,wind,cost a\nsun,1,2\n rain ,2,3\nsun,3,4\n"


def test_numbered_columns_go_by_number(read):
    assert read("cost 1,cost 10,wind,cost 2\n1,10,0,2\n").costs.tolist() == [[1, 2, 10]]
    assert read("cost z,cost a,wind\n1,2,0\n").cost_names == ["cost z", "cost a"]


def test_words_become_categories_that_a_later_table_keeps(read):
    table = read(SKIES.replace("sun,3", "SUN,3"), features=["sky", "wind"])
    assert table.categories == {"sky": ["rain", "sun"]}
    assert table.features.tolist() == [[0, 1, 1], [1, 0, 2], [0, 1, 3]]
    later = {"features": ["sky", "wind"], "categories": table.categories}
    assert read("wind,SKY,cost a\n5,sun,0\n", **later).features.tolist() == [[0, 1, 5]]
    with pytest.raises(ValueError, match=r"line 5, column 'sky': 'fog' is not one of .*rain, sun"):
        read(SKIES + "fog,1,1\n", **later)
    kept = read(SKIES + "fog,,1\n", **later, keep_missing=True)
    assert kept.features.isnan().sum(1).tolist() == [0, 0, 0, 3]


def test_declared_categories_may_look_like_numbers_or_gaps(read):
    text = SKIES.replace("rain", "NA")
    with pytest.raises(ValueError, match="line 3, column 'sky': the value is missing"):
        read(text, features="sky")
    table = read(text, features=["sky", "wind"], categories=["sky", "wind"])
    assert table.categories == {"sky": ["NA", "sun"], "wind": ["1", "2", "3"]}


def test_parquet_and_npz_give_what_text_gives(read, tmp_path):
    expected = read(SKIES, features=["sky", "wind"], keys="sky")
    columns = {"sky": ["sun", "rain", "sun"], "Wind ": [1, 2, 3], "cost a": [2.0, 3.0, 4.0]}
    np.savez(tmp_path / "a.npz", **columns)
    duckdb.read_csv(str(tmp_path / "table.csv")).write_parquet(str(tmp_path / "a[1]'.parquet"))
    for name in ("a.npz", "a[1]'.parquet"):
        table = read_table(tmp_path / name, ["sky", "wind"], "cost*", keys="sky")
        assert table.features.equal(expected.features)
        assert table.costs.equal(expected.costs)
        assert table.keys == expected.keys


def test_a_matrix_in_an_npz_goes_by_its_name(tmp_path):
    path, x = tmp_path / "a.npz", np.arange(24.0).reshape(2, 12)
    np.savez(path, x=x, c=[[1, 2], [np.nan, 3]], short=[1])
    assert read_table(path, "x").features.tolist() == x.tolist()
    with pytest.raises(ValueError, match=r"row 2, column 'c\[0\]': the value is missing"):
        read_table(path, "x", "c")
    with pytest.raises(ValueError, match=r"short has shape \(1,\)"):
        read_table(path, "x", "short")


@pytest.mark.parametrize("name", ["a.npz", "a.parquet", "a.xlsx"])
def test_a_file_that_is_not_what_its_name_says(tmp_path, name):
    (tmp_path / name).write_text(CLEAN)
    with pytest.raises(ValueError, match=name):
        read_table(tmp_path / name, "wind")


def test_limits(read, tmp_path):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(8 * 10**9 + 1)
    with pytest.raises(ValueError, match="the limit is 8,000,000,000"):
        read_table(tmp_path / "huge.csv", "wind")
    with pytest.raises(ValueError, match="1,001 categories"):
        read("wind,cost a\n" + "".join(f"name{n},1\n" for n in range(1001)))
