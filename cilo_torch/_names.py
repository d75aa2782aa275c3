"""Comparing names that people typed, and showing them in messages."""

import math
import sys
import unicodedata
from collections.abc import Sequence


def fold(name: str) -> str:
    return spaced(name).casefold()


def spaced(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).split())


def how_many(count: int, noun: str) -> str:
    """As in "1 row" and "2 rows"."""
    return f"{count} {noun}{'s' * (int(count) != 1)}"


def printable(value: object) -> str:
    """Text that standard output can take, though its encoding may lack some letters."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    return str(value).encode(encoding, "backslashreplace").decode(encoding)


def some(names: Sequence[str], most: int = 24) -> str:
    """The start of a list, for a message."""
    return ", ".join(name[:60] for name in names[:most]) + ", ..." * (len(names) > most)


def amount(value: float) -> str:
    """With at least three significant digits, and no more than a reader needs."""
    if abs(value) >= 100:
        return f"{value:,.0f}"
    return f"{value + 0.0:.3g}"


def percent(share: float) -> str:
    return f"{share:.2%}" if math.isfinite(share) else "n/a"
