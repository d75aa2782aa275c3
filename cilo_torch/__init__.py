"""Learning to decide: the CILO loss, SPO+ and fast batched oracles for PyTorch."""

from importlib import import_module
from types import ModuleType

__version__ = "0.2.0"

__all__ = [
    "data",
    "inference",
    "layers",
    "logs",
    "losses",
    "metrics",
    "online",
    "oracles",
    "predictors",
    "training",
]


def __getattr__(name: str) -> ModuleType:
    # Submodules load on first use, so that a plain torch loop never pays for Lightning.
    if name in __all__:
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
