"""A predictor's class and sizes as plain data."""

from typing import Any

from torch import nn

from cilo_torch.predictors._item_net import ItemNet
from cilo_torch.predictors._models import MLP, Linear, SharedLinear

# A description can name these classes and no others.
_KINDS: dict[str, Any] = {kind.__name__: kind for kind in (Linear, SharedLinear, MLP, ItemNet)}


def describe(predictor: nn.Module) -> dict[str, Any]:
    """Describe a predictor's class and sizes as plain data, for `from_description` to rebuild.

    Args:
        predictor: Any module. Its weights are not part of the description.

    Returns:
        A dict with the class's `name` and its constructor's `arguments`. The arguments are None
            unless the class is exactly `Linear`, `nn.Linear`, `SharedLinear`, `MLP` or `ItemNet`.

    Examples:
        >>> from cilo_torch import predictors
        >>> predictors.describe(predictors.Linear(3, 2))
        {'name': 'Linear', 'arguments': {'in_features': 3, 'out_features': 2, 'bias': True}}
    """
    kind = Linear if type(predictor) is nn.Linear else type(predictor)
    name = kind.__name__
    is_ours = _KINDS.get(name) is kind
    return {"name": name, "arguments": _KINDS[name]._arguments(predictor) if is_ours else None}


def from_description(description: dict[str, Any]) -> nn.Module:
    """Build a new, untrained predictor with the class and sizes that `describe` recorded.

    Args:
        description: What `describe` returned.

    Raises:
        ValueError: If the description is not that of a built-in predictor.

    Examples:
        >>> from cilo_torch import predictors
        >>> predictors.from_description(predictors.describe(predictors.Linear(3, 2)))
        Linear(in_features=3, out_features=2, bias=True)
    """
    name, arguments = description["name"], description["arguments"]
    if arguments is None or name not in _KINDS:
        raise ValueError(
            f"{name} is not a built-in predictor, so it cannot be rebuilt from a description; "
            "construct it yourself"
        )
    return _KINDS[name](**arguments)
