"""An oracle and a table: which column is which cost, and what to call each variable."""

import copy
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, replace

import numpy as np

from cilo_torch._matching import Names, pair
from cilo_torch._names import some
from cilo_torch.oracles._contract.cost_map import choose_costs, drop_helper_costs, predicted_names
from cilo_torch.oracles._contract.description import describe
from cilo_torch.oracles._contract.oracle import Oracle
from cilo_torch.oracles._contract.plan import Plan
from cilo_torch.oracles._problems.box import Box
from cilo_torch.oracles._problems.knapsack import Knapsack
from cilo_torch.oracles._problems.newsvendor import Newsvendor
from cilo_torch.oracles._problems.shortest_path import ShortestPath
from cilo_torch.oracles._problems.top_k import Simplex, TopK
from cilo_torch.oracles._problems.travelling_salesman import TravellingSalesman
from cilo_torch.oracles._solvers.tours.cities import pairs_in_names


def match_costs(
    oracle: Oracle,
    columns: Sequence[str] | int,
    earlier: Sequence[str] | None = None,
    *,
    is_ordered: bool = True,
    pairs: Mapping[str, str] | None = None,
    given: Collection[str] = (),
) -> tuple[Oracle, str]:
    """Reorder an oracle's costs to follow the items of a table. `data.match` calls it for you.

    Where the oracle has `cost_names`, each item goes to its own by the rule of `match_names`. If
    the names settle nothing, two lists that both have a chosen order keep it. A tour takes its
    cities from names such as `km_Oslo_Bergen`. Any other oracle keeps its order, so the items must
    have one too, unless the oracle treats them all alike.

    Args:
        oracle: The oracle, which is left unchanged.
        columns: The names of the items, or their number if they only have places.
        earlier: The `cost_names` of the oracle that a model was trained with. If this oracle has
            the same names, that order is used.
        is_ordered: Whether the order of `columns` was chosen, and is not merely that of a file.
        pairs: The variables of any items whose names do not settle them.
        given: The names of the problem data that each instance brings, such as "weights".

    Returns:
        The oracle to use, which is the same object if nothing had to change, and a sentence that
            says how the items were matched. The sentence is empty if they went by their order.

    Raises:
        ValueError: If the number of items is wrong, or the match is not settled.

    Examples:
        >>> from cilo_torch.oracles import ShortestPath, match_costs
        >>> roads = ShortestPath([("Mill", "Inn"), ("Inn", "Market")], "Mill", "Market")
        >>> match_costs(roads, ["km_Inn_Market", "km_Mill_Inn"])[0].edges[0]
        ('Inn', 'Market')
    """
    names = [*map(str, range(columns))] if isinstance(columns, int) else list(columns)
    items = Names("the table's items", names, is_ordered)
    oracle = oracle.sized_for(len(names))
    if oracle._naming is not None and oracle.dim > len(names) and not isinstance(oracle, Plan):
        oracle = copy.deepcopy(oracle)
        drop_helper_costs(oracle, len(names))
    own = _own_names(oracle)
    if oracle.dim != len(names):
        advice = f". They are those of {own}. For a problem from a file, `predicted` chooses them"
        raise ValueError(
            f"an instance has {len(names)} items ({some(names)}), but the oracle takes "
            f"{oracle.dim} costs{advice * bool(own)}"
        )
    if type(oracle) is TravellingSalesman and (tour := _tour_for(oracle, names)):
        cities = some([*map(str, tour.cities)])
        return tour, f"Each cost goes to the two cities in its name. They are {cities}"
    if own is None or (isinstance(columns, int) and own.is_ordered):
        if not (is_ordered or _treats_items_alike(oracle, given)):
            raise ValueError(
                f"this {type(oracle).__name__.lstrip('_')} takes its costs in a fixed order, but "
                f"{items} have no order except the file's. List the columns in that order, or the "
                "items in `items`"
            )
        return oracle, ""
    if earlier is not None and sorted(earlier) == sorted(own.names):
        items, pairs = replace(items, names=earlier), None
    order = list(range(len(names))) if items.names == own.names else pair(items, own, pairs)
    shown = some([f"{name} -> {own.names[at]}" for name, at in zip(names, order, strict=True)])
    if isinstance(oracle, Plan):
        return _reordered(oracle, order), f"Items go to the model's quantities: {shown}"
    targets = "edges" if isinstance(oracle, ShortestPath) else "variables"
    return _reordered(oracle, order), f"Costs go to {targets}: {shown}"


