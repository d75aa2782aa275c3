"""Series whose items come and go."""

from datetime import date, timedelta

import numpy as np
import pytest
import torch

from cilo_torch import oracles, training

WEEKS = [date(2023, 1, 2) + timedelta(weeks=n) for n in range(50)]
SHOPS = ["dock", "mall", "park"]


@pytest.fixture
def panel(series):
    def read(cells, header="shop,price", **options):
        """In week n the shops cost 100 + n, 200 + n and 300 + n. `cells` may change a row."""
        rows = [
            (day, *row)
            for n, day in enumerate(WEEKS)
            for k, shop in enumerate(SHOPS, 1)
            if (row := cells(n, shop, 100 * k + n))
        ]
        return series(f"week,{header}", rows, period="week", item="shop", **options)

    return read


def offers(table, week):
    row = table[table.keys.index((str(WEEKS[week]),))]
    flags = row.given.get("available", torch.ones(1, 3, dtype=torch.bool))
    return {n: c for n, c, flag in zip(SHOPS, row.costs[0].tolist(), flags[0], strict=True) if flag}


def dock_is_shut(*weeks):
    return lambda n, shop, price: None if shop == "dock" and n in weeks else (shop, price)


def test_an_item_without_a_row_is_unavailable(panel):
    table = panel(dock_is_shut(*range(15), 30, 49), pad=True)
    for week in (12, 30, 49):
        assert offers(table, week) == {"mall": 200 + week, "park": 300 + week}
    assert offers(table, 31) == {"dock": 131, "mall": 231, "park": 331}
    assert table.features.isfinite().all()


def test_filling_gaps_makes_up_no_item_before_it_opens(panel):
    table = panel(dock_is_shut(*range(20), 30), fill_gaps=True)
    assert offers(table, 19) == {"mall": 219, "park": 319}
    assert offers(table, 30)["dock"] == 129


def test_a_backtest_never_chooses_a_shop_that_is_shut(panel):
    table = panel(dock_is_shut(45, 46), pad=True)
    brief = {"methods": [], "seeds": 1, "trainer": {"max_steps": 2}, "progress": False}
    result = training.backtest(table, oracles.Simplex(3), folds=1, test_size=6, **brief)
    assert result.objectives["perfect"].tolist() == [144, 245, 246, 147, 148, 149]
    assert (result.objectives["best"][1:3] > 200).all()


def test_what_stands_in_for_an_unavailable_cost_changes_nothing(panel):
    def read(stand_in):
        def cells(n, shop, price):
            return (shop, stand_in, 0) if (n, shop) == (30, "mall") else (shop, price, 1)

        return panel(cells, "shop,price,available", given="available")

    first, *others = map(read, ("", 0, 9999))
    assert offers(first, 30) == {"dock": 130, "park": 330}
    assert all(torch.equal(first.features, each.features) for each in others)


@pytest.mark.parametrize(("slip", "pad"), [("mal", None), ("Mall", True), ("Mall", None)])
def test_a_slip_in_an_item_s_name_is_shown(panel, slip, pad):
    with pytest.raises(ValueError, match=f"'{slip}'"):
        panel(lambda n, shop, price: (slip if (n, shop) == (9, "mall") else shop, price), pad=pad)


def test_each_of_many_items_sees_its_own_feature_only(series):
    def read(count):
        numbers = np.random.default_rng(0).integers(99, size=(len(WEEKS), 2, count))
        names = [f"price_{n}" for n in range(count)] + [f"load_{n}" for n in range(count)[::-1]]
        rows = [(day, *row[0], *row[1, ::-1]) for day, row in zip(WEEKS, numbers, strict=True)]
        table = series(
            ",".join(["week", *names]), rows, costs="price_*", features="load_*", period="week"
        )
        own = table.features[-1, :, table.derived_names.index("load_0 and its like")]
        assert own.tolist() == numbers[-1, 1].tolist()
        return table.features.shape[-1]

    assert read(20) == read(60)


def sales(days=40, total=None):
    rows = [
        (date(2024, 1, 1) + timedelta(day), store, product, size + day)
        for day in range(days)
        for store in ("North", "South")
        for product, size in (("Milk", 900), ("Salad", 30), *([total] if total else []))
    ]
    return [(*row[:3], row[3] + (row[3] - 930) * (row[2:3] == ("Total",))) for row in rows]


SALES = {"item": ["store", "product"], "costs": None, "uncertain": "sold"}


def test_an_item_that_sums_the_others_is_left_out(series):
    table = series("day,store,product,sold", sales(total=("Total", 930)), **SALES)
    right = series("day,store,product,sold", sales(), **SALES)
    assert (table.item_names, table.costs.tolist()) == (right.item_names, right.costs.tolist())


def test_an_item_that_is_only_called_total_stays(series):
    table = series("day,store,product,sold", sales(total=("TOTAL", 500)), **SALES)
    assert "North / TOTAL" in table.item_names


def test_a_missing_row_of_sales_may_be_a_zero(series, caplog):
    rows = sales()
    del rows[-7]
    with pytest.raises(ValueError, match="if that means a quantity of zero, add such rows"):
        series("day,store,product,sold", rows, **SALES)
    series("day,store,product,sold", rows, pad=True, **SALES)
    assert "no value at 1 time" in caplog.text
