"""A predictor's class and sizes as plain data."""

from typing import Any

from torch import nn

from cilo_torch.predictors._item_net import ItemNet
from cilo_torch.predictors._models import MLP, Linear, SharedLinear

# A description can name these classes and no others.
_KINDS: dict[str, Any] = {kind.__name__: kind for kind in (Linear, SharedLinear, MLP, ItemNet)}


def describe(predictor: nn.Module) -> dict[str, Any]:
    """The `name` and `arguments` of a predictor's class. Your own class has None for arguments."""
    kind = Linear if type(predictor) is nn.Linear else type(predictor)
    name = kind.__name__
    is_ours = _KINDS.get(name) is kind
    return {"name": name, "arguments": _KINDS[name]._arguments(predictor) if is_ours else None}


def from_description(description: dict[str, Any]) -> nn.Module:
    """An untrained predictor like the one that `describe` was given."""
    name, arguments = description["name"], description["arguments"]
    if arguments is None or name not in _KINDS:
        raise ValueError(f"{name} is not a built-in predictor")
    return _KINDS[name](**arguments)
