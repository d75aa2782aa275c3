"""Comparing names that people typed, and counting things in messages."""

import unicodedata


def fold(name: str) -> str:
    return spaced(name).casefold()


def spaced(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).split())


def how_many(count: int, noun: str) -> str:
    """As in "1 row" and "2 rows"."""
    return f"{count} {noun}{'s' * (int(count) != 1)}"
