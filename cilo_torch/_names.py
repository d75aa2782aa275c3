"""Comparing names that people typed."""

import unicodedata


def fold(name: str) -> str:
    return spaced(name).casefold()


def spaced(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).split())
