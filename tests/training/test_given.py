"""Each row's own problem, through `search`, Lightning and checkpoints."""

import pytest
import torch
from torch import nn

from cilo_torch import data, oracles, predictors
from cilo_torch.training import METHODS, load, search

QUIET = {"progress": False, "trainer": {"accelerator": "cpu"}}


def test_cilo_solves_the_hinge_with_each_rows_own_bounds(tmp_path):
    task = data.hinge_bounds(test_rows=2000)
    result = search(
        nn.Linear(1, 1), task.oracle, task.train, task.val, test=task.test, directory=tmp_path,
        methods=["spo+", "cilo"], **QUIET,
    )  # fmt: skip
    features, costs, given = task.test
    decisions = load(tmp_path / "best.ckpt").decide(features, given=given)
    best = torch.where(costs < 0, given["upper"], given["lower"])
    regret = (costs * (decisions - best)).sum() / (costs * best).abs().sum()
    assert result.winners["cilo"].scores["test_regret"] == pytest.approx(regret.item(), abs=1e-5)
    assert regret < 0.01 < 0.1 < result.winners["spo+"].scores["test_regret"]


@pytest.mark.usefixtures("short_searches")
def test_no_method_sees_what_stands_in_for_an_unavailable_item():
    torch.manual_seed(0)
    features, available = torch.randn(30, 4, 2), torch.rand(30, 4) < 0.6
    available[:, :2] = True
    costs, model = features.sum(-1).exp(), predictors.SharedLinear(2, bias=True)

    def weights(filler, feature):
        x, c = features.where(available[..., None], feature), costs.where(available, filler)
        train, val = ((x[r], c[r], {"available": available[r]}) for r in torch.arange(30).split(20))
        options = QUIET | {"methods": list(METHODS), "trainer": QUIET["trainer"] | {"max_steps": 3}}
        result = search(model, oracles.Simplex(4), train, val, **options)
        assert result.predictors.keys() == METHODS.keys()
        return {name: trained(features) for name, trained in result.predictors.items()}

    torch.testing.assert_close(weights(torch.nan, 0.0), weights(-1e6, 50.0))


@pytest.mark.usefixtures("short_searches")
def test_infeasible_rows_are_named_or_dropped_and_counted(caplog):
    torch.manual_seed(0)
    features, costs, k = torch.randn(20, 2), torch.randn(20, 3), torch.randint(1, 3, (20,))
    model, oracle = nn.Linear(2, 3), oracles.TopK(3, maximize=False)
    val, kept = (features, costs, {"k": k}), torch.arange(20) % 8 != 5
    train = features, costs, {"k": k.where(kept, 4)}
    with pytest.raises(ValueError, match=r"train data, row 5 \(and 1 more\) is infeasible"):
        search(model, oracle, train, val, **QUIET)
    dropped = search(model, oracle, train, val, drop_infeasible=True, **QUIET)
    assert "Dropped 2 of the 20 rows of the train data" in caplog.text
    without = search(model, oracle, (features[kept], costs[kept], {"k": k[kept]}), val, **QUIET)
    assert dropped.best(features).equal(without.best(features))
