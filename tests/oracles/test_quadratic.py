"""Problems with a known quadratic cost, against cvxpy's own solves."""

import copy
import io
import multiprocessing
import pickle
from types import SimpleNamespace

import cvxpy as cp
import numpy as np
import pytest
import torch
from torch.testing import assert_close

from cilo_torch import layers, oracles
from cilo_torch.oracles._solvers.qp.active_set import ActiveSet
from cilo_torch.oracles._solvers.qp.interior import Interior
from tests.oracles import test_contract as contract

COUNT = 8
TRADING = {
    "free": lambda change: 0,
    "linear": lambda change: 0.1 * cp.norm1(change),
    "squared": lambda change: 0.3 * cp.sum_squares(change) + 2,
    "huber": lambda change: cp.sum(cp.huber(change, 0.1)),
}


def portfolio(trading="linear", rank=COUNT, risk=1.0, budget=1.0):
    factors = np.random.default_rng(0).normal(size=(COUNT, rank)) / rank**0.5
    returns, weights = cp.Parameter(COUNT), cp.Variable(COUNT, name="weights", nonneg=True)
    held = cp.Parameter(COUNT, name="held", value=np.full(COUNT, budget / COUNT))
    total = cp.Parameter(name="total", value=budget)
    variance = cp.quad_form(weights, cp.psd_wrap(factors @ factors.T))
    known = risk * (variance + TRADING[trading](weights - held))
    problem = cp.Problem(cp.Maximize(returns @ weights - known), [cp.sum(weights) == total])
    oracle = oracles.from_cvxpy(problem, returns, given=[total, held][: 1 + (trading != "free")])
    assert type(oracle).__name__ == "QuadraticProgram"
    return oracle, problem, returns


def draw(oracle, rows=3):
    random = np.random.default_rng(1)
    given = {"held": random.dirichlet(np.ones(COUNT), rows), "total": random.uniform(1, 2, rows)}
    given = {name: values for name, values in given.items() if name in oracle.accepts}
    return torch.tensor(random.normal(size=(rows, COUNT))), given


def best(problem, returns, costs, given, row, limits=()):
    returns.value = costs[row].numpy()
    for name, values in given.items():
        problem.param_dict[name].value = values[row]
    size = max(np.abs(returns.value).max(), 1)
    scaled = cp.Problem(cp.Maximize(problem.objective.expr / size), [*problem.constraints, *limits])
    return size * scaled.solve(cp.CLARABEL, tol_gap_abs=1e-12, tol_gap_rel=1e-12, tol_feas=1e-12)


@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
@pytest.mark.parametrize("rank", [COUNT, 2])
@pytest.mark.parametrize("trading", TRADING)
def test_objectives_equal_cvxpys_for_costs_of_any_scale(trading, rank):
    oracle, problem, returns = portfolio(trading, rank)
    costs, given = draw(oracle, 7)
    costs *= torch.tensor([0, 1e-9, 1e-3, 1, 1e3, 1e6, 1e12])[:, None]
    values, weights = oracle.value(costs, given), oracle.variables(costs, given)["weights"]
    assert weights.min() >= 0
    assert_close(weights.sum(1), torch.tensor(given["total"]), atol=1e-8, rtol=0)
    for row, value in enumerate(values.tolist()):
        expected = best(problem, returns, costs, given, row)
        assert value == pytest.approx(expected, rel=1e-6, abs=1e-10)


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_the_units_of_money_and_of_the_weights_change_nothing(scale):
    oracle = portfolio("free")[0]
    costs = draw(oracle)[0]
    assert_close(portfolio("free", risk=scale)[0](scale * costs), oracle(costs))
    assert_close(portfolio("free", risk=1 / scale, budget=scale)[0](costs) / scale, oracle(costs))


