"""The one rule by which two lists of names are paired."""

import re
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, pairwise
from operator import sub

from cilo_torch._names import fold, some

Words = tuple[str | float, ...]


@dataclass(frozen=True)
class Names:
    """A list of names.

    Attributes:
        what: What they are, for a message, as in "the cost columns".
        is_ordered: Whether their order was chosen, and is not merely that of a file.
        counts: Whether numbers in the names may stand for their places.
    """

    what: str
    names: Sequence[str]
    is_ordered: bool = False
    counts: bool = True

    def __str__(self) -> str:
        return f"{self.what} ({some(self.names)})"

    def without(self, places: set[int]) -> "Names":
        return replace(self, names=[n for at, n in enumerate(self.names) if at not in places])


def match_names(names: Sequence[str], others: Sequence[str]) -> list[int]:
    """Pair up two lists of names that stand for the same items, perhaps in another order.

    Case, punctuation and the words that all names of a list share are ignored. If what is left is
    the same on both sides, that pairs them. If the two sides differ only in their numbers, they are
    paired in numeric order. Tables are matched to problems by this same rule.

    Args:
        names: The names to look up.
        others: The names to find them among.

    Returns:
        For each of `names`, the index of its partner in `others`.

    Raises:
        ValueError: If the names do not settle every pair.

    Examples:
        >>> from cilo_torch.oracles import match_names
        >>> match_names(["price_tea", "price_milk"], ["Milk in stock", "Tea in stock"])
        [1, 0]
    """
    return pair(Names("the names", names), Names("the others", others), {})


def pair(ours: Names, theirs: Names, pairs: Mapping[str, str] | None) -> list[int]:
    """For each of our names, the place of its partner. `pairs` has those that the user stated."""
    if len(ours.names) != len(theirs.names):
        raise ValueError(
            f"{ours} must pair up with {theirs}, but there are {len(ours.names)} and "
            f"{len(theirs.names)}"
        )
    places = {name: place for place, name in enumerate(theirs.names)}
    partners = ((pairs or {}).get(name, "") for name in ours.names)
    stated = {at: places[partner] for at, partner in enumerate(partners) if partner in places}
    if len(taken := set(stated.values())) < len(stated):
        raise ValueError(f"`pairs` gives two of {ours} the same partner")
    rest = _by_rule(ours.without(set(stated)), theirs.without(taken))
    if rest is None:
        example = ", ".join(f'"{a}": "{b}"' for a, b in [*zip(ours.names, theirs.names)][:24])  # noqa: B905
        raise ValueError(
            f"the names do not say how {ours} pair up with {theirs}. Give them matching names, or "
            "state the pairs in `pairs` (on the command line, --data.pairs). In their present "
            f"order, they would be {{{example}{', ...' * (len(ours.names) > 24)}}}"
        )
    free = [place for place in range(len(theirs.names)) if place not in taken]
    found = (free[place] for place in rest)
    return [stated[at] if at in stated else next(found) for at in range(len(ours.names))]


def in_order_of(ours: Names, theirs: Names, pairs: Mapping[str, str] | None) -> list[int]:
    """For each of their names, the place of its partner among ours."""
    partners = pair(ours, theirs, pairs)
    return sorted(range(len(partners)), key=partners.__getitem__)


def counts_up(names: Sequence[str]) -> bool:
    """Whether the names differ only in numbers or times, which rise."""
    return len(names) < 2 or _numeric_order(names) == list(range(len(names)))


def short_names(names: Sequence[str]) -> list[Words]:
    """What tells each name from the others, as "rail" does for cost_rail."""
    words = [*map(_words, names)]
    return _without(words, _shared(words))


def whole_name(name: str) -> Words:
    return _without([_words(name)], set())[0]


def _by_rule(ours: Names, theirs: Names) -> list[int] | None:
    by_words = [_partners(*keys) for keys in _keys(ours.names, theirs.names)]
    if None in by_words[0] and _has_slip(ours, theirs):
        return None
    attempts = list(by_words)
    if ours.names and ours.counts and theirs.counts:
        attempts.append(_partners(*_ranked(ours.names, theirs.names)))
    for partners in attempts:
        if None not in partners:
            return partners  # type: ignore[return-value]
    first, second = (_order(each) for each in (ours, theirs))
    if first is None or second is None:
        return None
    in_order = [partner for _, partner in sorted(zip(first, second, strict=True))]
    by_words += _among_the_rest(ours.names, theirs.names)
    is_denied = any(
        partner not in (None, place)
        for partners in by_words
        for partner, place in zip(partners, in_order, strict=True)
    )
    # Two lists of numbers that did not pair up have different shapes, such as 2 × 3 and 3 × 2.
    return None if is_denied or not (ours.is_ordered or theirs.is_ordered) else in_order


