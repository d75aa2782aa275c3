"""Finding the columns that a schema names, and putting them in the order of the items."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from cilo_torch._matching import Names, counts_up, in_order_of
from cilo_torch._names import how_many
from cilo_torch.data._given_columns import GivenColumns, find_given, patterns, requested
from cilo_torch.data._log_columns import DECISIONS, LOG_NAMES, PAID, options_in
from cilo_torch.data._schema import Schema, listed
from cilo_torch.data._sheets.header import choose, loosely, matches
from cilo_torch.data._sheets.sheet import Sheet

_ROLES = ("features", "costs", "group_by", "item", "keys", "time", "baseline", *LOG_NAMES.values())


def wanted_columns(schema: Schema) -> list[str]:
    names = [name for role in _ROLES for name in listed(getattr(schema, role))]
    return names + [each for pair in requested(schema).items() for each in patterns(*pair)]


class Roles:
    """The numbers of the columns for each setting.

    Attributes:
        items: The names that the items have in a row, if a row has several: the cost columns, or
            in a log the decision columns or the options.
        givens: The columns of each name in `given`.
        logged: Those of a log, which are read in the same way.
        categories: The features that hold categories, each with its categories if they are fixed.
        finds_categories: Whether other features that hold words are categories too.
    """

    def __init__(self, sheet: Sheet, schema: Schema) -> None:
        self._sheet, self._schema = sheet, schema
        self.group_by, self.item, self.keys, self.time = (
            choose(sheet.path, listed(names), sheet.header)
            for names in (schema.group_by, schema.item, schema.keys, schema.time)
        )
        self.features, self.costs, self.baseline = map(self._of, ("features", "costs", "baseline"))
        self.items = self.named("the cost columns", schema.costs, self.costs)
        self._check()
        self._find_categories()
        self.logged = self._find_log()
        if self.baseline and "baseline" not in self._settled_columns:
            self.baseline = self._by_item("the baseline columns", schema.baseline, self.baseline)
        request = requested(schema)
        found = find_given(sheet, request, schema)
        self.givens = [self._in_order(each, request.get(each.name)) for each in found]
        for each in self.givens:
            for column in set(each.columns) & set(self.costs):
                raise ValueError(f"column {sheet.header[column]!r} cannot be both given and a cost")

    def names(self) -> dict[str, list[str]]:
        found = {"features": self.features, "costs": self.costs, "baseline": self.baseline}
        found |= {LOG_NAMES[each.name]: each.columns for each in self.logged}
        return {role: self.headers(columns) for role, columns in found.items() if columns}

    def headers(self, columns: Sequence[int]) -> list[str]:
        return [self._sheet.header[column] for column in columns]

    def named(self, what: str, request: object, columns: Sequence[int]) -> Names:
        """A list has an order of its own. A pattern has one only if its names count up."""
        names, asked = self.headers(columns), listed(request)
        parts = ([names[at] for at in matches(pattern, names)] for pattern in asked)
        return Names(what, names, len(asked) == len(names) or all(map(counts_up, parts)))

    @property
    def _settled_columns(self) -> dict[str, list[str]]:
        return self._schema.settled.columns if self._schema.settled else {}

    def _of(self, role: str) -> list[int]:
        schema, known = self._schema, self._settled_columns.get(role)
        if role == "costs" and schema.settled and not (known or schema.group_by):
            known = schema.settled.items  # The model learnt from a log of totals.
        for new, old in schema.stated_pairs.items() if role == "features" and known else ():
            if new != old and {new, old} <= set(known or ()):
                raise ValueError(
                    f"`pairs` says that {new!r} stands for {old!r}, but the model was trained on "
                    "both; give the columns the names that they had in training"
                )
        return self._pinned(f"the {role} columns", listed(getattr(schema, role)), known)

    def _pinned(self, what: str, asked: list[str], known: list[str] | None) -> list[int]:
        """The columns that a model was trained on, or those that now stand for them."""
        path, header = self._sheet.path, self._sheet.header
        if not (asked and known):
            return choose(path, asked, header)
        found = [matches(pattern, known) for pattern in asked]
        names_another = any(name in header and name not in known for name in asked)
        if all(found) and len(set().union(*found)) == len(known) and not names_another:
            settled = self._schema.settled
            assert settled is not None
            every = (*settled.columns.values(), *settled.given.values())
            trained = {name for names in every for name in listed(names)}
            pairs = self._schema.stated_pairs.items()
            renamed = {old: new for new, old in pairs if new in header and new not in trained}
            columns = [choose(path, [renamed.get(name, name)], header)[0] for name in known]
            for name, other in zip(known, self.headers(columns), strict=True):
                if other != name and other in trained and loosely(other) == loosely(name):
                    raise ValueError(
                        f"{path} has no column {name!r}. It has {other!r}, but in training that "
                        "was a different column"
                    )
            return columns
        columns = choose(path, asked, header)
        trained_on = Names("the columns that the model was trained on", known, True, False)
        order = in_order_of(self.named(what, asked, columns), trained_on, self._schema.stated_pairs)
        return [columns[place] for place in order]

    def _by_item(self, what: str, request: object, columns: list[int]) -> list[int]:
        names = self.named(what, request, columns)
        return [columns[at] for at in in_order_of(names, self.items, self._schema.stated_pairs)]

    def _in_order(self, given: GivenColumns, request: object) -> GivenColumns:
        """A vector's columns as in training, or else in the order of the items."""
        schema, what, columns = self._schema, f"the columns of {given.name!r}", given.columns
        if given.name == "available" and len(self.items.names) == 1 < len(columns):
            raise ValueError("a row is one item here, so `available` must name one column")
        if len(set(columns)) < 2:
            return given
        if schema.settled and isinstance(known := schema.settled.given.get(given.name), list):
            return replace(given, columns=self._pinned(what, listed(request), known))
        is_ordered = self.named(what, request, columns).is_ordered
        # A vector that is not about the items may have their number by chance.
        if len(set(columns)) == len(self.items.names) and (given.is_per_item or not is_ordered):
            return replace(given, columns=self._by_item(what, request, columns))
        if not is_ordered:
            raise ValueError(
                f"{self.named(what, request, columns)} have no order but the file's; list them in "
                "`given` in the order that the oracle takes"
            )
        return given

    def _check(self) -> None:
        header = self._sheet.header
        for column in set(self.costs) & {*self.features, *self.baseline}:
            past = "; past costs are always used as features" * bool(self.time)
            raise ValueError(
                f"column {header[column]!r} holds the costs, so it cannot be both a feature and a "
                f"cost, or a baseline{past}"
            )
        if (self.item or self.group_by) and len(self.costs) > 1:
            raise ValueError("a row is one item here, so `costs` must name one column")

    def _find_categories(self) -> None:
        schema, sheet, stated = self._schema, self._sheet, self._schema.categories
        self.finds_categories = not (schema.settled or isinstance(stated, Mapping))
        self.categories: dict[int, Sequence[str] | None] = {}
        if schema.settled is not None:
            known = schema.settled.categories
            pairs = zip(self.features, self._settled_columns.get("features", ()), strict=False)
            self.categories = {column: known[name] for column, name in pairs if name in known}
            return
        for name in set(listed(stated)) - set(listed(schema.decisions)):
            for column in choose(sheet.path, [name], sheet.header):
                if column not in self.features:
                    raise ValueError(
                        f"`categories` names {sheet.header[column]!r}, which is not a feature"
                    )
                self.categories[column] = stated[name] if isinstance(stated, Mapping) else None

    def _find_log(self) -> list[GivenColumns]:
        schema, is_grouped, found = self._schema, bool(self.group_by), []
        used = {*self.features, *self.costs}
        for name, role in LOG_NAMES.items():
            if not (columns := self._of(role)):
                continue
            for column in used.intersection(columns):
                raise ValueError(
                    f"column {self._sheet.header[column]!r} is already used for something else, "
                    f"so it cannot also be the {name}"
                )
            used.update(columns)
            request, is_many, names_options = getattr(schema, role), len(columns) > 1, False
            if is_many and (is_grouped or name == PAID):
                count = how_many(len(columns), "column")
                raise ValueError(f"the {name} must be one column, but {request!r} matches {count}")
            if name == DECISIONS and not is_grouped:
                options = (
                    None if is_many else options_in(self._sheet, columns[0], schema, self.items)
                )
                names_options = options is not None
                if not self.costs:
                    self.items = options or self.named("the decision columns", request, columns)
            if is_many and role not in self._settled_columns:
                columns = self._by_item(f"the {role} columns", request, columns)
            is_per_item = is_many or (is_grouped and name == DECISIONS)
            found.append(GivenColumns(name, columns, is_many, is_per_item, names_options))
        return found
