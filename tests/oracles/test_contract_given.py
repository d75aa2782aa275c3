"""The oracle contract where each row has its own set, against enumeration row by row."""

import copy
import pickle

import pytest
import torch
from torch.testing import assert_close

from cilo_torch import oracles
from tests import given, problems

BY_TENSORS = [name for name in given.NAMES if name.startswith(tuple(problems.BY_TENSORS))]


@pytest.fixture(params=[*given.NAMES, *(f"{name} by tensors" for name in BY_TENSORS)])
def rows(request, maximize, monkeypatch):
    name, by_tensors, _ = request.param.partition(" by tensors")
    if by_tensors:
        problems.use_tensor_code(monkeypatch)
    return given.make(name, maximize)


def assert_optimal(rows, costs, decisions, tol=1e-9):
    """Each decision is a vertex of its own row, and one that is as good as the best."""
    is_vertex = (decisions.double().unsqueeze(1) - rows.vertices).abs().amax(-1) < 1e-6
    objectives = rows.objectives(costs)
    reached = objectives.where(is_vertex, torch.inf).amin(1)
    assert (reached - objectives.amin(1) <= tol * objectives.abs().amax(1)).all()


def test_optimal_at_any_scale_and_precision_and_on_ties(rows):
    oracle, problem = rows.oracle, rows.oracle.bind(rows.given)
    for scale in (1e-12, 1.0, 1e12):
        costs = rows.costs()
        costs[::2] = costs[::2].round()
        assert_optimal(rows, scale * costs, oracle(scale * costs, given=problem))
    costs = rows.costs().bfloat16()
    with torch.autocast("cpu", dtype=torch.bfloat16):
        assert_optimal(rows, costs, oracle(costs.float(), given=rows.given), tol=1e-6)
    assert oracle(costs, given=problem).dtype == torch.bfloat16


@pytest.mark.parametrize("maximize", [False])
def test_a_row_depends_on_no_other_row_or_call(rows):
    oracle, costs = rows.oracle, rows.costs().round()
    problem = oracle.bind(rows.given)
    together = oracle(costs, given=problem)
    for row in (7, 3, 0):
        assert torch.equal(oracle(costs[row], given=rows.given_at(row)), together[row])
        assert torch.equal(oracle(costs[row], given=problem[row]), together[row])
    some = torch.tensor([9, 2, 2, 15])
    assert torch.equal(oracle(costs[some], given=problem[some]), together[some])
    assert oracle(costs[:0], given=rows.given_at(some[:0])).shape == (0, oracle.dim)


def test_leading_dimensions_samples_and_transforms(rows):
    oracle, costs = rows.oracle, rows.costs()
    problem = oracle.bind(rows.given)
    decisions = oracle(costs, given=problem)
    samples = problem.minimize(problem.lift(torch.stack([-costs, costs])))
    assert_close(problem.unlift(samples[1], costs), decisions)
    value = oracle.value(costs, given=problem)
    assert_close(value, rows.sign * rows.objectives(costs).amin(1))
    gradient = torch.func.grad(lambda c: oracle.value(c, given=rows.given).sum())(costs)
    assert_close(gradient, decisions)
    if all(isinstance(values, torch.Tensor) for values in rows.given.values()):
        shaped = {name: values.unflatten(0, (4, 6)) for name, values in rows.given.items()}
        assert_close(oracle(costs.unflatten(0, (4, 6)), given=shaped).flatten(0, 1), decisions)
        assert_close(torch.func.vmap(torch.func.grad(oracle.value))(costs, rows.given), decisions)


def test_ties_go_to_the_worst_decision(rows):
    predicted, true = rows.costs().round(), rows.costs()
    predicted[0], true[1:4, 0] = 0, 1e-5
    objectives = rows.objectives(predicted)
    tied = objectives <= objectives.amin(1, keepdim=True) + 1e-9
    worst = rows.objectives(true).where(tied, -torch.inf).argmax(1)
    assert_close(rows.oracle.worst_tied(predicted, true, given=rows.given), rows.pick(worst))


@pytest.mark.parametrize("maximize", [True])
def test_a_bound_problem_pickles_and_is_not_changed_by_its_source(rows):
    costs, problem = rows.costs(), rows.oracle.bind(rows.given)
    expected = rows.oracle(costs, given=problem)
    for values in rows.given.values():
        values[:] = values[::-1] if isinstance(values, list) else values.flip(0)
    for clone in (pickle.loads(pickle.dumps(problem)), copy.deepcopy(problem).to("cpu")):
        assert torch.equal(clone.oracle(costs, given=clone), expected)
        assert torch.equal(rows.oracle(costs, given=clone), expected)


@pytest.mark.parametrize("name", given.NAMES)
def test_bad_values_are_named(name):
    rows = given.make(name)
    oracle, costs, key = rows.oracle, rows.costs(), next(iter(rows.given))
    with pytest.raises(ValueError, match=f"the name '{key}x'.* did you mean '{key}'"):
        oracle(costs, given={f"{key}x": rows.given[key]})
    for wrong in (rows.given_at(torch.arange(1)), rows.given_at(torch.arange(23))):
        with pytest.raises(ValueError, match=rf"given\['{key}'\] must have shape \(24,"):
            oracle(costs, given=wrong)
    with pytest.raises(ValueError, match=r"shape \(12,\).* shape \(24,\)"):
        oracle(costs[:12], given=oracle.bind(rows.given))
    if isinstance(rows.given[key], torch.Tensor):
        values = rows.given[key].double()
        values[5] = torch.nan
        with pytest.raises(ValueError, match=rf"given\['{key}'\] .*row 5"):
            oracle(costs, given=rows.given | {key: values})


def test_infeasible_rows_are_named_or_dropped():
    oracle, lower = oracles.Box(0, 1, dim=2), torch.tensor([[0, 0], [0, 3], [1, 1], [2, 0]])
    with pytest.raises(
        oracles.InfeasibleError, match=r"row 1 \(and 1 more\).* decision 1"
    ) as error:
        oracle.bind({"lower": lower})
    assert pickle.loads(pickle.dumps(error.value)).rows == [1, 3]
    problem = oracle.bind({"lower": lower}, drop_infeasible=True)
    assert problem.kept.tolist() == [0, 2]
    assert oracle(torch.ones(2, 2), given=problem).tolist() == [[0, 0], [1, 1]]
    assert oracle.minimize(torch.ones(1, 2), lower=lower[2:3]).tolist() == [[1, 1]]


def test_a_subclass_has_its_answers_checked_and_cannot_spoil_the_costs():
    class Sloppy(oracles.Oracle):
        def minimize(self, costs, **given):
            return given["answer"] + costs.zero_().sum()

    costs = torch.ones(2, 3)
    with pytest.raises(ValueError, match=r"Sloppy.minimize must return .*\(2, 3\)"):
        Sloppy(3)(costs, given={"answer": torch.ones(2)})
    with pytest.raises(ValueError, match=r"Sloppy.minimize must be finite, but row 0"):
        Sloppy(3)(costs, given={"answer": costs * torch.inf})
    assert costs.all()


@pytest.mark.cuda
@pytest.mark.parametrize("name", given.NAMES)
def test_cuda(name, maximize):
    rows = given.make(name, maximize)
    costs = rows.costs()
    decisions = rows.oracle(costs.cuda(), given=rows.given)
    assert decisions.is_cuda
    assert_optimal(rows, costs, decisions.cpu())
