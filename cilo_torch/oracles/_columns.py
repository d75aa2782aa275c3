"""An oracle and a table: which column is which cost, and what to call each variable."""

import copy
from collections.abc import Sequence
from typing import Any

from cilo_torch.oracles._base import Oracle
from cilo_torch.oracles._cost_map import (
    choose_costs,
    drop_helper_costs,
    predicted_names,
    stored_names,
)
from cilo_torch.oracles._matching import match
from cilo_torch.oracles._shortest_path import ShortestPath
from cilo_torch.oracles._travelling_salesman import TravellingSalesman

_PAIRS_SHOWN = 24


def match_costs(
    oracle: Oracle, columns: Sequence[str] | int, earlier: dict[str, Any] | None = None
) -> tuple[Oracle, str]:
    """An oracle that takes its costs in the order of a table's columns, and the match in words.

    Where variables have names, as in a file, each column goes to the variable whose name it
    resembles. A doubtful match is an error. Variables that a modelling tool added for a constant or
    a range need no column. Any other oracle keeps its order. For a built-in class the words are
    then empty.

    Args:
        oracle: The problem. It is left unchanged.
        columns: The names of the cost columns, or only their number.
        earlier: What `describe` gave for the oracle that a model was trained with. If that has
            the same variables, its match is kept.
    """
    count = columns if isinstance(columns, int) else len(columns)
    if oracle._naming is not None:
        oracle = copy.deepcopy(oracle)
        drop_helper_costs(oracle, count)
    names = predicted_names(oracle)
    if oracle.dim != count:
        message = f"the oracle takes {oracle.dim} costs, but an instance has {count}"
        if names:
            message += (
                f". Its costs are those of {', '.join(names)[:300]}; for a file, the oracle's "
                "`predicted` says which variables' costs the table holds"
            )
        raise ValueError(message)
    if oracle._naming is None or isinstance(columns, int):
        return oracle, ""
    if names is None:
        listed = ", ".join(columns[:_PAIRS_SHOWN]) + ", ..." * (count > _PAIRS_SHOWN)
        return (
            oracle,
            f"The problem's costs have no names, so they are taken in this order: {listed}",
        )
    trained = earlier and stored_names(earlier)
    if trained and sorted(trained) == sorted(names):
        places = {name: place for place, name in enumerate(names)}
        order, basis = [places[name] for name in trained], "as in training"
    else:
        order, basis = match(list(columns), names, oracle._naming.in_file_order)
    choose_costs(oracle, order)
    pairs = [f"{column} -> {names[place]}" for column, place in zip(columns, order, strict=True)]
    if len(pairs) > _PAIRS_SHOWN:
        pairs[_PAIRS_SHOWN - 2 : -1] = ["..."]
    return oracle, f"Costs go to variables {basis}: {', '.join(pairs)}"


def variable_names(oracle: Oracle, items: Sequence[str] | None = None) -> list[tuple[str, int]]:
    """Each variable's name, with its place in the result of `Problem.variables`.

    The place is −1 for an entry that is always zero, such as one off a diagonal. Variables that
    have no names of their own are called after `items`, the names of the costs, where each cost has
    its own variable. Otherwise they are called after their arcs, or numbered.

    >>> from cilo_torch.oracles import Simplex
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
