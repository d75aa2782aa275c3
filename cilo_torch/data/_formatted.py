"""Finding how a table writes its numbers, if they are not plain. One notation must fit them all."""

import logging
from collections.abc import Mapping

import numpy as np

from cilo_torch.data._sheets.notation import Notation
from cilo_torch.data._sheets.sheet import Column, Sheet
from cilo_torch.data._values import are_words


def settle_notation(sheet: Sheet, amounts: Mapping[int, Column], earlier: str | None) -> bool:
    """Give the sheet the notation that reads the most cells, and return whether it is a new one.

    Args:
        sheet: The table.
        amounts: The columns that may hold numbers, as they were read plainly.
        earlier: The decimal mark that was found in the first table. It settles a doubt.
    """
    plain, columns = sheet.notation, [*amounts]
    if earlier != "," and not any(_has_formatted(sheet, *each) for each in amounts.items()):
        return False
    is_read = ~np.isinf([*amounts.values()])
    readings: dict[Notation, Column] = {}
    for sheet.notation in plain.formatted():
        numbers = np.stack(sheet.read(columns, [])[0])
        if not np.isinf(numbers[is_read]).any():
            readings[sheet.notation] = numbers
    unread = {each: np.isinf(numbers).sum() for each, numbers in readings.items()}
    fitting = [each for each in readings if unread[each] == min(unread.values())]
    fitting = [each for each in fitting if each.decimal == earlier] or fitting
    sheet.notation, first, last = fitting[0], readings[fitting[0]], readings[fitting[-1]]
    for row, place in np.argwhere((np.nan_to_num(first) != np.nan_to_num(last)).T)[:1]:
        if np.isinf([first[place, row], last[place, row]]).any():
            break  # The table mixes both marks, which is an error at a cell that cannot be read.
        cell = sheet.cells(columns[place])[row]
        raise sheet.fault(
            row,
            columns[place],
            f"{cell!r} may have decimals or grouped thousands. If it means "
            f"{first[place, row]:.15g}, set `thousands` to ','. If it means "
            f"{last[place, row]:.15g}, set `decimal` to ','",
        )
    for column, signs in zip(columns, sheet.currencies(columns), strict=True):
        if len(signs) > 1:
            raise ValueError(
                f"{sheet.path}, column {sheet.header[column]!r}: it has amounts in "
                f"{' and '.join(sorted(signs))}; convert them to one currency"
            )
    if sheet.notation.decimal != plain.decimal:
        logging.getLogger("cilo_torch").warning("Reading %s with a decimal comma", sheet.path)
    return True


def _has_formatted(sheet: Sheet, column: int, numbers: Column) -> bool:
    if not (is_unread := np.isinf(numbers)).any():
        return False
    cells, notations = set(sheet.cells(column)[is_unread]), sheet.notation.formatted()
    if are_words(cells) and not np.isfinite(numbers).any():
        return False
    return any(each.value(cell) is not None for cell in cells for each in notations)
