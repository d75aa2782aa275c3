"""Which columns hold each name of `given`."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from cilo_torch._names import fold, spaced
from cilo_torch.data._schema import Schema, listed
from cilo_torch.data._sheets.header import choose
from cilo_torch.data._sheets.sheet import Sheet

Request = dict[str, str | list[str]]

_PER_ITEM = ("available", "weights", "lower", "upper", "short", "over", "stock", "spoils")


@dataclass(frozen=True)
class GivenColumns:
    """The columns of one name.

    Attributes:
        is_vector: Whether they were named by a list or a pattern, so that they make an axis.
        is_per_item: Whether an instance has a value for each of its items.
        holds_labels: Whether `given_labels` lists the name, or None if that was not passed.
    """

    name: str
    columns: list[int]
    is_vector: bool
    is_per_item: bool
    holds_labels: bool | None
    is_state: bool = False

    def names(self, sheet: Sheet) -> str | list[str]:
        names = [sheet.header[column] for column in self.columns]
        return names if self.is_vector else names[0]


def requested(schema: Schema) -> Request:
    """Each name with its column, pattern or list."""
    request: Request = {}
    for name, columns in schema.given_columns.items():
        each_one = columns if isinstance(columns, list | tuple) else [columns]
        if not each_one or not all(isinstance(each, str) and each for each in (name, *each_one)):
            raise ValueError(
                f"`given` must map each name to a column or a list of columns, got {name!r}: "
                f"{columns!r}"
            )
        is_like_name = isinstance(columns, str) and columns.count("*") == name.count("*")
        if "*" in name and not (is_like_name or names_each_item(name, columns)):
            raise ValueError(
                f"the given name {name!r} is a pattern, so its columns must be one pattern with "
                f"the same number of *, or a single column if a row is an item; got {columns!r}"
            )
        request[name] = columns if isinstance(columns, str) else list(columns)
    return request


def names_each_item(name: str, columns: str | Sequence[str]) -> bool:
    """As in {"demand_*": "load"}, where each row of a group sets the name with its item for *."""
    return name.count("*") == 1 and isinstance(columns, str) and "*" not in columns


def patterns(name: str, columns: str | list[str]) -> list[str]:
    if not isinstance(columns, str):
        return columns
    # In load[*], the brackets are those of an array's columns and not a set of characters.
    return [columns.replace("[", "[[]") if "*" in name else columns]


def find_given(sheet: Sheet, request: Request, schema: Schema) -> list[GivenColumns]:
    per_item, labels = (
        None if names is None else listed(names)
        for names in (schema.given_per_item, schema.given_labels)
    )
    found: dict[str, GivenColumns] = {}
    state = schema.settled.state if schema.settled else {}
    for asked, wanted in request.items():
        if names_each_item(asked, wanted) and not (schema.group_by or schema.time):
            raise ValueError(
                f"the given name {asked!r} is a pattern, so without `group_by` its columns must be "
                f"one pattern with the same number of *, got {wanted!r}"
            )
        try:
            expanded = [*_expanded(sheet, asked, wanted)]
        except ValueError as error:
            if asked not in state:
                raise
            raise ValueError(
                f"{error}. The model carries {asked!r} from one period to the next, so it needs "
                f"today's value: add that column, or name your own in `given`"
            ) from None
        for name, columns, is_vector in expanded:
            if name in found:
                raise ValueError(f"`given` has the name {name!r} twice")
            is_per_item = bool({name, asked} & {"available", *(per_item or ())})
            is_per_item |= per_item is None and name in _PER_ITEM
            is_per_item |= names_each_item(asked, wanted) or state.get(name, False)
            holds_labels = None if labels is None else bool({name, asked} & set(labels))
            found[name] = GivenColumns(
                name, columns, is_vector, is_per_item, holds_labels, name in state
            )
    for option, names in (("given_per_item", per_item), ("given_labels", labels)):
        for name in set(names or ()) - found.keys() - request.keys():
            raise ValueError(f"`{option}` has {name!r}, which is not a name in `given`")
    return list(found.values())


def _expanded(
    sheet: Sheet, name: str, wanted: str | list[str]
) -> Iterator[tuple[str, list[int], bool]]:
    if isinstance(wanted, list) and len(set(wanted)) < len(wanted):
        # One column may serve several places, such as a limit that holds in every hour.
        each = {one: choose(sheet.path, [one], sheet.header) for one in set(wanted)}
        yield name, [column for one in wanted for column in each[one]], True
        return
    columns = choose(sheet.path, patterns(name, wanted), sheet.header)
    if isinstance(wanted, list) or "*" not in name or names_each_item(name, wanted):
        is_one = isinstance(wanted, str) and fold(wanted) == fold(sheet.header[columns[0]])
        yield name, columns, not is_one
        return
    stars = re.escape(spaced(wanted)).replace(r"\*", "(.*)").replace(r"\?", ".")
    first, *rest = name.split("*")
    for column in columns:
        if not (match := re.fullmatch(stars, spaced(sheet.header[column]), re.IGNORECASE)):
            raise ValueError(
                f"cannot tell which part of the column name {sheet.header[column]!r} the * in "
                f"{wanted!r} stands for"
            )
        filled = (part + after for part, after in zip(match.groups(), rest, strict=True))
        yield first + "".join(filled), [column], False
