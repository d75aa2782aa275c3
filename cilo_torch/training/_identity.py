"""Telling whether a user's method is the one that an unfinished search began with."""

import hashlib
import inspect
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from types import CodeType, FunctionType
from typing import Any

import numpy as np
import torch
from torch import Tensor

_LIBRARIES = ("builtins", "cilo_torch", "lightning", "torch")
_Constant = str | bytes | int | float | complex | np.generic | None


def identity(value: Any, seen: dict[int, Any] | None = None) -> Any:
    """Plain data that is the same in any process, and changes with an object's code or contents.

    A pickle would hold only the name of a class, and none at all of a lambda.
    """
    seen = {} if seen is None else seen
    of = partial(identity, seen=seen)
    if isinstance(value, _Constant):
        return repr(value)
    if isinstance(value, Tensor):
        return tuple(value.shape), hashlib.sha256(bytes_of(value.to_dense())).hexdigest()
    if isinstance(value, np.ndarray):
        return of(value.tolist())
    if isinstance(value, list | tuple):
        return [*map(of, value)]
    if isinstance(value, Mapping):
        return [*map(of, value.items())]
    if isinstance(value, set | frozenset):
        return sorted(repr(identity(each, dict(seen))) for each in value)
    if id(value) in seen:
        return list(seen).index(id(value))
    seen[id(value)] = value
    return of(_parts(value))


def bytes_of(tensor: Tensor) -> memoryview:
    return tensor.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy().data


def _parts(value: Any) -> list[Any]:
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, CodeType):
        return [value.co_code, value.co_consts, value.co_names]
    if isinstance(value, FunctionType):
        return _function_parts(value)
    if inspect.ismethod(value):
        return [value.__func__, value.__self__]
    if inspect.isclass(value):
        members = [
            (name, member)
            for kind in value.__mro__
            for name, member in vars(kind).items()
            if _is_users(kind) and _is_definition(name, member)
        ]
        return [[kind.__name__ for kind in value.__mro__], members]
    if inspect.ismodule(value) or inspect.isroutine(value):
        return [getattr(value, "__name__", None)]
    return [type(value), re.sub(r"0x\w+", "", repr(value)), getattr(value, "__dict__", None)]


def _function_parts(function: FunctionType) -> list[Any]:
    captured = []
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # The variable has no value yet.
            captured.append(cell.cell_contents)
    if not _is_users(function):
        return [function.__name__, captured]
    used = [function.__globals__.get(name) for name in function.__code__.co_names]
    nearby = [
        each
        for each in used
        if isinstance(each, _Constant | Tensor)
        or (callable(each) and getattr(each, "__module__", None) == function.__module__)
    ]
    return [function.__code__, function.__defaults__, function.__kwdefaults__, captured, nearby]


def _is_users(code: type | FunctionType) -> bool:
    """A library's code counts only by its name, so that a search continues after an upgrade."""
    return str(code.__module__).partition(".")[0] not in _LIBRARIES


def _is_definition(name: str, member: Any) -> bool:
    is_constant = isinstance(member, _Constant) and not name.startswith("__")
    return is_constant or isinstance(member, FunctionType)
