import pytest

from cilo_torch.data import read_table

CLEAN = "id,wind,cost a,cost b\n007,1.5,2,3\n008,-4,5.25,6\n"
GROUPED = "day,hour,wind,price\nmon,9,1,10\nmon,10,2,20\ntue,10,4,40\ntue,9,3,30\n"
GROUPING = {"features": "wind", "costs": "price", "group_by": "day", "item": "hour"}


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        path = tmp_path / "table.csv"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_table(path, **{"features": ["wind"], "costs": ["cost *"], **options})

    return read


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (CLEAN, {}),
        ("\ufeff" + CLEAN.replace("\n", "\r\n"), {}),
        (CLEAN.replace(",", ";"), {}),
        (CLEAN.replace(",", "\t"), {}),
        (CLEAN.replace(",", " , ").upper(), {}),
        (CLEAN.replace("\n", ",\n"), {}),
        ("Wind, and its cost\n\n" + CLEAN.replace("\n", "\n,,,\n\n"), {}),
        ('cost a,id,cost b,wind\n2,"007",3,1.5\n5.25,008,6,-4', {}),
        (CLEAN.replace(",", ";").replace(".", ","), {"decimal": ","}),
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
        (CLEAN.replace("5.25", "inf"), "line 3, column 'cost a': 'inf'"),
        (CLEAN.replace("5.25", "?"), "line 3, column 'cost a'.*`drop_incomplete`"),
        (CLEAN.replace("5.25", "5,25"), "line 3: 5 cells"),
        (CLEAN.replace("5.25,", ""), "line 3: 3 cells"),
        (CLEAN.replace(",", ";").replace(".", ","), "line 2, column 'wind'.*`decimal`"),
        (CLEAN + "Total,-2.5,7.25,9\n", "line 4: this is a row of totals"),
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
        ValueError, match=r"line 6: the group day=wed has 1 rows and lacks item '10'"
    ):
        read(text, **GROUPING)
    table = read(text + "thu,9,?,1\nthu,10,1,1\n", **GROUPING, drop_incomplete=True)
    assert (table.dropped, len(table.costs)) == (2, 2)
    assert "Dropped 2 incomplete of the 4" in caplog.text


def test_a_repeated_item_is_refused(read):
    with pytest.raises(ValueError, match=r"line 6.*already has item '9', on line 2"):
        read(GROUPED + "mon,9,1,1\n", **GROUPING, drop_incomplete=True)
