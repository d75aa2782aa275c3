"""Restating an LP file."""

import re

from cilo_torch.oracles._adapters.formats.lp_words import (
    COMPARISONS,
    NUMBER,
    OPERATORS,
    SIGNS,
    lines_of_words,
)
from cilo_torch.oracles._adapters.formats.restated import (
    LineError,
    Restated,
    unsupported,
    writer_of,
)

_SPELLINGS = {
    "min": "min,minimize,minimise,minimum",
    "max": "max,maximize,maximise,maximum",
    # A lazy constraint binds like any other.
    "st": "st,st.,s.t.,subject to,such that,lazy constraints",
    "bounds": "bounds,bound",
    "general": "general,generals,gen,integer,integers",
    "binary": "binary,binaries,bin",
    "semi": "semi,semis,semi - continuous",
    "end": "end",
    "SOS constraints": "sos",
    "general constraints": "general constraints,general constraint,gencons",
    "user cuts": "user cuts",
    "piecewise-linear objectives": "pwlobj",
    "several objectives": "minimize multi - objectives,maximize multi - objectives,"
    "minimize multi-objectives,maximize multi-objectives",
    "scenarios": "scenario",
}
_HEADINGS = {
    tuple(spelling.split()): section
    for section, spellings in _SPELLINGS.items()
    for spelling in spellings.split(",")
} | {("semi-continuous",): "semi"}
_FIRST_WORDS = {words[0] for words in _HEADINGS}
_LISTS = ("general", "binary", "semi")
_INFINITY = re.compile(r"inf(inity)?", re.IGNORECASE)


def restate_lp(text: str) -> Restated:
    return _Restater(text).model


