"""Finding columns by name or pattern."""

import csv
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path

_SEPARATORS = ",;\t|"
_TITLE_LINES = 50


def matches(pattern: str, header: Sequence[str]) -> list[int]:
    """Columns with exactly this name, else with it in any case or spacing, else that match it."""
    if pattern in header:
        return [index for index, name in enumerate(header) if name == pattern]
    wanted, names = _fold(pattern), list(enumerate(map(_fold, header)))
    return (
        [index for index, name in names if name == wanted]
        or [index for index, name in names if name and fnmatchcase(name, wanted)]
        or [index for index, name in names if name.startswith(f"{wanted}[")]
    )


def choose(path: Path, patterns: Sequence[str], header: Sequence[str]) -> list[int]:
    """The columns that the patterns name, in the patterns' order."""
    found = {pattern: matches(pattern, header) for pattern in patterns}
    if absent := ", ".join(repr(pattern) for pattern, columns in found.items() if not columns):
        raise ValueError(
            f"{path} has no column {absent}; its columns are {', '.join(header)[:1000]}"
        )
    chosen = list(dict.fromkeys(index for columns in found.values() for index in columns))
    for index in chosen:
        if header.count(header[index]) > 1:
            raise ValueError(f"{path} has several columns named {header[index]!r}")
    return chosen


def find_header(
    path: Path, lines: Iterable[str], patterns: Sequence[str]
) -> tuple[int, str, list[str]]:
    """The first line that names the most wanted columns: its number, separator and names.

    A sniffer, which goes by shape alone, takes a padded title for the header.
    """
    most, best = -1, None
    for number, line in enumerate(islice(lines, _TITLE_LINES), 1):
        text = [line.lstrip("\ufeff")[:130_000]]  # The csv module takes no longer cell.
        splits = {
            mark: next(csv.reader(text, delimiter=mark, skipinitialspace=True))
            for mark in _SEPARATORS
        }
        for separator, cells in sorted(splits.items(), key=lambda split: -len(split[1])):
            header = [name.strip() for name in cells]
            found = sum(bool(matches(pattern, header)) for pattern in patterns)
            if found > most and any(header):
                most, best = found, (number, separator, header)
        if most == len(patterns):
            break
    if best is None:
        raise ValueError(f"{path} is empty")
    return best


def _fold(name: str) -> str:
    return " ".join(name.split()).casefold()
