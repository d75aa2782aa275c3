"""Totals, closing lines and short rows."""

from dataclasses import replace
from datetime import date, timedelta

import pytest

DAYS = "day,wind,cost a\n2024-03-01,1,2.5\n2024-03-02,2,7\n2024-03-03,3,4\n"
TOWNS = "town,wind,cost a\nCork,1,2.5\nSligo,2,7\nNew Ross,3,4\n"


def numbered(*columns):
    names = ",".join(f"cost {n}" for n in range(len(columns)))
    rows = (",".join(map(str, (n, *row))) for n, row in enumerate(zip(*columns, strict=True)))
    return "\n".join([f"wind,{names}", *rows, ""])


DOUBLING = [1, *(2**n for n in range(24))]
PRICES = [12.31, 40.07, 7.5, 22.84, 18.02, 31.9]


@pytest.mark.parametrize(
    "text",
    [
        TOWNS + "average,4,9\n",
        TOWNS + "Total,4,5\n",
        TOWNS + "Mean,4,1\nsum,5,2\n",
        TOWNS + "All Saints,4,6\n",
        "size,wind,cost a\nbig,1,3\naverage,1,9\nbig,1,4\nsmall,1,2\nbig,1,2\naverage,1,4\n",
        numbered(DOUBLING),
        numbered(DOUBLING[:5], [3.17 * n for n in DOUBLING[:5]]),
        numbered(DOUBLING[::-1], DOUBLING[::-1]),
        numbered([1, 2, 3, 4, 10], [2, 4, 6, 8, 20]),
        numbered([1, 1, 1, 1, 4, 1], [2, 2, 2, 2, 8, 2]),
        numbered([1] * 30 + [30]),
    ],
)
def test_data_is_not_taken_for_totals(read, text):
    assert len(read(text).costs) == text.count("\n") - 1


@pytest.mark.parametrize(
    ("text", "line"),
    [
        (DAYS + "Average,2,4.5\n", 5),
        (DAYS + "Total,,99\n", 5),
        (TOWNS + "TOTAL:,6,13.5\n", 5),
        (TOWNS + "Total (all towns),6,13.5\n", 5),
        (TOWNS + "Mean,2,4.5\n", 5),
        (TOWNS + "Grand total,6,14\n(4 rows)\n", 5),
        (TOWNS.replace("a\n", "a\nTotal,6,13.5\n"), 2),
    ],
)
def test_labelled_totals_are_left_out_and_shown(read, caplog, text, line):
    assert read(text).costs.flatten().tolist() == [2.5, 7, 4]
    assert f"on line {line}" in caplog.text


def test_subtotals_are_left_out_and_later_lines_keep_their_numbers(read):
    text = TOWNS + "Total,6,13.5\nAyr,1,1\nOban,1,2\nTotal,2,3\n"
    assert read(text, keys="town").keys[2:] == [("New Ross",), ("Ayr",), ("Oban",)]
    with pytest.raises(ValueError, match="line 7, column 'wind'"):
        read(text.replace("Oban,1", "Oban,"))


def test_a_series_may_end_with_its_total(series):
    rows = [(date(2024, 1, 1) + timedelta(n), n) for n in range(40)]
    table = series("day,price", [*rows, ("Total", 780)])
    assert table.costs.flatten().tolist() == list(range(28, 40))


@pytest.mark.parametrize(
    ("text", "line"),
    [
        (DAYS + "Insgesamt,6,13.5\n", 5),
        (TOWNS + ",6,13.5\n", 5),
        (numbered([*PRICES, 132.64]), 8),
        (numbered([*range(1, 11), 55], [*range(2, 12), 65]), 12),
    ],
)
def test_sums_with_no_such_label_are_refused(read, text, line):
    with pytest.raises(ValueError, match=f"line {line}: this is a row of totals"):
        read(text)


@pytest.mark.parametrize("last", ["average,4,4.5", "total,4,70"])
def test_a_category_is_data_though_its_cost_suits_its_name(read, last):
    text = f"{TOWNS}Ayr,1,4.5\n{last}\n"
    assert len(read(text, features="town").costs) == 5
    assert len(read(text).costs) == 4


