"""Checkpoints: plain data and tensors, from which a predictor and its oracle are rebuilt."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from cilo_torch import oracles, predictors
from cilo_torch._modules import copy_of
from cilo_torch.oracles import GivenValues, Oracle
from cilo_torch.training import _archive
from cilo_torch.training._scaling import Scaled

FORMAT_VERSION = 1
_KEY = "cilo_torch"

# A file can name these classes and no others.
_PREDICTORS = {name: getattr(predictors, name) for name in predictors.__all__}
_ORACLES = {
    name: kind
    for name in oracles.__all__
    if isinstance(kind := getattr(oracles, name), type) and Oracle in kind.__mro__[1:]
}


@dataclass(frozen=True)
class DecisionModel:
    """A trained predictor, from raw features to costs, and the oracle that decides on them.

    Attributes:
        feature_names: The columns that the `cilo` command trained it on, if any.
        categories: Their categories. `read_table` takes both, to give the same features again.
    """

    predictor: nn.Module
    oracle: Oracle
    feature_names: list[str] = field(default_factory=list)
    categories: dict[str, list[str]] = field(default_factory=dict)

    @torch.no_grad()
    def decide(self, features: Tensor, given: GivenValues = None) -> Tensor:
        """The best decisions under the predicted costs."""
        return self.oracle(self.predictor(torch.as_tensor(features)), given)


def load(
    path: str | Path, *, predictor: nn.Module | None = None, oracle: Oracle | None = None
) -> DecisionModel:
    """Open a checkpoint from `search` or `fit`, on the CPU. It runs no code from the file.

    A checkpoint may unpack to 256 MB more than its size on disk, and to 16 GB in all.

    Args:
        path: The checkpoint.
        predictor: An instance of your own class, if you trained one. A copy takes the weights.
        oracle: Your own oracle, if it wraps code that a file cannot hold.
    """
    return unpack(read(path), path, predictor, oracle)


def save(path: str | Path, predictor: nn.Module, oracle: Oracle, data: dict[str, Any]) -> None:
    _archive.write(path, pack(predictor, oracle, data))


def pack(predictor: nn.Module, oracle: Oracle, data: dict[str, Any]) -> dict[str, Any]:
    """The entry that makes a checkpoint ours. `data` describes the columns trained on."""
    inner, scaling = predictor, None
    if isinstance(predictor, Scaled):
        inner, scaling = predictor.predictor, {"flatten": predictor.flatten}
    objective = {"cost_map": oracle._cost_map, "known_costs": oracle._known_costs}
    stored = {
        "format_version": FORMAT_VERSION,
        "predictor": _describe_predictor(inner),
        "scaling": scaling,
        "weights": predictor.state_dict(),
        "oracle": {
            **_describe(oracle, _ORACLES),
            "dim": oracle.dim,
            "maximize": oracle.maximize,
            "objective": {
                name: torch.tensor(array) for name, array in objective.items() if array is not None
            },
        },
        "data": data,
    }
    return {_KEY: stored}


def read(path: str | Path) -> dict[str, Any]:
    return read_whole(path)[_KEY]


def require_resumable(path: str | Path, module: Any, data: dict[str, Any]) -> None:
    contents = read_whole(path)
    if "optimizer_states" not in contents:
        raise ValueError(
            f"{path} holds a model but no training state, so it cannot be resumed; "
            "train it further with --model.start_from"
        )
    stored, present = (
        {name: getattr(entry, "shape", None) for name, entry in state.items()}
        for state in (contents["state_dict"], module.state_dict())
    )
    if stored != present:
        raise ValueError(f"{path} is from another model; resume it with the config that made it")
    loss = type(module.loss).__name__
    was = _origin(contents[_KEY]["data"]) | {"loss": contents.get("loss", loss)}
    for name, value in (_origin(data) | {"loss": loss}).items():
        if contents[_KEY]["data"] and was[name] != value:
            raise ValueError(
                f"{path} was trained with another {name}; resume it with the config that made it, "
                "or train it further with --model.start_from"
            )


def _origin(data: dict[str, Any]) -> dict[str, Any]:
    """What decides the training and validation rows."""
    names = ("task", "task_args", "split", "val_fraction", "test_fraction", "seed")
    settings = data.get("settings", {})
    return {"table": data.get("fingerprint")} | {name: settings.get(name) for name in names}


def read_whole(path: str | Path) -> dict[str, Any]:
    contents = _archive.read(path)
    if not isinstance(contents, dict) or _KEY not in contents:
        raise ValueError(f"{path} is a torch file, but not a cilo_torch checkpoint")
    stored = contents[_KEY]
    if stored["format_version"] > FORMAT_VERSION:
        raise ValueError(
            f"{path} has format version {stored['format_version']}, and this cilo_torch reads up "
            f"to {FORMAT_VERSION}; upgrade it"
        )
    return contents


def unpack(
    stored: dict[str, Any], path: str | Path, predictor: nn.Module | None, oracle: Oracle | None
) -> DecisionModel:
    problem = stored["oracle"]
    if oracle is None:
        oracle = _stored_oracle(problem, path)
    elif (oracle.dim, oracle.maximize) != (problem["dim"], problem["maximize"]):
        raise ValueError(
            f"{path} was trained with dim={problem['dim']}, maximize={problem['maximize']}, "
            f"but the given oracle has dim={oracle.dim}, maximize={oracle.maximize}"
        )

    weights = stored["weights"]
    if predictor is None:
        predictor = _empty_predictor(stored["predictor"], len(weights), path)
    else:
        predictor = copy_of(predictor)
    if stored["scaling"] is not None and not isinstance(predictor, Scaled):
        scales = (weights[name] for name in ("shift", "feature_scale", "cost_scale"))
        predictor = Scaled(predictor, *scales, **stored["scaling"])
    try:
        # Assigning keeps the stored precision.
        predictor.load_state_dict(weights, assign=True)
    except RuntimeError as error:
        reason = " ".join(str(error).split())
        raise ValueError(f"the weights in {path} do not fit the predictor: {reason}") from None
    names = stored["data"].get("settings", {}).get("features") or []
    return DecisionModel(predictor.eval(), oracle, names, stored["data"].get("categories", {}))


def _stored_oracle(problem: dict[str, Any], path: str | Path) -> Oracle:
    kind = _stored_class("oracle", problem, _ORACLES, path)
    with _building("oracle", path):
        oracle = kind._from_arguments(problem["arguments"], problem["maximize"])
        oracle._set_objective(*map(problem["objective"].get, ("cost_map", "known_costs")))
        if oracle.dim != problem["dim"]:
            raise ValueError(f"it takes {oracle.dim} costs, but was stored with {problem['dim']}")
    return oracle


def _empty_predictor(description: dict[str, Any], tensors: int, path: str | Path) -> nn.Module:
    """Its weights take no memory, so sizes that the stored ones do not bear out cost nothing."""
    kind = _stored_class("predictor", description, _PREDICTORS, path)
    with _building("predictor", path), torch.device("meta"):
        for name, value in description["arguments"].items():
            if isinstance(value, list | tuple) and len(value) > tensors:
                raise ValueError(f"`{name}` lists more layers than the file has weights for")
        return kind(**description["arguments"])


@contextmanager
def _building(role: str, path: str | Path) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, KeyError, RuntimeError, OverflowError) as error:
        reason = str(error).partition("\n")[0]
        raise ValueError(f"the {role} in {path} cannot be built: {reason}") from error


def _describe_predictor(predictor: nn.Module) -> dict[str, Any]:
    if type(predictor) is nn.Linear:
        return {"name": "Linear", "arguments": predictors.Linear._arguments(predictor)}  # type: ignore[arg-type]
    return _describe(predictor, _PREDICTORS)


def _describe(module: Any, known: dict[str, Any]) -> dict[str, Any]:
    name = type(module).__name__
    return {
        "name": name,
        "arguments": module._arguments() if known.get(name) is type(module) else None,
    }


def _stored_class(
    role: str, description: dict[str, Any], known: dict[str, type], path: str | Path
) -> Any:
    name = description["name"]
    if description["arguments"] is None or name not in known:
        raise ValueError(
            f"the {role} in {path} is your own code ({name.lstrip('_')}), which a file cannot "
            f"hold; pass it as load(path, {role}=...), or as --model.{role} to the cilo command"
        )
    return known[name]
