"""Restating an MPS file, free or fixed."""

import re
from collections.abc import Callable
from io import StringIO

from cilo_torch.oracles._adapters.formats.restated import (
    LineError,
    Restated,
    unsupported,
    writer_of,
)

# A lazy constraint binds like any other.
_ROW_SECTIONS = ("ROWS", "LAZYCONS")
_PREAMBLE = ("NAME", "OBJSENSE", "OBJSENS", "OBJNAME")
_UNSUPPORTED = {
    **dict.fromkeys(["QUADOBJ", "QMATRIX", "QSECTION", "QCMATRIX"], "quadratic terms"),
    **dict.fromkeys(["SOS", "SETS"], "SOS constraints"),
    "CSECTION": "cones",
    "INDICATORS": "indicator constraints",
    "GENCONS": "general constraints",
    "PWLOBJ": "piecewise-linear objectives",
    "USERCUTS": "user cuts",
    "SCENARIOS": "scenarios",
}
_SECTIONS = {*_PREAMBLE, *_ROW_SECTIONS, *_UNSUPPORTED, "COLUMNS", "RHS", "RANGES", "BOUNDS"}
_BOUNDS_WITH_VALUE, _OTHER_BOUNDS = (
    {"LO", "UP", "FX", "LI", "UI", "SC", "SI"},
    {"FR", "MI", "PL", "BV"},
)
_FIXED_FIELDS = [(1, 3), (4, 12), (14, 22), (24, 36), (39, 47), (49, 61)]
_NUMBER = re.compile(r"[+-]?(([0-9]+(\.[0-9]*)?|\.[0-9]+)([ed][+-]?[0-9]+)?|inf(inity)?)", re.I)


def restate_mps(text: str) -> Restated:
    try:
        return _Restater(text, str.split).model
    except LineError as error:
        # The fixed format goes by position on the line, so its names may hold spaces.
        try:
            return _Restater(text, _fixed_fields).model
        except LineError as fixed_error:
            raise max(error, fixed_error, key=lambda fault: fault.line) from None


def _fixed_fields(line: str) -> list[str]:
    fields = [field for start, end in _FIXED_FIELDS if (field := line[start:end].strip())]
    is_aligned = " ".join(fields).split() == line[:72].split()
    return fields if is_aligned else line.split()


