"""How a table writes its numbers."""

import re
from collections.abc import Sequence

MISSING_MARKS = ("", "?", "na", "n/a", "#n/a", "nan", "null")

_SPACES = " \N{NO-BREAK SPACE}\N{THIN SPACE}\N{NARROW NO-BREAK SPACE}\N{FIGURE SPACE}"
_APOSTROPHES = "'\N{RIGHT SINGLE QUOTATION MARK}"
# Marks that look alike stand for each other, since a user cannot tell which one a file has.
_THOUSANDS = {",": ",", ".": ".", "space": _SPACES} | {
    mark: alike for alike in (_SPACES, _APOSTROPHES) for mark in alike
}
CURRENCIES = "$€£¥￥₹₩₽₺₪"
# As East Asian keyboards type them.
FULL_WIDTH = "０１２３４５６７８９．，－", "0123456789.,-"


class Notation:
    """The marks in a table's numbers, and those of a missing value.

    With `is_formatted`, a number may look as a spreadsheet shows it: with a currency sign, with
    brackets or a minus at the end if it is negative, and with its digits grouped by any mark.

    Attributes:
        group_marks: The characters that may group digits.
        own_missing: The user's marks of a missing value, in lower case.
        missing: Those and the usual ones.
        pattern: A regular expression for a number, which DuckDB reads too.
        marks: The characters of a number that are not plain. The first three stand for those of
            `PLAIN_MARKS`, and the rest for nothing.
    """

    PLAIN_MARKS = "--."

    def __init__(
        self,
        decimal: str = ".",
        thousands: str | None = None,
        missing: Sequence[str] = (),
        is_formatted: bool = False,
    ) -> None:
        if decimal not in (".", ","):
            raise ValueError(f"decimal must be '.' or ',', got {decimal!r}")
        if thousands is not None and thousands not in _THOUSANDS:
            raise ValueError(
                f"thousands must be a comma, a point, a space or an apostrophe, got {thousands!r}"
            )
        if thousands == decimal:
            raise ValueError(
                f"`thousands` and `decimal` are both {decimal!r}; set `decimal` to "
                f"{_other(decimal)!r} if {decimal!r} groups the digits"
            )
        self.decimal, self.thousands, self.is_formatted = decimal, thousands, is_formatted
        any_mark = (_other(decimal) + _SPACES + _APOSTROPHES) * is_formatted
        self.group_marks = any_mark if thousands is None else _THOUSANDS[thousands]
        self.marks = f"−({decimal}){self.group_marks}{CURRENCIES}{_SPACES}\t"
        self.own_missing = [mark.strip().lower() for mark in missing]
        self.missing = [*MISSING_MARKS, *self.own_missing]

        whole = "[0-9]+"
        if self.group_marks:
            mark = f"[{self.group_marks}]"
            whole += f"|[1-9][0-9]{{0,2}}(?:{mark}[0-9]{{3}})+"
            whole += f"|[1-9][0-9]?(?:{mark}[0-9]{{2}})+{mark}[0-9]{{3}}"  # India's 12,34,567.
        digits = f"(?:(?:{whole})(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)"
        self.pattern = f"[-+−]?{digits}(?:[eE][-+−]?[0-9]+)?"
        if is_formatted:
            sign = f"(?:[{_SPACES}]*[{CURRENCIES}][{_SPACES}]*)?"
            forms = f"[-+−]?{sign}{digits}|[(]{sign}{digits}{sign}[)]|{digits}{sign}-"
            self.pattern = f"(?:{self.pattern}|{sign}(?:{forms}){sign})"

    def formatted(self) -> list["Notation"]:
        """The formatted notations to try. A stated `thousands` mark leaves only one."""
        decimals = self.decimal if self.thousands else ".,"
        return [Notation(each, self.thousands, self.own_missing, True) for each in decimals]

    def value(self, cell: str) -> float | None:
        """The number that a trimmed cell holds, if it is one."""
        cell = cell.translate(str.maketrans(*FULL_WIDTH)) if self.is_formatted else cell
        if not re.fullmatch(self.pattern, cell):
            return None
        plain = cell.translate(str.maketrans(self.marks[:3], self.PLAIN_MARKS, self.marks[3:]))
        return -float(plain[:-1]) if plain.endswith("-") else float(plain)

    def advice(self, cell: str) -> str | None:
        """What is wrong with the marks of a cell that has only digits and marks."""
        if not re.fullmatch(rf"[-+−]?[\d.,{_SPACES}{_APOSTROPHES}]*\d", cell):
            return None
        return (
            f"the table's `decimal` mark is taken to be {self.decimal!r}, and a `thousands` mark "
            "must be followed by three digits; write all numbers alike, or correct those settings"
        )


def _other(decimal: str) -> str:
    return "," if decimal == "." else "."
