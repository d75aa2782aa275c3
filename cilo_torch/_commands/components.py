"""The `model` section: the predictor, oracle and loss, with their sizes taken from the data."""

import inspect
import math
import pkgutil
from pydoc import locate
from typing import Any

from jsonargparse import Namespace
from lightning.pytorch.cli import LightningArgumentParser
from lightning.pytorch.utilities import rank_zero_only
from torch import Tensor, nn

from cilo_torch.losses import CILOLoss, DecisionLoss, Loss, ProximalLoss
from cilo_torch.oracles import Oracle, match_costs
from cilo_torch.predictors import Linear, Predictor, Scaled, SharedLinear
from cilo_torch.training import METHODS, Method

_DEFAULT_FRACTION = 0.9
_DEFAULT_SLACK = 0.7


def add_arguments(parser: LightningArgumentParser) -> None:
    for name, kinds, from_data, description in (
        (
            "predictor",
            # Ours come first, so that "Linear" is not taken for torch's.
            (Predictor, nn.Module),
            {"in_features", "out_features"},
            "Linear, SharedLinear, MLP, or the import path of any nn.Module. Linear by default, "
            "and SharedLinear with a bias for a table with group_by.",
        ),
        (
            "oracle",
            Oracle,
            {"dim"},
            "The problem to decide: a class, from_file, or the import path of a function that "
            "returns an Oracle. A built-in task brings its own.",
        ),
        (
            "loss",
            Loss,
            {"oracle", "layer.init_args.oracle"},
            f"For fit. CILOLoss with fraction {_DEFAULT_FRACTION} by default. DecisionLoss takes "
            "a layer, as in --model.loss.layer Perturbed.",
        ),
    ):
        parser.add_subclass_arguments(
            kinds,
            f"model.{name}",
            skip=from_data,
            instantiate=False,
            fail_untyped=False,
            help=description,
        )
    parser.add_argument(
        "--model.learning_rate",
        type=float | None,
        help="For fit. By default, relative to the size of the starting weights.",
    )
    parser.add_argument(
        "--model.start_from",
        type=str | None,
        help="For fit: a checkpoint whose predictor to train further. Without one, a linear "
        "predictor starts from least squares.",
    )


def build_predictor(config: Namespace | None, features: Tensor, dim: int) -> tuple[nn.Module, bool]:
    """The predictor, and whether it takes the features of an instance's items as one vector."""
    has_items = features.ndim == 3
    if config is None:
        width = features.shape[-1]
        return SharedLinear(width, dim, bias=True) if has_items else Linear(width, dim), False
    kind = _class_of(config)
    if issubclass(kind, SharedLinear) and not has_items:
        raise ValueError("SharedLinear needs features for each item: a table with --data.group_by")
    takes_sizes = "in_features" in inspect.signature(kind).parameters
    flatten = has_items and takes_sizes and not issubclass(kind, SharedLinear)
    width = math.prod(features.shape[1:]) if flatten else features.shape[-1]
    return _build(config, in_features=width, out_features=dim), flatten


def build_scaled_predictor(config: Namespace | None, features: Tensor, costs: Tensor) -> Scaled:
    predictor, flatten = build_predictor(config, features, costs.shape[-1])
    model = Scaled.from_data(predictor, features, costs, flatten=flatten, dtype=costs.dtype)
    model.check_output(features, costs)
    return model


def build_oracle(
    config: Namespace | None,
    dim: int,
    columns: list[str] | None,
    default: Oracle | None = None,
    earlier: dict[str, Any] | None = None,
) -> Oracle:
    """The oracle, with each of a table's cost `columns` given to its variable."""
    oracle = default if config is None else _build(config, dim=dim)
    if oracle is None:
        raise ValueError(
            "say which problem to decide, as in --model.oracle TopK --model.oracle.k 3 "
            "--model.oracle.maximize false"
        )
    oracle, match = match_costs(oracle, columns or dim, earlier)
    if match:
        rank_zero_only(print)(match)
    return oracle


def find_method(name: str) -> str | Method:
    """A user's method by its import path. `search` checks any other name."""
    if name in METHODS or "." not in name:
        return name
    try:
        method = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise ValueError(f"the method {name} cannot be imported: {error}") from error
    if not isinstance(method, Method):
        raise ValueError(f"{name} must be a training.Method, but it is a {type(method).__name__}")
    return method


def build_loss(config: Namespace | None, oracle: Oracle, start_regret: float) -> Loss:
    if config is None:
        return CILOLoss(oracle, fraction=_DEFAULT_FRACTION)
    given = arguments(config)
    has_beta = any(given.get(form) is not None for form in ("beta", "slack", "fraction"))
    if _class_of(config) is CILOLoss and not has_beta:
        return _build(config, oracle=oracle, fraction=_DEFAULT_FRACTION)
    if issubclass(_class_of(config), ProximalLoss) and not has_beta:
        return _build(config, oracle=oracle, slack=_DEFAULT_SLACK * start_regret)
    if given.get("reduction") == "none":
        raise ValueError("training needs a reduction of mean or sum")
    return _build(config, oracle=oracle)


def _class_of(config: Namespace) -> Any:
    return locate(config.class_path)


def arguments(config: Namespace) -> dict[str, Any]:
    return config.get("init_args", Namespace()).as_dict() | config.get("dict_kwargs", {})


def _build(config: Namespace, **offered: Any) -> Any:
    kind = _class_of(config)
    accepted = inspect.signature(kind).parameters
    taken = {name: value for name, value in offered.items() if name in accepted}
    if kind is DecisionLoss:
        taken["layer"] = _build(config.init_args.layer, **offered)
    return kind(**arguments(config) | taken)