class _Restater:
    """Tells names from keywords by where they stand, and refuses what HiGHS would misread."""

    def __init__(self, text: str, fields_of: Callable[[str], list[str]]) -> None:
        self.model = model = Restated(writer_of(text))
        # PuLP gives the sense in a comment.
        model.maximize = bool(re.search(r"^\*SENSE:MAX", text, re.IGNORECASE | re.MULTILINE))
        self.parts: dict[str, list[str]] = {
            name: [] for name in ("ROWS", "COLUMNS", "RHS", "RANGES", "BOUNDS")
        }
        # A row that neither is the objective nor constrains anything has no new name.
        self.rows: dict[str, str | None] = {}
        self.section = self.objective = self.column = ""
        self.line = 0
        for number, line in enumerate(StringIO(text), 1):
            if line.startswith("*") or not (words := line.split()):
                continue
            self.line = number
            if [word.upper() for word in words] == ["ENDATA"]:
                break
            if not self._heading(words, line[0].isspace()):
                self._take(self._without_comment(fields_of(line)))
        else:
            raise LineError(self.line, "the file has no ENDATA line, so it seems to be cut short")
        if self.objective and self.rows.get(self.objective) != "cost":
            raise LineError(self.line, f"the objective {self.objective!r} is not an N row")
        self.parts["ROWS"].insert(0, " N cost\n")
        sections = (f"{name}\n{''.join(lines)}" for name, lines in self.parts.items())
        model.text = f"NAME model\n{''.join(sections)}ENDATA\n"

    def _heading(self, words: list[str], indented: bool) -> bool:
        keyword = words[0].upper()
        if keyword not in _SECTIONS or (indented and self.section == "OBJNAME"):
            return False
        if len(words) > 1:
            is_preamble = keyword in _PREAMBLE and not self.rows
            # An entry ends in a number, and a heading does not.
            is_entry = indented or (len(words) > 2 and _NUMBER.fullmatch(words[2]))
            if not is_preamble and is_entry and keyword != "CSECTION":
                return False
        self.section = keyword
        if keyword in _PREAMBLE and words[1:]:
            self._take(words[1:])
        return True

    def _without_comment(self, fields: list[str]) -> list[str]:
        for place, field in enumerate(fields[2:], 2):
            if field[0] in "$*" and field not in self.rows and field not in self.model.variables:
                return fields[:place]
        return fields

    def _take(self, fields: list[str]) -> None:
        if self.section in _UNSUPPORTED:
            raise unsupported(self.line, _UNSUPPORTED[self.section])
        if self.section in _ROW_SECTIONS:
            self._take_row(fields)
        elif self.section == "COLUMNS":
            self._take_column(fields)
        elif self.section in ("RHS", "RANGES"):
            # The name of the set comes first, and may be left out.
            self._take_entries("set", fields[len(fields) % 2 :])
        elif self.section == "BOUNDS":
            self._take_bound(fields)
        elif self.section == "OBJNAME":
            self.objective = fields[0]
        elif self.section.startswith("OBJSENS") and fields[0].upper()[:3] in ("MAX", "MIN"):
            self.model.maximize = fields[0].upper().startswith("MAX")
        elif self.section != "NAME":
            raise self._not_understood(fields)

    def _take_row(self, fields: list[str]) -> None:
        kind = fields[0].upper()
        if kind == "N" and len(fields) == 6:  # Gurobi adds a priority, a weight and tolerances.
            raise unsupported(self.line, "several objectives")
        has_laziness = self.section == "LAZYCONS" and fields[-1].isdigit()
        if kind not in ("N", "L", "G", "E") or not 2 <= len(fields) <= 2 + has_laziness:
            raise self._not_understood(fields)
        name = fields[1]
        if name in self.rows:
            raise LineError(self.line, f"two rows are named {name!r}")
        if kind == "N":
            self.objective = self.objective or name
            self.rows[name] = "cost" if name == self.objective else None
        else:
            self.rows[name] = self.model.row(name)
            self.parts["ROWS"].append(f" {kind} {self.rows[name]}\n")

    def _take_column(self, fields: list[str]) -> None:
        name, said = fields[0], self.parts["COLUMNS"]
        if "'MARKER'" in fields[1:]:
            if fields[-1] not in ("'INTORG'", "'INTEND'"):
                raise unsupported(self.line, "SOS constraints and other markers than INTORG")
            said.append(f" marker 'MARKER' {fields[-1]}\n")
            return
        if name != self.column and name in self.model.variables:
            raise LineError(
                self.line, f"{name!r} is in COLUMNS twice; keep each variable's lines together"
            )
        if len(fields) < 3:
            raise self._not_understood(fields)
        is_new, self.column, before = name != self.column, name, len(said)
        self._take_entries(self.model.variable(name), fields[1:])
        if is_new and len(said) == before:
            said.append(f" {self.model.variable(name)} cost 0\n")

    def _take_entries(self, owner: str, fields: list[str]) -> None:
        if not fields:
            raise LineError(self.line, f"this is not a section of MPS, nor part of {self.section}")
        for place in range(0, len(fields), 2):
            row = fields[place]
            if row not in self.rows:
                raise LineError(self.line, f"ROWS has no {row!r}, so its entry would be ignored")
            value = self._number("".join(fields[place + 1 : place + 2]))
            if self.rows[row] and (self.section, self.rows[row]) != ("RANGES", "cost"):
                self.parts[self.section].append(f" {owner} {self.rows[row]} {value}\n")

    def _take_bound(self, fields: list[str]) -> None:
        kind, rest, value = fields[0].upper(), fields[1:], ""
        if kind in _BOUNDS_WITH_VALUE and len(rest) > 1:
            value = self._number(rest.pop())
        elif kind not in _OTHER_BOUNDS:
            raise self._not_understood(fields)
        elif len(rest) == 3 or (
            len(rest) == 2 and rest[1] not in self.model.variables and _NUMBER.fullmatch(rest[1])
        ):
            self._number(rest.pop())  # Some writers give a value where none is needed.
        if len(rest) not in (1, 2):
            raise self._not_understood(fields)
        if rest[-1] not in self.model.variables:
            self.parts["COLUMNS"].append(f" v{len(self.model.variables)} cost 0\n")
        variable = self.model.bounded_variable(rest[-1], self.line)
        # HiGHS would ignore any other bound beside a BV, and take 1e30 in a UI for a fraction.
        if kind in ("BV", "LI", "UI"):
            self.model.integers.add(rest[-1])
        if kind == "BV":
            self.model.binaries.add(rest[-1])
        else:
            kind = {"LI": "LO", "UI": "UP"}.get(kind, kind)
            self.parts["BOUNDS"].append(f" {kind} set {variable} {value}\n")

    def _number(self, field: str) -> str:
        if not _NUMBER.fullmatch(field):
            raise LineError(self.line, f"expected a number, but found {field[:80]!r}")
        return field.lower().replace("d", "e")

    def _not_understood(self, fields: list[str]) -> LineError:
        place = f"a line of {self.section}" if self.section else "a section of MPS"
        return LineError(self.line, f"{' '.join(fields)[:80]!r} is not {place}")