def test_listing_a_column_in_categories_makes_its_labels_data(read):
    text = TOWNS + "total,4,13.5\n"
    with pytest.raises(ValueError, match=r"line 5.*totals.*list 'town' in `categories`"):
        read(text, features="town")
    assert len(read(text, features="town", categories="town").costs) == 4


@pytest.mark.parametrize(
    "closing",
    [
        "*** End of report ***",
        "END OF REPORT,,\r\n\r\n",
        "\n(3 rows)\n",
        "\n3 rows selected.\n\nElapsed: 00:00:00.01\n",
        "Total rows,3\n",
        "```\n",
        "Report complete\n*\n",
        "FTR,3\n",
        ",,\nSource: Met Office,,\n* provisional,,\n",
        "Prices are in euros, net of tax, fees, duty, and rebates\n",
    ],
)
def test_closing_lines_are_left_out_and_shown(read, caplog, closing):
    for rows in (DAYS, TOWNS):
        assert read(rows + closing).costs.flatten().tolist() == [2.5, 7, 4]
    assert "Ignoring" in caplog.text


@pytest.mark.parametrize("closing", ["Z,End of file,4", "Z,End of file,4,", "T,3,0"])
def test_a_trailer_is_not_data_though_it_has_a_number_in_the_chosen_column(read, closing):
    text = f"H,site,wind,cost a\nD,x,1,5\nD,x,2,6\nD,y,3,7\n{closing}\n"
    assert read(text, costs=None).features.flatten().tolist() == [1, 2, 3]


def test_a_database_clients_output(read):
    text = " wind | cost a \n------+--------\n    1 |      2\n(1 row)\n\n"
    assert read(text).costs.tolist() == [[2]]


def test_short_rows_end_in_empty_cells(read, caplog):
    text = "wind,cost a,note,author\n1,2\n3,4,late,Bo\n5,6,early"
    assert read(text).costs.flatten().tolist() == [2, 4, 6]
    assert "in 2 of its rows, first on line 2" in caplog.text
    gaps = read("cost a,wind\n1,2\n3\n", keep_missing=True)
    assert gaps.features.isnan().flatten().tolist() == [False, True]
    towns = read(TOWNS + "Carrick on Suir\n", features="town", costs=None)
    assert len(towns.features) == 4


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("wind,cost a,note\n1,25,x\n2,3", "line 3: 2 cells.*cut short"),
        ("wind,cost a,note\n1,25\n2,3", "line 3: 2 cells.*cut short"),
        (DAYS + "2024-0", "line 5: 1 cell.*cut short"),
        (TOWNS + "Galw", "line 5: 1 cell.*cut short"),
        (TOWNS + '"Galway,4,1\nAyr,5,1\n', "line 5: a quote opens"),
        (
            'wind,cost a,note\n1,2,x\n3,4,"a note that was cut\nin its second line',
            "line 3: a quote",
        ),
        (DAYS + "2024-03-04,calm,low\n", "line 5, column 'wind'"),
        (DAYS.replace("\n2024-03-03", "\nEND OF REPORT\n2024-03-03") + "x,y,1\n", "line 6"),
    ],
)
def test_a_damaged_end_is_an_error_even_where_gaps_are_allowed(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text, drop_incomplete=True)


def test_a_name_that_starts_like_a_mean_is_never_left_out(read):
    with pytest.raises(ValueError, match=r"line 5.*rename it"):
        read("shop,wind\nCork,1.5\nAyr,1.5\nOban,1.5\nMean Street,1.5\n", costs=None)


def test_later_groups_lose_the_subtotals_that_the_first_ones_lost(read):
    rows = (f"{day},All Bran,1,{day}\n{day},Tea,1,4\n{day},All,2,{day + 4}\n" for day in (1, 2))
    text = "day,what,wind,cost a\n" + "".join(rows)
    table = read(text, group_by="day", item="what")
    later = read(text, costs=None, schema=replace(table.schema, costs=None))
    assert table.item_names == later.item_names == ["All Bran", "Tea"]


def test_words_lose_their_row_of_totals_too(read):
    table = read("day,wind,cost a\n1,calm,$2\n2,gale,$3\nTotal,,$5\n")
    assert (table.features.tolist(), table.costs.tolist()) == ([[1, 0], [0, 1]], [[2], [3]])
