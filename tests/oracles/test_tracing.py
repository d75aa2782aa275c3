"""Oracles inside `torch.export`, `torch.compile` and tracing."""

import copy
import subprocess
import sys

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from cilo_torch import layers, oracles
from tests import problems

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit.*:DeprecationWarning")
ROWS = torch.export.Dim("rows")
GRAPHS = {
    "export": lambda model, *inputs: torch.export.export(
        model, inputs, dynamic_shapes=[{0: ROWS}] * len(inputs), strict=False
    ).module(),
    "strict export": lambda model, *inputs: torch.export.export(
        model, inputs, dynamic_shapes=[{0: ROWS}] * len(inputs), strict=True
    ).module(),
    "compile": lambda model, *_: torch.compile(model, fullgraph=True, backend="aot_eager"),
    "trace": lambda model, *inputs: torch.jit.trace(model, inputs),
}


class Decider(nn.Module):
    def __init__(self, oracle):
        super().__init__()
        self.costs, self.oracle = nn.Linear(3, oracle.dim), oracle

    def forward(self, features, k=None):
        costs, given = self.costs(features), None if k is None else {"k": k}
        return self.oracle(costs, given), self.oracle.value(costs, given)


@pytest.fixture(params=GRAPHS)
def as_graph(request):
    torch.compiler.reset()
    return GRAPHS[request.param]


def test_a_graph_decides_new_rows_afresh(as_graph):
    senses = {"grid": False, "known-costs": True, "lp": True, "function": False}
    for name, maximize in senses.items():
        model, features = Decider(problems.make(name, maximize).oracle), 9 * torch.randn(20, 3)
        found, expected = as_graph(model, torch.randn(2, 3))(features), model(features)
        assert len(expected[0].unique(dim=0)) > 1
        assert_close(found, expected)


def test_given_values_are_inputs_and_faults_are_still_named(as_graph):
    model, features = Decider(oracles.TopK(5, maximize=True)), torch.randn(6, 3)
    graph = as_graph(model, torch.randn(2, 3), torch.tensor([1, 1]))
    assert graph(features, torch.arange(6))[0].sum(1).tolist() == [*range(6)]
    with pytest.raises((ValueError, RuntimeError), match="row 5 is infeasible"):
        graph(features, 1 + torch.arange(6))


def test_one_compiled_function_tells_oracles_of_one_kind_apart():
    decide = torch.compile(lambda oracle, costs: oracle(costs), fullgraph=True, backend="eager")
    for k in (1, 2, 3):
        assert decide(copy.deepcopy(oracles.TopK(5, k, maximize=True)), torch.randn(5)).sum() == k


def test_the_value_keeps_its_gradient_when_compiled():
    oracle, costs = oracles.TopK(5, 2, maximize=True), torch.randn(4, 5, requires_grad=True)
    torch.compile(oracle.value, fullgraph=True, backend="aot_eager")(costs).sum().backward()
    assert costs.grad.equal(oracle(costs))


def test_saved_graphs_run_in_another_process(tmp_path):
    model, features = Decider(problems.make("lp").oracle), torch.randn(4, 3)
    torch.export.save(torch.export.export(model, (features,)), tmp_path / "model.pt2")
    torch.jit.trace(model, features).save(tmp_path / "model.pt")
    torch.save((-features, model(-features)), tmp_path / "expected.pt")
    script = (
        "import gc; gc.disable()  # Imports faster.\n"
        "import torch, cilo_torch.oracles; features, expected = torch.load('expected.pt')\n"
        "for model in torch.export.load('model.pt2').module(), torch.jit.load('model.pt'):\n"
        "    torch.testing.assert_close(model(features), expected)"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


@pytest.mark.parametrize("kind", ["export", "trace"])
def test_a_layer_refuses_to_freeze_one_answer(kind):
    with pytest.raises(RuntimeError, match="Call the oracle itself"):
        GRAPHS[kind](layers.Blackbox(oracles.Simplex(3)), torch.randn(2, 3))
