"""Which of a problem's variables each cost column of a table belongs to."""

import re
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from itertools import product, takewhile

from cilo_torch._names import fold

Words = tuple[str | int, ...]
# For each column, the place of its variable, if it has one.
Owners = list[int | None]

_ADVICE = "name every cost after its variable, or list `predicted` in the costs' order"


def match_names(names: Sequence[str], others: Sequence[str]) -> list[int]:
    """Pair up two lists of names that stand for the same items, perhaps in another order.

    Case, punctuation and words that all names in a list share are ignored. If the names do not all
    pair up, the two lists are taken to be in the same order.

    Args:
        names: The names to look up.
        others: The names to find them among. There must be as many as in `names`.

    Returns:
        For each of `names`, the index of its partner in `others`.

    Raises:
        ValueError: If the lengths differ, or if only some names pair up and those show that the
            lists are not in the same order.

    Examples:
        >>> from cilo_torch.oracles import match_names
        >>> match_names(["price_tea", "price_milk"], ["Milk in stock", "Tea in stock"])
        [1, 0]
    """
    if len(names) != len(others):
        raise ValueError(
            f"the two lists of names must have the same length, got {len(names)} and {len(others)}"
        )
    ours, theirs = [*map(_words, names)], [*map(_words, others)]
    sides = (
        [ours, *_without_shared_words(ours, theirs)],
        [theirs, *_without_shared_words(theirs, ours)],
    )
    guesses = [_owners(names, others), *(_owners(*pair) for pair in product(*sides))]
    for owners in guesses:
        if None not in owners:
            return [owner for owner in owners if owner is not None]
    # Numbers may only be counting, from 0 on one side and from 1 on the other.
    if None not in (owners := _owners(_counted(ours), _counted(theirs))):
        return [owner for owner in owners if owner is not None]
    owners = min(guesses, key=lambda owners: owners.count(None))
    if any(owner not in (None, place) for place, owner in enumerate(owners)):
        alone = [name for name, owner in zip(names, owners, strict=True) if owner is None]
        spare = [other for place, other in enumerate(others) if place not in owners]
        raise ValueError(
            f"the names of {', '.join(alone)[:200]} match none of {', '.join(spare)[:200]}. "
            "They cannot be paired by position either, because the names that do match are in a "
            "different order; rename them to match"
        )
    return list(range(len(names)))


def _counted(names: list[Words]) -> list[tuple[int, ...]]:
    return [_parts(words)[1] for words in _counted_from_zero(names)]


def match(columns: list[str], variables: list[str], in_file_order: bool) -> tuple[list[int], str]:
    """The index of each column's variable, and a phrase that says how they were matched.

    Names decide if they pair up every column. Otherwise the order decides, unless some names or
    numbers contradict it, which is an error.

    Args:
        columns: The cost columns, or the items of a grouped table.
        variables: The same number of variables.
        in_file_order: Whether the variables are merely in the file's order. An order that the user
            chose counts for more than a loose likeness of names.
    """
    in_order = list(range(len(columns)))
    ours, theirs = [*map(_words, columns)], [*map(_words, variables)]
    # Items that are mere numbers may only be counting a group's rows.
    if not in_file_order and all(map(str.isdigit, columns)) and set(columns) != set(variables):
        return in_order, "in order"

    close = [_owners(columns, variables), _owners(ours, theirs)]
    shortened = [*_without_shared_words(ours, theirs)]
    close += [_owners(keys, theirs) for keys in shortened]
    stripped = list(product(shortened, _without_shared_words(theirs, ours)))
    indexed = [_owners(*pair) for pair in stripped]
    loose: list[Owners] = []
    if in_file_order:
        for key in (_run_together, _in_any_order, _counted_from_zero):
            loose += [_owners(key(first), key(second)) for first, second in stripped]
        loose.append(_by_telling_word(ours, theirs))
    for owners in (*close, *indexed, *loose):
        if set(owners) == set(in_order):
            return [owner for owner in owners if owner is not None], "by name or number"

    for owners in (*close, *indexed, loose[-1]) if in_file_order else close:
        for place, owner in enumerate(owners):
            if owner is not None and owner != place:
                raise ValueError(
                    f"by their order the costs of {columns[place]} would go to the variable "
                    f"{variables[place]}, but by name to {variables[owner]}; {_ADVICE}"
                )
    if in_file_order and (pair := _out_of_order(theirs)):
        raise ValueError(
            "the costs' names do not match the variables' names, and pairing them in order is "
            f"unsafe because the file has {variables[pair[0]]} before {variables[pair[1]]}; "
            f"{_ADVICE}"
        )
    return in_order, "in order"


