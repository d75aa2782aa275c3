import copy
import pickle

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from cilo_torch import losses, metrics, oracles

pyepo = pytest.importorskip("pyepo")
models = pytest.importorskip("pyepo.model.ort")

WEIGHTS, CAPACITY = np.array([[3, 4, 2, 5, 1], [1, 2, 4, 1, 3]]), np.array([8, 6])


@pytest.fixture(params=["grid", "knapsack"])
def twins(request):
    if request.param == "grid":
        return models.shortestPathModel((3, 3)), oracles.GridShortestPath(3, 3)
    return models.knapsackModel(WEIGHTS, CAPACITY), oracles.Knapsack(
        WEIGHTS, CAPACITY, maximize=True
    )


def test_their_model_with_our_losses(twins):
    adapted, ours = oracles.from_pyepo(twins[0]), twins[1]
    predicted, true = torch.randn(2, 12, ours.dim, dtype=torch.float64)
    assert adapted.maximize == ours.maximize
    for clone in (adapted, copy.deepcopy(adapted), pickle.loads(pickle.dumps(adapted))):
        assert_close(clone(1e-9 * true), ours(true))
    for measure in (losses.SPOPlusLoss, lambda oracle: losses.CILOLoss(oracle, fraction=0.5)):
        assert_close(measure(adapted)(predicted, true), measure(ours)(predicted, true))
    assert_close(*(metrics.Regret(each)(0 * predicted, true) for each in (adapted, ours)))


def test_our_oracle_with_their_losses(problem):
    model, costs = oracles.to_pyepo(problem.oracle), problem.costs(16).float()
    predicted, true = costs[:8].requires_grad_(), costs[8:]
    data = pyepo.data.dataset.optDataset(model, true.numpy(), true.numpy())
    _, *targets = next(iter(torch.utils.data.DataLoader(data, 8)))
    theirs = pyepo.func.SPOPlus(model)(predicted, *targets)
    ours = losses.SPOPlusLoss(problem.oracle)(predicted, true)
    assert_close(theirs, ours)
    assert_close(*(torch.autograd.grad(loss, predicted) for loss in (theirs, ours)))
    assert_close(oracles.from_pyepo(model).value(true), problem.oracle.value(true))
