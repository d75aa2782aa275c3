"""Copying and inspecting a user's network without changing it."""

import copy
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import torch
from torch import Tensor, nn

Module = TypeVar("Module", bound=nn.Module)


def copy_of(module: Module) -> Module:
    """A deep copy, also of the modules that `copy.deepcopy` fails on."""
    ready: dict[int, Tensor] = {}
    for part in module.modules():
        for value in (*vars(part).values(), *part.buffers(recurse=False)):
            if isinstance(value, nn.UninitializedBuffer):  # As in a lazy batch norm.
                ready[id(value)] = nn.UninitializedBuffer().to(value.device, value.dtype)
            elif isinstance(value, Tensor) and not value.is_leaf:  # As `weight_norm` leaves one.
                ready[id(value)] = value.detach().clone()
    copied = copy.deepcopy(module, ready)
    for original, parameter in zip(module.parameters(), copied.parameters(), strict=True):
        # A scripted module's parameters are copied as non-leaf clones, or frozen under `no_grad`.
        if not parameter.is_leaf or parameter.requires_grad != original.requires_grad:
            parameter.detach_().requires_grad_(original.requires_grad)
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

    If every layer is in eval mode, as in a loaded network, the modes say nothing about freezing.
    Then only the submodules whose parameters need no gradient count as frozen.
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


def weight_dtype(predictor: nn.Module) -> torch.dtype:
    dtypes = (p.dtype for p in predictor.parameters() if p.is_floating_point())
    return next(dtypes, torch.get_default_dtype())


def trained_parameters(predictor: nn.Module) -> dict[str, nn.Parameter]:
    trained = {name: p for name, p in predictor.named_parameters() if p.requires_grad}
    if not trained:
        raise ValueError("the predictor has no parameters to train")
    return trained
