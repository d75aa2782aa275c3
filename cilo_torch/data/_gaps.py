"""Finding the holes in a time series, and closing them from the past alone."""

import logging
from collections.abc import Mapping

import numpy as np

from cilo_torch.data._periods import Flags, Layout
from cilo_torch.data._sheets import Column, Sheet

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


def incomplete_periods(
    sheet: Sheet, layout: Layout, holes: Mapping[int, Flags], *, fill: bool, drop: bool
) -> Flags:
    """The periods to leave out. `holes` has each column's cells that need a value and lack it."""
    every = np.logical_or.reduce(list(holes.values()))
    has_hole = every.any((1, 2))
    if not has_hole.any() or (drop and not fill):
        return has_hole
    period, series, slot = np.argwhere(every)[0].tolist()
    moment, count = layout.moment(period, slot), int(every.any(1).sum())
    if fill:
        _log.warning(
            "Filled in %d times with gaps in %s, the first at %s", count, sheet.path, moment
        )
        return np.zeros_like(has_hole)
    advice = (
        "set `fill_gaps` to fill it in from the past, or `drop_incomplete` to leave its period out"
    )
    advice += f". In all, {count} times have a gap" * (count > 1)
    if (row := int(layout.members[period, series, slot])) < 0:
        whose = " for one of the items" * bool((layout.members[period, :, slot] >= 0).any())
        raise ValueError(f"{sheet.path} has no row{whose} at {moment}; {advice}")
    column = next(column for column, cells in holes.items() if cells[period, series, slot])
    raise sheet.missing_value(row, column, f"this is a gap at {moment}, so {advice}")
