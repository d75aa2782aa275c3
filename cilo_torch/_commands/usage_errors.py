"""Saying in a line or two what is wrong with a flag or a config."""

import os
import re
import sys
from pathlib import Path
from typing import Any, NoReturn

from jsonargparse import Namespace
from jsonargparse.typing import Path_fr
from lightning.pytorch.cli import LightningArgumentParser

# What the parser says about the types that it tried, which is of no use to a user.
_NOISE = re.compile(
    r"Does not validate against any|Subtypes:|Errors:|Given value type:|Given value: NestedArg"
    r"|Expected a <class 'NoneType'>|Expected a path but"
)
_REWORDED = {
    r"Problem with given class_path '[\w.]+\.(Oracle|Loss|Predictor)':.*is not accepted.*": (
        "name the class before its arguments, as in --model.oracle from_file "
        "--model.oracle.path plan.lp"
    ),
    r"Expected a dot import path string: (\S+).*": (
        r"there is no class named \1. Case counts, and a class of your own needs its import path"
    ),
    r'Parser key "([^"]+)":': r"\1:",
    r"Problem with given class_path '(?:cilo_torch\.[\w.]+\.)?([\w.]+)':": r"\1:",
    r"Not of type Path_fr: ": "",
    r"Expected a <class 'float'>": "expected a number",
    r"Expected a <class 'int'>": "expected a whole number",
    r"Expected a <class 'bool'>": "expected true or false",
    r"\.? Got value: ": ", got ",
    r" Given value: ": ", got ",
}


class Parser(LightningArgumentParser):
    """Its errors leave out the usage, which lists over a hundred flags."""

    def parse_path(self, path: Any, *args: Any, **options: Any) -> Namespace:
        """Read a config as UTF-8, as YAML is, and not in the encoding of the machine's locale."""
        file = Path_fr(path)
        try:
            text = Path(file.absolute).read_text(encoding="utf-8-sig")
        except UnicodeError:
            self.error(f"{path} is not UTF-8 text; save it as UTF-8")
        with file.relative_path_context():
            return self.parse_string(text, os.path.basename(path), *args, **options)

    def error(self, message: str, ex: Exception | None = None) -> NoReturn:
        if not self.exit_on_error:
            super().error(message, ex)
        command = self.prog.replace(" [options]", "")
        print(f"cilo: error: {_plain(message)}\nSee: {command} --help", file=sys.stderr)
        raise SystemExit(2)


def _plain(message: str) -> str:
    lines = (line.strip(" -") for line in message.splitlines())
    text = " ".join(line for line in lines if line and not _NOISE.match(line))
    for pattern, words in _REWORDED.items():
        text = re.sub(pattern, words, text)
    return text
