"""The torch settings under which s-CILO differentiates a predictor."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from typing import Any

import torch
from torch import backends, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

# torch's newer switches for float32 products. One that is "none" follows its parents.
_HAS_NEWER_SWITCHES = hasattr(backends, "fp32_precision")
_PARENTS: tuple[Any, ...] = (backends, backends.cudnn)
_CUDNN: tuple[Any, ...] = tuple(getattr(backends.cudnn, name, None) for name in ("conv", "rnn"))
_OTHERS: tuple[Any, ...] = (
    backends.cuda.matmul,
    *(getattr(backends.mkldnn, name, None) for name in ("matmul", "conv", "rnn")),
)


@contextmanager
def exact_autograd(device: torch.device) -> Iterator[None]:
    """Autograd at full precision, even inside validation or autocast, or with TF32 on."""
    full_float32 = _full_float32 if _HAS_NEWER_SWITCHES else _full_float32_in_older_torch
    with (
        torch.inference_mode(False),
        torch.enable_grad(),
        torch.autocast(device.type, enabled=False),
        full_float32() if _may_round(device) else nullcontext(),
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


def _may_round(device: torch.device) -> bool:
    """Setting the switches takes a twentieth of a small step, and the CPU rarely needs it."""
    if device.type != "cpu" or not _HAS_NEWER_SWITCHES:
        return True
    return any(each.fp32_precision not in ("none", "ieee") for each in _OTHERS)


@contextmanager
def _full_float32_in_older_torch() -> Iterator[None]:
    with ExitStack() as undo:
        undo.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
        undo.callback(setattr, backends.cudnn, "allow_tf32", backends.cudnn.allow_tf32)
        torch.set_float32_matmul_precision("highest")
        backends.cudnn.allow_tf32 = False
        yield


@contextmanager
def _full_float32() -> Iterator[None]:
    """Keep float32 products from being rounded to TF32 or bfloat16.

    torch has an older and a newer set of switches, and raises an error where they disagree.
    """
    # cuDNN's first setting cannot be put back exactly, so it is touched only where it has to be.
    cudnn = _CUDNN if any(switch.fp32_precision == "tf32" for switch in _CUDNN) else ()
    with ExitStack() as undo:
        for switch in (*_PARENTS, *_OTHERS, *cudnn):  # Parents first, so each shows its own value.
            undo.callback(setattr, switch, "fp32_precision", switch.fp32_precision)
            switch.fp32_precision = "none"
        undo.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
        torch.set_float32_matmul_precision("highest")
        if cudnn:
            undo.callback(setattr, backends.cudnn, "allow_tf32", _older_cudnn_switch())
            backends.cudnn.allow_tf32 = False
        _PARENTS[0].fp32_precision = "ieee"
        yield


def _older_cudnn_switch() -> bool:
    try:
        return backends.cudnn.allow_tf32
    except RuntimeError:  # It disagrees with the newer switches, which are off by now.
        return True
