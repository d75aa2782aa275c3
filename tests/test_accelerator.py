"""Steps on an accelerator match the CPU's, and move no batch to the host."""

from functools import partial

import pytest
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.testing import assert_close

from cilo_torch import data, layers, losses, metrics, oracles
from cilo_torch.training import load, search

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
    "cilo": partial(losses.CILOLoss, fraction=0.5),
    "s-cilo": partial(losses.SmoothedCILOLoss, slack=0.1, tol=1e-7),
    "perturbation-gradient": losses.PerturbationGradientLoss,
    "blackbox": lambda oracle: losses.DecisionLoss(layers.Blackbox(oracle)),
}
RANDOM = {
    "fenchel-young": losses.FenchelYoungLoss,
    "perturbed": lambda oracle: losses.DecisionLoss(layers.Perturbed(oracle)),
    "implicit-mle": lambda oracle: losses.DecisionLoss(layers.ImplicitMLE(oracle)),
}


class AsIfOnAGpu(TorchFunctionMode):
    """Tensors deny being on the CPU. It records the longest one that is taken to the host."""

    longest = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function == Tensor.is_cpu.__get__:
            return False
        if function in (Tensor.cpu, Tensor.numpy, Tensor.tolist, Tensor.__array__):
            self.longest = max([self.longest, *args[0].shape])
        return function(*args, **kwargs or {})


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
def test_steps(problem, device):
    if problem == "lp":
        pytest.importorskip("highspy")
    oracle = ORACLES[problem]()
    for name, kind in (EXACT | RANDOM).items():
        with AsIfOnAGpu() as watched:
            result = step(kind(oracle), device)
        assert watched.longest < ROWS, name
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
    assert watched.longest == ROWS


@pytest.mark.cuda
def test_a_search_on_the_gpu_opens_on_the_cpu(tmp_path):
    task = data.hinge()
    search(nn.Linear(1, 1), task.oracle, task.train, task.val, directory=tmp_path, progress=False)
    predicted = load(tmp_path / "best.ckpt").predictor(task.test[0])
    assert metrics.Regret(task.oracle)(predicted, task.test[1]) < 0.02
