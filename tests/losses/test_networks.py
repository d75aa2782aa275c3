"""s-CILO on other people's networks, and under their torch settings."""

import copy
from contextlib import ExitStack

import pytest
import torch
from torch import backends, nn
from torch.nn.utils import parameters_to_vector
from torch.testing import assert_close

from cilo_torch import losses, oracles
from cilo_torch.losses._exactness import _full_float32, exact_autograd
from cilo_torch.losses._linearization import Linearization, unflatten
from tests import networks

ORACLE = oracles.TopK(networks.COSTS, 2, maximize=True)


@pytest.mark.parametrize("name", networks.KINDS)
def test_the_linearisation_is_the_jacobian(name):
    network, features, true = networks.make(name, rows=5, dtype=torch.float64)
    with exact_autograd(true.device):
        linear = Linearization(ORACLE.bind(), network, features, true, False)
        move = torch.randn_like(linear.point)
        change = linear.change(move)
        assert linear.error(1e-6 * move) < 1e-8  # It is near 1e-6 if a layer ignores the move.

    # Each entry's own gradient needs only a first derivative.
    network, features, _ = networks.make(name, rows=5, dtype=torch.float64)
    outputs = network(features)
    trained = [p for p in network.parameters() if p.requires_grad]
    expected = [
        sum(
            (gradient.to_dense() * part).sum()
            for gradient, part in zip(
                torch.autograd.grad(output, trained, retain_graph=True),
                unflatten(move, trained),
                strict=True,
            )
        )
        for output in outputs.flatten()
    ]
    assert_close(change.flatten(), -torch.stack(expected), atol=1e-6, rtol=1e-6)


def test_a_bag_of_embeddings_has_the_prox_of_its_counts():
    bag, indices, true = (
        nn.EmbeddingBag(6, 4, mode="sum"),
        torch.randint(6, (30, 3)),
        torch.randn(30, 4),
    )
    dense = nn.Linear(6, 4, bias=False)
    dense.weight.data = bag.weight.data.T.clone()
    counts = nn.functional.one_hot(indices, 6).sum(1).float()
    found, expected = (
        losses.LogCILOLoss(ORACLE, slack=0.1, smoothing=1.0)(*given, true)
        for given in ((bag, indices), (dense, counts))
    )
    assert expected > 0.01
    assert_close(found, expected, rtol=0.01, atol=0)


def test_a_gradient_that_is_not_the_outputs_own_is_refused():
    class Rounding(networks.OnceDifferentiableTanh):
        @staticmethod
        def forward(ctx, inputs):
            ctx.save_for_backward(0 * inputs)
            return inputs.sign()

    network = nn.Linear(3, 4)
    network.register_forward_hook(lambda module, inputs, output: Rounding.apply(output))
    with pytest.raises(losses.LinearizationError, match="no second derivative"):
        losses.SmoothedCILOLoss(ORACLE, slack=0.1)(network, torch.randn(1, 3), torch.randn(1, 4))


def test_only_a_training_call_moves_statistics_and_none_changes_a_mode():
    network, *batch = networks.make("frozen")
    before, modes = copy.deepcopy(network.state_dict()), networks.modes(network)
    loss = losses.SmoothedCILOLoss(ORACLE, slack=0.1, tol=0.2)
    for looked in (loss.start_from(network, *batch), loss.extract(network, *batch), network):
        assert networks.modes(looked) == modes
        for name, buffer in looked.named_buffers():
            assert torch.equal(buffer, before[name])
    first, _ = loss.proximal_points(network, *batch)
    assert first.shape == parameters_to_vector(network.parameters()).shape
    assert_close(network.state_dict(), before, atol=0, rtol=0)
    loss(network, *batch)
    assert [network[place].num_batches_tracked for place in (1, 4)] == [0, 1]


def switches():
    leaves = backends.cuda.matmul, backends.cudnn.conv, backends.cudnn.rnn, backends.mkldnn.matmul
    return [leaf.fp32_precision for leaf in leaves]


def test_the_older_switch_is_off_for_the_prox_alone():
    network, features, true = nn.Linear(3, 4), torch.randn(20, 3), torch.randn(20, 4)
    seen, loss = set(), losses.SmoothedCILOLoss(ORACLE, slack=0.1, tol=0.2)
    network.register_forward_hook(lambda *_: seen.add(torch.get_float32_matmul_precision()))
    with ExitStack() as undo:
        if hasattr(backends, "fp32_precision"):
            undo.enter_context(_full_float32())  # It puts the newer switches back too.
        undo.callback(torch.set_float32_matmul_precision, "highest")
        torch.set_float32_matmul_precision("medium")
        loss(network, features, true)
        assert torch.get_float32_matmul_precision() == "medium"
    assert seen == {"highest"}


@pytest.mark.skipif(not hasattr(backends, "fp32_precision"), reason="needs torch's newer switches")
@pytest.mark.parametrize("api", ["older", "newer"])
def test_coarse_products_are_off_for_the_prox_alone(api):
    seen = set()

    def watch(*_):
        older = backends.cuda.matmul.allow_tf32, backends.cudnn.allow_tf32
        seen.add((*switches(), *older, torch.get_float32_matmul_precision()))

    def watch_both_passes(module, inputs, output):
        watch()
        if output.requires_grad:
            output.register_hook(watch)

    network, features, true = nn.Linear(3, 4), torch.randn(20, 3), torch.randn(20, 4)
    network.register_forward_hook(watch_both_passes)
    loss, usual = losses.LogCILOLoss(ORACLE, slack=0.1, tol=0.2), switches()
    with _full_float32(), backends.flags(fp32_precision="none"):
        backends.cudnn.allow_tf32 = True
        if api == "older":
            torch.set_float32_matmul_precision("medium")
        else:
            backends.cuda.matmul.fp32_precision, backends.mkldnn.matmul.fp32_precision = (
                "tf32",
                "bf16",
            )
        loss(loss.start_from(network, features, true), features, true).backward()
        with pytest.raises(ValueError, match="finite"):
            loss.extract(network, features * torch.nan, true)
        assert switches() == ["tf32", "tf32", "tf32", "bf16"]
        assert backends.cudnn.allow_tf32
        if api == "older":
            assert torch.get_float32_matmul_precision() == "medium"
    assert seen == {("ieee", "ieee", "ieee", "ieee", False, False, "highest")}
    assert switches() == usual
