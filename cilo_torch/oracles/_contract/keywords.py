"""The names in `given` that a user's own function takes."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from cilo_torch.oracles._contract.given import Given

_NO_DEFAULT = inspect.Parameter.empty


def require_keywords(solve: Callable[..., Any], given: Mapping[str, Any]) -> None:
    parameters = inspect.signature(solve).parameters
    needed = [name for name in keywords_of(solve)[0] if parameters[name].default is _NO_DEFAULT]
    if lacking := [repr(name) for name in needed if name not in given]:
        name = getattr(solve, "__qualname__", "the solver")
        raise ValueError(f"given lacks {' and '.join(lacking)}, which {name} needs") from None


def keywords_of(solve: Callable[..., Any]) -> tuple[dict[str, Given], bool]:
    """The parameters after the costs, and whether any other keyword is taken too."""
    others = list(inspect.signature(solve).parameters.values())[1:]
    kinds = inspect.Parameter
    named = [p.name for p in others if p.kind in (kinds.POSITIONAL_OR_KEYWORD, kinds.KEYWORD_ONLY)]
    takes_any = any(p.kind == kinds.VAR_KEYWORD for p in others)
    return dict.fromkeys(named, Given(None, "any")), takes_any
