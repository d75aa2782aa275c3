"""Cities with names of their own, and pairs of them in any order."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import chain

import numpy as np

from cilo_torch._kernel import Indices

City = str | int
Pair = tuple[City, City]


def numbered(edges: Sequence[Pair]) -> tuple[list[City], Indices]:
    """The cities as they first appear, and each edge's place in the order of `combinations`."""
    if any(isinstance(edge, str) or len(edge) != 2 for edge in edges):
        raise ValueError("edges must be a list of pairs of cities")
    cities = list(dict.fromkeys(chain(*edges)))
    n, number = len(cities), {city: place for place, city in enumerate(cities)}
    low, high = np.sort(np.array([[number[a], number[b]] for a, b in edges]).reshape(-1, 2)).T
    places = low * (2 * n - low - 1) // 2 + high - low - 1
    if (low == high).any() or not len(set(places)) == len(edges) == n * (n - 1) // 2:
        raise ValueError(
            f"edges must list each of the {n * (n - 1) // 2} pairs of its {n} cities exactly once, "
            "in either direction"
        )
    return cities, places


def pairs_in_names(names: Sequence[str], n: int) -> list[Pair] | None:
    """The two cities in each name, as in km_Oslo_to_New_York, if they make every pair once."""
    words = [re.findall(r"[^\W_]+", name) for name in names]
    shared = set(words[0]).intersection(*words)
    own = [[word for word in each if word not in shared] for each in words]
    splits = [[(" ".join(w[:at]), " ".join(w[at:])) for at in range(1, len(w))] for w in own]
    uses = Counter(chain.from_iterable(chain(*splits)))
    pairs: list[Pair] = []
    for choices in splits:
        pairs += [pair for pair in choices if uses[pair[0]] == uses[pair[1]] == n - 1][:1]
    try:
        numbered(pairs)
    except ValueError:
        return None
    return pairs if len(pairs) == len(names) else None
