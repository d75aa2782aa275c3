"""Splitting the lines of an LP file into names, numbers and operators."""

import re
from collections.abc import Iterator
from io import StringIO

from cilo_torch.oracles._adapters.formats.restated import LineError

COMPARISONS = {
    **dict.fromkeys(["<", "<=", "=<"], "<="),
    **dict.fromkeys([">", ">=", "=>"], ">="),
    **dict.fromkeys(["=", "=="], "="),
}
SIGNS = {"+", "-"}
OPERATORS = {*COMPARISONS, *SIGNS, "->", *":[]*^"}
NUMBER = re.compile(r"(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")

# An index may hold anything, as in ship[San-Diego,1].
_NAME = re.compile(r"(?![0-9\[]|\.[0-9])(?:\[[^\[\]]*\]|\([^()\s]*\)|[^\s:<>=+\-*^\[\]])+")
_WORD = re.compile(rf"{NUMBER.pattern}|{_NAME.pattern}|[<>=]=|=[<>]|->|\S")
# What stands between spaces, other than spaces inside an index.
_CHUNK = re.compile(r"(?:(?<=[\w\])])\[[^\[\]]*\]|\S)+")


def lines_of_words(text: str, writer: str | None) -> Iterator[tuple[int, bool, list[str]]]:
    """Each line that says something: its number, whether it is indented, and its words."""
    splits = _splits(text, writer)
    for number, indented, chunks in _lines_of_chunks(text):
        words = [word for chunk in chunks for word in splits[chunk]]
        if chunks[0][1:].endswith(":"):
            words[: len(splits[chunks[0]])] = chunks[0][:-1], ":"
        yield number, indented, words


def _lines_of_chunks(text: str) -> Iterator[tuple[int, bool, list[str]]]:
    for number, whole in enumerate(StringIO(text), 1):
        line = whole.partition("\\")[0]
        if chunks := _CHUNK.findall(line) if "[" in line else line.split():
            yield number, line[0].isspace(), chunks


def _splits(text: str, writer: str | None) -> dict[str, list[str]]:
    """The words in each chunk. People write `2x` and `a-b` as terms, but tools as names."""
    distinct = {chunk for *_, chunks in _lines_of_chunks(text) for chunk in chunks}
    splits = {chunk: _WORD.findall(chunk) for chunk in distinct}
    plain = {chunk for chunk, words in splits.items() if len(words) == 1}
    doubtful = {c for c in splits.keys() - plain if c[0] not in "+-<>=[]*^:" and c[-1] != ":"}
    names: set[str] = set()
    terms: dict[str, int] = {}
    for number, _, chunks in _lines_of_chunks(text) if doubtful else ():
        for place, chunk in enumerate(chunks):
            if chunk not in doubtful:
                continue
            words = splits[chunk]
            if place == 0 and words[1] == ":":
                words = words[2:]
            is_new = any(_NAME.fullmatch(word) and word not in plain for word in words)
            may_be_name = writer == "Gurobi" or (writer is not None and SIGNS.isdisjoint(words))
            if (may_be_name and is_new) or _follows_coefficient(chunks, place):
                names.add(chunk)
            elif writer == "Gurobi" and {*COMPARISONS, ":"}.isdisjoint(splits[chunk]):
                terms.setdefault(chunk, number)
    for chunk, number in terms.items():
        if chunk not in names:
            raise LineError(
                number,
                f"{chunk!r} may be one name or may mean {' '.join(splits[chunk])!r}; "
                "put in the spaces, or write the model as MPS",
            )
    return splits | {name: [name] for name in names}


def _follows_coefficient(chunks: list[str], place: int) -> bool:
    """Whether this is a name that starts with a digit, as in `3 1st`."""
    return bool(
        place
        and chunks[place][0].isdigit()
        and NUMBER.fullmatch(chunks[place - 1].lstrip("+-"))
        and (place == 1 or chunks[place - 2][-1] not in "<>=")
    )
