import pytest
import torch
from torch.testing import assert_close

from cilo_torch import losses, oracles


def test_matches_its_definition_and_bounds_regret(problem):
    predicted, true = problem.costs(50), problem.costs(50)
    guessed, paid = problem.objectives(predicted), problem.objectives(true)
    lowest, best = paid.min(1, keepdim=True)
    expected = (paid - 2 * guessed).amax(1, keepdim=True) + 2 * guessed.gather(1, best) - lowest
    rows = losses.SPOPlusLoss(problem.oracle, reduction="none")(predicted, true)
    assert_close(rows, expected.squeeze(1))
    assert (rows >= (paid.gather(1, guessed.argmin(1, keepdim=True)) - lowest).squeeze(1)).all()
    assert_close(losses.SPOPlusLoss(problem.oracle, "sum")(predicted, true), rows.sum())


def test_never_negative_in_low_precision():
    true = (100 + torch.rand(2000, 40)).bfloat16()
    loss = losses.SPOPlusLoss(oracles.GridShortestPath(5, 5), "none")
    assert (loss(true.float() + 1e-5 * torch.randn(2000, 40), true) >= 0).all()


def test_matches_pyepo(maximize):
    pyepo = pytest.importorskip("pyepo")
    models = pytest.importorskip("pyepo.model.ort")
    if maximize:  # With positive values, a knapsack of unit weights is a top-k.
        oracle, model = oracles.TopK(9, 3, maximize=True), models.knapsackModel([[1] * 9], [3])
    else:
        oracle, model = oracles.GridShortestPath(4, 5), models.shortestPathModel((4, 5))
    predicted = (torch.rand(16, oracle.dim) + 2 * maximize).requires_grad_()
    true = torch.rand(16, oracle.dim) + 0.5
    solved = []
    for row in true:
        model.setObj(row.numpy())
        solved.append(model.solve())
    decisions = torch.stack([torch.as_tensor(decision).float() for decision, _ in solved])
    values = torch.tensor([[value] for _, value in solved])

    theirs = pyepo.func.SPOPlus(model, reduction="none")(predicted, true, decisions, values)
    ours = losses.SPOPlusLoss(oracle, "none")(predicted, true)
    assert_close(ours, theirs.flatten(), atol=1e-4, rtol=1e-5)
    assert_close(*(torch.autograd.grad(rows.mean(), predicted) for rows in (ours, theirs)))
