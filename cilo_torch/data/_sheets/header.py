"""Finding columns by name or pattern."""

import csv
import logging
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from itertools import islice, zip_longest
from pathlib import Path

from cilo_torch._names import fold, spaced
from cilo_torch.data._sheets.notation import Notation

_SEPARATORS = ",;\t|"
_TITLE_LINES = 50
_UNDERLINE = re.compile(r"[\s|+]*[-=]{3}[-=\s|+]*")

_log = logging.getLogger("cilo_torch")


def matches(pattern: str, header: Sequence[str]) -> list[int]:
    """Find columns by exact name, or else ignoring case and spacing, or else as a pattern.

    Case counts only where the header has names that differ in nothing else. As a last resort, an
    underscore is a space.
    """
    if pattern in header:
        return [index for index, name in enumerate(header) if name == pattern]
    loose, strict = (_matching(pattern, header, form) for form in (fold, spaced))
    taken = {fold(header[index]) for index in strict}
    left_out = {fold(header[index]) for index in set(loose) - set(strict)}
    is_an_array = bool(strict) and fold(pattern) in left_out
    found = strict if taken & left_out or is_an_array else loose
    return found or _matching(pattern, header, loosely)


def loosely(name: str) -> str:
    return fold(name.replace("_", " "))


def _matching(pattern: str, header: Sequence[str], form: Callable[[str], str]) -> list[int]:
    wanted, names = form(pattern), list(enumerate(map(form, header)))
    return (
        [index for index, name in names if name == wanted]
        or [index for index, name in names if name and fnmatchcase(name, wanted)]
        or [index for index, name in names if name.startswith(f"{wanted}[")]
    )


def choose(path: Path | str, patterns: Sequence[str], header: Sequence[str]) -> list[int]:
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


def _refuse_ambiguous_case(
    path: Path | str, found: dict[str, list[int]], header: Sequence[str]
) -> None:
    asked: dict[int, str] = {}
    for pattern, columns in found.items():
        if set("*?") & set(pattern):
            continue
        if len({loosely(header[index]) for index in columns}) < len(columns):
            names = ", ".join(repr(header[index]) for index in columns)[:200]
            raise ValueError(
                f"{path} has columns that differ only in case or spacing, so {pattern!r} could "
                f"mean any of {names}; write the name exactly"
            )
        other = asked.setdefault(columns[0], pattern)
        if other != pattern and loosely(other) == loosely(pattern):
            raise ValueError(
                f"{path} has one column {header[columns[0]]!r}, which cannot be both {other!r} "
                f"and {pattern!r}"
            )


def find_header(
    path: Path, file: Iterable[str], patterns: Sequence[str], notation: Notation
) -> tuple[int, str, list[str]]:
    """The first row that names the most wanted columns: its last line, separator and names.

    A CSV sniffer goes by shape alone, and would take a padded title for the header.
    """
    # The csv module takes no longer cell.
    lines = [line.lstrip("\ufeff")[:130_000] for line in islice(file, _TITLE_LINES + 20)]
    most, best = -1, None
    for start in range(min(len(lines), _TITLE_LINES)):
        rows = {mark: next(_rows(lines, start, mark)) for mark in _SEPARATORS}
        for mark, (_, header) in sorted(rows.items(), key=lambda row: -len(row[1][1])):
            found = sum(bool(matches(pattern, header)) for pattern in patterns)
            if found > most and any(header):
                most, best = found, (start, mark)
        if most == len(patterns):
            break
    if best is None:
        raise ValueError(f"{path} is empty")
    (end, header), *below = _rows(lines, *best)
    for place, (line, cells) in enumerate(below):
        names_index = place > 0 and any(cells[:1]) and not any(cells[1:]) and cells[0].isalpha()
        if not (
            names_index
            or _continues_header(cells, [row for _, row in below[place + 1 :]], notation)
        ):
            break
        end = line
        if _UNDERLINE.fullmatch(cells[0]):
            continue
        if names_index:  # As pandas names its index, under several rows of names.
            header[0] = cells[0]
        elif len({*filter(None, header)}) < len([*filter(None, header)]):
            header = [" ".join(pair).strip() for pair in zip_longest(header, cells, fillvalue="")]
        else:
            _log.warning("Taking line %d of %s for units, and not for data", end, path)
    return end, best[1], header


def _rows(lines: list[str], start: int, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Each row with the line that it ends on. A quote that stays open ends with its line."""
    while start < len(lines):
        for end in (len(lines), start + 1):
            strict = end > start + 1
            reader = csv.reader(
                lines[start:end], delimiter=separator, skipinitialspace=True, strict=strict
            )
            with suppress(csv.Error):
                cells = next(reader)
                break
        else:
            cells = []
        start += max(reader.line_num, 1)
        yield start, [cell.replace("\n", " ").strip() for cell in cells]


def _continues_header(cells: list[str], later: list[list[str]], notation: Notation) -> bool:
    """Whether a row has only words that no later row repeats, above columns of numbers."""
    words = {cell for cell in cells if cell}
    if words and all(map(_UNDERLINE.fullmatch, words)):
        return True
    if not words or any(
        re.match(r"\W*\d", word) or word.lower() in notation.missing for word in words
    ):
        return False
    numeric = {
        at for row in later for at, cell in enumerate(row) if notation.value(cell) is not None
    }
    is_above_numbers = any(cells[at] for at in numeric if at < len(cells))
    return (
        is_above_numbers and any(cells[1:]) and not words & {cell for row in later for cell in row}
    )


def _by_number(path: Path | str, columns: list[int], header: Sequence[str]) -> list[int]:
    """Sort names that differ only in one number, since a pivot table puts c10 before c2."""
    pieces = [re.split(r"(\d+)", fold(header[index])) for index in columns]
    if len({tuple(parts[::2]) for parts in pieces}) > 1 or len(pieces[0]) != 3:
        return columns
    numbers = {index: int(parts[1]) for index, parts in zip(columns, pieces, strict=True)}
    ordered = sorted(columns, key=numbers.__getitem__)
    if ordered != columns:
        _log.warning(
            "Taking the columns %s to %s in the order of their numbers, although %s has them in "
            "another order",
            *(header[ordered[0]], header[ordered[-1]], path),
        )
    return ordered
