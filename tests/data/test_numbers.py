"""Thousands marks, codes that look like numbers, and precision."""

import re

import numpy as np
import pytest
import torch

from cilo_torch.data import read_table


def costs(*cells):
    return "wind;cost a\n" + "".join(f"1;{cell}\n" for cell in cells)


@pytest.mark.parametrize(
    ("setting", "mark", "decimal"),
    [
        (",", ",", "."),
        (".", ".", ","),
        (" ", " ", "."),
        (" ", "\N{NO-BREAK SPACE}", ","),
        ("space", "\N{NARROW NO-BREAK SPACE}", ","),
        ("\N{THIN SPACE}", "\N{THIN SPACE}", "."),
        ("'", "'", "."),
        ("'", "\N{RIGHT SINGLE QUOTATION MARK}", "."),
    ],
)
def test_thousands_marks_are_read_whether_they_are_stated_or_not(read, setting, mark, decimal):
    cells = ["-1_234_567:5", "2_500", "12_34_567", " 980:25 ", "4000", "1:5e3"]
    text = costs(*(cell.replace("_", mark).replace(":", decimal) for cell in cells))
    for stated in ({}, {"decimal": decimal}, {"decimal": decimal, "thousands": setting}):
        table = read(text, **stated)
        assert table.costs.flatten().tolist() == [-1234567.5, 2500, 1234567, 980.25, 4000, 1500]


@pytest.mark.parametrize(
    "cells",
    [
        ["$1,250.50", "-$4.25", "$0.00"],
        ["$ 1,250.50", "$ (4.25)", "0"],
        ["£1250.5", "(£4.25)", "£0"],
        ["1.250,50 €", "-4,25\N{NO-BREAK SPACE}€", "0,00 €"],
        ["1.250,50", "4,25-", "0"],
        ["1250.5", "$-4.25", "0"],
        ["１，２５０．５", "－４．２５", "0"],
    ],
)
def test_numbers_as_a_spreadsheet_shows_them(read, cells):
    assert read(costs(*cells)).costs.flatten().tolist() == [1250.5, -4.25, 0]


def test_one_notation_holds_for_all_columns_and_later_tables(read):
    table = read("wind;cost a\n1.391;2,5\n12.500;3\n")
    assert table.features.flatten().tolist() == [1391, 12500]
    for later, wind in (("2.750;4,5", 2750), ("2,750;4", 2.75), ("2.750;4.5", 2.75)):
        assert read(f"wind;cost a\n{later}\n", schema=table.schema).features.item() == wind
    for settings in ({"schema": table.schema}, {"decimal": ","}):
        with pytest.raises(ValueError, match="may have decimals or grouped thousands"):
            read("wind;cost a\n2.750;4\n", **settings)
    with pytest.raises(ValueError, match=r"'2\.5'.*`decimal` mark is taken to be ','"):
        read("wind;cost a\n2.5;4\n", decimal=",")
    assert read("wind;cost a\n0.5;1,250\n").costs.item() == 1250


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["12.5", "3,5", "4,5"], r"line 3.*'3,5'.*`decimal` mark is taken to be '\.'"),
        (["$12", "€12"], r"in \$ and € under 'cost a'; convert"),
        (["$12", "12%"], "line 3.*'12%' is not a finite number"),
        (["$12", "-(12)"], "line 3.*is not a finite number"),
    ],
)
def test_numbers_that_fit_no_one_notation_are_an_error(read, cells, message):
    with pytest.raises(ValueError, match=message):
        read(costs(*cells))


def test_costs_share_one_currency_but_a_feature_may_have_another(read):
    assert read("wind,cost a,cost b\n$1,€2,€3\n").costs.tolist() == [[2, 3]]
    with pytest.raises(ValueError, match="one currency"):
        read("wind,cost a,cost b\n1,$2,€3\n")


def test_labels_say_nothing_about_the_notation(read):
    text = "wind;cost a;source\n1,5;2.125;3,4\n2,5;4.125;5,6\n"
    table = read(text, categories="wind", given=["source"])
    assert (table.costs.flatten().tolist(), table.given["source"]) == (
        [2.125, 4.125],
        ["3,4", "5,6"],
    )


def test_a_full_stop_makes_no_new_category(read):
    with pytest.raises(ValueError, match=r"line 3.*missing"):
        read("wind,cost a\n.,1\n,2\n", categories="wind")
    assert read("wind,cost a\ncalm,1\ncalm,2\nCalm.,3\ngale,4\n").categories["wind"] == [
        "calm",
        "gale",
    ]


