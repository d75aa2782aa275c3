"""What every loss on predicted costs promises."""

import copy
import pickle
from functools import partial

import pytest
import torch
from torch.testing import assert_close

from cilo_torch import layers, losses, oracles
from tests import problems


def through(layer, **arguments):
    return lambda oracle: losses.DecisionLoss(layer(oracle, **arguments))


LOSSES = {
    "mse": losses.MSELoss,
    "mae": losses.MAELoss,
    "spo+": losses.SPOPlusLoss,
    "cilo": partial(losses.CILOLoss, fraction=0.5, tol=0),
    "cilo-plain": partial(losses.CILOLoss, slack=0.1, normalize=False, tol=0),
    "fenchel-young": partial(losses.FenchelYoungLoss, seed=0),
    "multiplicative": partial(losses.FenchelYoungLoss, noise="multiplicative", seed=0),
    **{
        difference: partial(losses.PerturbationGradientLoss, h=0.5, difference=difference)
        for difference in ("backward", "central", "forward")
    },
}
# A layer's gradient is not that of its value.
THROUGH_LAYERS = {
    "perturbed": through(layers.Perturbed, seed=0),
    "blackbox": through(layers.Blackbox),
}


# Their value depends on a pool or a projection, which `test_few_solves.py` checks.
FEW_SOLVES = ["NCELoss", "ContrastiveMAPLoss", "CaVELoss"]
FEW_SOLVES += [f"{kind}RankingLoss" for kind in ("Pointwise", "Pairwise", "Listwise")]


@pytest.fixture(params=problems.VARIED)
def problem(request):
    """One sense each, since shapes, errors and precision do not depend on it."""
    return problems.make(request.param, maximize=request.param in ("top-k", "known-costs"))


@pytest.fixture(params=LOSSES | THROUGH_LAYERS)
def fresh(request, problem):
    return partial((LOSSES | THROUGH_LAYERS)[request.param], problem.oracle)


@pytest.fixture
def loss(fresh):
    """Each call has the same noise."""
    return lambda *arguments: fresh()(*arguments)


def gradient(loss, predicted, *targets):
    predicted = predicted.clone().requires_grad_()
    loss(predicted, *targets).backward()
    return predicted.grad


@pytest.mark.parametrize("name", LOSSES)
@pytest.mark.parametrize("kind", problems.VARIED)
def test_gradient_matches_finite_differences(name, kind, maximize):
    problem = problems.make(kind, maximize)
    predicted, true = problem.costs(7).requires_grad_(), problem.costs(7)

    def loss(costs):
        return LOSSES[name](problem.oracle)(costs, true)

    assert gradient(loss, predicted.detach()).any()
    assert torch.autograd.gradcheck(loss, predicted)


def test_given_decisions_change_nothing(loss, problem):
    predicted, true = problem.costs(8), problem.costs(8)
    assert_close(loss(predicted, true, problem.oracle(true)), loss(predicted, true))


def test_leading_dimensions_are_rows(loss, problem):
    predicted, true = problem.costs(6), problem.costs(6)
    assert_close(loss(predicted.view(2, 3, -1), true.view(2, 3, -1)), loss(predicted, true))
    assert loss(predicted[:0], true[:0]) == 0


def test_nothing_broadcasts(loss, problem):
    costs, dim = problem.costs(8), problem.oracle.dim
    with pytest.raises(ValueError, match=rf"\(8, 1\).*\(8, {dim}\)"):
        loss(costs[:, :1], costs)
    with pytest.raises(ValueError, match=rf"\(8, {dim}\).*\(1, {dim}\)"):
        loss(costs, costs[:1])


def test_nan_names_its_tensor_and_row(loss, problem):
    good, bad = problem.costs(8), problem.costs(8)
    bad[5, 0] = torch.nan
    with pytest.raises(ValueError, match=r"predicted costs.*row 5"):
        loss(bad, good)
    with pytest.raises(ValueError, match=r"true costs.*row 5"):
        loss(good, bad)


