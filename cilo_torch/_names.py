"""Comparing names that people typed, and showing them in messages."""

import sys
import unicodedata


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
