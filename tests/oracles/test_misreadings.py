"""Ways to end up solving another problem than the user's."""

from itertools import product

import cvxpy as cp
import numpy as np
import pytest
import torch
from torch.testing import assert_close

from cilo_torch import metrics, oracles

MPS = """NAME two
ROWS
 N gain
 N spare
 L room
COLUMNS
 x gain 1 room 1
 y gain 1 room 1
RHS
 rhs room 4
ENDATA
"""


def from_text(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    return oracles.from_file(tmp_path / name)


@pytest.mark.parametrize(
    "text", ["*SENSE:Maximize\n" + MPS, MPS.replace("ROWS", "OBJSENSE MAXIMIZE\nROWS")]
)
def test_other_ways_for_a_file_to_maximise(tmp_path, text):
    assert from_text(tmp_path, "a.mps", text)(torch.tensor([1.0, 2.0])).tolist() == [0, 4]


def test_nothing_in_a_file_is_ignored(tmp_path):
    program = "Maximize\n x + y\nSubject To\n {}\nBounds\n x <= 3\n y <= 3\nEnd\n".format
    tiny = from_text(tmp_path, "a.lp", program("1e-10 x + 1e-10 y <= 4e-10"))
    assert tiny(torch.tensor([1.0, 2.0])).tolist() == [1, 3]
    with pytest.raises(ValueError, match="ignored"):
        from_text(tmp_path, "a.lp", program("x + y + 1 <= 4"))
    with pytest.raises(ValueError, match=r"rooom.*ignored"):
        from_text(tmp_path, "a.mps", MPS.replace("y gain 1 room", "y gain 1 rooom"))


def test_known_costs_add_up_and_keep_the_cost_map():
    first = oracles.Box([0, 0], [1, 1]).with_objective(cost_map=[[1], [1]], known_costs=[5, 0])
    second = first.with_objective(known_costs=[0, 0.25])
    assert second.value(torch.tensor([-1.0])) == -0.75


@pytest.mark.parametrize("as_penalty", [False, True])
def test_a_huge_known_cost_leaves_an_integer_program_exact(as_penalty):
    x, over, price = cp.Variable(6, boolean=True), cp.Variable(bounds=[0, 9]), cp.Parameter(6)
    weights = np.arange(3, 9)
    objective = cp.Maximize(price @ x - 1e9 * (over if as_penalty else 1))
    limit = weights @ x <= 15 + (over if as_penalty else 0)
    oracle = oracles.from_cvxpy(cp.Problem(objective, [limit]), price)
    fits = torch.tensor([w for w in product([0.0, 1.0], repeat=6) if weights @ w <= 15]).double()
    prices = torch.rand(10, 6, dtype=torch.float64)
    assert_close(oracle(prices), fits[(prices @ fits.T).argmax(1)])


def test_a_solver_of_the_other_sense_gets_no_perfect_score():
    dearest = oracles.from_function(lambda costs: np.eye(3)[costs.argmax()], 3)
    with pytest.raises(ValueError, match="maximize=False"):
        metrics.Regret(dearest)(*torch.randn(2, 50, 3))
    with pytest.raises(ValueError, match="the decision alone"):
        oracles.from_function(lambda costs: (costs, 0.0), 3)(torch.ones(3))