@pytest.mark.parametrize("cell", ["1,25", "1,2345", "1234,567", ",123", "0,125", "1.234,567"])
def test_a_misplaced_thousands_mark_is_an_error(read, cell):
    with pytest.raises(ValueError, match=rf"line 3.*'{cell}'.*`(thousands|decimal)`"):
        read(costs("1,000", cell), thousands=",")


def test_an_ambiguous_mark_gets_both_readings(read):
    with pytest.raises(ValueError, match=r"1250, set `thousands`.*1\.25, set `decimal`"):
        read(costs('"1,250"'))
    with pytest.raises(ValueError, match="may have decimals or grouped thousands"):
        read("wind;cost a\ncalm;1,250\n")  # Words cannot be read in either way.
    with pytest.raises(ValueError, match=r"`thousands` and `decimal` are both '\.'"):
        read(costs("1.250"), thousands=".")
    with pytest.raises(ValueError, match="thousands must be"):
        read(costs("1_250"), thousands="_")


@pytest.mark.parametrize(
    "code",
    ["4_5", "1e1_0", "0x2A", "2d4", "+-1", "nan(1)", "4402938475610293847", "1700030E21"],
)
def test_a_code_is_not_a_number(read, code):
    text = f"wind,cost a\n3,1\n{code},2\n"
    with pytest.raises(ValueError, match=rf"line 3.*{re.escape(code)}.*`categories`"):
        read(text)
    assert code in read(text, categories="wind").categories["wind"]


def test_numbers_in_all_their_ordinary_forms(read, caplog):
    cells = ["+1", "2.", ".5", "1E3", "25e-1", "1700000000123456789", "3" + "0" * 20, "007"]
    table = read(costs(*cells), dtype=torch.float64)
    assert table.costs.flatten().tolist() == [float(cell) for cell in cells]
    assert not caplog.text
    assert read("wind,cost a\n02134,1\n").features.item() == 2134
    assert "Reading '02134' in column 'wind' as a number" in caplog.text


@pytest.mark.parametrize(
    "column",
    [1.6e9 + np.arange(40), 2_460_000 + np.arange(40) / 24, 1.6e9 + 60 * np.arange(5000)],
    ids=["seconds", "julian days", "minutes"],
)
def test_features_that_float32_would_blur_are_kept_in_float64(tmp_path, caplog, column):
    np.savez(path := tmp_path / "a.npz", when=column, cost=np.sin(column))
    table = read_table(path, "when", "cost")
    assert table.features.flatten().tolist() == column.tolist()
    assert table.costs.dtype == torch.float32
    assert "float32 would round away differences in column 'when'" in caplog.text
    caplog.clear()
    assert read_table(path, "when", dtype=torch.float32).features.dtype == torch.float32
    assert "pass dtype=torch.float64" in caplog.text
    assert "float32 would round away differences in column 'when'" in caplog.text


def test_one_moment_to_decide_on_keeps_its_seconds(read):
    assert read("wind\n1600000033\n", costs=None, dtype=None).features.item() == 1_600_000_033


def test_ordinary_features_are_float32(tmp_path, caplog):
    random = np.random.default_rng(0)
    columns = {
        "days": 1.6e9 + 86_401 * np.arange(500),
        "revenue": random.uniform(1e7, 1e9, 500),
        "latitude": random.normal(53.3, 0.01, 500),
        "tenth": np.resize([0.1 + 0.2, 0.3], 500),
    }
    np.savez(tmp_path / "a.npz", **columns)
    assert read_table(tmp_path / "a.npz", list(columns), dtype=None).features.dtype == torch.float32
    assert not caplog.text


def test_a_point_that_may_group_thousands_is_a_question(tmp_path):
    def second(cells, **marks):
        (tmp_path / "t.csv").write_text("x;c\n" + "".join(f"0;{cell}\n" for cell in cells.split()))
        return read_table(tmp_path / "t.csv", "x", "c", **marks).costs[1].item()

    with pytest.raises(ValueError, match="may have decimals or grouped thousands"):
        second("950 1.391 87")
    assert second("950 1.391 87", thousands=".", decimal=",") == 1391
    assert second("950 1.391 87", thousands=",") == second("950 1.391 2.5") == pytest.approx(1.391)
