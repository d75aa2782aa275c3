"""What every layer promises."""

import copy
import pickle
from functools import partial

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from cilo_torch import layers, oracles
from tests import problems

RANDOM = {
    "perturbed": partial(layers.Perturbed, seed=0),
    "multiplicative": partial(layers.Perturbed, noise="multiplicative", seed=0),
    "implicit-mle": partial(layers.ImplicitMLE, seed=0),
    "adaptive-imle": partial(layers.AdaptiveImplicitMLE, seed=0),
}
LAYERS = RANDOM | {
    "blackbox": layers.Blackbox,
    "identity": layers.Identity,
    "identity-normalized": partial(layers.Identity, normalize=True),
    "regularized": layers.Regularized,
}


@pytest.fixture(params=["grid", "known-costs"])
def problem(request):
    return problems.make(request.param, maximize=request.param == "known-costs")


@pytest.fixture(params=LAYERS)
def fresh(request, problem):
    """Builds the layer anew, so that each use has the same noise."""
    return partial(LAYERS[request.param], problem.oracle)


def both_passes(layer, costs):
    costs = costs.clone().requires_grad_()
    decisions = layer(costs)
    weights = torch.arange(decisions.numel()).reshape(decisions.shape) % 5 - 2
    return decisions.detach(), torch.autograd.grad((decisions * weights).sum(), costs)[0]


def test_leading_dimensions_are_rows(fresh, problem):
    costs = problem.costs(6)
    decisions, gradient = both_passes(fresh(), costs)
    assert gradient.any()
    stacked = both_passes(fresh(), costs.view(2, 3, -1))
    assert_close(stacked, (decisions.view(2, 3, -1), gradient.view(2, 3, -1)))
    for part in (costs[0], costs[:0]):
        assert [result.shape for result in both_passes(fresh(), part)] == [part.shape] * 2


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32])
def test_keeps_its_dtype_under_autocast(fresh, problem, dtype):
    costs = problem.costs(4).to(dtype)
    with torch.autocast("cpu", dtype=torch.bfloat16):
        results = both_passes(fresh().to(dtype), costs)
    exact = both_passes(fresh(), costs.double())
    assert_close(results, tuple(result.to(dtype) for result in exact), atol=1e-3, rtol=0.02)


def test_copies_go_on_where_the_original_stood(fresh, problem):
    layer, costs = fresh(), problem.costs(4)
    layer(costs)
    restored = fresh()
    restored.load_state_dict(layer.state_dict())
    clones = [pickle.loads(pickle.dumps(layer)), copy.deepcopy(layer), restored]
    expected = both_passes(layer, costs)
    for clone in clones:
        assert_close(both_passes(clone, costs), expected)


def test_bad_costs_are_named(fresh, problem):
    layer, costs = fresh(), problem.costs(8)
    with pytest.raises(ValueError, match=r"shape is \(8, 1\)"):
        layer(costs[:, :1])
    costs[5, 0] = torch.inf
    with pytest.raises(ValueError, match="row 5"):
        layer(costs)


@pytest.mark.parametrize("name", LAYERS)
def test_runs_inside_a_compiled_model(name):
    problem = problems.make("known-costs", maximize=True)
    fresh = partial(LAYERS[name], problem.oracle)
    linear = nn.Linear(3, problem.oracle.dim).double()
    features = torch.randn(4, 3, dtype=torch.float64)
    plain, model = (nn.Sequential(linear, fresh(), nn.Tanh()) for _ in range(2))
    torch.compiler.reset()
    compiled = torch.compile(model, backend="aot_eager")
    for _ in range(2):
        assert_close(both_passes(compiled, features), both_passes(plain, features))


@pytest.mark.parametrize("kind", ["grid", "known-costs"])
@pytest.mark.parametrize("name", LAYERS)
def test_the_gradient_points_to_cheaper_decisions(name, kind, maximize):
    """To get less of what the layer gives, raise its cost or lower its reward."""
    problem = problems.make(kind, maximize)
    costs = problem.costs(16).requires_grad_()
    weights = torch.randn_like(costs)
    (LAYERS[name](problem.oracle)(costs) * weights).sum().backward()
    assert problem.sign * (costs.grad * weights).sum() < 0


@pytest.mark.parametrize("name", [name for name in LAYERS if name != "regularized"])
def test_func_grad_and_an_overflowed_gradient(name):
    fresh, costs = partial(LAYERS[name], oracles.Simplex(4)), torch.randn(3, 4)
    by_func = torch.func.grad(lambda costs: fresh()(costs)[:, 0].sum())(costs)
    costs.requires_grad_()
    assert_close(by_func, torch.autograd.grad(fresh()(costs)[:, 0].sum(), costs)[0])
    incoming = torch.ones(3, 4).index_fill(0, torch.tensor(1), torch.inf)
    (gradient,) = torch.autograd.grad(fresh()(costs), costs, incoming)
    assert gradient.isfinite().all(1).tolist() == [True, False, True]


@pytest.mark.parametrize("name", RANDOM)
def test_noise_is_fresh_private_and_solved_in_one_call(name, monkeypatch):
    oracle, costs, calls = oracles.Simplex(6), torch.randn(8, 6), []
    solve = oracle.minimize
    monkeypatch.setattr(oracle, "minimize", lambda rows: calls.append(len(rows)) or solve(rows))
    layer, state = RANDOM[name](oracle), torch.get_rng_state()
    first = layer(costs)
    assert calls == [80]
    assert not torch.equal(first, layer(costs))
    assert not torch.equal(first, RANDOM[name](oracle, seed=1)(costs))
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize(
    ("kind", "arguments"),
    [
        (layers.Perturbed, {"sigma": 0}),
        (layers.Perturbed, {"samples": 2.5}),
        (layers.Perturbed, {"noise": "gumbel"}),
        (layers.Perturbed, {"seed": -1}),
        (layers.ImplicitMLE, {"step": float("nan")}),
        (layers.Blackbox, {"step": -1}),
        (layers.Regularized, {"strength": 0}),
    ],
)
def test_bad_arguments_are_named(kind, arguments):
    with pytest.raises(ValueError, match=f"{next(iter(arguments))} must be"):
        kind(oracles.Simplex(3), **arguments)
    with pytest.raises(TypeError, match="from_function"):
        kind(min)
