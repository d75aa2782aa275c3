"""Checkpoints: plain data and tensors, from which a predictor and its oracle are rebuilt."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import nn

from cilo_torch import data, oracles, predictors
from cilo_torch._modules import copy_of
from cilo_torch.data import Schema
from cilo_torch.inference import _archive, _rows
from cilo_torch.inference._calibration import calibration_for
from cilo_torch.inference._migration import migrated
from cilo_torch.inference._model import FORMAT_VERSION, KEY, DecisionModel
from cilo_torch.inference._seen import Seen
from cilo_torch.inference._wrappers import wrapped
from cilo_torch.oracles import Oracle


def load(
    path: str | Path, *, predictor: nn.Module | None = None, oracle: Oracle | None = None
) -> DecisionModel:
    """Load a checkpoint onto the CPU, as a model that is ready to make decisions.

    It opens the checkpoints that `save`, `training.search`, `training.backtest`, the `cilo` command
    and a Lightning `Trainer` that runs a `training.DecisionModule` write. They hold only plain data
    and tensors, so loading runs no code from the file. A file is refused if it would unpack to over
    256 MB more than its size on disk, or to over 16 GB in all.

    Args:
        path: The checkpoint file.
        predictor: An instance of your own network, needed if the model is not one from
            `cilo_torch.predictors`. The stored weights are loaded into a copy of it. With None,
            the predictor is rebuilt from the file.
        oracle: Your own oracle, needed if it runs your code, as one from `oracles.from_function`
            does. Its costs are matched to the items of the model's table, if there was one. With
            None, the oracle is rebuilt from the file.

    Returns:
        The predictor, in eval mode, together with its oracle.

    Examples:
        A network of your own is passed again, and receives the stored weights:

        >>> import tempfile
        >>> import torch
        >>> from cilo_torch import inference, oracles
        >>> def network():
        ...     return torch.nn.Sequential(torch.nn.Linear(3, 5), torch.nn.Softplus())
        >>> trained, features = network(), torch.ones(4, 3)
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     inference.save(f"{folder}/model.ckpt", trained, oracles.Simplex(5))
        ...     model = inference.load(f"{folder}/model.ckpt", predictor=network())
        >>> torch.allclose(model.predictor(features), trained(features))
        True
        >>> model.decide(features).shape
        torch.Size([4, 5])
    """
    return Checkpoint(path).build(predictor=predictor, oracle=oracle)


def save(
    path: str | Path,
    predictor: nn.Module,
    oracle: Oracle,
    description: Mapping[str, Any] | None = None,
) -> None:
    """Write a predictor and its oracle to a checkpoint that `load` can open.

    An existing file at `path` is replaced only once the new one is completely written.

    Args:
        path: The file to write.
        predictor: Any module that maps features to costs.
        oracle: The optimisation problem that the predicted costs are for.
        description: Notes about the training data, as plain Python values and tensors. They come
            back as `Checkpoint.description`. None stores no notes.

    Examples:
        >>> import tempfile
        >>> from cilo_torch import inference, oracles, predictors
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     inference.save(f"{folder}/model.ckpt", predictors.Linear(3, 5), oracles.Simplex(5))
        ...     model = inference.load(f"{folder}/model.ckpt")
        >>> model.oracle.dim
        5
    """
    DecisionModel(predictor, oracle).save(path, description)


def pack(
    predictor: nn.Module, oracle: Oracle, description: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """Return the dict that `save` would write, so that you can add it to your own checkpoint.

    Args:
        predictor: Any module that maps features to costs.
        oracle: The optimisation problem that the predicted costs are for.
        description: Notes about the training data, as in `save`.

    Returns:
        A dict with the single key "cilo_torch". `load` opens any file from `torch.save` that has
        this entry, provided that the other entries are plain data and tensors too.

    Examples:
        >>> import tempfile
        >>> import torch
        >>> from cilo_torch import inference, oracles, predictors
        >>> checkpoint = {"epoch": 7, **inference.pack(predictors.Linear(3, 5), oracles.Simplex(5))}
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     torch.save(checkpoint, f"{folder}/own.ckpt")
        ...     model = inference.load(f"{folder}/own.ckpt")
        >>> model.decide(torch.ones(2, 3)).shape
        torch.Size([2, 5])
    """
    return DecisionModel(predictor, oracle).pack(description)


class Checkpoint:
    """A checkpoint file that has been read, so that you can inspect it before building its model.

    `load(path)` is the same as `Checkpoint(path).build()`.

    Args:
        path: The checkpoint file.

    Attributes:
        path: The checkpoint file.
        predictor: The class name and constructor arguments of the network, from
            `predictors.describe`. Wrappers that scale or average the network are left out.
        oracle: The description of the oracle, from `oracles.describe`.
        description: The notes about the training data that were saved with it. It may be empty.
        schema: How the training table was read, or None if the model was trained on tensors.
        seen: The instances of that table, or None.
        contents: Everything in the file, including any entries that Lightning or you added.

    Examples:
        >>> import tempfile
        >>> from cilo_torch import inference, oracles, predictors
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = f"{folder}/model.ckpt"
        ...     inference.save(path, predictors.Linear(3, 5), oracles.Simplex(5), {"rows": 100})
        ...     checkpoint = inference.Checkpoint(path)
        >>> checkpoint.predictor["name"], checkpoint.description
        ('Linear', {'rows': 100})
        >>> checkpoint.build().oracle.dim
        5
    """

    def __init__(self, path: str | Path) -> None:
        contents = _archive.read(path)
        if not isinstance(contents, dict) or KEY not in contents:
            raise ValueError(f"{path} is a torch file, but not a cilo_torch checkpoint")
        stored = contents[KEY]
        if stored["format_version"] > FORMAT_VERSION:
            raise ValueError(
                f"{path} has format version {stored['format_version']}, but this release reads "
                f"only versions up to {FORMAT_VERSION}; upgrade cilo_torch"
            )
        self.path, self.contents = path, contents
        self._stored = stored = migrated(stored, is_from_fit="optimizer_states" in contents)
        self.predictor: dict[str, Any] = stored["predictor"]
        self.oracle: dict[str, Any] = stored["oracle"]
        self.description: dict[str, Any] = stored["data"]
        self.schema: Schema | None = stored["schema"] and Schema.from_stored(stored["schema"])
        self.seen: Seen | None = stored["seen"] and Seen(**stored["seen"])

    def read(self, source: Any, *, with_costs: bool = True, **settings: Any) -> data.Table:
        """Read a table as the model would, without building the model.

        Args:
            source: A path or a data frame.
            with_costs: As in `DecisionModel.read`.
            **settings: As in `DecisionModel.read`.
        """
        return _rows.read(self.schema, source, with_costs, settings)

    def build(
        self, *, predictor: nn.Module | None = None, oracle: Oracle | None = None
    ) -> DecisionModel:
        """Build the stored predictor and oracle, as `load` does.

        Args:
            predictor: An instance of your own network, as in `load`. None rebuilds the stored one.
            oracle: Your own oracle, as in `load`. None rebuilds the stored one.
        """
        if oracle is None:
            with self._building("oracle", self.oracle):
                oracle = oracles.from_description(self.oracle)
        else:
            if self.schema is not None:
                oracle = data.match(self._schema_with_variables(self.schema), oracle.exact).oracle
            oracles.require_match(self.oracle, oracle)

        stored = self._stored
        weights = stored["weights"]
        if not isinstance(predictor, nn.Module | None):
            raise TypeError(
                "`predictor` must be a module, so call your class or function to build it"
            )
        predictor = self._empty_predictor(len(weights)) if predictor is None else copy_of(predictor)
        predictor = wrapped(predictor, stored["wrappers"], weights)
        try:
            # Assigning keeps the stored precision.
            predictor.load_state_dict(weights, assign=True)
        except RuntimeError as error:
            reason = " ".join(str(error).split())
            raise ValueError(
                f"the weights in {self.path} do not fit the predictor: {reason}"
            ) from None
        return DecisionModel(
            predictor.eval(),
            oracle.exact,
            self.schema,
            needs=tuple(stored["needs"]),
            calibration=stored["calibration"] and calibration_for(oracle)(**stored["calibration"]),
            seen=self.seen,
        )

    def _schema_with_variables(self, schema: Schema) -> Schema:
        """An earlier format has the names of the variables only in its oracle."""
        if not schema.is_migrated or self.oracle["arguments"] is None:
            return schema
        return schema.with_settled(
            variables=oracles.cost_names(oracles.from_description(self.oracle))
        )

    def _empty_predictor(self, tensors: int) -> nn.Module:
        """Built on the meta device, so that false sizes in a file cannot use up the memory."""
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
                f"which a checkpoint cannot store; pass it as load(path, {role}=...), or as "
                f"--model.{role} to the cilo command"
            )
        try:
            yield
        except (ValueError, TypeError, KeyError, RuntimeError, OverflowError) as error:
            reason = str(error).partition("\n")[0]
            raise ValueError(f"the {role} in {self.path} cannot be built: {reason}") from error
