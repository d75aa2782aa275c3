"""What every oracle promises, on both of its paths, against enumeration."""

import copy
import multiprocessing
import pickle

import pytest
import torch
from torch.testing import assert_close

from cilo_torch import _kernel, oracles
from tests import problems


@pytest.fixture(params=[*problems.NAMES, *(f"{name} by tensors" for name in problems.BY_TENSORS)])
def problem(request, maximize, monkeypatch):
    name, by_tensors, _ = request.param.partition(" by tensors")
    if by_tensors:
        problems.use_tensor_code(monkeypatch)
    return problems.make(name, maximize)


def assert_optimal(problem, costs, decisions, tol=1e-9):
    """Each decision is a vertex, and one that is as good as the best."""
    is_vertex = (decisions.double().unsqueeze(1) - problem.vertices).abs().amax(-1) < 1e-7
    objectives = problem.objectives(costs)
    reached = objectives.where(is_vertex, torch.inf).amin(1)
    assert (reached - objectives.amin(1) <= tol * objectives.abs().amax(1)).all()


@pytest.mark.parametrize("scale", [1e-12, 1.0, 1e12])
def test_optimal_at_any_scale_and_on_ties(problem, scale):
    costs = scale * torch.cat([problem.costs(25), problem.costs(25).round(), 0 * problem.costs(1)])
    assert_optimal(problem, costs, problem.oracle(costs))
    assert_optimal(problem, costs.float(), problem.oracle(costs.float()), tol=1e-6)


def test_a_row_depends_on_no_other_row_or_call(problem):
    costs = problem.costs(20).round()
    together = problem.oracle(costs)
    alone = [problem.oracle(row) for row in costs.flip(0)]
    assert torch.equal(together, torch.stack(alone).flip(0))


def test_keeps_leading_dimensions_and_has_no_gradient(problem):
    oracle = problem.oracle
    costs = problem.costs(6).reshape(2, 3, -1).transpose(0, 1).requires_grad_()
    before = costs.detach().clone()
    decisions = oracle(costs)
    assert not decisions.requires_grad
    assert torch.equal(decisions[2, 1], oracle(costs[2, 1]))
    assert torch.equal(costs, before)
    assert oracle.value(costs).shape == (3, 2)
    empty = problem.costs(0)
    assert oracle(empty).shape == oracle.worst_tied(empty, empty).shape == (0, oracle.dim)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
def test_low_precision_and_autocast_are_solved_exactly(problem, dtype):
    costs = problem.costs(20).to(dtype)
    with torch.autocast("cpu", dtype=torch.bfloat16):
        decisions = problem.oracle.to(dtype)(costs)
    assert decisions.dtype == dtype
    assert_optimal(problem, costs, decisions, tol=1e-6)


def test_bad_costs_are_named(problem):
    oracle, costs = problem.oracle, problem.costs(5)
    with pytest.raises(ValueError, match=rf"{oracle.dim} entries.*\(5, 1\)"):
        oracle(costs[:, :1])
    for bad in (torch.nan, torch.inf, -torch.inf):
        costs[3, 1] = bad
        with pytest.raises(ValueError, match=f"row 3 has {bad} in column 1"):
            oracle(costs)


def test_value_and_its_gradient(problem):
    oracle, costs = problem.oracle, problem.costs(4)
    decisions = oracle(costs)
    assert_close(oracle.value(costs), problem.sign * problem.objectives(costs).amin(1))
    assert_close(torch.func.grad(lambda c: oracle.value(c).sum())(costs), decisions)
    assert_close(torch.func.vmap(torch.func.grad(oracle.value))(costs), decisions)
    assert torch.autograd.gradcheck(oracle.value, costs.requires_grad_(), fast_mode=True)


def test_ties_go_to_the_worst_decision(problem):
    predicted, true = problem.costs(80).round(), problem.costs(80)
    predicted[0] = 0
    objectives = problem.objectives(predicted)
    tied = objectives <= objectives.amin(1, keepdim=True) + 1e-9
    worst = problem.objectives(true).where(tied, -torch.inf).argmax(1)
    assert_close(problem.oracle.worst_tied(predicted, true), problem.vertices[worst])


