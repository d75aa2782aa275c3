"""An oracle and a table: which column is which cost, and what to call each variable."""

import copy
from collections.abc import Sequence
from dataclasses import asdict
from itertools import islice
from typing import Any

from cilo_torch.oracles._contract.cost_map import (
    choose_costs,
    drop_helper_costs,
    predicted_names,
    stored_names,
)
from cilo_torch.oracles._contract.oracle import Oracle
from cilo_torch.oracles._matching import match
from cilo_torch.oracles._problems.shortest_path import ShortestPath
from cilo_torch.oracles._problems.travelling_salesman import TravellingSalesman
from cilo_torch.oracles._solvers.tours.cities import pairs_in_names

_PAIRS_SHOWN = 24


def match_costs(
    oracle: Oracle, columns: Sequence[str] | int, earlier: dict[str, Any] | None = None
) -> tuple[Oracle, str]:
    """Reorder an oracle's costs to follow the cost columns of a table.

    If each cost belongs to a named variable, as in an oracle from `from_file`, each column is
    matched to the variable whose name it resembles. If the names do not settle the match, the
    columns go to the variables in order. Helper variables that a modelling tool added for a
    constant or a range need no column. A tour takes its cities from names such as `km_Oslo_Bergen`.
    Any other oracle keeps its order.

    Args:
        oracle: The oracle, which is left unchanged.
        columns: The names of the cost columns. Pass only their number to check it without matching.
        earlier: What `describe` returned for the oracle that a model was trained with. If that
            oracle predicts the same variables, its order is used. With None, the names decide.

    Returns:
        The oracle to use, and a sentence that tells the user how the columns were matched. The
            sentence is empty if `columns` is a number, or the oracle's variables have no names.

    Raises:
        ValueError: If the number of columns is wrong, or the match is doubtful.

    Examples:
        >>> import pathlib, tempfile
        >>> from cilo_torch.oracles import from_file, match_costs
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = pathlib.Path(folder, "bakery.lp")
        ...     _ = path.write_text("Maximize pie + tart Subject To oven: pie + tart <= 5 End")
        ...     bakery = from_file(path)
        >>> oracle, match = match_costs(bakery, ["price_tart", "price_pie"])
        >>> match
        'Costs go to variables by name or number: price_tart -> tart, price_pie -> pie'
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
                f". The oracle's costs are those of {', '.join(names)[:300]}. For a problem from "
                "a file, set `predicted` to the variables whose costs are in the table"
            )
        raise ValueError(message)
    if type(oracle) is TravellingSalesman and not isinstance(columns, int):
        return _tour_for(oracle, columns)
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


def _tour_for(oracle: TravellingSalesman, columns: Sequence[str]) -> tuple[Oracle, str]:
    has_objective = oracle._cost_map is not None or oracle._known_costs is not None
    if not has_objective and (edges := pairs_in_names(columns, oracle.n)):
        oracle = TravellingSalesman(edges=edges, maximize=oracle.maximize, **asdict(oracle._effort))
        cities = ", ".join(map(str, oracle.cities[:_PAIRS_SHOWN]))
        more = ", ..." * (oracle.n > _PAIRS_SHOWN)
        return oracle, f"Each cost goes to the two cities in its name. They are {cities}{more}"
    if oracle._cost_map is not None:
        return oracle, ""
    pairs = (
        f"{column} -> {a} and {b}" for column, (a, b) in zip(columns, oracle.edges, strict=True)
    )
    return oracle, (
        f"Costs go to the pairs of cities in order: {', '.join(islice(pairs, 3))}, and so on. "
        "For another order, name each column after its two cities, as in km_Oslo_Bergen"
    )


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
