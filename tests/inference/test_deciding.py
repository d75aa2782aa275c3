"""A model that was put together by hand, and the settings that must reach every path."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

from cilo_torch import data, losses, oracles, predictors, training
from cilo_torch.inference import DecisionModel
from cilo_torch.training._journal import fingerprint


def test_deciding_takes_float64_features_and_switches_dropout_off():
    torch.manual_seed(0)
    linear, features = nn.Linear(3, 6), np.random.default_rng(0).normal(size=(50, 3))
    network, oracle = nn.Sequential(linear, nn.Dropout(0.5)), oracles.Simplex(6)
    decisions = DecisionModel(network, oracle).decide(features)
    assert torch.equal(decisions, oracle(linear(torch.tensor(features).float())))
    assert network.training


def test_rows_for_each_item_say_which_stopped_at_a_limit():
    frame = pd.DataFrame({"day": [1, 1, 2, 2], "who": [*"abcd"], "x": [1.0, 2, -1, 2], "cost": 1.0})
    table = data.read_table(frame, "x", "cost", "day", keys="who", pad=True)
    predictor = predictors.SharedLinear(1)
    nn.init.ones_(next(predictor.parameters()))
    oracle = oracles.LinearProgram([[-1, -1]], [-1]).with_limits(torch.ones(1, 2))
    rows = DecisionModel(predictor, oracle, schema=table.schema).decide(table)
    assert rows["stopped_at_limit"].tolist() == [0, 0, 1, 1]


def test_tensors_are_scored_without_their_infeasible_rows():
    model = DecisionModel(nn.Linear(1, 2), oracles.TopK(2, maximize=True))
    split = torch.ones(2, 1), torch.tensor([[1.0, 2], [4, 8]]), {"k": torch.tensor([2, 3])}
    assert training.evaluate(model, {"test": split}, drop_infeasible=True)["cost"] == 3


def test_a_search_does_not_continue_one_whose_loss_had_other_arguments():
    marks = [fingerprint(partial(losses.FenchelYoungLoss, sigma=each)) for each in (1, 1, 9)]
    assert marks[0] == marks[1] != marks[2]


def test_a_series_cannot_go_unscaled():
    frame = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=60), "cost": range(60)})
    table = data.read_table(frame, costs="cost", time="day")
    with pytest.raises(ValueError, match="always scaled"):
        training.search(nn.Linear(1, 1), oracles.Box(0, 1), table, scale=False)


def test_a_list_in_given_runs_outside_a_compiled_graph():
    oracle, values = oracles.TopK(3, maximize=True), torch.tensor([[1.0, 2, 3]] * 2)
    compiled = torch.compile(lambda costs: oracle(costs, given={"k": [1, 2]}), backend="eager")
    assert compiled(values).tolist() == [[0, 0, 1], [0, 1, 1]]


def orders_for(last_day, hours=(0,)):
    days = pd.bdate_range("2024-01-01", "2024-03-01").append(pd.DatetimeIndex([last_day]))
    times = [day + pd.Timedelta(hours=hour) for day in days for hour in hours]
    index = pd.MultiIndex.from_product([times, ["007"], ["Milk", "Salad"]])
    frame = index.to_frame(index=False, name=["day", "store", "product"])
    frame["sold"] = np.where(frame["day"] >= last_day, np.nan, 5.0)
    table = data.read_table(frame, uncertain="sold", time="day", item=["store", "product"])
    options = {"val_size": 7, "seeds": 1, "methods": [], "trainer": {"max_steps": 1}}
    return training.search_series(table, oracles.Newsvendor(2, 1), **options).model.decide(frame)


def test_orders_keep_the_columns_that_name_an_item():
    rows = orders_for("2024-03-04")
    assert rows[["store", "product"]].values.tolist() == [["007", "Milk"], ["007", "Salad"]]
    assert orders_for("2024-03-04", (6, 18))["product"].tolist() == ["Milk"] * 2 + ["Salad"] * 2


def test_a_day_on_which_the_shop_is_closed_cannot_be_decided(monkeypatch):
    monkeypatch.setattr(data, "read_table", partial(data.read_table, drop_incomplete=True))
    with pytest.raises(ValueError, match=r"2024-03-03.* cannot be decided.*seldom"):
        orders_for("2024-03-03")
