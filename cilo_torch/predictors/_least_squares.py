"""Exact least squares for the predictors that have a closed form."""

import torch
from torch import Tensor, nn

from cilo_torch.predictors._models import SharedLinear

# Rounding in the solver itself leaves singular values of up to this share of the largest.
_SOLVER_NOISE = 1e-13


@torch.no_grad()
def fit_layer(
    layer: nn.Linear | SharedLinear, inputs: Tensor, targets: Tensor, available: Tensor | None
) -> None:
    # Columns that repeat each other up to the data's rounding count as one.
    cutoff = max(10 * torch.finfo(inputs.dtype).eps, _SOLVER_NOISE)
    inputs, targets, has_bias = inputs.double().cpu(), targets.cpu(), layer.bias is not None
    if layer.out_features is None and has_bias:  # With one bias for all, each item is a row.
        counts = torch.ones_like(targets).bool() if available is None else available.cpu()
        weight, bias = _solve(inputs[counts], targets[counts].unsqueeze(1), has_bias, cutoff)
    elif available is None or available.all():
        weight, bias = _solve(inputs, targets, has_bias, cutoff)
    elif inputs.ndim == 3:
        weight, bias = _solve_shared(inputs, targets, available.cpu(), has_bias, cutoff)
    else:
        weight, bias = _solve_each(inputs, targets, available.cpu(), has_bias, cutoff)
    layer.weight.copy_(weight.T.reshape(layer.weight.shape))
    if layer.bias is not None:
        layer.bias.copy_(bias)


def _solve(inputs: Tensor, targets: Tensor, has_bias: bool, cutoff: float) -> tuple[Tensor, Tensor]:
    input_mean, target_mean = inputs.mean(0) * has_bias, targets.mean(0) * has_bias
    design = (inputs - input_mean).reshape(-1, inputs.shape[-1])
    response = (targets - target_mean).reshape(len(design), -1)
    weight = torch.linalg.lstsq(design, response, rcond=cutoff, driver="gelsd").solution
    return weight, target_mean - (input_mean @ weight).reshape(-1)


def _solve_shared(
    inputs: Tensor, targets: Tensor, available: Tensor, has_bias: bool, cutoff: float
) -> tuple[Tensor, Tensor]:
    """An absent item takes its own mean in place of its values, which centring turns into zeros."""
    both = torch.cat([inputs, targets.unsqueeze(-1)], -1)
    present = available.unsqueeze(-1)
    means = both.where(present, 0).sum(0) / present.sum(0).clamp(min=1)
    both = both.where(present, means * has_bias)
    return _solve(both[..., :-1], both[..., -1], has_bias, cutoff)


def _solve_each(
    inputs: Tensor, targets: Tensor, available: Tensor, has_bias: bool, cutoff: float
) -> tuple[Tensor, Tensor]:
    """Each cost is fitted on the rows that have it. One that no row has is predicted as zero."""
    weight = inputs.new_zeros(inputs.shape[1], targets.shape[1])
    bias = inputs.new_zeros(targets.shape[1])
    for item, rows in enumerate(available.T):
        if rows.any():
            own = slice(item, item + 1)
            weight[:, own], bias[own] = _solve(inputs[rows], targets[rows, own], has_bias, cutoff)
    return weight, bias
