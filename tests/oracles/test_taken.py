"""Decisions that were made elsewhere."""

from itertools import product

import pytest
import torch
from torch.testing import assert_close

from cilo_torch import oracles
from cilo_torch.oracles import InfeasibleError

BITS = torch.tensor([*product([0.0, 1.0], repeat=4)]).double()
LOOP = [("a", "b"), ("b", "c"), ("c", "a"), ("a", "c")]
CASES = {
    "top-k": (oracles.TopK(4, 2, maximize=True), BITS.sum(1) == 2),
    "simplex": (oracles.Simplex(4), BITS.sum(1) == 1),
    "box": (oracles.Box(0, [1, 0.5, 1, 1]), BITS[:, 1] == 0),
    "knapsack": (
        oracles.Knapsack([1, 2, 3, 4], 5, maximize=True),
        BITS @ torch.arange(1.0, 5).double() <= 5,
    ),
    "assignment": (oracles.Assignment(2), [n in (0b1001, 0b0110) for n in range(16)]),
    "cycles": (oracles.ShortestPath(LOOP, "a", "c"), [n in (0b1100, 0b0001) for n in range(16)]),
    "program": (oracles.LinearProgram([[1, 1, 1, 1]], [2], bounds=(0, 1)), BITS.sum(1) <= 2),
    "function": (oracles.from_function(lambda c: torch.eye(4)[c.argmin()], 4), BITS.sum(1) == 1),
}


@pytest.mark.parametrize("name", CASES)
def test_exactly_the_infeasible_rows_are_refused(name):
    oracle, is_feasible = CASES[name]
    is_feasible, problem = torch.as_tensor(is_feasible), oracle.bind()
    assert_close(problem.lift_decisions(BITS[is_feasible]), BITS[is_feasible])
    with pytest.raises(InfeasibleError) as caught:
        problem.lift_decisions(BITS)
    assert caught.value.rows == (~is_feasible).nonzero()[:, 0].tolist()


def test_each_row_has_its_own_set():
    problem = oracles.TopK(4, maximize=True).bind({"k": BITS.sum(1).roll(1)})
    with pytest.raises(InfeasibleError) as caught:
        problem.lift_decisions(BITS)
    assert caught.value.rows == (BITS.sum(1) != BITS.sum(1).roll(1)).nonzero()[:, 0].tolist()


def test_fractions_and_rounding():
    third = torch.tensor([[0.3333, 0.3333, 0.3333]])
    assert oracles.Simplex(3).bind().lift_decisions(third).shape == (1, 3)
    for oracle in (
        oracles.TopK(3, 1, maximize=True),
        oracles.LinearProgram([[1, 1, 1]], [1], integrality=1),
    ):
        with pytest.raises(InfeasibleError, match=r"0 or 1|whole number"):
            oracle.bind().lift_decisions(third)


def test_hidden_variables_take_their_best_known_cost():
    """net = charge − discharge, and each unit discharged costs 5."""
    bounds = [(None, None), (0, 2), (0, 2)]
    battery = oracles.LinearProgram(A_eq=[[1, -1, 1]], b_eq=[0], bounds=bounds)
    problem = battery.with_objective(cost_map=[[1], [0], [0]], known_costs=[0, 0, 5]).bind()
    lifted = problem.lift_decisions(torch.tensor([[1.0], [-1.5]]))
    assert lifted.tolist() == [[1, 0], [-1.5, 7.5]]
    with pytest.raises(InfeasibleError, match="row 1 is infeasible"):
        problem.lift_decisions(torch.tensor([[1.0], [3.0]]))
