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


class Notation:
    """The marks in a table's numbers, and those of a missing value.

    Attributes:
        group_marks: The characters that may group digits. Empty without `thousands`.
        own_missing: The user's marks of a missing value, in lower case.
        missing: Those and the usual ones.
        pattern: A regular expression for a whole number or decimal, which DuckDB reads too.
    """

    def __init__(
        self, decimal: str = ".", thousands: str | None = None, missing: Sequence[str] = ()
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
        self.decimal, self.thousands = decimal, thousands
        self.group_marks = "" if thousands is None else _THOUSANDS[thousands]
        self.own_missing = [mark.strip().lower() for mark in missing]
        self.missing = [*MISSING_MARKS, *self.own_missing]

        whole = "[0-9]+"
        if self.group_marks:
            mark = f"[{self.group_marks}]"
            whole += f"|[1-9][0-9]{{0,2}}(?:{mark}[0-9]{{3}})+"
            whole += f"|[1-9][0-9]?(?:{mark}[0-9]{{2}})+{mark}[0-9]{{3}}"  # India's 12,34,567.
        digits = f"(?:{whole})(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+"
        self.pattern = f"[-+−]?(?:{digits})(?:[eE][-+−]?[0-9]+)?"

    def value(self, cell: str) -> float | None:
        """The number that a trimmed cell holds, if it is one."""
        if not re.fullmatch(self.pattern, cell):
            return None
        return float(cell.translate(str.maketrans("−" + self.decimal, "-.", self.group_marks)))

    def advice(self, cell: str) -> str | None:
        """Advice on the settings that would make an unreadable cell a number, if any would."""
        fixes = []
        for decimal in (self.decimal, _other(self.decimal)):
            for thousands in (None, _other(decimal), " ", "'"):
                other = Notation(decimal, thousands)
                if other.value(cell) is not None:
                    changes = [f"`thousands` to {thousands!r}"] if thousands else []
                    changes += [f"`decimal` to {decimal!r}"] * (decimal != self.decimal)
                    fixes.append(f"if it means {other.value(cell):.15g}, set ")
                    fixes[-1] += " and ".join(changes)
                    break
        if self.thousands is not None and re.search(rf"\d[{self.group_marks}]+\d", cell):
            fixes.insert(0, f"its `thousands` mark {self.thousands!r} may be out of place")
        elif not fixes and re.fullmatch(rf"[-+−]?\d[\d.,{_SPACES}{_APOSTROPHES}]*", cell):
            fixes.append("its separators fit no setting of `thousands` and `decimal`")
        return "; ".join(fixes) or None


def _other(decimal: str) -> str:
    return "," if decimal == "." else "."