def _words(name: str) -> Words:
    """ship[a,01], ship(a_1) and shipA1 all have the words ship, a and 1."""
    spaced = fold(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))
    return tuple(int(w) if w.isdecimal() else w for w in re.findall(r"\d+|[^\W\d_]+", spaced))


def _owners(columns: Sequence[Hashable], variables: Sequence[Hashable]) -> Owners:
    """Pair the keys that occur just once on each side."""
    uses = Counter(columns), Counter(variables)
    places = {key: place for place, key in enumerate(variables)}
    return [places[key] if key and uses[0][key] == uses[1][key] == 1 else None for key in columns]


def _without_shared_words(names: list[Words], others: list[Words]) -> Iterator[list[Words]]:
    """Yield the names with their common words removed, for several meanings of "common"."""
    start = _shared_start(names)
    end = _shared_start([words[start:][::-1] for words in names])
    yield [words[start : len(words) - end] for words in names]
    shared = set(names[0]).intersection(*names)
    # A word that all hold may still be an index, as `a` is in from_a_to_b and from_b_to_a.
    for dropped in (shared.difference(*others), shared, {w for w in shared if isinstance(w, str)}):
        yield [tuple(word for word in words if word not in dropped) for words in names]


def _shared_start(names: list[Words]) -> int:
    return len([*takewhile(lambda words: len(set(words)) == 1, zip(*names, strict=False))])


def _parts(words: Words) -> tuple[tuple[str, ...], tuple[int, ...]]:
    letters = tuple(word for word in words if isinstance(word, str))
    return letters, tuple(word for word in words if isinstance(word, int))


def _run_together(names: list[Words]) -> list[Words]:
    """New York is newyork, and the numbers may come first or last."""
    return [("".join(letters), *numbers) for letters, numbers in map(_parts, names)]


def _in_any_order(names: list[Words]) -> list[Words]:
    return [(*sorted(letters), *numbers) for letters, numbers in map(_parts, names)]


def _counted_from_zero(names: list[Words]) -> list[Words]:
    """Each number less the lowest in its position, since one side may count from 1."""
    parts = [*map(_parts, names)]
    lowest: dict[int, int] = {}
    for _, numbers in parts:
        for position, number in enumerate(numbers):
            lowest[position] = min(number, lowest.get(position, number))
    return [
        (*letters, *(number - lowest[position] for position, number in enumerate(numbers)))
        for letters, numbers in parts
    ]


def _by_telling_word(columns: list[Words], variables: list[Words]) -> Owners:
    """Pair names by a word that no other name holds, as in `corn price` and `acres of corn`."""
    uses = [Counter(w for words in side for w in set(words)) for side in (columns, variables)]
    telling = {
        word: place
        for place, words in enumerate(variables)
        for word in _parts(words)[0]
        if uses[0][word] == uses[1][word] == 1
    }
    found = ({telling[word] for word in words if word in telling} for words in columns)
    return [places.pop() if len(places) == 1 else None for places in found]


def _out_of_order(names: list[Words]) -> tuple[int, int] | None:
    """The places of two names such as run_10 and run_2, where the higher number comes first."""
    latest: dict[tuple[str, ...], int] = {}
    for place, (letters, numbers) in enumerate(map(_parts, names)):
        if letters in latest and _parts(names[latest[letters]])[1] > numbers:
            return latest[letters], place
        latest[letters] = place
    return None
