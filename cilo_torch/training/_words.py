"""Wording that messages share."""


def counted(number: int, noun: str) -> str:
    """The number with its noun, as in "1 row" or "2 rows"."""
    return f"{number:,} {noun}{'s' * (number != 1)}"
