"""from_cvxpy against cvxpy's own solve of the same problem."""

import copy
import pickle

import cvxpy as cp
import numpy as np
import pytest
import torch
from torch.testing import assert_close

from cilo_torch import losses, metrics
from cilo_torch.oracles import LinearProgram, from_cvxpy

# Each gives the cost, the predicted and the known part of the objective, and the constraints.


def battery():
    price, size = cp.Parameter(4), cp.Parameter(value=1.5)
    charge, discharge = (cp.Variable(4, name=name, nonneg=True) for name in ("charge", "discharge"))
    level = cp.cumsum(0.9 * charge - discharge)
    limits = [charge <= 1, discharge <= 1, level >= 0, level <= size]
    return price, price @ (charge - discharge), 0.1 * cp.sum(discharge) + 2, limits


def transport():
    cost, flow = cp.Parameter((2, 3)), cp.Variable((2, 3), name="flow", bounds=[0, 2])
    limits = [cp.sum(flow, 1) <= [3, 2], cp.sum(flow, 0) == [1, 2, 0.5]]
    return cost, cp.sum(cp.multiply(cost, flow)), 0, limits


def booleans():
    cost, pick = cp.Parameter(4), cp.Variable(3, name="pick", boolean=True)
    count = cp.Variable(name="count", integer=True)
    return cost, cost @ cp.hstack([pick, count]), 0, [cp.sum(pick) >= count / 2, count >= -1.5]


def turnover():
    cost, w = cp.Parameter(3), cp.Variable(3, name="w")
    return cost, cost @ (w + 1), 0.4 * cp.norm1(w - 0.2), [cp.norm1(w) <= 2, cp.sum(w) == 1]


def portfolio():
    cost, w = cp.Parameter(3), cp.Variable(3, name="w", nonneg=True)
    risk = cp.quad_form(w, np.array([[2, 0.5, 0], [0.5, 1, 0], [0, 0, 3]]))
    return cost, cost @ w, 0, [cp.sum(w) == 1, risk <= 0.9]


def quadratic():
    cost, w = cp.Parameter((2, 2)), cp.Variable((2, 2), name="w", symmetric=True)
    return cost, cp.sum(cp.multiply(cost, w)), cp.sum_squares(w - 0.1), [cp.abs(w) <= 1]


LINEAR = [battery, transport, booleans, turnover]


@pytest.fixture(params=[*LINEAR, portfolio, quadratic])
def built(request, maximize):
    cost, predicted, known, limits = request.param()
    objective = cp.Maximize(predicted - known) if maximize else cp.Minimize(predicted + known)
    problem = cp.Problem(objective, limits)
    oracle = from_cvxpy(problem, cost)
    assert isinstance(oracle, LinearProgram) == (request.param in LINEAR)
    assert cost.value is None
    return oracle, problem, cost


def solve(problem, cost, row):
    cost.value = row.reshape(cost.shape).numpy()
    return problem.solve(cp.HIGHS if problem.is_mixed_integer() else cp.CLARABEL)


def objective_of(oracle, problem, cost, decided_on, paid):
    cost.value = paid.reshape(cost.shape).numpy()
    for name, value in oracle.variables(decided_on).items():
        problem.var_dict[name].save_value(value.numpy())
    assert all(np.max(limit.violation()) < 1e-6 for limit in problem.constraints)
    return problem.objective.value


def test_values_and_named_variables(built):
    oracle, problem, cost = built
    for row in torch.randn(6, oracle.dim, dtype=torch.float64):
        best = pytest.approx(solve(problem, cost, row), abs=1e-6)
        assert oracle.value(row).item() == best
        assert objective_of(oracle, problem, cost, row, row) == best


def test_regret_and_spo_plus_count_known_costs(built):
    oracle, problem, cost = built
    sign = -1 if oracle.maximize else 1
    for predicted, true in torch.randn(3, 2, 1, oracle.dim, dtype=torch.float64):
        best = solve(problem, cost, true)
        regret = sign * (objective_of(oracle, problem, cost, predicted[0], true) - best)
        measured = metrics.Regret(oracle, normalize=False)(predicted, true)
        assert measured.item() == pytest.approx(regret, abs=1e-3)
        mixed = 2 * predicted - true
        at_best = objective_of(oracle, problem, cost, true[0], mixed)
        spo_plus = sign * (at_best - solve(problem, cost, mixed))
        assert losses.SPOPlusLoss(oracle)(predicted, true).item() == pytest.approx(
            spo_plus, abs=1e-3
        )


def test_cilo_and_copies(built):
    oracle = built[0]
    predicted, true = torch.randn(2, 4, oracle.dim, dtype=torch.float64)
    loss = losses.CILOLoss(oracle, fraction=0.5, tol=1e-3)
    assert loss(predicted, true) > 0
    assert loss(true, true).item() == pytest.approx(0, abs=1e-4)
    for clone in (pickle.loads(pickle.dumps(oracle)), copy.deepcopy(oracle)):
        assert_close(clone(true), oracle(true))


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_a_convex_set_at_any_scale(scale):
    cost, predicted, _, limits = portfolio()
    oracle, costs = from_cvxpy(cp.Problem(cp.Minimize(predicted), limits), cost), torch.randn(4, 3)
    assert_close(oracle(scale * costs), oracle(costs), atol=1e-4, rtol=0)
    with pytest.raises(ValueError, match="row 0 has nan"):
        oracle(costs * torch.nan)


