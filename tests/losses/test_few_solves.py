"""The losses that need few solves, against their definitions and against PyEPO."""

import numpy as np
import pytest
import torch
from scipy.optimize import nnls
from torch.testing import assert_close

from cilo_torch import layers, losses, oracles
from tests import problems

POOLED = {
    "NCE": (losses.NCELoss, lambda p, c: (p[c.argmin()] - p).mean()),
    "CMAP": (losses.ContrastiveMAPLoss, lambda p, c: (p[c.argmin()] - p).max()),
    "ptLTR": (losses.PointwiseRankingLoss, lambda p, c: (p - c).square().mean()),
    "prLTR": (
        losses.PairwiseRankingLoss,
        lambda p, c: (p[c.argmin()] - p).relu().sum() / max(len(p) - 1, 1),
    ),
    "lsLTR": (
        losses.ListwiseRankingLoss,
        lambda p, c: -((-c).softmax(0) * (-p).log_softmax(0)).sum(),
    ),
}


def with_gradient(loss, predicted, *others):
    predicted = predicted.clone().requires_grad_()
    value = loss(predicted, *others)
    return value.detach(), torch.autograd.grad(value, predicted)[0]


@pytest.mark.parametrize("name", POOLED)
def test_each_row_compares_only_the_decisions_that_it_may_have(name, maximize):
    kind, definition = POOLED[name]
    pool, k = oracles.Pool(oracles.TopK(5, maximize=maximize), 1), torch.arange(12) % 3 + 1
    predicted, true = torch.randn(2, 12, 5, dtype=torch.float64)
    found = with_gradient(lambda p: kind(pool)(p, true, given={"k": k}), predicted)

    def expected(predicted):
        own = [(-1) ** maximize * pool.decisions[pool.decisions.sum(1) == size] for size in k]
        return (
            sum(definition(w @ p, w @ c) for w, p, c in zip(own, predicted, true, strict=True)) / 12
        )

    assert_close(found, with_gradient(expected, predicted))


@pytest.mark.parametrize("name", POOLED)
def test_pyepo_agrees_on_the_same_pool(name, maximize):
    func = pytest.importorskip("pyepo.func")
    from pyepo.data.dataset import optDataset

    oracle = oracles.GridShortestPath(4, 4, maximize=maximize)
    predicted, true = torch.randn(2, 16, 24)
    model = oracles.to_pyepo(oracle)
    theirs = getattr(func, name)(model, dataset=optDataset(model, true.numpy(), true.numpy()))
    target = oracle(true) if name in ("NCE", "CMAP") else true
    ours = POOLED[name][0](oracles.Pool(oracle, 1))
    assert_close(
        with_gradient(ours, predicted, true),
        with_gradient(theirs, predicted, target),
        atol=1e-5,
        rtol=1e-4,
    )


def tight_normals(oracle, decision):
    matrix, lower, upper = oracle.bind().linear_constraints()
    lines = np.vstack([np.eye(len(decision)), matrix.toarray()])
    values = lines @ decision.numpy()
    return np.vstack([lines[np.isclose(values, upper)], -lines[np.isclose(values, lower)]])


@pytest.mark.parametrize("name", ["tours", "grid", "knapsack-2d", "assignment", "box"])
def test_cave_is_the_angle_to_the_cone(name, maximize):
    problem = problems.make(name, maximize)
    predicted, true = problem.costs(6), problem.costs(6)
    projected = []
    for costs, decision in zip(-problem.sign * predicted, problem.oracle(true), strict=True):
        normals = tight_normals(problem.oracle, decision)
        projected.append(nnls(normals.T, costs.numpy())[0] @ normals)

    def expected(costs):
        return (
            1
            - torch.cosine_similarity(
                -problem.sign * costs, torch.tensor(np.array(projected))
            ).mean()
        )

    loss = losses.CaVELoss(problem.oracle, inner=0, steps=400)
    assert_close(
        with_gradient(loss, predicted, true), with_gradient(expected, predicted), atol=1e-4, rtol=0
    )


def test_cave_follows_given_and_the_order_of_the_costs():
    program = oracles.LinearProgram([[1, 2, 3]], [3], bounds=(0, 1), integrality=1, maximize=True)
    predicted, true, order = *torch.rand(2, 8, 3).double(), [2, 0, 1]
    limits = torch.arange(8.0).unsqueeze(1)
    shuffled = program.with_objective(cost_map=np.eye(3)[:, order])
    found = losses.CaVELoss(shuffled, reduction="none")(
        predicted[:, order], true[:, order], given={"b_ub": limits}
    )
    for row, limit in enumerate(limits):
        own = oracles.LinearProgram([[1, 2, 3]], limit, bounds=(0, 1), integrality=1, maximize=True)
        assert_close(found[row], losses.CaVELoss(own)(predicted[row], true[row]))


def test_pyepo_agrees_on_the_exact_cave():
    func = pytest.importorskip("pyepo.func")
    oracle, (predicted, true) = oracles.TravellingSalesman(6), torch.randn(2, 5, 15)
    normals = torch.tensor(np.array([tight_normals(oracle, row) for row in oracle(true)]))
    theirs = func.CaVE(oracles.to_pyepo(oracle), max_iter=200)
    ours = losses.CaVELoss(oracle, inner=0, steps=400)
    assert_close(
        with_gradient(ours, predicted, true),
        with_gradient(theirs, predicted, normals),
        atol=1e-4,
        rtol=0,
    )


def test_pyepo_agrees_on_adaptive_imle_without_noise(maximize):
    func = pytest.importorskip("pyepo.func")
    oracle, (costs, weights) = (
        oracles.GridShortestPath(3, 3, maximize=maximize),
        torch.randn(2, 6, 12),
    )
    both = (
        func.AIMLE(oracles.to_pyepo(oracle), sigma=1e-9),
        layers.AdaptiveImplicitMLE(oracle, 1e-9),
    )
    theirs, ours = (
        with_gradient(lambda c, layer=layer: (layer(c) * weights).sum(), costs) for layer in both
    )
    assert ours[1].any()
    assert_close(ours, theirs, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("alpha", [0.01, 1.5])
def test_adaptive_imle_finds_the_step_that_changes_one_entry(alpha):
    layer = layers.AdaptiveImplicitMLE(oracles.Simplex(4), 0.01, 1, alpha, adaptation=0.01, seed=0)
    costs, weights = torch.randn(2, 200, 4)
    counts = [
        with_gradient(lambda c: (layer(c) * weights).sum(), costs)[1].count_nonzero() / 200
        for _ in range(200)
    ]
    assert sum(counts[-50:]) / 50 == pytest.approx(1, abs=0.1)
