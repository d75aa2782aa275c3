"""Exact least squares for the predictors that have a closed form."""

import torch
from torch import Tensor, nn

from cilo_torch.predictors import Linear, SharedLinear
from cilo_torch.training._scaling import Scaled

# Rounding in the solver itself leaves singular values of up to this share of the largest.
_SOLVER_NOISE = 1e-13


def has_closed_form(model: Scaled) -> bool:
    is_linear = type(model.predictor) in (Linear, nn.Linear, SharedLinear)
    return is_linear and all(parameter.requires_grad for parameter in model.parameters())


@torch.no_grad()
def fit_least_squares(model: Scaled, features: Tensor, costs: Tensor) -> None:
    layer = model.predictor
    assert isinstance(layer, nn.Linear | SharedLinear)
    precision = torch.promote_types(model.input_dtype, torch.float32)
    inputs = model.inputs(features, precision).double().cpu()
    targets = (costs.double() / model.cost_scale).cpu()
    has_bias = layer.bias is not None
    input_mean, target_mean = inputs.mean(0) * has_bias, targets.mean(0) * has_bias
    design = (inputs - input_mean).reshape(-1, inputs.shape[-1])
    response = (targets - target_mean).reshape(len(design), -1)
    # Columns that repeat each other up to the data's rounding count as one.
    cutoff = max(10 * torch.finfo(precision).eps, _SOLVER_NOISE)
    weight = torch.linalg.lstsq(design, response, rcond=cutoff, driver="gelsd").solution
    layer.weight.copy_(weight.T.reshape(layer.weight.shape))
    if layer.bias is not None:
        layer.bias.copy_(target_mean - (input_mean @ weight).reshape(-1))
