"""Laying a time series' rows out in a grid of periods, series and slots."""

import logging
import re
from collections import Counter

import numpy as np

from cilo_torch._names import how_many, some
from cilo_torch.data._encoding import Encoded
from cilo_torch.data._groups import ordered, require_one_spelling
from cilo_torch.data._roles import Roles
from cilo_torch.data._schema import Schema
from cilo_torch.data._series.periods import Numbers, Periods, written
from cilo_torch.data._sheets.sheet import Column, Sheet
from cilo_torch.data._values import as_labels, joined


class Layout:
    """A grid of cells, (periods, series, slots), with a series for each label in `item`.

    Attributes:
        labels: The names in the `item` column, or else those of the cost columns.
        members: Each cell's row in the table, or -1. If a clock change gives it two, the later one.
    """

    def __init__(
        self, sheet: Sheet, schema: Schema, roles: Roles, cells: Encoded, periods: Periods
    ) -> None:
        self._sheet, self._schema, self.periods = sheet, schema, periods
        settled, series = schema.settled, np.zeros(cells.rows, np.int64)
        self.labels = settled.columns["costs"] if settled else roles.headers(roles.costs)
        if roles.item:
            labels = joined([as_labels(sheet, each, cells.texts[each]) for each in roles.item])
            self.labels, series = self._labelled(roles.item[-1], labels)
        self.shape = len(periods.starts), len(self.labels) if roles.item else 1, len(periods.slots)
        sheet.limit(self.shape[0] * self.shape[2], len(self.labels))
        period, slot = periods.places
        places = np.ravel_multi_index((period, series[periods.rows], slot), self.shape)
        self._rows, self._places = self._without_repeats(periods.rows, places)
        self.members = np.full(self.shape, -1)
        self.members.flat[self._places] = self._rows

    @property
    def item_names(self) -> list[str]:
        labels, slots = self.labels, self.periods.slot_names()
        if len(labels) == 1 and len(slots) > 1:
            return slots
        return [
            label if len(slots) == 1 else f"{label} {slot}" for label in labels for slot in slots
        ]

    def values(self, column: Column) -> Column:
        """A column in the grid, with the mean where a cell has several rows and NaN for none."""
        numbers, size = column[self._rows], self.members.size
        places = self._places[is_known := ~np.isnan(numbers)]
        counts = np.bincount(places, minlength=size)
        totals = np.bincount(places, numbers[is_known], size)
        return (totals / np.where(counts, counts, np.nan)).reshape(self.shape)

    def _labelled(self, column: int, cells: np.ndarray) -> tuple[list[str], Numbers]:
        """The names of the series, and the one that each row belongs to."""
        sheet, clock = self._sheet, self.periods.times.clock
        for row in np.flatnonzero(cells == "")[:1]:
            raise sheet.missing_value(row, column, "every row needs its item")
        uses = Counter(cells)
        known = self._known_labels([*uses])
        require_one_spelling(sheet, cells.tolist(), known, clock.__getitem__)
        labels = known or ordered(sorted(uses, key=_by_numbers))  # The rows' order must not matter.
        for odd in uses.keys() - set(labels):
            expected = some([*map(repr, labels)])
            problem = f"the item {odd!r} is not among those that are expected ({expected})"
            problem += "; to add an item, train the model again" * bool(self._schema.settled)
            raise sheet.fault(int((cells == odd).argmax()), column, problem)
        rare, count = uses.most_common()[-1]
        if not (known or self._schema.pads) and 2 * count < max(uses.values()):
            rows = np.flatnonzero(cells == rare)
            if clock.min() < clock[rows].min() and clock[rows].max() < clock.max():
                problem = f"the item {rare!r} has only {how_many(count, 'row')}"
                advice = "correct its spelling, or set `pad` if items come and go"
                raise sheet.fault(rows[0], column, f"{problem}; {advice}")
        places = {label: place for place, label in enumerate(labels)}
        return labels, np.array([places[cell] for cell in cells])

    def _known_labels(self, found: list[str]) -> list[str] | None:
        """The labels in the names of known items, such as "tea" in "tea Mon"."""
        items, slots = self._schema.known_items, self.periods.slot_names()
        if items is None or (items == slots and len(found) == 1):
            return None
        if len(slots) > 1 and items[0].endswith(f" {slots[0]}"):
            return [name.removesuffix(f" {slots[0]}") for name in items[:: len(slots)]]
        return items

    def _without_repeats(self, rows: Numbers, places: Numbers) -> tuple[Numbers, Numbers]:
        """Both rows of an hour that the clock showed twice always count."""
        sheet, repeats, times = self._sheet, self._schema.repeats, self.periods.times
        order = np.lexsort(
            (rows, *([] if times.offsets is None else [times.offsets[rows]]), places)
        )
        rows, places = rows[order], places[order]
        is_repeat = places[1:] == places[:-1]
        if times.offsets is not None:
            is_repeat &= np.diff(times.offsets[rows]) == 0
        else:
            is_double = is_repeat & (np.bincount(places)[places[1:]] == 2)
            period, _, slot = np.unravel_index(places[1:][is_double], self.shape)
            clock = self.periods.starts[period] + self.periods.slots[slot]
            is_repeat[is_double] = ~self.periods.at_clock_change(clock, forward=False)
        for row in rows[1:][(places[1:] == places[:-1]) & ~is_repeat][-1:]:
            logging.getLogger("cilo_torch").warning(
                "Where the clock shows a time twice, as at %s, the two rows are averaged, and one "
                "decision covers both",
                written(times.clock[row]),
            )
        if not is_repeat.any():
            return rows, places
        earlier, later = rows[is_repeat.argmax() :][:2].tolist()
        moment = written(times.clock[later])
        if repeats is None:
            raise sheet.fault(
                later,
                None,
                f"the time {moment} is also on {sheet.place(earlier)}; set `repeats` to mean, "
                "first or last to say which value to use, or set `item` if the rows describe "
                "different items",
            )
        logging.getLogger("cilo_torch").warning(
            "Took the %s of the rows at %s, from %s on",
            *(repeats, how_many(is_repeat.sum(), "repeated time"), moment),
        )
        is_kept = {"first": np.r_[True, ~is_repeat], "last": np.r_[~is_repeat, True]}
        kept = is_kept.get(repeats, slice(None))
        return rows[kept], places[kept]


def _by_numbers(label: str) -> tuple[list[str], str]:
    """Store 2 comes before store 17."""
    return [
        part.zfill(20) if part.isdecimal() else part for part in re.split(r"(\d+)", label)
    ], label