def _reordered(oracle: Oracle, order: list[int]) -> Oracle:
    if order == sorted(order):
        return oracle
    if isinstance(oracle, ShortestPath | Plan):
        return oracle._reordered(order)
    oracle = copy.deepcopy(oracle)
    choose_costs(oracle, order)
    return oracle


def cost_names(oracle: Oracle) -> list[str] | None:
    """Name the variable or edge that each of an oracle's costs belongs to.

    Args:
        oracle: The oracle.

    Returns:
        The names, for a problem from a file or a graph, and None for any other.

    Examples:
        >>> from cilo_torch.oracles import ShortestPath, cost_names
        >>> cost_names(ShortestPath([("Mill", "Inn"), ("Inn", "Market")]))
        ['Mill Inn', 'Inn Market']
    """
    names = _own_names(oracle)
    return None if names is None else list(names.names)


def _own_names(oracle: Oracle) -> Names | None:
    if isinstance(oracle, Plan):
        return Names("the uncertain quantities", oracle.item_names) if oracle.item_names else None
    if type(oracle) is ShortestPath and oracle._cost_map is None:
        named = oracle.edge_names
        labels = [*map(str, named)] if named else [f"{tail} {head}" for tail, head in oracle.edges]
        return Names("the edges", labels, is_ordered=True, counts=bool(named))
    if oracle._naming is None or (names := predicted_names(oracle)) is None:
        return None
    return Names("the problem's variables", names, not oracle._naming.in_file_order)


def _treats_items_alike(oracle: Oracle, given: Collection[str]) -> bool:
    if oracle.dim == 1:
        return True
    if type(oracle) not in (Box, Knapsack, Newsvendor, Simplex, TopK):
        return False
    described = describe(oracle)
    lists = described["arguments"] | described["objective"]
    own = (np.atleast_1d(lists[name]) for name in lists.keys() - {*given, "capacity"})
    return all((values == values[..., :1]).all() for values in own)


def _tour_for(oracle: TravellingSalesman, names: list[str]) -> TravellingSalesman | None:
    has_objective = oracle._cost_map is not None or oracle._known_costs is not None
    if has_objective or not (edges := pairs_in_names(names, oracle.n)):
        return None
    if edges == list(oracle.edges):
        return oracle
    return TravellingSalesman(edges=edges, maximize=oracle.maximize, **asdict(oracle._effort))


def variable_names(oracle: Oracle, items: Sequence[str] | None = None) -> list[tuple[str, int]]:
    """Name each of an oracle's variables, such as for the columns of a table of decisions.

    Variables from a file or from cvxpy keep their own names. Others are named after `items`, or
    failing that after their edges in a graph or tour, or else they are numbered.

    Args:
        oracle: The oracle.
        items: A name for each cost, or None if the costs have no names. They are used only if the
            oracle has no cost map (see `Oracle.with_objective`), so that each cost has its own
            variable.

    Returns:
        A `(name, index)` pair for each variable, where the index is its position in the result of
            `Problem.variables`. The index is -1 for an entry that is always zero, such as an
            off-diagonal entry of a diagonal matrix.

    Examples:
        >>> from cilo_torch.oracles import Simplex, variable_names
        >>> variable_names(Simplex(2), ["tea", "coffee"])
        [('decision[tea]', 0), ('decision[coffee]', 1)]
    """
    if oracle._naming is not None:
        return list(zip(oracle._naming.labels(), oracle._naming.places.tolist(), strict=True))
    if items and oracle._cost_map is None:
        labels = items
    elif isinstance(oracle, ShortestPath | TravellingSalesman):
        labels = [f"{tail}->{head}" for tail, head in oracle.edges]
    else:
        labels = [str(index) for index in range(oracle._variable_count)]
    return [(f"decision[{label}]", place) for place, label in enumerate(labels)]