SIZE, WEIGHTS = cp.Parameter(value=2.0, pos=True), cp.Parameter(4, value=[1.0, 2, 3, 4])
RAMP = np.arange(16).reshape(4, 4) - 6.5


def square(vector):
    return cp.reshape(vector, (2, 2), order="C")


@pytest.mark.filterwarnings("ignore:(?s).*order of the flatten")  # From cvxpy's own FiniteSet.
@pytest.mark.parametrize(
    "write",
    [
        lambda c, x: (c @ cp.cumsum(x) + cp.sum(cp.cumsum(x)), []),
        lambda c, x: (cp.cumsum(c) @ x + cp.norm1(cp.cumsum(x)), []),
        lambda c, x: (
            cp.vdot(square(c), cp.cumsum(square(x), 1) - cp.cumsum(square(x), 0) / 3),
            [],
        ),
        lambda c, x: (cp.vdot(RAMP, cp.kron(square(c), square(x))), []),
        lambda c, x: (np.arange(-3, 3) @ cp.convolve(c, x[:3]), []),
        lambda c, x: (cp.exp(SIZE) * cp.multiply(WEIGHTS, c) @ (RAMP @ x) / SIZE + cp.sum(c), []),
        lambda c, x: (c @ x + cp.log(SIZE), [SIZE * SIZE * x <= cp.sqrt(WEIGHTS)]),
        lambda c, x: (c @ (x + cp.Variable(4, bounds=[-SIZE, WEIGHTS / 2])), []),
        lambda c, x: (c @ x, [cp.FiniteSet(x, [-0.5, 0.25, 1.5]), cp.sum(x) >= 1]),
        lambda c, x: (c @ x, [cp.FiniteSet(square(x) + 1, WEIGHTS / 2, ineq_form=True)]),
    ],
)
def test_affine_forms_compile_to_a_linear_program(write):
    cost, x = cp.Parameter(4), cp.Variable(4, bounds=[-1, 2])
    objective, limits = write(cost, x)
    problem = cp.Problem(cp.Minimize(objective), [*limits, cp.sum(x) <= 2])
    oracle = from_cvxpy(problem, cost)
    assert isinstance(oracle, LinearProgram)
    for row in torch.randn(3, 4, dtype=torch.float64):
        cost.value = row.numpy()
        best = pytest.approx(problem.solve(cp.HIGHS, ignore_dpp=True), abs=1e-6)
        assert oracle.value(row).item() == best
        assert objective_of(oracle, problem, cost, row, row) == best


def test_a_parameter_inside_an_atom_is_fixed_too():
    cost, x, width = cp.Parameter(), cp.Variable(bounds=[0, 9]), cp.Parameter(value=1, pos=True)
    oracle = from_cvxpy(cp.Problem(cp.Minimize(cost * x + cp.huber(x, width))), cost)
    width.value = 5
    # Past a width of 1 the penalty's slope is 2, which a cost of -3 outweighs.
    assert oracle(torch.tensor([-3.0])).item() == pytest.approx(9, abs=1e-4)


class Homemade(cp.constraints.NonNeg):
    pass


COST, W = cp.Parameter(2, name="c"), cp.Variable(2, name="w")


@pytest.mark.filterwarnings("ignore:Your problem is mixed-integer")
@pytest.mark.parametrize(
    ("objective", "limits", "message"),
    [
        (COST @ W, [cp.square(W[0]) <= W[1]], r"unbounded.*w\["),
        (COST @ W, [W >= 1, cp.sum(W) <= 1], "infeasible"),
        (COST @ W, [W >= 1, cp.norm(W) <= 1], "infeasible"),
        (COST @ W, [W >= 0, W <= COST], "must be fixed"),
        (COST @ W, [cp.abs(W) <= cp.Parameter(name="limit")], "give limit a value"),
        (cp.sum(W), [cp.abs(W) <= 1], "c is not in the objective"),
        (cp.norm1(W - COST), [cp.abs(W) <= 1], "affine in the cost"),
        (cp.square(COST) @ W, [cp.abs(W) <= 1], "affine in the cost"),
        (COST @ W, [cp.norm(W) >= 1], "constraint 1.0 <= .* is not convex"),
        (COST @ W, [cp.FiniteSet(W, [0, 1]), cp.norm(W) <= 1], "FiniteSet"),
        (COST @ W, [Homemade(W)], "class Homemade"),
        (COST @ W + cp.transforms.indicator([W >= 0]), [cp.abs(W) <= 1], "indicator"),
        (COST @ W, [cp.abs(W) <= 1, cp.Parameter(value=1) >= 2], "infeasible"),
        (COST @ cp.Variable(2, bounds=[0, COST]), [], "the cost may .* it is in the bounds"),
    ],
)
def test_bad_problems_are_refused_with_the_cause(objective, limits, message):
    if message == "FiniteSet" and "GUROBI" in cp.installed_solvers():
        pytest.skip("Gurobi can solve it")
    with pytest.raises(ValueError, match=message):
        from_cvxpy(cp.Problem(cp.Minimize(objective), limits), COST)


def test_an_unbounded_row_names_the_variable():
    problem = cp.Problem(cp.Minimize(COST @ W), [W >= 0, W[0] <= 1])
    with pytest.raises(ValueError, match=r"unbounded: w\[1\] can rise"):
        from_cvxpy(problem, COST)(-torch.ones(2))
