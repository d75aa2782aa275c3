"""The `model` section: the predictor, oracle and loss, with their sizes taken from the data."""

import inspect
import math
import pkgutil
from collections.abc import Sequence
from contextlib import suppress
from pydoc import locate
from typing import Any, Literal

from jsonargparse import Namespace
from lightning.pytorch.cli import LightningArgumentParser
from torch import Tensor, nn

from cilo_torch.data import Table
from cilo_torch.inference import Checkpoint
from cilo_torch.losses import (
    CILOLoss,
    DecisionLoss,
    Loss,
    PerturbationGradientLoss,
    PinballLoss,
    ProximalLoss,
)
from cilo_torch.oracles import Oracle, Plan, Pool, TravellingSalesman, match_costs
from cilo_torch.predictors import ItemNet, Linear, Predictor, Scaled, SharedLinear, scaled_for
from cilo_torch.training import METHODS, DecisionData, Method

_DEFAULT_FRACTION = 0.9
_DEFAULT_SLACK = 0.7

ITEM_NET = Namespace(class_path="cilo_torch.predictors.ItemNet")


def add_arguments(parser: LightningArgumentParser) -> None:
    for name, kinds, from_data, description in (
        (
            "predictor",
            # Ours come first, so that "Linear" is not taken for torch's.
            (Predictor, nn.Module),
            {"in_features", "out_features"},
            "The network that predicts the costs: Linear, SharedLinear, MLP, ItemNet, or the "
            "import path of any nn.Module. Set its arguments as in --model.predictor.hidden 16; "
            "its input and output sizes come from the data. The default is Linear, or ItemNet for "
            "a time series. With --data.group_by it is SharedLinear with a bias, except that `cilo "
            "search` uses ItemNet if the groups are not padded.",
        ),
        (
            "regression",
            (Predictor, nn.Module),
            {"in_features", "out_features"},
            "For a log: the network that estimates the unseen costs from what was paid, named like "
            "--model.predictor. By default, polynomials and a small network are tried, and the "
            "most accurate on held-out rows is used.",
        ),
        (
            "oracle",
            Oracle,
            {"dim"},
            "The optimisation problem to solve for each instance: a class such as TopK, from_file "
            "for an .lp or .mps file, from_edges for a table of a graph's edges, or the import "
            "path of a function that returns an Oracle. Set its arguments as in --model.oracle.k "
            "3. Training on a table needs one; a built-in task or a checkpoint brings its own.",
        ),
        (
            "loss",
            Loss,
            {"oracle", "layer.init_args.oracle"},
            "The loss to train with, as a class name or an import path. The "
            f"default is CILOLoss with --model.loss.fraction {_DEFAULT_FRACTION}, or for a plan "
            "PinballLoss. DecisionLoss "
            "also needs a layer, as in --model.loss.layer Perturbed.",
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
        help="The initial learning rate. By default it is 0.05 times the root mean "
        "square of the starting weights, or 0.05 for SmoothedCILOLoss and LogCILOLoss.",
    )
    parser.add_argument(
        "--model.train_on",
        type=Literal["auto", "exact", "pool", "relaxation"],
        default="auto",
        help="How the loss solves the problem during training. exact calls the oracle. pool mostly "
        "picks the best of the decisions found so far, and relaxation lets integer variables take "
        "fractional values; both are faster but approximate. With auto, `cilo search` switches "
        "from exact only if the oracle is slow, and `cilo fit` uses exact.",
    )
    parser.add_argument(
        "--model.pool_share",
        type=float | None,
        help="Train on a pool (a store of the decisions found so far), and call the oracle for "
        "only this fraction of the instances. By default, `cilo fit` with --model.train_on pool "
        "uses 0.1, and `cilo search` chooses the fraction itself.",
    )
    parser.add_argument(
        "--model.start_from",
        type=str | None,
        help="A checkpoint whose predictor to train further. By default, a linear "
        "predictor starts from least squares, and any other from random weights, followed by "
        "up to 200 steps of SPO+ if the loss needs a trained start, as CILO does.",
    )


def build_predictor(
    config: Namespace | None, features: Tensor, dim: int, *, any_size: bool = False
) -> tuple[nn.Module, bool]:
    """The predictor, and whether it takes the features of an instance's items as one vector.

    With `any_size`, an item's place in its group means nothing, so it gets no bias of its own.
    """
    has_items, items = features.ndim == 3, None if any_size else dim
    if config is None:
        width = features.shape[-1]
        return SharedLinear(width, items, bias=True) if has_items else Linear(width, dim), False
    kind = _class_of(config)
    is_shared = issubclass(kind, SharedLinear)
    is_by_item = is_shared or issubclass(kind, ItemNet)
    if is_by_item and not has_items:
        raise ValueError(
            f"{kind.__name__} needs features for each item, so it needs a table that is read with "
            "--data.group_by or --data.time; for other data, use Linear or MLP"
        )
    flatten = has_items and "in_features" in inspect.signature(kind).parameters and not is_by_item
    width = math.prod(features.shape[1:]) if flatten else features.shape[-1]
    return _build(config, in_features=width, out_features=items if is_shared else dim), flatten


def build_regression(config: Namespace | None, features: Tensor, dim: int) -> nn.Module | None:
    if config is None:
        return None
    network, flatten = build_predictor(config, features, dim)
    return nn.Sequential(nn.Flatten(), network) if flatten else network


def build_scaled_predictor(config: Namespace | None, splits: DecisionData) -> Scaled:
    (features, costs, problem), schema = splits.split("train"), splits.schema
    any_size = schema is not None and schema.takes_any_size
    predictor, flatten = build_predictor(config, features, costs.shape[-1], any_size=any_size)
    is_series = bool(schema and schema.time)
    model = scaled_for(
        predictor, features, costs, problem, is_series=is_series, flatten=flatten, dtype=costs.dtype
    )
    model.check_output(features, costs)
    return model


def own_predictor(
    stored: Checkpoint, config: Namespace | None, features: Tensor
) -> nn.Module | None:
    """The user's own network, if a checkpoint needs one for its weights."""
    if stored.predictor["arguments"] is not None or config is None:
        return None
    return build_predictor(config, features, stored.oracle["dim"])[0]


def build_oracle(
    config: Namespace | None, table: Table, dim: int | None = None, carried: Sequence[str] = ()
) -> Oracle:
    """Build the oracle, with the arguments that the config leaves out and the table supplies."""
    if config is None:
        raise ValueError(
            "say which problem to decide, as in --model.oracle TopK --model.oracle.k 3 "
            "--model.oracle.maximize false"
        )
    stated = {name for name, value in arguments(config).items() if value is not None}
    found: dict[str, Any] = {}
    if config.class_path.startswith("cilo_torch."):
        names = table.schema.given_columns if table.schema else table.given
        found["given"] = sorted({*names, *carried} - {"available"})
        if isinstance(capacity := table.given.get("capacity"), Tensor):
            found["resources"] = capacity[0].numel()
        found = {name: value for name, value in found.items() if name not in stated}
    dim = dim or len(table.item_names) or table.costs.shape[1]
    if _class_of(config) is TravellingSalesman and not stated & {"n", "edges"}:
        found["n"] = _cities_in(table.item_names)
    oracle = _build(config, dim=dim, **found)
    if isinstance(oracle, Pool):
        raise ValueError(
            "--model.oracle cannot be a Pool; give the oracle itself, and ask for a pool with "
            "--model.train_on pool"
        )
    return oracle


def _cities_in(items: list[str]) -> int:
    n = max(round(0.5 + math.sqrt(0.25 + 2 * len(items))), 3)  # n cities have n(n − 1)/2 pairs.
    with suppress(ValueError):  # Only the names can bear that count out.
        if match_costs(TravellingSalesman(n), items)[1]:
            return n
    raise ValueError(
        "a tour needs one cost for each pair of cities, which holds in both directions. Name each "
        "column after its two cities, as in km_Oslo_Bergen, or set --model.oracle.n"
    )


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


def needs_trained_start(config: Namespace | None, oracle: Oracle) -> bool:
    """Whether a loss gets stuck far from a good model if it starts from random weights."""
    local = CILOLoss, ProximalLoss, PerturbationGradientLoss
    return not isinstance(oracle, Plan) and (config is None or issubclass(_class_of(config), local))


def build_loss(config: Namespace | None, oracle: Oracle, start_regret: float) -> Loss:
    if config is None:
        is_plan = isinstance(oracle, Plan)
        return PinballLoss(oracle) if is_plan else CILOLoss(oracle, fraction=_DEFAULT_FRACTION)
    given = arguments(config)
    has_beta = any(given.get(form) is not None for form in ("beta", "slack", "fraction"))
    if _class_of(config) is CILOLoss and not has_beta:
        return _build(config, oracle=oracle, fraction=_DEFAULT_FRACTION)
    if issubclass(_class_of(config), ProximalLoss) and not has_beta:
        return _build(config, oracle=oracle, slack=_DEFAULT_SLACK * start_regret)
    if given.get("reduction") == "none":
        raise ValueError(
            "training needs a reduction of mean or sum, but --model.loss.reduction is none"
        )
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
