"""Steps on an accelerator match the CPU's, and wait for it only a few times."""

from functools import partial

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from cilo_torch import data, layers, losses, metrics, oracles
from cilo_torch.training import load, search
from experiments.speed import operations as counted
from experiments.speed.operations import AsIfOnAGpu, count_step

ROWS = 500
ORACLES = {
    "box": lambda: oracles.Box([-1] * 4, [2] * 4),
    "simplex": lambda: oracles.Simplex(4),
    "top-k": lambda: oracles.TopK(5, 2, maximize=True),
    "grid": lambda: oracles.GridShortestPath(2, 3),
    "roads": lambda: oracles.ShortestPath([(0, 1), (1, 2), (0, 2)], 0, 2),
    "assignment": lambda: oracles.Assignment(3),
    "knapsack": lambda: oracles.Knapsack([2, 3, 4], 6, maximize=True),
    "lp": lambda: oracles.LinearProgram(A_ub=[[1, 2, 1]], b_ub=[2], bounds=(0, 1)),
}
EXACT = {
    "spo+": losses.SPOPlusLoss,
    "cilo": partial(losses.CILOLoss, fraction=0.5, tol=0),
    "s-cilo": partial(losses.SmoothedCILOLoss, slack=0.1, tol=1e-7),
    "perturbation-gradient": losses.PerturbationGradientLoss,
    "blackbox": lambda oracle: losses.DecisionLoss(layers.Blackbox(oracle)),
}
RANDOM = {
    "fenchel-young": losses.FenchelYoungLoss,
    "perturbed": lambda oracle: losses.DecisionLoss(layers.Perturbed(oracle)),
    "implicit-mle": lambda oracle: losses.DecisionLoss(layers.ImplicitMLE(oracle)),
}


def step(loss, device):
    torch.manual_seed(0)
    model = nn.Linear(2, loss.oracle.dim).double().to(device)
    features = torch.randn(ROWS, 2, dtype=torch.float64).to(device)
    costs = torch.randn(ROWS, loss.oracle.dim, dtype=torch.float64).to(device)
    on_parameters = isinstance(loss, losses.SmoothedCILOLoss)
    value = loss(model, features, costs) if on_parameters else loss(model(features), costs)
    value.backward()
    return value.detach(), model.weight.grad


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
@pytest.mark.parametrize("problem", ORACLES)
def test_steps(problem, device, monkeypatch):
    monkeypatch.delenv("TRITON_INTERPRET", raising=False)  # The interpreter is too slow for these.
    if problem == "lp":
        pytest.importorskip("highspy")
    oracle = ORACLES[problem]()
    for name, kind in (EXACT | RANDOM).items():
        with AsIfOnAGpu() as watched:
            result = step(kind(oracle), device)
        if problem in ("box", "simplex", "top-k"):
            assert watched.counts.longest_read < ROWS, name
        assert {part.device.type for part in result} == {device}
        assert result[1].isfinite().all()
        if name in EXACT:
            # Two devices may end a projection at different points within its `tol`.
            tolerance = 1e-6 if name == "s-cilo" else 1e-8
            assert_close(
                result, step(kind(oracle), "cpu"), check_device=False, rtol=0, atol=tolerance
            )


def test_the_watch_sees_a_solver_on_the_host():
    loss = losses.SPOPlusLoss(oracles.from_function(lambda costs: 1.0 * (costs < 0), 3))
    with AsIfOnAGpu() as watched:
        step(loss, "cpu")
    assert watched.counts.longest_read == ROWS


@pytest.mark.skipif(torch.cuda.is_available(), reason="it counts the interpreter's launches")
@pytest.mark.parametrize(("loss", "operations", "reads"), [("SPO+", 60, 1), ("CILO", 150, 3)])
def test_a_step_takes_few_operations_and_reads(loss, operations, reads):
    pytest.importorskip("triton")
    counts = count_step(loss, "5×5 grid", 8, checks_inputs=True)
    assert 0 < counts.launches < counts.operations <= operations
    assert 0 < counts.reads <= reads


@pytest.mark.skipif(torch.cuda.is_available(), reason="it counts the interpreter's launches")
@pytest.mark.parametrize("problem", counted.ORACLES)
@pytest.mark.parametrize(("loss", "solves"), [("SPO+", 1), ("CILO", 4)])
def test_a_step_on_checked_data_reads_nothing(loss, solves, problem):
    pytest.importorskip("triton")
    counts = count_step(loss, problem, 2)
    assert counts.reads == 0
    assert counts.launches == (0 if problem.startswith("Top") else solves)


@pytest.mark.parametrize("tol", [0, 0.01])
@pytest.mark.parametrize(
    "target", [{"slack": 0}, {"slack": 1e-4}, {"fraction": 0.5}, {"fraction": 0.999}]
)
def test_the_search_in_rounds_finds_the_same_loss(target, tol):
    oracle = oracles.TopK(9, maximize=False)
    given = {"k": torch.randint(9, (60,))}
    for scale in (1e-9, 1.0, 1e9):
        predicted, true = scale * torch.randn(60, 9).double(), torch.randn(60, 9).double()
        exact = losses.CILOLoss(oracle, **target, normalize=False, tol=0)(
            predicted, true, given=given
        )
        with AsIfOnAGpu():
            loss = losses.CILOLoss(oracle, **target, normalize=False, tol=tol)
            found = loss(predicted, true, given=given)
        assert exact * (1 - 1e-9) <= found <= exact / (1 - tol - 1e-9)


@pytest.mark.parametrize("place", range(3))
def test_one_read_still_names_the_input_that_is_not_finite(place):
    inputs = torch.ones(3, 4, 2)
    inputs[place, 2, 1] = torch.nan
    name = ("predicted costs", "true costs", "true decisions")[place]
    with AsIfOnAGpu(), pytest.raises(ValueError, match=f"{name} must be finite, but row 2"):
        losses.SPOPlusLoss(oracles.Simplex(2))(*inputs)


@pytest.mark.cuda
def test_a_search_on_the_gpu_opens_on_the_cpu(tmp_path):
    task = data.hinge()
    search(nn.Linear(1, 1), task.oracle, task.train, task.val, directory=tmp_path, progress=False)
    predicted = load(tmp_path / "best.ckpt").predictor(task.test[0])
    assert metrics.Regret(task.oracle)(predicted, task.test[1]) < 0.02
