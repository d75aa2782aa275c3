"""A user's settings, which may be any objects, as they appear in the results."""

import math
import re
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np

_LONGEST_NAME = 120


def recorded(value: Any) -> Any:
    """The value in a form that JSON, TensorBoard and a checkpoint can hold, or else its name."""
    if value is None or isinstance(value, bool | np.bool_):
        return None if value is None else bool(value)
    if isinstance(value, Integral):
        return int(value)
    if isinstance(value, Real) and math.isfinite(value):
        return float(value)
    if isinstance(value, Real | str):
        return str(value)
    if isinstance(value, list | tuple):
        return ",".join(str(recorded(each)) for each in value)
    return getattr(value, "__name__", type(value).__name__)


def candidate_name(method: str, settings: Mapping[str, Any], taken: list[str]) -> str:
    """A name that is not yet taken, and is safe to use for a folder."""
    parts = [
        f"{key}={value:g}" if isinstance(value, float) else f"{key}={value}"
        for key, value in settings.items()
    ]
    whole = re.sub(r"[^\w+.,=-]", "-", "_".join([method, *parts]))
    name = stem = whole.encode()[:_LONGEST_NAME].decode(errors="ignore")
    number = 1
    while name in taken:
        name = f"{stem}_{(number := number + 1)}"
    return name
