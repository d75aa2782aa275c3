"""An oracle as plain data and tensors, which a checkpoint can hold."""

from dataclasses import asdict
from typing import Any

import torch

from cilo_torch.oracles._base import Oracle
from cilo_torch.oracles._built_in import BuiltIn
from cilo_torch.oracles._effort import Effort


def describe(oracle: Oracle) -> dict[str, Any]:
    """Plain data and tensors, from which `from_description` builds the same oracle.

    It has the keys `name`, `dim`, `maximize`, `objective` and `arguments`. The last is None for an
    oracle that runs your own code, which cannot be built again. A `Pool` is described as the oracle
    that it wraps.

    >>> from cilo_torch.oracles import TopK
    >>> from_description(describe(TopK(5, 2, maximize=True))).k
    2
    """
    oracle = oracle.exact
    name = type(oracle).__name__
    objective = {"cost_map": oracle._cost_map, "known_costs": oracle._known_costs}
    return {
        "name": name,
        "arguments": oracle._arguments() if _kinds().get(name) is type(oracle) else None,
        "dim": oracle.dim,
        "maximize": oracle.maximize,
        "objective": {key: torch.tensor(a) for key, a in objective.items() if a is not None},
    } | ({} if oracle._effort == Effort() else {"effort": asdict(oracle._effort)})


def from_description(description: dict[str, Any]) -> Oracle:
    """The oracle that `describe` was given. It runs no code from the description."""
    name, arguments, dim = description["name"], description["arguments"], description["dim"]
    if arguments is None or name not in _kinds():
        raise ValueError(f"{name} is not a built-in oracle")
    oracle = _kinds()[name]._from_arguments(arguments, description["maximize"])
    oracle._set_objective(*map(description["objective"].get, ("cost_map", "known_costs")))
    oracle._effort = Effort(**description.get("effort", {}))
    if oracle.dim != dim:
        raise ValueError(f"it takes {oracle.dim} costs, but was stored with {dim}")
    return oracle


def _kinds() -> dict[str, type[Oracle]]:
    """A description can name the exported classes and no others."""
    from cilo_torch import oracles

    exported = {name: getattr(oracles, name) for name in oracles.__all__}
    return {
        name: kind
        for name, kind in exported.items()
        if isinstance(kind, type) and BuiltIn in kind.__mro__[1:]
    }
