import pytest
import torch
from torch import nn

from cilo_torch.predictors import Linear
from cilo_torch.training._least_squares import fit_least_squares
from cilo_torch.training._scaling import Scaled


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_a_cast_to_half_precision_reaches_the_weights_and_not_the_statistics(dtype):
    steps = torch.arange(50.0)[:, None]
    features, costs = 100_000 + steps, 1e6 * (steps - 20)
    model = Scaled.from_data(Linear(1, 1), features, costs)
    nn.Sequential(model).to(dtype)
    fit_least_squares(model, features, costs)
    assert (model.predictor.weight.dtype, model.shift.item()) == (dtype, 100_024.5)
    torch.testing.assert_close(model(features), costs, rtol=0, atol=4e5)
    assert model.double()(features).dtype == torch.float64


def test_checking_the_output_leaves_each_layer_in_its_own_mode():
    network = nn.Sequential(nn.BatchNorm1d(2).eval(), nn.Dropout(), nn.Linear(2, 3))
    features, costs = torch.randn(5, 2), torch.randn(5, 3)
    Scaled.from_data(network, features, costs).check_output(features, costs)
    assert [layer.training for layer in network] == [False, True, True]
