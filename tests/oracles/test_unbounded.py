"""Sets with no bound in some direction, against scipy."""

import pickle

import numpy as np
import pytest
import torch
from scipy.optimize import linprog
from torch.testing import assert_close

from cilo_torch import layers, losses, metrics
from cilo_torch.oracles import LimitWarning, LinearProgram
from tests import programs
from tests.oracles.test_linear_program import solved_again

NUTRIENTS, NEEDS = np.array([[2, 1, 0.5], [1, 3, 4]]), np.array([8, 9])


def diet(**options):
    return LinearProgram(-NUTRIENTS, -NEEDS, **options)


@pytest.mark.parametrize("seed", range(2))
def test_each_row_has_its_optimum_or_is_named(seed):
    random, kinds = np.random.default_rng(seed), set()
    for _ in range(30):
        program = programs.random_program(random)
        bounds = program["bounds"]
        program["bounds"] = np.where(random.random(bounds.shape) < 0.4, [-np.inf, np.inf], bounds)
        scaled, units, _ = programs.rescaled(program, random) if seed % 2 else (program, 1, 1)
        oracle = LinearProgram(**scaled)
        for costs in random.integers(-1, 4, (4, oracle.dim)) * 1.0:
            is_bounded = linprog(costs, **program, options={"presolve": False}).status == 0
            kinds.add(is_bounded)
            row = torch.tensor(costs * units)
            if is_bounded:
                assert programs.is_right(program, costs, oracle(row).numpy() * units)
                assert programs.is_right(
                    program, costs, solved_again(oracle, row[None])[0].numpy() * units
                )
            else:
                with pytest.raises(ValueError, match=r"row 1 .* unbounded: variable \d+ can"):
                    oracle(torch.stack([0 * row, row]))
                assert programs.is_right(
                    program, 0 * costs, oracle.bind().minimize(row).numpy() * units
                )
    assert kinds == {True, False}


def test_the_error_names_the_row_and_the_variable():
    costs = torch.tensor([[1.0, 1, 1], [1, 0, 1], [1, 1, -1e-9]])
    for call in (diet(), diet().value, diet().variables, diet(integrality=1)):
        with pytest.raises(ValueError, match=r"row 2 of the costs .* variable 2 can rise"):
            call(costs)
    with pytest.raises(ValueError, match=r"row 2 of the true costs .* variable 2 can rise"):
        losses.SPOPlusLoss(diet())(costs.abs(), costs)
    with pytest.raises(ValueError, match="variable 1 can fall"):
        LinearProgram([[1, 1]], [1], bounds=[(0, 1), (None, 3)])(torch.ones(2))


@pytest.mark.parametrize("integrality", [0, 1])
def test_an_optimum_beyond_the_limits_is_still_found(integrality):
    oracle = LinearProgram([[-1, -1e-3]], [-1], integrality=integrality)
    oracle = oracle.with_limits(torch.ones(1, 2))
    assert oracle(torch.tensor([1.0, 1e-6])).tolist() == [0, 1000]


def test_limits_lie_beyond_the_training_optima_and_warn():
    costs = torch.rand(50, 3, dtype=torch.float64) + 0.1
    oracle, optima = diet(), np.array([linprog(c, -NUTRIENTS, -NEEDS).x for c in costs.numpy()])
    limited = pickle.loads(pickle.dumps(oracle.with_limits(costs)))
    assert_close(limited(costs).numpy(), optima)
    with pytest.warns(LimitWarning, match=r"row 0 .* variable 0 can rise"):
        decision = limited(torch.tensor([-1.0, 1, 1]))
    # A variable that the optima use little gets the limit of a typical one.
    assert decision[1:].tolist() == [0, 0]
    assert 10 * optima[:, 0].max() <= decision[0] <= 10 * optima.max()
    assert oracle.open_variables == ["variable 0", "variable 1", "variable 2"]


def test_a_slack_with_a_known_penalty_is_not_open():
    oracle = LinearProgram([[-1, -1]], [-7], bounds=[(0, 4), (0, None)])
    oracle = oracle.with_objective(cost_map=[[1], [0]], known_costs=[0, 5])
    assert oracle.value(torch.tensor([[-2.0], [2.0], [9.0]])).tolist() == [7, 23, 35]
    assert oracle.open_variables == []


LOSSES = {
    "spo+": losses.SPOPlusLoss,
    "cilo": lambda oracle: losses.CILOLoss(oracle, fraction=0.5),
    "fenchel-young": lambda oracle: losses.FenchelYoungLoss(oracle, sigma=0.1, samples=2),
    "blackbox": lambda oracle: losses.DecisionLoss(layers.Blackbox(oracle, 0.5)),
}


@pytest.mark.parametrize("name", LOSSES)
def test_a_plain_loop_trains_from_costs_of_any_sign(name):
    features, oracle = torch.rand(100, 3), diet()
    costs, model = 1 + 3 * features, torch.nn.Linear(3, 3)
    loss, optimizer = LOSSES[name](oracle), torch.optim.Adam(model.parameters(), 0.05)
    assert metrics.Regret(oracle)(model(features), costs) > 1
    for _ in range(150):
        optimizer.zero_grad()
        loss(model(features), costs).backward()
        optimizer.step()
    constant = metrics.Regret(oracle)(costs.mean(0).expand_as(costs), costs)
    assert metrics.Regret(oracle)(model(features), costs) < constant
