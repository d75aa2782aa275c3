"""Cost maps that give each predicted cost to one named variable."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from cilo_torch.oracles._contract.oracle import Oracle

MOST_MAP_ENTRIES = 100_000_000


def require_small_map(variables: int, costs: int) -> None:
    if variables * costs > MOST_MAP_ENTRIES:
        raise ValueError(
            f"the map from {costs:,} predicted costs to {variables:,} variables would have "
            f"{variables * costs:,} entries; the limit is {MOST_MAP_ENTRIES:,}"
        )


def selecting(places: Sequence[int], count: int) -> NDArray[np.float64] | None:
    """The map that gives the costs to the variables at these places. None is the identity."""
    if list(places) == list(range(count)):
        return None
    require_small_map(count, len(places))
    cost_map = np.zeros((count, len(places)))
    cost_map[places, range(len(places))] = 1
    return cost_map


def predicted_names(oracle: Oracle) -> list[str] | None:
    """The variable that each cost belongs to, where each has a name of its own, as in a file."""
    naming, places = oracle._naming, _places(oracle)
    if naming is None or any(naming.shapes.values()) or places is None:
        return None
    names = dict(zip(naming.places, naming.shapes, strict=True))
    return [names[place] for place in places] if all(place in names for place in places) else None


def choose_costs(oracle: Oracle, order: list[int]) -> None:
    """Keep these of the oracle's costs, in this order."""
    if oracle._cost_map is None:
        oracle._set_objective(selecting(order, oracle.dim), oracle._known_costs)
    elif order != list(range(oracle.dim)):
        oracle._set_objective(oracle._cost_map[:, order], oracle._known_costs)


def drop_helper_costs(oracle: Oracle, dim: int) -> None:
    """Give helper variables the file's own costs, if that leaves `dim` costs to predict."""
    helpers = oracle._naming.helper_costs if oracle._naming else {}
    if not helpers:
        return
    places = _places(oracle) or []
    kept = [cost for cost, place in enumerate(places) if place not in helpers]
    if len(kept) == dim < oracle.dim:
        known = np.zeros(oracle._variable_count)
        for place in helpers.keys() & set(places):
            known[place] = helpers[place]
        choose_costs(oracle, kept)
        before = 0 if oracle._known_costs is None else oracle._known_costs
        oracle._set_objective(oracle._cost_map, before + known)


def _places(oracle: Oracle) -> list[int] | None:
    """The place of each cost's variable, or None if a cost belongs to several or to none."""
    if oracle._cost_map is None:
        return list(range(oracle.dim))
    used = oracle._cost_map != 0
    return used.argmax(0).tolist() if (used.sum(0) == 1).all() else None