@pytest.mark.parametrize("true_dtype", [torch.bfloat16, torch.float32, torch.float64])
def test_mixed_precision(loss, problem, true_dtype):
    predicted, true = problem.costs(32).bfloat16(), problem.costs(32).to(true_dtype)
    with torch.autocast("cpu", dtype=torch.bfloat16):
        value = loss(predicted, true)
        assert gradient(loss, predicted, true).dtype == torch.bfloat16
    assert value.item() == pytest.approx(loss(predicted.double(), true.double()).item(), rel=1e-4)


def test_pickle_deepcopy_and_func_grad(fresh, problem):
    loss, predicted, true = fresh(), problem.costs(8), problem.costs(8)
    loss(predicted, true)
    clones = pickle.loads(pickle.dumps(loss)), copy.deepcopy(loss)
    expected = gradient(loss, predicted, true)
    for clone in clones:
        assert_close(torch.func.grad(clone)(predicted, true), expected)


# One for each class. `test_fixed_launches.py` compiles the normalised CILO.
@pytest.mark.parametrize(
    "name", ["mse", "mae", "spo+", "cilo-plain", "fenchel-young", "central", "perturbed"]
)
def test_runs_inside_compiled_code(name):
    problem = problems.make("known-costs", maximize=True)
    fresh = partial((LOSSES | THROUGH_LAYERS)[name], problem.oracle)

    def squashed(loss):
        return lambda predicted, true: 2 * loss(predicted.tanh(), true)

    torch.compiler.reset()
    plain, compiled = squashed(fresh()), torch.compile(squashed(fresh()), backend="aot_eager")
    for predicted, true in problem.costs(32).view(2, 2, 8, -1):
        assert_close(gradient(compiled, predicted, true), gradient(plain, predicted, true))


@pytest.mark.parametrize("problem", ["grid", "known-costs"], indirect=True)
@pytest.mark.parametrize("name", FEW_SOLVES)
def test_the_losses_with_few_solves_keep_these_promises(name, problem):
    fresh = partial(getattr(losses, name), problem.oracle)

    def loss(*arguments):
        return fresh()(*arguments)

    test_given_decisions_change_nothing(loss, problem)
    test_leading_dimensions_are_rows(loss, problem)
    test_nothing_broadcasts(loss, problem)
    test_nan_names_its_tensor_and_row(loss, problem)
    test_mixed_precision(loss, problem, torch.float32)
    test_pickle_deepcopy_and_func_grad(fresh, problem)


@pytest.mark.parametrize("kind", [LOSSES["spo+"], partial(LOSSES["cilo"], normalize=False)])
def test_tiny_costs_give_the_same_gradient(kind):
    loss = kind(oracles.GridShortestPath(5, 5))
    predicted, true = torch.randn(2, 64, 40, dtype=torch.float64)
    assert_close(gradient(loss, 1e-9 * predicted, 1e-9 * true), gradient(loss, predicted, true))


def test_decisions_of_another_shape_are_refused():
    costs = torch.randn(4, 3)
    with pytest.raises(ValueError, match=r"true decisions have shape \(1, 3\)"):
        losses.SPOPlusLoss(oracles.Simplex(3))(costs, costs, costs[:1])


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_half_precision_gives_the_float32_loss_or_an_error(dtype):
    oracle, true = oracles.GridShortestPath(3, 3), (100 * torch.rand(8, 12)).to(dtype)
    predicted = (100 * torch.rand(8, 12)).to(dtype)  # Their objectives' squares overflow float16.
    for make in [*(LOSSES | THROUGH_LAYERS).values(), *(getattr(losses, n) for n in FEW_SOLVES)]:
        assert_close(make(oracle)(predicted, true), make(oracle)(predicted.float(), true.float()))
        assert gradient(make(oracle), predicted, true).isfinite().all()
    model = torch.nn.Linear(12, 12).to(dtype)
    for kind in (losses.SmoothedCILOLoss, losses.LogCILOLoss):
        loss = kind(oracle, slack=0.1)
        for call in (loss, loss.start_from, loss.extract):
            with pytest.raises(ValueError, match=f"computes in {dtype}"):
                call(model, predicted, true)
