import pytest
import torch
from torch.testing import assert_close

from cilo_torch import predictors


def test_shared_linear_is_phi_times_theta():
    model, features = predictors.SharedLinear(3), torch.randn(2, 5, 7, 3)
    (theta,) = model.parameters()
    assert_close(model(features), torch.einsum("abdk,k->abd", features, theta))


def test_mlp_has_the_layers_asked_for():
    model = predictors.MLP(3, 7, hidden=[5, 4])
    assert [tuple(p.shape) for p in model.parameters() if p.ndim == 2] == [(5, 3), (4, 5), (7, 4)]
    assert model(torch.randn(2, 6, 3)).shape == (2, 6, 7)


@pytest.mark.parametrize("kind", [predictors.Linear, predictors.MLP, predictors.SharedLinear])
def test_a_wrong_width_is_named(kind):
    with pytest.raises(ValueError, match=r"takes 3 features.*\(2, 7, 4\)"):
        kind(3, 7)(torch.ones(2, 7, 4))


@pytest.mark.parametrize(("instances", "learns"), [(7, False), (8, True)])
def test_an_item_has_its_own_vector_only_with_enough_instances(instances, learns):
    network = predictors.ItemNet(2, 3, hidden=8)
    predictors.Scaled.from_data(network, torch.randn(instances, 3, 2), torch.randn(instances, 3))
    assert (network.items.requires_grad, bool(network.items.any())) == (learns, learns)
