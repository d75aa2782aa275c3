"""Copying and inspecting a user's network without changing it."""

import copy
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from torch import Tensor, nn

Module = TypeVar("Module", bound=nn.Module)


def copy_of(module: Module) -> Module:
    """A deep copy, also of the modules that `copy.deepcopy` fails on."""
    ready: dict[int, Tensor] = {}
    for part in module.modules():
        for value in (*vars(part).values(), *part.buffers(recurse=False)):
            if isinstance(value, nn.UninitializedBuffer):  # As in a lazy batch norm.
                ready[id(value)] = nn.UninitializedBuffer(device=value.device, dtype=value.dtype)
            elif isinstance(value, Tensor) and not value.is_leaf:  # As `weight_norm` leaves one.
                ready[id(value)] = value.detach().clone()
    copied = copy.deepcopy(module, ready)
    for parameter in copied.parameters():
        if not parameter.is_leaf:  # A scripted module's copy stays attached to the original.
            parameter.detach_().requires_grad_()
    return copied


@contextmanager
def evaluating(module: Module) -> Iterator[Module]:
    """Switch to eval mode, and afterwards give each submodule its own mode back."""
    modes = [(part, part.training) for part in module.modules()]
    try:
        yield module.eval()
    finally:
        for part, mode in modes:
            part.training = mode


def frozen_parts(network: nn.Module) -> list[str]:
    """The names of the submodules that should stay in eval mode while the rest trains.

    A network whose layers are all in eval mode was only switched off for inference, as a loaded
    one is. Then the parts that stay so are those whose parameters need no gradient.
    """
    parts = dict(network.named_modules())
    if any(part.training for part in parts.values() if not any(part.children())):
        return [name for name, part in parts.items() if not part.training]
    fixed = {
        inner
        for part in parts.values()
        if {parameter.requires_grad for parameter in part.parameters()} == {False}
        for inner in part.modules()
    }
    return [name for name, part in parts.items() if part in fixed]


def in_training(network: Module, frozen: Iterable[str]) -> Module:
    """Switch to train mode, except for the named submodules."""
    parts = dict(network.train().named_modules())
    for name in frozen:
        parts[name].training = False
    return network
