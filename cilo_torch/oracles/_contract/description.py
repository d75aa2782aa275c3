"""An oracle as plain data and tensors, which a checkpoint can hold."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Any, TypeVar

import torch

from cilo_torch.oracles._contract.effort import Effort

if TYPE_CHECKING:
    from cilo_torch.oracles._contract.oracle import Oracle

Kind = TypeVar("Kind", bound="Oracle")

_KINDS: dict[str, type["Oracle"]] = {}
_NEVER_STORED = {
    "_WithCuts": "a program with lazy cuts",
    "ConvexProgram": "a cvxpy problem that is not a linear program",
}


def storable(kind: type[Kind]) -> type[Kind]:
    """Let descriptions name this class. They can name no other, not even a subclass of it."""
    _KINDS[kind.__name__] = kind
    return kind


def describe(oracle: "Oracle") -> dict[str, Any]:
    """Describe an oracle as plain data and tensors, which a checkpoint can hold.

    Args:
        oracle: The oracle. A `Pool` is described as the oracle that it wraps.

    Returns:
        A dict for `from_description`, with the keys `name`, `dim`, `maximize`, `objective` and
            `arguments`, and also `effort` if a time limit or gap is set. `arguments` is None for an
            oracle that cannot be rebuilt from data, such as one that runs your own code.

    Examples:
        >>> from cilo_torch.oracles import TopK, describe
        >>> description = describe(TopK(5, 2, maximize=True))
        >>> description["name"], description["arguments"]
        ('TopK', {'dim': 5, 'k': 2})
    """
    oracle = oracle.exact
    name = type(oracle).__name__
    objective = {"cost_map": oracle._cost_map, "known_costs": oracle._known_costs}
    return {
        "name": name,
        "arguments": oracle._arguments() if _KINDS.get(name) is type(oracle) else None,
        "dim": oracle.dim,
        "maximize": oracle.maximize,
        "objective": {key: torch.tensor(a) for key, a in objective.items() if a is not None},
    } | ({} if oracle._effort == Effort() else {"effort": asdict(oracle._effort)})


def from_description(description: dict[str, Any]) -> "Oracle":
    """Rebuild an oracle from its description, without running any code from the description.

    Args:
        description: What `describe` returned.

    Raises:
        ValueError: If the description is not that of a built-in oracle, or has no `arguments`.

    Examples:
        >>> from cilo_torch.oracles import TopK, describe, from_description
        >>> oracle = from_description(describe(TopK(5, 2, maximize=True)))
        >>> oracle.dim, oracle.k
        (5, 2)
    """
    name, arguments, dim = description["name"], description["arguments"], description["dim"]
    if arguments is None or name not in _KINDS:
        raise ValueError(
            f"{name} cannot be rebuilt from its description, because it is not a built-in oracle "
            "or holds more than plain data; build it again in your own code"
        )
    oracle = _KINDS[name]._from_arguments(arguments, description["maximize"])
    oracle._set_objective(*map(description["objective"].get, ("cost_map", "known_costs")))
    oracle._effort = Effort(**description.get("effort", {}))
    if oracle.dim != dim:
        raise ValueError(
            f"the description is inconsistent: it was stored with {dim} costs, but its arguments "
            f"build an oracle that takes {oracle.dim}"
        )
    return oracle


def require_match(description: dict[str, Any], oracle: "Oracle") -> None:
    """Raise a `ValueError` if an oracle plainly cannot stand for the one that was described.

    It must have the same `dim` and `maximize`. If the described oracle is one of this library's
    but could not be stored, such as a program with lazy cuts, another kind of the library's oracles
    is refused too, since it lacks the part that could not be stored. Your own code is not judged.

    Args:
        description: What `describe` returned.
        oracle: The oracle to use in its place.

    Examples:
        >>> from cilo_torch.oracles import Simplex, TopK, describe, require_match
        >>> require_match(describe(Simplex(5)), TopK(5, 2, maximize=False))
    """
    dim, maximize = description["dim"], description["maximize"]
    if (oracle.dim, oracle.maximize) != (dim, maximize):
        raise ValueError(
            f"the model was trained with dim={dim}, maximize={maximize}, "
            f"but the given oracle has dim={oracle.dim}, maximize={oracle.maximize}"
        )
    ours = {name: f"a {name}" for name in _KINDS} | _NEVER_STORED
    stored, passed = description["name"], type(oracle.exact).__name__
    if (stored, passed) == ("ConvexProgram", "QuadraticProgram"):
        return  # Earlier releases solved quadratic programs with cvxpy, and could not store them.
    if description["arguments"] is None and stored != passed and {stored, passed} <= {*ours}:
        raise ValueError(
            f"the model was trained on {ours[stored]}, but the given oracle is {ours[passed]}, "
            "whose decisions could break that problem's constraints; build the oracle as you did "
            "for training"
        )
