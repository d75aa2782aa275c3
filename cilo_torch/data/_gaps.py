"""Finding the holes in a time series, and closing them from the past alone."""

import logging
from collections.abc import Mapping

import numpy as np

from cilo_torch._names import how_many
from cilo_torch.data._periods import Flags, Layout
from cilo_torch.data._sheets import Column, Sheet

# For each column, the cells that need a value and lack it.
Holes = Mapping[int, Flags]

_log = logging.getLogger("cilo_torch")


def across_clock_changes(values: Column, skipped: Flags) -> Column:
    """An hour that the clock skipped takes the value before it, or after it at the day's start."""
    closed = _carried(_carried(values, -1)[..., ::-1], -1)[..., ::-1]
    return np.where(skipped[:, None] & np.isnan(values), closed, values)


def filled(values: Column) -> Column:
    """Each hole takes the value before it in its period, or else its own in the period before."""
    return _carried(_carried(values, -1), 0)


def _carried(values: Column, axis: int) -> Column:
    values = np.moveaxis(values, axis, -1)
    latest = np.maximum.accumulate(np.where(np.isnan(values), 0, np.arange(values.shape[-1])), -1)
    return np.moveaxis(np.take_along_axis(values, latest, -1), -1, axis)


def refuse(sheet: Sheet, layout: Layout, holes: Holes, *, can_fill: bool) -> None:
    """Name the first of the holes, if there is one."""
    every = np.logical_or.reduce(list(holes.values()))
    if not every.any():
        return
    period, series, slot = np.argwhere(every)[0].tolist()
    moment, count = layout.moment(period, slot), int(every.any(1).sum())
    advice = "set `drop_incomplete` to leave its period out"
    advice += ", or `fill_gaps` to fill it in" if can_fill else "; given values are never filled in"
    advice += f". In all, {count} times have a gap" * (count > 1)
    if (row := int(layout.members[period, series, slot])) < 0:
        whose = " for one of the items" * bool((layout.members[period, :, slot] >= 0).any())
        raise ValueError(f"{sheet.path} has no row{whose} at {moment}; {advice}")
    column = next(column for column, cells in holes.items() if cells[period, series, slot])
    raise sheet.missing_value(row, column, f"this is a gap at {moment}, so {advice}")


def in_periods(holes: Holes) -> Flags:
    return np.logical_or.reduce([cells.any((1, 2)) for cells in holes.values()])


def is_mostly(holes: Flags) -> Flags:
    """The periods in which a series lacks over half of its values, which is too many to fill."""
    return np.asarray((holes.mean(2) > 0.5).any(1))


def report_filled(sheet: Sheet, layout: Layout, holes: Holes) -> int:
    """Say what was filled in, and return the number of values."""
    for column, cells in holes.items():
        if len(places := np.argwhere(cells)):
            first, last = (layout.moment(period, slot) for period, _, slot in places[[0, -1]])
            _log.warning(
                "Filled in %s of %r, between %s and %s",
                *(how_many(len(places), "value"), sheet.header[column], first, last),
            )
    return sum(int(cells.sum()) for cells in holes.values())