def _among_the_rest(ours: Sequence[str], theirs: Sequence[str]) -> Iterator[list[int | None]]:
    """The partners by step 1, once the names that are on both sides are set aside."""
    same = set(ours) & set(theirs)
    own, other = ([name for name in names if name not in same] for names in (ours, theirs))
    for keys in _keys(own, other) if same else ():
        found = {
            n: other[at] for n, at in zip(own, _partners(*keys), strict=True) if at is not None
        }
        yield [theirs.index(found[name]) if name in found else None for name in ours]


def _has_slip(ours: Names, theirs: Names) -> bool:
    """If some names are the very same, the rest are slips, unless one side counts from 1."""
    numbers = (sorted(_parts(_words(name))[1] for name in side.names) for side in (ours, theirs))
    shifts = {tuple(map(sub, a, b)) for a, b in zip(*numbers, strict=True)}
    return len(shifts) > 1 and not set(ours.names).isdisjoint(theirs.names)


def _order(names: Names) -> list[int] | None:
    if names.is_ordered:
        return list(range(len(names.names)))
    return _numeric_order(names.names) if names.counts else None


def _numeric_order(names: Sequence[str]) -> list[int] | None:
    letters, numbers = zip(*(_parts(_words(name)) for name in names), strict=True)
    order = sorted(range(len(names)), key=numbers.__getitem__)
    rises = all(numbers[a] < numbers[b] for a, b in pairwise(order))
    return order if len(set(letters)) == 1 and rises else None


def _words(name: str) -> Words:
    """ship[a,01], ship(a_1) and shipA1 all have the words ship, a and 1."""
    spaced = fold(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))
    found = re.findall(r"^-\d+(?:\.\d+)?$|(?<![\d.])\d+\.\d+(?![\d.])|\d+|[^\W\d_]+", spaced)
    return tuple(float(word) if word[-1].isdecimal() else word for word in found)


def _keys(*lists: Sequence[str]) -> Iterator[Sequence[Sequence[Hashable]]]:
    yield lists
    words = [[*map(_words, names)] for names in lists]
    shared = [*map(_shared, words)]
    yield [*map(_without, words, shared)]
    # A word that both sides have throughout may still count, as "a" does in a_to_b and b_to_a.
    yield [_without(each, own - set.intersection(*shared)) for each, own in zip(words, shared)]  # noqa: B905


def _ranked(*lists: Sequence[str]) -> list[list[Words]]:
    """Each name's own letters, and the ranks of its numbers, since one side may count from 1."""
    parts = [[*map(_parts, map(_words, names))] for names in lists]
    is_grid = len({len(numbers) for side in parts for _, numbers in side}) == 1
    keys = []
    for side in parts:
        letters, numbers = zip(*side, strict=True)
        ranks = [*map(_ranks, zip(*numbers, strict=True))] if is_grid else [_ranks(numbers)]
        keys.append([*zip(_without(letters, _shared(letters)), *ranks, strict=True)])
    return keys


def _ranks(values: Sequence[Hashable]) -> list[int]:
    ranks = {value: rank for rank, value in enumerate(sorted(set(values)))}  # type: ignore[type-var]
    return [ranks[value] for value in values]


def _parts(words: Words) -> tuple[Words, Words]:
    letters = tuple(word for word in words if isinstance(word, str))
    return letters, tuple(word for word in words if not isinstance(word, str))


def _shared(names: Sequence[Words]) -> set[str | float]:
    return set(names[0]).intersection(*names) if names else set()


def _without(names: Sequence[Words], dropped: set[str | float]) -> list[Words]:
    """Neighbouring words are joined, so that New York is newyork."""
    runs = (groupby((w for w in words if w not in dropped), type) for words in names)
    return [
        tuple(w for kind, run in each for w in (["".join(run)] if kind is str else run))  # type: ignore[arg-type]
        for each in runs
    ]


def _partners(ours: Sequence[Hashable], theirs: Sequence[Hashable]) -> list[int | None]:
    """Pair the keys that occur just once on each side."""
    uses = Counter(ours), Counter(theirs)
    places = {key: place for place, key in enumerate(theirs)}
    return [places[key] if uses[0][key] == uses[1][key] == 1 else None for key in ours]
