"""Steps that run the same operations whatever the numbers are, and so can be compiled."""

from functools import partial

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from cilo_torch import losses, oracles
from cilo_torch.oracles._contract.tracing import _minimize
from experiments.speed.operations import ORACLES, AsIfOnAGpu

LOSSES = {"spo+": losses.SPOPlusLoss, "cilo": partial(losses.CILOLoss, fraction=0.8, tol=1e-4)}


def unchecked(loss, *arguments):
    loss.checks_inputs = False
    with AsIfOnAGpu() as watched:
        value = loss(*arguments)
    assert watched.counts.reads == 0
    return value


@pytest.mark.parametrize("tol", [1e-2, 1e-4, 0])
@pytest.mark.parametrize(
    "target", [{"slack": 0}, {"slack": 1e-4}, {"fraction": 0.5}, {"fraction": 0.999}, {"beta": -2}]
)
def test_the_fixed_search_is_within_tol_at_any_scale(target, tol):
    oracle = oracles.TopK(9, 4, maximize=False)
    for scale in (1e-9, 1.0, 1e9):
        predicted, true = scale * torch.randn(60, 9).double(), torch.randn(60, 9).double()
        exact = losses.CILOLoss(oracle, **target, tol=0)(predicted, true)
        found = unchecked(losses.CILOLoss(oracle, **target, tol=tol), predicted, true)
        assert exact * (1 - 1e-9) <= found <= exact * (1 + tol + 1e-9)


@pytest.mark.parametrize("level", [0.0, 0.1, 1e6])
def test_predictions_that_tie_everything_get_a_gradient_that_leads_out(level):
    oracle, true = oracles.TopK(7, 3, maximize=False), torch.randn(30, 7)
    predicted = torch.full((30, 7), level, requires_grad=True)
    unchecked(losses.CILOLoss(oracle, slack=0.0), predicted, true).backward()
    assert_close(predicted.grad, (oracle(true) - oracle(predicted)) / 30)


def test_perfect_predictions_have_no_loss_and_no_gradient():
    true = torch.randn(9, 4)
    predicted = true.clone().requires_grad_()
    value = unchecked(losses.CILOLoss(oracles.Simplex(4), fraction=0.5), predicted, true)
    assert value == 0
    assert not torch.autograd.grad(value, predicted)[0].any()


def assert_compiles(step, model, *arguments):
    torch.compiler.reset()
    compiled = torch.compile(step, fullgraph=True, backend="aot_eager")
    with torch._dynamo.config.patch(error_on_recompile=True):
        for features in torch.randn(2, 12, 3):
            found, expected = (each(features, *arguments) for each in (compiled, step))
            assert_close(found, expected, rtol=1e-4, atol=1e-6)
            gradients = (torch.autograd.grad(v.sum(), model.weight) for v in (found, expected))
            assert_close(*gradients, rtol=1e-4, atol=1e-6)


# CILO's graph is slow to trace, and the next two tests trace it with the other oracles.
@pytest.mark.parametrize(
    ("name", "problem"), [*(("spo+", problem) for problem in ORACLES), ("cilo", "5×5 grid")]
)
def test_a_step_compiles_as_one_graph(name, problem):
    oracle = ORACLES[problem]()
    model, loss, true = nn.Linear(3, oracle.dim), LOSSES[name](oracle), torch.rand(12, oracle.dim)
    assert_compiles(lambda x, *truth: loss(model(x), *truth), model, true, oracle(true))


@pytest.mark.parametrize("name", LOSSES)
def test_several_models_with_bound_rows_compile_as_one_graph(name):
    oracle = ORACLES["Knapsack of 6"]().with_objective(known_costs=torch.rand(6))
    model, true = nn.Linear(3, 6), torch.rand(12, 6)
    group, given = [LOSSES[name](oracle) for _ in range(2)], oracle.bind({"capacity": range(4, 16)})
    assert_compiles(lambda x: losses.together(group, model(x), true, given=given), model)


def test_one_graph_takes_batches_of_any_size():
    torch.compiler.reset()
    loss = LOSSES["cilo"](oracles.TopK(5, 2, maximize=True))
    compiled = torch.compile(loss, fullgraph=True, backend="eager")
    for rows in (9, 6, 20):
        predicted, true = torch.randn(2, rows, 5)
        assert_close(compiled(predicted, true), loss(predicted, true), rtol=1e-4, atol=1e-6)


def test_the_solve_in_a_graph_reads_nothing_on_an_accelerator():
    oracle, costs = oracles.TopK(4, 2, maximize=False), torch.randn(3, 4)
    # A function mode does not see inside an operation, but a meta tensor refuses every read.
    assert _minimize(costs.to("meta"), [], [], "", oracle._reference).shape == costs.shape


@pytest.mark.filterwarnings("ignore:.*torch.jit.*:DeprecationWarning")
@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning")
@pytest.mark.parametrize("name", LOSSES)
def test_a_loss_is_neither_exported_nor_traced(name):
    loss, costs = LOSSES[name](oracles.Simplex(3)), (torch.randn(2, 3), torch.randn(2, 3))
    for record in (partial(torch.export.export, strict=False), torch.jit.trace):
        with pytest.raises(RuntimeError, match="Call the oracle itself"):
            record(loss, costs)
    with pytest.raises(torch._dynamo.exc.Unsupported):
        torch.export.export(loss, costs, strict=True)
