"""A bound that stands for none trains like none, and still binds real decisions."""

import pickle

import cvxpy as cp
import numpy as np
import pytest
import torch
from scipy.optimize import linprog
from torch.testing import assert_close

from cilo_torch import layers, losses, metrics, oracles
from cilo_torch.oracles import Box, LinearProgram

FAR = 1e6
PRICES = torch.tensor([[1.0, 2.0], [2.0, 1.0]], dtype=torch.float64)
NEGATIVE = torch.tensor([[-1.0, 3.0], [3.0, -1.0]], dtype=torch.float64)


def from_file(path):
    (path := path / "p.lp").write_text(
        f"Minimize\n c: a + b\nSubject To\n need: a + b >= 4\n room: a + b <= {FAR}\nEnd\n"
    )
    return oracles.from_file(path, given=["room"]), {"room": [FAR, FAR]}


def from_cvxpy(is_linear):
    price, w = cp.Parameter(2), cp.Variable(2, nonneg=True)
    room = cp.norm(w, 1 if is_linear else 2) <= FAR
    problem = cp.Problem(cp.Minimize(price @ w), [cp.sum(w) >= 4, room])
    return oracles.from_cvxpy(problem, price), None


# Each needs 4 units in all, so the limits are 40.
WAYS = {
    "bound": lambda _: (LinearProgram([[-1, -1]], [-4], bounds=(0, FAR)), None),
    "integer": lambda _: (LinearProgram([[-1, -1]], [-4], bounds=(0, FAR), integrality=1), None),
    "right-hand side": lambda _: (LinearProgram([[-1, -1], [1, 1]], [-4, FAR]), None),
    "given": lambda _: (LinearProgram([[-1, -1]], [-4]), {"upper": np.full((2, 2), FAR)}),
    "file": from_file,
    "cvxpy": lambda _: from_cvxpy(True),
    "conic": lambda _: from_cvxpy(False),
}


@pytest.mark.parametrize("way", WAYS)
def test_losses_keep_within_limits_and_decisions_do_not(way, tmp_path):
    stated, given = WAYS[way](tmp_path)
    oracle = pickle.loads(pickle.dumps(stated.with_limits(PRICES, given)))
    assert oracle.has_loose_bounds
    assert not stated.has_loose_bounds
    relaxed = oracle if way == "conic" else oracle.relaxed()
    for solver in (oracle, relaxed, oracles.Pool(oracle, share=1)):
        loss = losses.SPOPlusLoss(solver, reduction="sum")
        gradient = torch.func.grad(loss)(NEGATIVE, PRICES, given=given)
        assert_close(gradient, 2 * (4 - 40) * torch.eye(2).double(), atol=1e-3, rtol=0)
    assert_close(oracle(NEGATIVE, given), FAR * torch.eye(2).double(), atol=1, rtol=0)
    regret = metrics.Regret(oracle, normalize=False)(NEGATIVE, PRICES, given=given)
    assert regret.item() == pytest.approx(FAR - 4)


@pytest.mark.parametrize("given", [None, {"upper": np.full((2, 2), 10 * FAR)}])
def test_every_kind_of_loss_sees_a_loose_box_as_a_tight_one(given):
    oracle, tight = Box(4, FAR, dim=2).with_limits(PRICES, given), Box(4, 40, dim=2)
    model = torch.nn.Linear(2, 2).double()
    for make, arguments in [
        (lambda each: losses.CILOLoss(each, fraction=0.5), (NEGATIVE, PRICES)),
        (lambda each: losses.SmoothedCILOLoss(each, slack=1), (model, NEGATIVE, PRICES)),
        (layers.Blackbox, (NEGATIVE,)),
        (lambda each: layers.Regularized(each, 0.01), (NEGATIVE,)),
    ]:
        assert_close(make(oracle)(*arguments, given=given), make(tight)(*arguments))


def test_a_loose_bound_is_found_beside_a_missing_one():
    oracle = LinearProgram([[-1, -1]], [-4], bounds=[(0, None), (0, FAR)]).with_limits(PRICES)
    assert oracle.bind().for_training().minimize(NEGATIVE).tolist() == [[40, 0], [0, 40]]


def test_rows_that_need_more_than_the_limits_still_get_their_best_decision():
    built = {"A_ub": [[-1, -1]], "b_ub": [-5000], "bounds": (0, FAR)}
    oracle = LinearProgram(**built).with_limits(PRICES, {"b_ub": [[-4], [-4]]})
    for need in (4, 50_000):
        problem = oracle.bind({"b_ub": [[-need], [-need]]}).for_training()
        expected = [linprog(row, **built | {"b_ub": [-need]}).x.tolist() for row in PRICES.numpy()]
        assert problem.minimize(PRICES).tolist() == expected


def test_bounds_that_are_near_or_reached_are_left_alone():
    for oracle, costs in [(Box(4, 300, dim=2), PRICES), (Box(4, FAR, dim=2), NEGATIVE)]:
        assert oracle.with_limits(costs) is oracle
    assert not LinearProgram([[-1, -1]], [-4]).with_limits(PRICES).has_loose_bounds