@pytest.mark.parametrize(
    ("huge", "where"), [(1e4, "both"), (1e9, "both"), (1e15, "predicted"), (1e15, "true")]
)
def test_a_huge_cost_hides_no_other_cost_and_no_tie(problem, huge, where):
    vertices = problem.vertices
    # The first decision that can be 0 and no less is ruled out, like a closed road.
    closable = ((vertices.amin(0).abs() < 1e-9) & (vertices.amax(0) > 0.1)).nonzero()[:1, 0]
    predicted, true = problem.costs(12).round(), problem.costs(12)
    for name, costs in (("predicted", predicted), ("true", true)):
        if where in (name, "both"):
            costs[:, closable] = problem.sign * huge
    problem.vertices = vertices.where(vertices.abs() > 1e-9, 0.0)
    objectives, paid = problem.objectives(predicted), problem.objectives(true)
    tied = objectives <= objectives.amin(1, keepdim=True) + 1e-9

    def vertex_of(decisions):
        return torch.cdist(decisions, vertices) < 1e-6

    assert (vertex_of(problem.oracle(predicted)) & tied).any(1).all()
    is_chosen = vertex_of(problem.oracle.worst_tied(predicted, true)) & tied
    reached, worst = (paid.where(among, -torch.inf).amax(1) for among in (is_chosen, tied))
    assert_close(reached, worst, rtol=1e-3, atol=0)


@pytest.mark.parametrize("name", problems.BY_TENSORS)
def test_the_tensor_cases_run_no_kernel(name, monkeypatch):
    problem, calls = problems.make(name), []
    problems.use_tensor_code(monkeypatch)
    for module in (_kernel, oracles._solvers.lp.cpu):
        run = module.over_rows
        monkeypatch.setattr(module, "over_rows", lambda *a, run=run: calls.append(run(*a)))
    problem.oracle.worst_tied(problem.costs(3), problem.costs(3))
    assert not calls
    problems.make("grid").oracle(torch.ones(17))
    assert calls


def test_pickles_and_copies(problem):
    costs = problem.costs(5)
    expected = problem.oracle(costs)
    for clone in (pickle.loads(pickle.dumps(problem.oracle)), copy.deepcopy(problem.oracle)):
        assert torch.equal(clone.to("cpu")(costs), expected)


@pytest.mark.parametrize("name", problems.NAMES)
def test_threads_change_nothing_and_leave_forking_safe(name):
    problem = problems.make(name)
    is_slow = name in ("function", "knapsack-2d", "lp-highs", "lp-integer", "lp-cuts")
    rows = 10 if is_slow else (30_000 if name == "tours" else 900_000) // problem.oracle.dim
    costs = problem.costs(rows)
    expected = problem.oracle(costs)
    torch.set_num_threads(2)
    assert torch.equal(problem.oracle(costs), expected)
    assert torch.get_num_threads() == 2

    def check():
        torch.set_num_threads(1)  # as a DataLoader's worker does
        assert torch.equal(problem.oracle(costs), expected)

    worker = multiprocessing.get_context("fork").Process(target=check, daemon=True)
    worker.start()
    worker.join(60)
    assert worker.exitcode == 0


@pytest.mark.parametrize("name", problems.BY_TENSORS)
def test_the_tensor_path_never_reads_its_costs(name):
    problem = problems.make(name).oracle.bind()
    costs = problem.lift(torch.zeros(3, problem.oracle.dim)).to("meta")
    assert problem.minimize(costs).is_meta


@pytest.mark.cuda
@pytest.mark.parametrize("name", problems.NAMES)
def test_cuda(name, maximize):
    problem = problems.make(name, maximize)
    costs = problem.costs(200)
    decisions = problem.oracle(costs.cuda())
    assert decisions.is_cuda
    assert_optimal(problem, costs, decisions.cpu())
