"""Telling an exporter's closing line from a last row of data."""

import re
from collections.abc import Sequence

from cilo_torch.data._sheets.notation import Notation

_COUNT = r"(rows?|records?|lines?|entries|results?)(\(s\))?"
# No row of data starts with a cell like these.
_SIGN_OFF = re.compile(
    rf"\W*(end[ _]of[ _](the )?(report|file|data|export|table|list|results?)\b.*|eof"
    r"|(report|export|file|download|query) (completed?|finished|ends?)|trailer|trlr?|footer|ftr"
    rf"|[\d,.]+ {_COUNT}( (selected|affected|returned|exported|found|in set).*)?"
    rf"|(total |number of ){_COUNT}\W*[\d,.]*|{_COUNT}( ?count)?\s*[:=]\s*[\d,.]*"
    r"|(row|record) ?count\W*[\d,.]*)\W*|[-=_*~`\x1a]{3,}|[*\x1a]+",
    re.IGNORECASE,
)
# A category might start like these, so they count only in a row that does not look like data.
_REMARK = re.compile(
    r"(sources?|notes?|end|trailer|footer|copyright|generated|exported|printed|created)\b"
    r"|(#|\*+|//|--|†|©|\(\w\)|\[\w\]|[¹²³])\s*[^\W\d]|[^\W\d][\w ]*:(\s|$)",
    re.IGNORECASE,
)
_SENTENCE_WORDS = 4


def is_closing_line(
    cells: Sequence[str], width: int, sample: Sequence[Sequence[str]], notation: Notation
) -> bool:
    """Whether a line at the end of a table is something other than data.

    Args:
        cells: The line's trimmed cells, of which at least one is filled.
        width: The number of cells in the header.
        sample: The table's first rows, which show what data looks like.
        notation: How the table writes numbers.
    """
    filled = [cell for cell in cells if cell]
    rows = [row for row in sample if row != cells]
    numbers = [place for place, cell in enumerate(cells) if notation.value(cell) is not None]
    numeric = {
        place
        for row in rows[:5]
        for place, cell in enumerate(row)
        if notation.value(cell) is not None
    }
    if not rows or (numeric and numeric <= set(numbers) and len(filled) >= width):
        return False
    firsts = {row[0] for row in rows}
    if any(map(_SIGN_OFF.fullmatch, filled[:2])) and not set(filled[:2]) & firsts:
        return notation.value(filled[0]) is None
    first = cells[0]
    if first in firsts or first.lower() in notation.missing or 0 in numbers or not numeric:
        return False
    if len(cells) < width and len(firsts) == 1 < len(rows) and not rows[0][0].startswith(first):
        # Some reports start each line with its kind, such as D for data and T for the trailer.
        return len(first) == len(rows[0][0]) == 1
    if numeric & set(numbers):
        return False
    usual = [cell for cell in firsts if cell]
    if _REMARK.match(first) and sum(bool(_REMARK.match(cell)) for cell in usual) <= len(usual) / 2:
        return True
    words = sorted(len(cell.split()) for cell in usual) or [0]
    if len(first.split()) >= max(_SENTENCE_WORDS, 2 * words[len(words) // 2]):
        return True
    # Words on their own, under a column of numbers or dates.
    under_digits = sum(cell[0].isdigit() or cell[0] in "+-−" for cell in usual) > len(usual) / 2
    return under_digits and len(filled) == 1 < width and bool(re.match(r"\W*[^\W\d]{2}", first))
