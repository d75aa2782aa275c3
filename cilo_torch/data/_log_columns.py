"""The columns of a table that is a log: what was decided, what was paid, and how likely it was."""

import logging
from collections import Counter
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from cilo_torch._matching import Names, counts_up, short_names, whole_name
from cilo_torch._names import fold, how_many, some
from cilo_torch.data._given_columns import GivenColumns
from cilo_torch.data._groups import ordered
from cilo_torch.data._schema import Schema, listed
from cilo_torch.data._sheets.sheet import Sheet
from cilo_torch.data._values import MOST_CATEGORIES, are_words, as_labels

# A log's columns are read like those of `given`, under names that no oracle can have.
DECISIONS, PAID, PROBABILITIES = "logged decision", "amount paid", "logged probability"
LOG_NAMES = {DECISIONS: "decisions", PAID: "paid", PROBABILITIES: "probabilities"}

_log = logging.getLogger("cilo_torch")


def options_in(sheet: Sheet, column: int, schema: Schema, costs: Names) -> Names | None:
    """The options that a log's one column of decisions names, or None if it holds amounts."""
    if len(costs.names) > 1:
        return costs
    if len(known := schema.known_items or []) > 1:
        return Names("the options", known, True)
    labels = as_labels(sheet, column, sheet.cells(column))
    is_declared = bool({*listed(schema.decisions)} & {*listed(schema.categories)})
    marks = ["", *sheet.notation.own_missing] if is_declared else sheet.notation.missing
    counts = Counter(fold(label) for label in labels if label.lower() not in marks)
    if not (is_declared or are_words(counts.keys() - {"true", "false", "yes", "no"})):
        return None
    if len(counts) > MOST_CATEGORIES:
        raise sheet.fault(0, column, f"the column names more than {MOST_CATEGORIES:,} options")
    spellings = {fold(label): label for label in reversed(labels)}
    names = ordered(spellings[key] for key in sorted(counts))
    uses = some([f"{name[:30]} ({how_many(counts[fold(name)], 'row')})" for name in names], 12)
    _log.warning(
        "Column %r names %s: %s", sheet.header[column], how_many(len(names), "option"), uses
    )
    return Names("the options", names, counts_up(names))


def with_one_total_a_group(values: dict[str, Any], keys: list[tuple[str, ...]]) -> dict[str, Any]:
    """A group's total or probability may stand on one of its rows, with the others empty."""
    groups = np.unique(["\0".join(key) + "." for key in keys], return_inverse=True)[1]
    for name in values.keys() & {PAID, PROBABILITIES}:
        column, known = values[name][:, 0], np.full(groups.max() + 1, np.nan)
        known[groups[~np.isnan(column)]] = column[~np.isnan(column)]
        values = values | {name: np.where(np.isnan(column), known[groups], column)[:, None]}
    return values


def log_fields(
    sheet: Sheet,
    schema: Schema,
    found: list[GivenColumns],
    values: dict[str, Any],
    rows: NDArray[np.int64],
    items: list[str],
) -> dict[str, Tensor]:
    """Move the log's entries out of `values`, and return them as fields of a `Table`."""
    fields = {}
    for each in found:
        name, own = LOG_NAMES[each.name], values.pop(each.name)
        if isinstance(own, list):
            own = _chosen_options(sheet, schema, each.columns[0], own, rows.tolist(), items)
        elif name == "probabilities":
            is_valid = (own <= 1) & (own > 0 if own.ndim == 1 else own >= 0)
            for row, *item in (~is_valid).nonzero()[:1].tolist():
                column, first = each.columns[sum(item)], int(np.max(rows[row]))
                raise sheet.fault(first, column, "a probability must be above 0 and at most 1")
        fields[name] = own.reshape(len(own), -1) if name == "decisions" else own
    return fields


def _chosen_options(
    sheet: Sheet, schema: Schema, column: int, labels: list[str], rows: list[int], names: list[str]
) -> Tensor:
    """A 1 for the option that each label names. "rail" also names the cost column cost_rail."""
    places = {fold(name): place for place, name in enumerate(names)}
    short = short_names(names) if schema.costs else []
    numbers = {}
    for label in dict.fromkeys(labels):
        name = schema.stated_pairs.get(label, label)
        if fold(name) in places:
            numbers[label] = places[fold(name)]
        elif short.count(whole_name(name)) == 1:
            numbers[label] = short.index(whole_name(name))
        else:
            raise sheet.fault(
                rows[labels.index(label)],
                column,
                f"{label[:50]!r} names none of the options ({some(names)}). If it stands for one "
                "of them, say which in `pairs`",
            )
    chosen = torch.tensor([numbers[label] for label in labels])
    return torch.nn.functional.one_hot(chosen, len(names)).double()