@pytest.mark.parametrize("upper", [[1e9, 1e9, 1e9], [1e9, 5, 1e15]])
@pytest.mark.parametrize("units", [[1, 1, 1], [1e-3, 1, 1e3]])
def test_loose_bounds_and_uneven_units_change_nothing(upper, units):
    cost, w = cp.Parameter(3), cp.Variable(3, nonneg=True)
    amounts = cp.multiply(units, w)
    risk = cp.quad_form(w, np.outer(units, units) * (np.eye(3) + 1)) / 2
    problem = cp.Problem(cp.Minimize(cost @ amounts + risk), [amounts <= upper])
    costs = torch.tensor([[-3, -3, -1.9], [1, 1, -2], [0, 0, 0]], dtype=torch.float64)
    expected = torch.tensor([[1.0, 1, 0], [0, 0, 1], [0, 0, 0]], dtype=torch.float64)
    assert_close(oracles.from_cvxpy(problem, cost)(costs), expected)


@pytest.mark.parametrize("scale", [1e-12, 1e-6, 1e-2])
def test_slight_costs_move_a_position_that_has_no_risk(scale):
    cost, w = cp.Parameter(COUNT), cp.Variable(COUNT, bounds=[-1, 1])
    factors = np.random.default_rng(0).normal(size=(2, COUNT))
    problem = cp.Problem(cp.Minimize(cost @ w + cp.quad_form(w, cp.psd_wrap(factors.T @ factors))))
    oracle = oracles.from_cvxpy(problem, cost)
    costs = scale * draw(oracle)[0]
    for row, value in zip(costs, oracle.value(costs).tolist(), strict=True):
        cost.value = row.numpy()
        expected = problem.solve(cp.CLARABEL, tol_gap_abs=1e-13, tol_gap_rel=1e-13)
        assert value == pytest.approx(expected, rel=1e-6, abs=1e-11)


@pytest.mark.parametrize("trading", ["free", "linear"])
def test_an_asset_that_is_unavailable_or_ruinous_is_left_out(trading):
    oracle, problem, returns = portfolio(trading)
    costs, given = draw(oracle)
    available = costs < costs.amax(1, keepdim=True)
    values = oracle.value(costs.where(available, torch.nan), given | {"available": available})
    assert_close(oracle.value(costs.where(available, -1e9), given), values, atol=0, rtol=1e-6)
    for row, value in enumerate(values.tolist()):
        limit = problem.var_dict["weights"][int(costs[row].argmax())] == 0
        assert value == pytest.approx(best(problem, returns, costs, given, row, [limit]), rel=1e-6)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("trading", TRADING)
def test_realised_counts_risk_and_trading(trading, dtype):
    oracle, problem, returns = portfolio(trading)
    costs, given = draw(oracle)
    decisions, true = oracle(costs.to(dtype), given), costs.flip(1)
    for row, earned in enumerate(oracle.realised(decisions, true, given).tolist()):
        best(problem, returns, true, given, row)
        problem.var_dict["weights"].value = decisions[row].double().numpy()
        assert earned == pytest.approx(problem.objective.value, abs=1e-6)
    with pytest.raises(oracles.InfeasibleError, match="row 0"):
        oracle.realised(2 * decisions, true, given)


def test_infeasible_rows_are_refused_when_bound():
    oracle = portfolio()[0]
    with pytest.raises(oracles.InfeasibleError, match="row 1 is infeasible"):
        oracle.bind({"total": [1.0, -1.0]})
    assert oracle.bind({"total": [-1.0, 1.0]}, drop_infeasible=True).kept.tolist() == [1]


