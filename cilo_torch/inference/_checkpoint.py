"""Checkpoints: plain data and tensors, from which a predictor and its oracle are rebuilt."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import nn

from cilo_torch import oracles, predictors
from cilo_torch._files import save_whole
from cilo_torch._modules import copy_of
from cilo_torch.inference import _archive
from cilo_torch.inference._model import DecisionModel
from cilo_torch.inference._wrappers import unwrapped, wrapped
from cilo_torch.oracles import Oracle

# Version 2 has `wrappers` in place of `scaling`. It adds an oracle's limits for training, and more
# settings for reading data.
FORMAT_VERSION = 2
_KEY = "cilo_torch"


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
    return Checkpoint(path).build(predictor=predictor, oracle=oracle)


def save(
    path: str | Path,
    predictor: nn.Module,
    oracle: Oracle,
    description: Mapping[str, Any] | None = None,
) -> None:
    """Write a checkpoint that `load` opens. An earlier file stays until the new one is whole.

    Args:
        path: The file to write.
        predictor: Any module from features to costs.
        oracle: The problem that it decides.
        description: Plain data and tensors about the training data, for `Checkpoint.description`.
    """
    save_whole(path, pack(predictor, oracle, description))


def pack(
    predictor: nn.Module, oracle: Oracle, description: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """What `save` writes. Add it to a checkpoint dict of your own, and `load` opens that too."""
    wrappers, network = unwrapped(predictor)
    stored = {
        "format_version": FORMAT_VERSION,
        "predictor": predictors.describe(network),
        "wrappers": wrappers,
        "weights": predictor.state_dict(),
        "oracle": oracles.describe(oracle),
        "data": dict(description or {}),
    }
    return {_KEY: stored}


class Checkpoint:
    """A checkpoint that has been read, with nothing built from it yet.

    Attributes:
        path: The file.
        predictor: What `predictors.describe` gave for its predictor, without scaling or averaging.
        oracle: What `oracles.describe` gave for its oracle.
        description: What it says about the data that it was trained on. It may be empty.
        contents: The whole file, with any entries that Lightning or you added.
    """

    def __init__(self, path: str | Path) -> None:
        contents = _archive.read(path)
        if not isinstance(contents, dict) or _KEY not in contents:
            raise ValueError(f"{path} is a torch file, but not a cilo_torch checkpoint")
        stored = contents[_KEY]
        if stored["format_version"] > FORMAT_VERSION:
            raise ValueError(
                f"{path} has format version {stored['format_version']}, and this cilo_torch reads "
                f"up to {FORMAT_VERSION}; upgrade it"
            )
        self.path, self.contents = path, contents
        scaled = [{"kind": "Scaled", **scaling}] if (scaling := stored.get("scaling")) else []
        self._wrappers = stored.get("wrappers", scaled)
        self.predictor: dict[str, Any] = stored["predictor"]
        self.oracle: dict[str, Any] = stored["oracle"]
        self.description: dict[str, Any] = stored["data"]

    def build(
        self, *, predictor: nn.Module | None = None, oracle: Oracle | None = None
    ) -> DecisionModel:
        """The model that `load` gives for these arguments."""
        dim, maximize = self.oracle["dim"], self.oracle["maximize"]
        if oracle is None:
            with self._building("oracle", self.oracle):
                oracle = oracles.from_description(self.oracle)
        elif (oracle.dim, oracle.maximize) != (dim, maximize):
            raise ValueError(
                f"{self.path} was trained with dim={dim}, maximize={maximize}, "
                f"but the given oracle has dim={oracle.dim}, maximize={oracle.maximize}"
            )

        weights = self.contents[_KEY]["weights"]
        predictor = self._empty_predictor(len(weights)) if predictor is None else copy_of(predictor)
        predictor = wrapped(predictor, self._wrappers, weights)
        try:
            # Assigning keeps the stored precision.
            predictor.load_state_dict(weights, assign=True)
        except RuntimeError as error:
            reason = " ".join(str(error).split())
            raise ValueError(
                f"the weights in {self.path} do not fit the predictor: {reason}"
            ) from None
        settings = self.description.get("settings", {})
        names, given = settings.get("features") or [], settings.get("given") or {}
        categories = self.description.get("categories", {})
        any_size = self.description.get("any_size", False)
        return DecisionModel(predictor.eval(), oracle.exact, names, categories, given, any_size)

    def _empty_predictor(self, tensors: int) -> nn.Module:
        """Its weights take no memory, so sizes that the file does not bear out cost nothing."""
        with self._building("predictor", self.predictor), torch.device("meta"):
            for name, value in self.predictor["arguments"].items():
                if isinstance(value, list | tuple) and len(value) > tensors:
                    raise ValueError(f"`{name}` lists more layers than the file has weights for")
            return predictors.from_description(self.predictor)

    @contextmanager
    def _building(self, role: str, description: dict[str, Any]) -> Iterator[None]:
        if description["arguments"] is None:
            raise ValueError(
                f"the {role} in {self.path} is your own code ({description['name'].lstrip('_')}), "
                f"which a file cannot hold; pass it as load(path, {role}=...), or as "
                f"--model.{role} to the cilo command"
            )
        try:
            yield
        except (ValueError, TypeError, KeyError, RuntimeError, OverflowError) as error:
            reason = str(error).partition("\n")[0]
            raise ValueError(f"the {role} in {self.path} cannot be built: {reason}") from error
