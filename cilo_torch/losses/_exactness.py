"""The torch settings under which s-CILO differentiates a predictor."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import backends, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

# Each of these inherits its `fp32_precision` from an earlier one, unless it has its own.
_PRECISION_LEVELS: tuple[Any, ...] = (
    backends,
    backends.cudnn,
    backends.cuda.matmul,
    *(getattr(backends.cudnn, name) for name in ("conv", "rnn")),
    *(getattr(backends.mkldnn, name) for name in ("matmul", "conv", "rnn")),
)


@contextmanager
def exact_autograd(device: torch.device) -> Iterator[None]:
    """Autograd at full precision, even inside validation or autocast, or with TF32 on."""
    with (
        torch.inference_mode(False),
        torch.enable_grad(),
        torch.autocast(device.type, enabled=False),
        _full_float32(),
    ):
        yield


@contextmanager
def plain_kernels(predictor: nn.Module) -> Iterator[None]:
    """Avoid fused attention and cuDNN's RNNs, which have no second derivative."""
    was_enabled = backends.cudnn.enabled
    if any(isinstance(part, nn.RNNBase) for part in predictor.modules()):
        backends.cudnn.enabled = False
    try:
        with sdpa_kernel(SDPBackend.MATH):
            yield
    finally:
        backends.cudnn.enabled = was_enabled


@contextmanager
def _full_float32() -> Iterator[None]:
    """Keep float32 products from being rounded to TF32 or bfloat16.

    torch has an older and a newer set of switches, and raises an error where they disagree.
    """
    own = []
    for level in _PRECISION_LEVELS:
        own.append(level.fp32_precision)
        level.fp32_precision = "none"
    matmul = torch.get_float32_matmul_precision()
    try:
        cudnn = backends.cudnn.allow_tf32
    except RuntimeError:  # It disagrees with the newer switches, which are now off.
        cudnn = True
    torch.set_float32_matmul_precision("highest")
    backends.cudnn.allow_tf32 = False
    _PRECISION_LEVELS[0].fp32_precision = "ieee"
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(matmul)
        backends.cudnn.allow_tf32 = cudnn
        for level, precision in zip(_PRECISION_LEVELS, own, strict=True):
            level.fp32_precision = precision