def test_it_is_a_pure_function_that_can_be_copied_and_stored():
    oracle, file = portfolio("squared")[0], io.BytesIO()
    costs, given = draw(oracle)
    given["available"] = costs < 1
    weights = oracle(costs, given)
    assert_close(oracle(costs[2], {name: rows[2] for name, rows in given.items()}), weights[2])
    assert torch.equal(oracle(costs, given), weights)
    assert oracle(costs[:0]).shape == (0, COUNT)
    assert oracle(costs.half()).dtype == torch.float16
    torch.save(oracles.describe(oracle), file)
    stored = oracles.from_description(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    for clone in (stored, pickle.loads(pickle.dumps(oracle)), copy.deepcopy(oracle)):
        assert_close(clone.variables(costs, given), {"weights": weights})
        assert_close(clone.value(costs, given), oracle.value(costs, given))


def test_it_stands_for_the_convex_program_of_an_earlier_release():
    oracle = portfolio()[0]
    earlier = oracles.describe(oracle) | {"name": "ConvexProgram", "arguments": None}
    oracles.require_match(earlier, oracle)


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_both_solvers_work_in_a_forked_worker():
    oracle = portfolio()[0]
    costs = draw(oracle)[0] * torch.tensor([[1], [1], [1e12]])
    weights = oracle(costs)
    worker = multiprocessing.get_context("fork").Process(
        target=lambda: assert_close(oracle(costs), weights), daemon=True
    )
    worker.start()
    worker.join(30)
    assert worker.exitcode == 0


def test_a_wrong_answer_is_solved_again_or_refused(monkeypatch):
    oracle = portfolio("free")[0]
    costs = draw(oracle)[0]
    weights, solve = oracle(costs), ActiveSet.solve
    monkeypatch.setattr(ActiveSet, "solve", lambda self, q, b: solve(self, 1.01 * q, b))
    assert_close(oracle(costs), weights, atol=1e-6, rtol=0)
    monkeypatch.setattr(Interior, "attempts", lambda *_: [])
    with pytest.raises(ValueError, match="row 0 could be proven feasible and optimal"):
        oracle(costs)


def test_regularized_counts_the_risk():
    oracle = portfolio()[0]
    costs, given = draw(oracle)
    smooth = layers.Regularized(oracle, strength=1e-4)(costs, given=given)
    assert_close(smooth, oracle(costs, given), atol=2e-3, rtol=0)


def test_a_given_aversion_to_risk_goes_to_cvxpy():
    cost, w = cp.Parameter(), cp.Variable(bounds=[0, 9])
    aversion = cp.Parameter(name="aversion", value=1.0, nonneg=True)
    problem = cp.Problem(cp.Minimize(cost * w + aversion * cp.square(w)))
    oracle = oracles.from_cvxpy(problem, cost, given=[aversion])
    assert oracle(torch.tensor([-4.0]), {"aversion": 2.0}).item() == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("trading", ["free", "linear"])
def test_the_parts_of_the_contract_that_need_no_list_of_corners(trading):
    oracle = portfolio(trading)[0]
    problem = SimpleNamespace(oracle=oracle, costs=lambda rows: draw(oracle, rows)[0])
    contract.test_a_row_depends_on_no_other_row_or_call(problem)
    contract.test_keeps_leading_dimensions_and_has_no_gradient(problem)
    contract.test_bad_costs_are_named(problem)
    contract.test_pickles_and_copies(problem)
    costs = problem.costs(3).requires_grad_()
    assert torch.autograd.gradcheck(oracle.value, costs, eps=1e-4, atol=1e-4, fast_mode=True)
    assert_close(oracle.worst_tied(costs, costs.flip(0)), oracle(costs), atol=1e-5, rtol=0)


def test_holdings_that_are_almost_zero_as_an_earlier_solve_leaves_them():
    returns, weights = cp.Parameter(5), cp.Variable(5, nonneg=True)
    held = cp.Parameter(5, name="held", value=np.full(5, 0.2))
    known = 0.01 * cp.sum_squares(weights) + 0.001 * cp.norm1(weights - held)
    problem = cp.Problem(cp.Maximize(returns @ weights - known), [cp.sum(weights) == 1])
    random = np.random.default_rng(0)
    costs = torch.tensor(random.normal([-85, 18, -18, -7, -17], size=(300, 5))) / 10_000
    others = np.tile([0.37, 0.05, 0.26, 0.32], (300, 1))
    given = {"held": np.c_[np.geomspace(1e-11, 1e-9, 300), others]}
    values = oracles.from_cvxpy(problem, returns, given=[held]).value(costs, given)
    for row in range(3):
        assert values[row] == pytest.approx(best(problem, returns, costs, given, row), rel=1e-6)
