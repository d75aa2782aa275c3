"""Several models' losses in one call, against a call for each."""

from contextlib import nullcontext

import pytest
import torch
from torch.testing import assert_close

from cilo_torch import losses, oracles
from experiments.speed.operations import AsIfOnAGpu

ROWS = 20
TARGETS = {"fraction": 0.5}, {"slack": 0.1}, {"slack": 1e3}
GROUPS = {
    "spo+": lambda oracle: [losses.SPOPlusLoss(oracle) for _ in range(3)],
    "mse": lambda oracle: [losses.MSELoss(oracle) for _ in range(3)],
    "mae": lambda oracle: [losses.MAELoss(oracle) for _ in range(3)],
    "cilo": lambda oracle: [losses.CILOLoss(oracle, **target, tol=0) for target in TARGETS],
    "mixed": lambda oracle: [
        losses.SPOPlusLoss(oracle, "sum"),
        losses.MSELoss(oracle),
        losses.SPOPlusLoss(oracle),
    ],
}


def batch(varies):
    oracle = oracles.TopK(6, 2, maximize=True)
    predicted, true = torch.randn(2, 3 * ROWS, 6, dtype=torch.float64)
    given = None
    if varies:
        oracle = oracle.with_objective(known_costs=torch.randn(6))
        available = (torch.rand(3 * ROWS, 6) < 0.7) | (torch.arange(6) < 3)
        given = oracle.bind({"k": torch.randint(1, 4, (3 * ROWS,)), "available": available})
    return oracle, predicted.requires_grad_(), true, given


@pytest.mark.parametrize("where", ["cpu", "accelerator", "unchecked"])
@pytest.mark.parametrize("varies", [False, True])
@pytest.mark.parametrize("name", GROUPS)
def test_each_model_gets_the_result_of_its_own_call(name, varies, where):
    oracle, predicted, true, given = batch(varies)
    group, alone, best = GROUPS[name](oracle), GROUPS[name](oracle), oracle(true, given)
    expected = torch.stack(
        [
            loss(predicted[rows], true[rows], best[rows], given=given and given[rows])
            for loss, rows in zip(alone, torch.arange(3 * ROWS).split(ROWS), strict=True)
        ]
    )
    for loss in group:
        loss.checks_inputs = where != "unchecked"
    with nullcontext() if where == "cpu" else AsIfOnAGpu() as watched:
        found = losses.together(group, predicted, true, best, given=given)
    assert where != "unchecked" or watched.counts.reads == 0
    assert_close(found, expected)
    weights = torch.tensor([1.0, 2.0, 3.0]).double()
    assert_close(*(torch.autograd.grad(each, predicted, weights) for each in (found, expected)))
    for loss, own in zip(group, alone, strict=True):
        assert loss.diagnostics.keys() == own.diagnostics.keys()
        for key in own.diagnostics.keys() - ({"oracle_calls"} if where != "cpu" else set()):
            assert float(loss.diagnostics[key]) == pytest.approx(own.diagnostics[key])


@pytest.mark.parametrize("name", ["spo+", "cilo"])
def test_the_models_share_their_solves(name, monkeypatch):
    oracle, predicted, true, _ = batch(False)
    group, best, sizes, solve = GROUPS[name](oracle), oracle(true), [], oracle.minimize
    monkeypatch.setattr(oracle, "minimize", lambda costs: sizes.append(len(costs)) or solve(costs))
    losses.together(group, predicted, true, best)
    assert sizes[0] == 3 * ROWS
    assert len(sizes) == max(loss.diagnostics["oracle_calls"] for loss in group)


@pytest.mark.parametrize("name", ["spo+", "mse", "cilo"])
def test_unchecked_nan_stays_in_its_own_model_but_the_cpu_names_it(name):
    oracle, predicted, true, _ = batch(False)
    group, predicted = GROUPS[name](oracle), predicted.detach()
    expected = losses.together(group, predicted, true)
    predicted[3, 1] = torch.nan
    for loss in group:
        loss.checks_inputs = False
    with AsIfOnAGpu():
        found = losses.together(group, predicted, true)
    assert found[0].isnan()
    assert_close(found[1:], expected[1:])
    with pytest.raises(ValueError, match="predicted costs must be finite, but row 3"):
        losses.together(group, predicted, true)


def test_rows_that_do_not_divide_and_losses_that_are_not_scalars_are_refused():
    oracle, predicted, true, _ = batch(False)
    with pytest.raises(ValueError, match=r"K = 3.*\(59, 6\)"):
        losses.together(GROUPS["mse"](oracle), predicted[1:], true[1:])
    with pytest.raises(ValueError, match="true costs have rows of shape"):
        losses.together(GROUPS["mixed"](oracle), predicted[3:], true)
    with pytest.raises(ValueError, match="must return a scalar"):
        losses.together([losses.MSELoss(oracle, "none")], predicted, true)
