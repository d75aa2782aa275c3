"""Seeding torch for a fit, without starting CUDA or changing the caller's random state."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import TypeVar

import torch

Built = TypeVar("Built")


def own_random_state() -> AbstractContextManager[None]:
    return torch.random.fork_rng(range(torch.cuda.device_count() * torch.cuda.is_initialized()))


def seed_torch(seed: int) -> None:
    torch.default_generator.manual_seed(seed)
    if torch.cuda.is_initialized():
        torch.cuda.manual_seed_all(seed)


def built_with(seed: int, build: Callable[[], Built]) -> Built:
    with own_random_state():
        seed_torch(seed)
        return build()
