import pytest
import torch
from torch import nn

from cilo_torch.predictors import Linear, Scaled


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_a_cast_to_half_precision_reaches_the_weights_and_not_the_statistics(dtype):
    steps = torch.arange(50.0)[:, None]
    features, costs = 100_000 + steps, 1e6 * (steps - 20)
    model = Scaled.from_data(Linear(1, 1), features, costs)
    nn.Sequential(model).to(dtype)
    model.fit_least_squares(features, costs)
    assert (model.predictor.weight.dtype, model.shift.item()) == (dtype, 100_024.5)
    torch.testing.assert_close(model(features), costs, rtol=0, atol=4e5)
    assert model.double()(features).dtype == torch.float64


def test_checking_the_output_leaves_each_layer_in_its_own_mode():
    network = nn.Sequential(nn.BatchNorm1d(2).eval(), nn.Dropout(), nn.Linear(2, 3))
    features, costs = torch.randn(5, 2), torch.randn(5, 3)
    Scaled.from_data(network, features, costs).check_output(features, costs)
    assert [layer.training for layer in network] == [False, True, True]


@pytest.mark.parametrize(
    ("kind", "bias", "intercept", "trains_in"),
    [
        (torch.float64, True, 0, torch.float32),
        (torch.int64, True, 0, torch.float32),
        (torch.float64, False, 1, torch.float32),
        (torch.float64, False, 0, torch.float64),
    ],
)
def test_a_large_offset_is_taken_off_before_narrowing(kind, bias, intercept, trains_in):
    steps = torch.arange(30)
    # With neither a bias nor a constant, only the difference of two moments cancels the offset.
    other = torch.full((30,), intercept) if bias or intercept else 1_600_000_000 - steps
    features = torch.stack([1_600_000_000 + steps, other], 1).to(kind)
    costs = steps[:, None].float()
    model = Scaled.from_data(Linear(2, 1, bias), features, costs, dtype=torch.float32)
    model.fit_least_squares(features, costs)
    assert model.predictor.weight.dtype == trains_in
    torch.testing.assert_close(model(features).float(), costs, rtol=0, atol=1e-4)
