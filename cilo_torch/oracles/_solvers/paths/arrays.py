"""A graph's index arrays on the device of the costs."""

from typing import Any

import torch
from torch import Tensor


class IndexArrays:
    """Holds NumPy arrays, and copies each once to each device that asks for it."""

    def __init__(self) -> None:
        self._copies: dict[tuple[str, torch.device], Tensor] = {}

    def tensor(self, name: str, like: Tensor) -> Tensor:
        key = (name, like.device)
        if key not in self._copies:
            with torch.inference_mode(False):
                self._copies[key] = torch.tensor(getattr(self, name), device=like.device)
        return self._copies[key]

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_copies": {}}
