"""Finding how a table writes its numbers, if they are not plain. One notation must fit them all."""

import logging
from collections.abc import Mapping, Sequence

import numpy as np

from cilo_torch._names import some
from cilo_torch.data._sheets.notation import Notation
from cilo_torch.data._sheets.sheet import Column, Sheet
from cilo_torch.data._values import are_words


def reread_formatted(
    sheet: Sheet, amounts: Mapping[int, Column], costs: Sequence[int], earlier: str | None
) -> dict[int, Column]:
    """Give the sheet the notation that reads the most cells, and return any columns read anew.

    Args:
        sheet: The table.
        amounts: The columns that may hold numbers, as they were read plainly.
        costs: Those that meet in one objective, and so must share their currency.
        earlier: The decimal mark that was found in the first table.
    """
    plain, columns = sheet.notation, [*amounts]
    is_stated = plain.decimal == "," or plain.thousands is not None
    usual = plain.decimal if is_stated else earlier
    has_formatted = (_has_formatted(sheet, *each) for each in amounts.items())
    if not columns or (usual in (None, plain.decimal) and not any(has_formatted)):
        return {}
    readings = _best_readings(sheet, amounts)
    chosen = next((each for each in readings if each.decimal == usual), next(iter(readings)))
    if is_stated and chosen.decimal != usual:  # Its cells contradict the user's setting.
        return {}
    if len(readings) > 1:
        by_point, by_comma = readings.values()
        _refuse_doubt(sheet, columns, by_point, by_comma, usual)
    _refuse_several_currencies(sheet, columns, costs)
    if not is_stated and "," in (chosen.decimal, earlier):
        mark = "comma" if chosen.decimal == "," else "point"
        logging.getLogger("cilo_torch").warning("Reading %s with a decimal %s", sheet.path, mark)
    sheet.notation = chosen
    return dict(zip(columns, readings[chosen], strict=True))


def _best_readings(sheet: Sheet, amounts: Mapping[int, Column]) -> dict[Notation, Column]:
    """The readings that lose no plain number, and leave the fewest cells unread."""
    plain, is_read, readings = sheet.notation, ~np.isinf([*amounts.values()]), {}
    for notation in plain.formatted():
        sheet.notation = notation
        numbers = np.stack(sheet.read([*amounts], [])[0])
        if not np.isinf(numbers[is_read]).any():
            readings[notation] = numbers
    sheet.notation = plain
    unread = {each: np.isinf(numbers).sum() for each, numbers in readings.items()}
    return {each: readings[each] for each in readings if unread[each] == min(unread.values())}


def _has_formatted(sheet: Sheet, column: int, numbers: Column) -> bool:
    if not (is_unread := np.isinf(numbers)).any():
        return False
    cells, notations = set(sheet.cells(column)[is_unread]), sheet.notation.formatted()
    if are_words(cells) and not np.isfinite(numbers).any():
        return False
    return any(each.value(cell) is not None for cell in cells for each in notations)


def _refuse_doubt(
    sheet: Sheet, columns: list[int], by_point: Column, by_comma: Column, usual: str | None
) -> None:
    """The usual decimal mark is believed, but it does not show that the other one groups digits."""
    is_doubtful = np.abs(by_point) < np.abs(by_comma) if usual != "." else False
    is_doubtful |= np.abs(by_comma) < np.abs(by_point) if usual != "," else False
    is_doubtful &= np.isfinite(by_point) & np.isfinite(by_comma)
    for row, place in np.argwhere(np.transpose(is_doubtful))[:1]:
        raise sheet.fault(
            row,
            columns[place],
            f"{sheet.cells(columns[place])[row]!r} may have decimals or grouped thousands. If it "
            f"means {by_point[place, row]:.15g}, set `thousands` to ',' and `decimal` to '.'. If "
            f"it means {by_comma[place, row]:.15g}, set `decimal` to ',' and `thousands` to '.'",
        )


def _refuse_several_currencies(sheet: Sheet, columns: list[int], costs: Sequence[int]) -> None:
    signs = dict(zip(columns, sheet.currencies(columns), strict=True))
    for group in (*([column] for column in columns), costs):
        if len(found := {sign for column in group for sign in signs[column]}) > 1:
            names = some([repr(sheet.header[column]) for column in group])
            raise ValueError(
                f"{sheet.path} has amounts in {' and '.join(sorted(found))} under {names}; "
                "convert them to one currency"
            )
