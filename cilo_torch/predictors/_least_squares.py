"""Exact least squares for the predictors that have a closed form."""

import torch
from torch import Tensor, nn

from cilo_torch.predictors._models import SharedLinear

# Rounding in the solver itself leaves singular values of up to this share of the largest.
_SOLVER_NOISE = 1e-13


@torch.no_grad()
def fit_layer(layer: nn.Linear | SharedLinear, inputs: Tensor, targets: Tensor) -> None:
    precision = inputs.dtype
    inputs, targets = inputs.double().cpu(), targets.double().cpu()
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