class _Restater:
    """Tells names from keywords by where they stand, and refuses what HiGHS would misread."""

    def __init__(self, text: str) -> None:
        self.model = model = Restated(writer_of(text))
        self.parts: dict[str, list[str]] = {name: [] for name in ("min", "st", "bounds", *_LISTS)}
        self.section = self.label = ""
        # What the last word was: "start", "label", "sign", "number", "name" or "comparison".
        self.last = "start"
        self.line = self.row_ended_on = 0
        for line, indented, words in lines_of_words(text, model.writer):
            self.line = line
            self._take_line(words, indented)
        self._close_section()
        if model.writer and self.section != "end":
            raise LineError(self.line, "the file has no End line, so it seems to be cut short")
        sections = (f"{name}\n{' '.join(words)}\n" for name, words in self.parts.items())
        model.text = "".join(sections) + "end\n"

    def _take_line(self, words: list[str], indented: bool) -> None:
        place = 0
        while place < len(words):
            word = words[place]
            if word.lower() in _FIRST_WORDS and (length := self._heading(words, place, indented)):
                place += length
                continue
            if self.section in ("", "end"):
                where = "after End" if self.section else "before Minimize or Maximize"
                raise LineError(self.line, f"{word!r} comes {where}")
            if self.section not in self.parts:
                raise unsupported(self.line, self.section)
            if self.section == "bounds":
                self._take_bound(words, place)
            elif self.section in _LISTS:
                self._take_listed(word)
            elif words[place + 1 : place + 2] == [":"]:
                self._take_label(word)
                place += 1
            else:
                self._take_term(word)
            place += 1
        if self.row_ended_on == self.line and self.last != "start" and not self.label:
            raise LineError(self.line, "the right side of a constraint must be one number")
        if self.section in self.parts:
            self.parts[self.section].append("\n")

    def _heading(self, words: list[str], place: int, indented: bool) -> int:
        """Open the section whose heading starts here, and return how many words that has."""
        ahead = tuple(word.lower() for word in words[place : place + 4])
        length = next((n for n in range(len(ahead), 0, -1) if ahead[:n] in _HEADINGS), 0)
        if not length:
            return 0
        section = _HEADINGS[ahead[:length]]
        if length == 1 and self.section and self._is_name(words, place, indented, section):
            return 0
        self._close_section()
        if section in ("min", "max"):
            if any(word != "\n" for word in self.parts["min"]):
                raise unsupported(self.line, "several objectives")
            self.model.maximize, section = section == "max", "min"
        self.section, self.last, self.label = section, "start", ""
        # Gurobi may follow this heading with how lazy the constraints are.
        return length + (ahead[0] == "lazy" and len(ahead) == 3 and ahead[2].isdigit())

    def _is_name(self, words: list[str], place: int, indented: bool, section: str) -> bool:
        word, after = words[place], "".join(words[place + 1 : place + 2])
        is_known = word in self.model.variables
        if self.section in _LISTS:
            if len(words) > 1 or indented:
                return is_known
            if self.model.writer is not None:
                # Only PuLP does not indent the names in a list.
                is_heading = word in ("Generals", "Binaries", "End")
                return self.model.writer == "PuLP" and not is_heading and is_known
            if is_known and section != "end":
                raise LineError(
                    self.line, f"{word!r} may be a variable or a heading; indent the variable"
                )
            return False
        if after in (":", *COMPARISONS) or (self.section, after.lower()) == ("bounds", "free"):
            return True
        if self.section == "bounds":
            return place > 0 and words[place - 1] in COMPARISONS
        if self.last == "sign" or (place > 0 and self.last in ("label", "number")):
            return True
        if self.section == "min" and self.last == "start":
            return bool(after) or (indented and section != "st")
        return after in SIGNS and (is_known or section not in ("st", "bounds"))

    def _close_section(self) -> None:
        if self.last in ("sign", "comparison") or (self.section == "st" and self.last != "start"):
            raise LineError(self.line, "the last objective or constraint is not finished")

    def _take_label(self, word: str) -> None:
        if self.last != "start":
            raise LineError(
                self.line, f"the label {word!r} comes in the middle of an objective or constraint"
            )
        self.last, self.label = "label", word

    def _take_term(self, word: str) -> None:
        said, last = self.parts[self.section], self.last
        if self.section == "st" and last in ("start", "label"):
            said.append(f"{self.model.row(self.label or f'row {len(self.model.rows) + 1}')}:")
        if word in ("[", "^"):
            raise unsupported(self.line, "quadratic terms")
        if word == "->" or (word == ">" and last == "sign"):
            raise unsupported(self.line, "indicator constraints")
        if last == "comparison":
            if word not in SIGNS:
                if not (NUMBER.fullmatch(word) or _INFINITY.fullmatch(word)):
                    raise LineError(
                        self.line, f"the right side of a constraint must be a number, not {word!r}"
                    )
                self.last, self.label, self.row_ended_on = "start", "", self.line
                word += "\n"
        elif word in SIGNS:
            self.last = "sign"
        elif word in COMPARISONS and self.section == "st":
            self.last, word = "comparison", COMPARISONS[word]
        elif word == "*" and last == "number":
            return
        elif word in OPERATORS or word.startswith(",") or word.endswith(";"):
            raise LineError(self.line, f"{word!r} is out of place")
        else:
            self.last = "number" if NUMBER.fullmatch(word) else "name"
            if last in ("name", self.last):
                raise LineError(
                    self.line,
                    f"a sign is missing before {word!r}. A name in an LP file cannot hold a "
                    "space or be a number",
                )
            word = word if self.last == "number" else self.model.variable(word)
        said.append(word)

    def _take_bound(self, words: list[str], place: int) -> None:
        said, word = self.parts["bounds"], words[place]
        before = words[place - 1] if place else ""
        if word in COMPARISONS or word in SIGNS or NUMBER.fullmatch(word):
            said.append(COMPARISONS.get(word, word))
        elif word.lower() == "free" and before and said[-1].startswith("v"):
            said.append("free")
        elif _INFINITY.fullmatch(word) and not self._is_bounded(words, place):
            said.append("inf")
        elif word in OPERATORS:
            raise LineError(self.line, f"{word!r} is out of place")
        else:
            # OR-Tools writes every finite lower bound, even 0, so leaving it out means none.
            if self.model.writer == "OR-Tools" and words[place : place + 2] == [words[0], "<="]:
                said += "-inf", "<="
            said.append(self.model.bounded_variable(word, self.line))

    def _is_bounded(self, words: list[str], place: int) -> bool:
        """Whether an `inf` in a bound is a variable of that name."""
        known = [
            index
            for index, word in enumerate(words)
            if word in self.model.variables and not (index and words[index - 1] in SIGNS)
        ]
        return known[:1] == [place]

    def _take_listed(self, word: str) -> None:
        if word in OPERATORS or NUMBER.fullmatch(word):
            raise LineError(self.line, f"{word!r} is not the name of a variable")
        if self.section == "binary":
            self.model.binaries.add(word)
        self.parts[self.section].append(self.model.bounded_variable(word, self.line))
