"""The `model` section: the predictor, oracle and loss, with their sizes taken from the data."""

import inspect
import math
import pkgutil
from pydoc import locate
from typing import Any, Literal

from jsonargparse import Namespace
from lightning.pytorch.cli import LightningArgumentParser
from lightning.pytorch.utilities import rank_zero_only
from torch import Tensor, nn

from cilo_torch import data
from cilo_torch._commands.instances import BoundSplit
from cilo_torch.losses import CILOLoss, DecisionLoss, Loss, PerturbationGradientLoss, ProximalLoss
from cilo_torch.oracles import Oracle, Pool, TravellingSalesman, match_costs, match_names
from cilo_torch.predictors import Forecaster, ItemNet, Linear, Predictor, Scaled, SharedLinear
from cilo_torch.training import METHODS, Method

_DEFAULT_FRACTION = 0.9
_DEFAULT_SLACK = 0.7
_EDGES_SHOWN = 6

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
            {"dim", "columns"},
            "The optimisation problem to solve for each instance: a class such as TopK, from_file "
            "for an .lp or .mps file, from_edges for a table of a graph's edges, or the import "
            "path of a function that returns an Oracle. Set its arguments as in --model.oracle.k "
            "3. Training on a table needs one; a built-in task or a checkpoint brings its own.",
        ),
        (
            "loss",
            Loss,
            {"oracle", "layer.init_args.oracle"},
            "For `cilo fit`: the loss to train with, as a class name or an import path. The "
            f"default is CILOLoss with --model.loss.fraction {_DEFAULT_FRACTION}. DecisionLoss "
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
        help="For `cilo fit`: the initial learning rate. By default it is 0.05 times the root mean "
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
        help="For `cilo fit`: a checkpoint whose predictor to train further. By default, a linear "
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


def build_scaled_predictor(
    config: Namespace | None, split: BoundSplit, *, any_size: bool, is_series: bool
) -> Scaled:
    features, costs, problem = split
    predictor, flatten = build_predictor(config, features, costs.shape[-1], any_size=any_size)
    model = (Forecaster if is_series else Scaled).from_data(
        predictor, features, costs, flatten=flatten, dtype=costs.dtype, available=problem.available
    )
    model.check_output(features, costs)
    return model


def build_oracle(
    config: Namespace | None,
    dim: int,
    columns: list[str] | None,
    given: dict[str, Any],
    default: Oracle | None = None,
    earlier: dict[str, Any] | None = None,
) -> Oracle:
    """Build the oracle, and match each of the table's cost `columns` to one of its variables."""
    if config is None and default is None:
        raise ValueError(
            "say which problem to decide, as in --model.oracle TopK --model.oracle.k 3 "
            "--model.oracle.maximize false"
        )
    oracle = default
    if config is not None:
        oracle = _build(config, dim=dim, **_from_data(config, dim, columns, given))
    assert oracle is not None
    if isinstance(oracle, Pool):
        raise ValueError(
            "--model.oracle cannot be a Pool; give the oracle itself, and ask for a pool with "
            "--model.train_on pool"
        )
    try:
        oracle, match = match_costs(oracle, columns or dim, earlier)
    except ValueError as error:
        if not columns or oracle.dim == dim:
            raise
        raise ValueError(f"{error}. The table's items are {', '.join(columns)[:300]}") from error
    if match:
        rank_zero_only(print)(match)
    return oracle


def _from_data(
    config: Namespace, dim: int, columns: list[str] | None, given: dict[str, Any]
) -> dict[str, Any]:
    """The arguments of a built-in oracle that the config leaves out and the data can supply."""
    if not config.class_path.startswith("cilo_torch."):
        return {}
    found: dict[str, Any] = {"columns": columns, "given": list(given)}
    if isinstance(capacity := given.get("capacity"), Tensor):
        found["resources"] = capacity[0].numel()
    if _class_of(config) is TravellingSalesman and arguments(config).get("edges") is None:
        found["n"] = round(0.5 + math.sqrt(0.25 + 2 * dim))  # n cities have n(n − 1)/2 pairs.
    return {name: value for name, value in found.items() if arguments(config).get(name) is None}


def edges_in_order(
    path: Any, name: str | None, columns: list[str] | None, **reading: Any
) -> list[tuple[str, str]]:
    """Read a table of edges, and put them in the order of the cost columns."""
    if name is None:
        edges = data.read_edges(path, **reading)
        names = [f"{tail} {head}" for tail, head in edges]
    else:
        named = data.read_named_edges(path, name, **reading)
        edges, names = list(named.values()), list(named)
    if not columns or len(columns) != len(edges):
        return edges
    edges = [edges[place] for place in match_names(columns, names)]
    pairs = [f"{column} -> {a} to {b}" for column, (a, b) in zip(columns, edges, strict=True)]
    more = ", ..." * (len(pairs) > _EDGES_SHOWN)
    rank_zero_only(print)(f"Costs go to edges: {', '.join(pairs[:_EDGES_SHOWN])}{more}")
    return edges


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


def needs_trained_start(config: Namespace | None) -> bool:
    """Whether a loss gets stuck far from a good model if it starts from random weights."""
    local = CILOLoss, ProximalLoss, PerturbationGradientLoss
    return config is None or issubclass(_class_of(config), local)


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
