"""Finding columns by name or pattern."""

import csv
import logging
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path

from cilo_torch._names import fold, spaced

_SEPARATORS = ",;\t|"
_TITLE_LINES = 50


def matches(pattern: str, header: Sequence[str]) -> list[int]:
    """Find columns by exact name, or else ignoring case and spacing, or else as a pattern.

    Case counts only where the header has names that differ in nothing else.
    """
    if pattern in header:
        return [index for index, name in enumerate(header) if name == pattern]
    loose, strict = (_matching(pattern, header, form) for form in (fold, spaced))
    taken = {fold(header[index]) for index in strict}
    left_out = {fold(header[index]) for index in set(loose) - set(strict)}
    is_an_array = bool(strict) and fold(pattern) in left_out
    return strict if taken & left_out or is_an_array else loose


def _matching(pattern: str, header: Sequence[str], form: Callable[[str], str]) -> list[int]:
    wanted, names = form(pattern), list(enumerate(map(form, header)))
    return (
        [index for index, name in names if name == wanted]
        or [index for index, name in names if name and fnmatchcase(name, wanted)]
        or [index for index, name in names if name.startswith(f"{wanted}[")]
    )


def choose(path: Path, patterns: Sequence[str], header: Sequence[str]) -> list[int]:
    """The columns that the patterns name, in the patterns' order."""
    found = {pattern: matches(pattern, header) for pattern in patterns}
    if absent := ", ".join(repr(pattern) for pattern, columns in found.items() if not columns):
        hint = " (list several as [a,b])" if any("," in name for name in patterns) else ""
        raise ValueError(
            f"{path} has no column {absent}{hint}; its columns are {', '.join(header)[:1000]}"
        )
    ordered = (_by_number(path, columns, header) for columns in found.values())
    chosen = list(dict.fromkeys(index for columns in ordered for index in columns))
    uses = Counter(header)
    for index in chosen:
        if uses[header[index]] > 1:
            raise ValueError(f"{path} has several columns named {header[index]!r}")
    _refuse_ambiguous_case(path, found, header)
    return chosen


def _refuse_ambiguous_case(path: Path, found: dict[str, list[int]], header: Sequence[str]) -> None:
    asked: dict[int, str] = {}
    for pattern, columns in found.items():
        if set("*?") & set(pattern):
            continue
        if len({fold(header[index]) for index in columns}) < len(columns):
            names = ", ".join(repr(header[index]) for index in columns)[:200]
            raise ValueError(
                f"{path} has columns that differ only in case or spacing, so {pattern!r} could "
                f"mean any of {names}; write the name exactly"
            )
        other = asked.setdefault(columns[0], pattern)
        if other != pattern and fold(other) == fold(pattern):
            raise ValueError(
                f"{path} has one column {header[columns[0]]!r}, which cannot be both {other!r} "
                f"and {pattern!r}"
            )


def find_header(
    path: Path, lines: Iterable[str], patterns: Sequence[str]
) -> tuple[int, str, list[str]]:
    """The first line that names the most wanted columns: its number, separator and names.

    A CSV sniffer goes by shape alone, and would take a padded title for the header.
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


def _by_number(path: Path, columns: list[int], header: Sequence[str]) -> list[int]:
    """Sort names that differ only in one number, since a pivot table puts c10 before c2."""
    pieces = [re.split(r"(\d+)", fold(header[index])) for index in columns]
    if len({tuple(parts[::2]) for parts in pieces}) > 1 or len(pieces[0]) != 3:
        return columns
    numbers = {index: int(parts[1]) for index, parts in zip(columns, pieces, strict=True)}
    ordered = sorted(columns, key=numbers.__getitem__)
    if ordered != columns:
        logging.getLogger("cilo_torch").warning(
            "Taking the columns %s to %s in the order of their numbers, although %s has them in "
            "another order",
            *(header[ordered[0]], header[ordered[-1]], path),
        )
    return ordered
